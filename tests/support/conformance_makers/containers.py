"""Heads, metadata, tiles with bounds and overviews, and archives."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import laspy
import numpy as np
import pye57
from support.clouds import assorted, blob, coloured, ellipsoids, voxels
from support.folders import put, small_folder_archive
from support.patching import small_tiles
from support.small_files import KINDS, small_file
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.cloud.metadata import Metadata, Scan
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.scans import AS_STORED
from pccodec.format import envelope
from pccodec.format.file import open_vpc
from pccodec.models.storage import bundled

DEGREES = b'GEOGCS["WGS 84",UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]\0'
VALUES = {"class": 3, "name": "Zoë", "none": None, "pose": np.eye(2), "gain": np.float32(0.5), "raw": b"\0\xff"}
VALUES["nested"] = {"pair": (1, 2.5), "list": [True, [np.arange(3, dtype="u2")]]}
ASCII_PLY = """ply\r\nformat ascii 1.0\r\ncomment a triangle\r\nelement vertex 3\r\nproperty float32 x\r
property float32 y\r\nproperty double z\r\nelement face 1\r\nproperty list uchar int vertex_indices\r\nend_header\r
0.500 1.250 2.000\r\n1.000 0.000 -3.125\r\n2.000 2.000 2.000\r\n3 0 1 2\r\n"""
ASCII_PCD = """# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\nWIDTH 2\nHEIGHT 2
VIEWPOINT 1 2 3 1 0 0 0\nPOINTS 4\nDATA ascii\n0.5 1 2 255\nnan nan nan 0\n1.25 0 3 65280\n2 2 2 16711680\n"""
TEXTS = {
    "ascii.ply": ASCII_PLY,
    "ascii.pcd": ASCII_PCD,
    "table.csv": "x;y;z;time\r\n" + "".join(f"{n},50;{n * n},25;-1,00;{n * 7},125\r\n" for n in range(30)),
}


def _las(path, xyz, scales, wkt):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = scales, xyz.min(0).round()
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt))
    las.write(path)


def originals(folder):
    """Files that come back byte for byte."""
    cloud = coloured(40)
    for name, content in (TEXTS | {"binary.ply": cloud, "binary.pcd": cloud, "array.npy": cloud.xyz}).items():
        put(folder / name, content)
    put(folder / "image.npy", cloud.xyz.reshape(5, 8, 3))
    put(folder / "kitti.bin", np.column_stack([cloud.xyz, cloud.xyz[:, 0]]))
    _las(folder / "survey.las", blob(60) * 20 + [5e5, 7e6, 0], [0.01] * 3, b'PROJCS["UTM"]\0')
    return {path.name: path for path in sorted(folder.iterdir())}


def _metadata(folder):
    for name, path in originals(folder).items():
        yield f"original-{name.replace('.', '-')}", pccodec.encode(path)
    put(folder / "run.sh", "ls")
    (folder / "run.sh").chmod(0o755)
    yield "archive-originals", pccodec.encode_archive(folder)
    yield "archive-changed-originals", pccodec.encode_archive(folder, max_error=0.1, exclude=["*.las", "*.npy"])
    yield "metadata-values", pccodec.encode(PointCloud(blob(5), metadata=Metadata(values=VALUES)))
    np.savez(folder / "a.npz", points=blob(9), label=np.arange(9), title="a", faces=np.arange(6).reshape(2, 3))
    yield "metadata-npz", pccodec.encode(folder / "a.npz")
    with pye57.E57(str(folder / "a.e57"), "w") as file:
        for seed, (rotation, translation) in enumerate(
            [([1.0, 0, 0, 0], [0.0] * 3), ([0.8, 0, 0.36, 0.48], [5e5, 7e6, 1])]
        ):
            columns = {f"cartesian{axis}": values for axis, values in zip("XYZ", blob(20, seed).T.copy())}
            file.write_scan_raw(columns, rotation=np.array(rotation), translation=np.array(translation))
    yield "metadata-e57-poses", pccodec.encode(folder / "a.e57")
    polar = pack_metadata(Metadata(scans=(Scan(is_spherical=True),), origin=AS_STORED))
    yield "metadata-e57-spherical", replace(open_vpc(pccodec.encode(blob(9))).read_whole(), metadata=polar).to_bytes()
    _las(folder / "degrees.las", blob(900) * [4e-4, 2e-4, 25] + [4.9, 52.3, 0], [1e-8, 1e-8, 0.001], DEGREES)
    box = {"box": [4.9, 52, 5, 53]}
    yield "units-max-error", pccodec.encode(folder / "degrees.las", max_error=0.5), box
    yield "units-rate", pccodec.encode(folder / "degrees.las", 8), box, {"bpp": 0.5}


def _tiles():
    box, preview = {"box": [1, -9, -9, 9, 9, 0.5]}, {"bpp": 0.1}
    for kind in KINDS:
        yield kind.replace(" ", "-"), small_file(kind), *([] if kind == "shape" else [box, preview])
    yield "empty", pccodec.encode(coloured(3)[:0])
    with small_tiles(200), patch.object(envelope, "SEGMENTED_FROM", 0):
        xyz = voxels(6)
        yield "segmented-exact", pccodec.encode(np.vstack([xyz, np.full((210, 3), np.nan, "f4")])), box, preview
        yield "segmented-any-order", pccodec.encode(xyz.astype("i2"), any_order=True), box, preview
    with small_tiles(512), patch.object(envelope, "SEGMENTED_FROM", 0):
        flight = survey(1200)
        flight, box = PointCloud(flight.xyz, {"gps_time": flight.fields["gps_time"]}), [636_990, 0, 637_010, 9e6]
        shuffled = flight[np.arange(1200) * 7 % 1200]
        yield "placed-groups", pccodec.encode(shuffled), {"box": box}, {"resolution": 50}, preview
        yield "placed-runs", pccodec.encode(flight, max_error=0.1), {"box": box, "fields": []}
    weights = bundled("cells", weight_set=0)
    yield "custom-weights", pccodec.encode(blob(1500), 2, weights=weights)
    yield "archive-custom-weights", pccodec.encode_archive([blob(1500), blob(900)], 2, weights=weights)


def _archives():
    shapes = ellipsoids(70)
    yield "archive-usual-shapes", pccodec.encode_archive(shapes, 0.06)
    yield "archive-usual-500-points", pccodec.encode_archive(shapes[:3, :500], 0.3)
    labelled = [PointCloud(xyz, {"label": np.full(2048, n // 2, "u1")}) for n, xyz in enumerate(shapes[:6])]
    yield "archive-shapes-with-constants", pccodec.encode_archive([*labelled, labelled[0].xyz * 7 + 3], 0.08)
    yield "archive-mixed", pccodec.encode_archive({"a/b.ply": coloured(300), "c": blob(900), "d": shapes[0]}, 3)
    yield "archive-lossless", pccodec.encode_archive(assorted())
    yield "archive-max-error", pccodec.encode_archive(assorted(), max_error=0.6, any_order=True)
    yield "archive-tolerances", pccodec.encode_archive([coloured(70), coloured(80)], tolerance={"red": 2})
    shared = [coloured(20 + n).rows(slice(None), Metadata(values={"class": n // 3})) for n in range(4)]
    yield "archive-shared-metadata", pccodec.encode_archive(shared)
    yield "archive-folder", small_folder_archive()
    yield "archive-folder-max-error", small_folder_archive(max_error=0.1)
    apart = {f"{n}": (blob(700, n) + 3 * n).astype("f4") for n in range(3)}
    with patch.object(envelope, "SEGMENTED_FROM", 0):
        yield "archive-bounds", pccodec.encode_archive(apart, fast=True), {"box": [2, 2, 3, 3]}


def valid():
    with TemporaryDirectory() as folder:
        yield from _metadata(Path(folder))
    yield from _tiles()
    yield from _archives()
