"""A cloud of any LAS version as COPC needs it: LAS 1.4, of point format 6, 7 or 8, with a coordinate system in WKT."""

from dataclasses import replace

import numpy as np

from pccodec.cloud.crs import WKT_RECORD
from pccodec.cloud.metadata import LasRecord, Metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError, UnsupportedError
from pccodec.io.las import header as las_header
from pccodec.io.las.header import LasHeader
from pccodec.io.outgoing import Outgoing

_COPC_FORMATS = (6, 6, 7, 7, 6, 7, 6, 7, 8, 6, 8)  # by point format. Wave packets become extra bytes.
_DEGREES_A_STEP = 0.006  # of `scan_angle`
_KEPT = ("source_id", "project_id", "system", "software", "day_and_year", "scale", "offset")


def fit_for_copc(points: Outgoing) -> Outgoing:
    old = LasHeader(points.metadata.las_header)
    new = LasHeader.new(_COPC_FORMATS[old.point_format])
    if all(old[name] == new[name] for name in ("version", "size", "point_format")):
        return points
    if old.has("time_offset") and old["global_encoding"] & las_header.TIME_OFFSET:
        raise InputError("COPC is LAS 1.4, which cannot hold this LAS 1.5 file's time offset; write .laz")
    records = _with_wkt(points.metadata, points.notes)
    has_keys = any(record.is_crs and record.record_id != WKT_RECORD for record in records)
    encoding = old["global_encoding"] & las_header.DESCRIBES_POINTS | las_header.WKT * (not has_keys)
    new.set(**{name: old[name] for name in _KEPT}, global_encoding=encoding)
    metadata = replace(points.metadata.for_changed_points(), las_header=bytes(new.data), las_records=records)
    points.notes.append(f"LAS 1.4 of point format {new.point_format}, as COPC requires")

    def upgraded(cloud: PointCloud) -> PointCloud:
        fields = dict(cloud.fields)
        if old.point_format < 6 and "scan_angle_rank" in fields and "scan_angle" not in fields:
            fields["scan_angle"] = np.rint(fields.pop("scan_angle_rank") / _DEGREES_A_STEP)
        return PointCloud(cloud.xyz, fields, metadata)

    return points.mapped(upgraded)


def _with_wkt(metadata: Metadata, notes: list[str]) -> tuple[LasRecord, ...]:
    """The records, with WKT in place of GeoTIFF keys."""
    stated = (record.data for record in metadata.las_records if record.is_crs and record.record_id == WKT_RECORD)
    wkt = next((data for data in stated if b"[" in data), b"")
    if not wkt and metadata.crs:
        wkt = _wkt_of(metadata.crs.name)
    if not wkt:
        notes += ["its coordinate system has no EPSG code, and stays as GeoTIFF keys"] * bool(metadata.crs)
        return metadata.las_records
    others = (record for record in metadata.las_records if not record.is_crs)
    return LasRecord("LASF_Projection", WKT_RECORD, "OGC WKT", len(wkt) >= 1 << 16, wkt), *others


def _wkt_of(name: str) -> bytes:
    """Empty unless the name ends in EPSG codes that PROJ knows."""
    try:
        import pyproj
    except ModuleNotFoundError as error:
        raise UnsupportedError("COPC needs pyproj for this coordinate system: pip install 'pccodec[las]'") from error
    codes = name.rpartition("EPSG:")[2].rstrip(")")
    for code in (codes, codes.partition("+")[0]) if "EPSG:" in name else ():
        try:
            return pyproj.CRS(f"EPSG:{code}").to_wkt("WKT1_GDAL").encode() + b"\0"
        except pyproj.exceptions.CRSError:
            continue  # GeoTIFF's own codes for heights are not EPSG's
    return b""
