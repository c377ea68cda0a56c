"""What a LAS file's GeoTIFF keys or WKT say about its coordinates. Imports no numpy, since `info` needs it."""

import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

WKT_RECORD, _KEYS_RECORD, _KEY_TEXT_RECORD = 2112, 34735, 34737
_MODEL, _CITATION, _GEOGRAPHIC, _GEOGRAPHIC_CITATION = 1024, 1026, 2048, 2049
_PROJECTED, _PROJECTED_CITATION, _LINEAR_UNIT, _VERTICAL, _VERTICAL_UNIT = 3072, 3073, 3076, 4096, 4099
_GEOGRAPHIC_MODEL, _USER_DEFINED = 2, 32767
_FOOT, _SURVEY_FOOT = 0.3048, 1200 / 3937
_METRES = {9001: 1.0, 9002: _FOOT, 9003: _SURVEY_FOOT}  # by EPSG code of the unit
_HEIGHTS_IN_FEET = {5702: _SURVEY_FOOT, 6360: _SURVEY_FOOT, 8228: _FOOT}  # NGVD29 and NAVD88
_VERTICAL_PART = re.compile(r"\bVERT(?:_|ICAL)?CR?S\s*\[", re.I)
_LENGTH_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"(?!deg|grad|rad)[^"]*"\s*,\s*(\d+\.?\d*(?:e-?\d+)?)', re.I)


class CoordinateSystem(NamedTuple):
    name: str
    in_degrees: bool  # x is longitude and y is latitude
    z_unit: float  # in metres; 1 unless stated


def is_crs_record(user_id: str, record_id: int) -> bool:
    return user_id == "LASF_Projection" or (user_id, record_id) == ("liblas", WKT_RECORD)


def coordinate_system(records: Mapping[int, bytes]) -> CoordinateSystem | None:
    """From the data of the records that `is_crs_record` picks, by record id."""
    wkt = records.get(WKT_RECORD, b"").decode(errors="replace")
    return _from_wkt(wkt) or _from_keys(records.get(_KEYS_RECORD, b""), records.get(_KEY_TEXT_RECORD, b""))


def horizontal_unit(records: Mapping[int, bytes]) -> float | None:
    """Metres in a unit of x and y, if the same records state it."""
    wkt = _VERTICAL_PART.split(records.get(WKT_RECORD, b"").decode(errors="replace"))[0]
    if (system := _from_wkt(wkt)) and not system.in_degrees and _LENGTH_UNIT.search(wkt):
        return system.z_unit  # which with no vertical part is that of the whole
    entries = _entries(records.get(_KEYS_RECORD, b""))
    return next((_METRES.get(value) for key, place, _, value in entries if key == _LINEAR_UNIT and not place), None)


def _entries(directory: bytes) -> list[tuple[int, int, int, int]]:
    return list(struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8]))


def _from_wkt(wkt: str) -> CoordinateSystem | None:
    wkt = wkt.strip("\0 \r\n")
    root = re.match(r'\w+\s*\[[^"]*"([^"]*)"', wkt)
    if not root:
        return None
    horizontal, *vertical = _VERTICAL_PART.split(wkt)
    is_cartesian = re.search(r"\b(PROJ(ECTED)?CR?S|GEOCCS|LOCAL_CS)\s*\[|\bCS\s*\[\s*Cartesian", horizontal, re.I)
    in_degrees = not is_cartesian and bool(re.search(r"\bGEO(G|GRAPHIC|D|DETIC)CR?S\s*\[", horizontal, re.I))
    # A system's own unit comes after those of its parts. A geographic one states no length but its ellipsoid's.
    stated = re.split(r"\bAXIS\b", horizontal, maxsplit=1)[1:] if in_degrees else [horizontal]
    units = _LENGTH_UNIT.findall("".join([*stated, *vertical]))
    code = re.search(r'(?:AUTHORITY|ID)\s*\[\s*"EPSG"\s*,\s*"?(\d+)"?\s*\]\s*\]$', wkt)
    name = root[1] + (f" (EPSG:{code[1]})" if code else "")
    return CoordinateSystem(name, in_degrees, float(units[-1]) if units and 0 < float(units[-1]) < 1e4 else 1.0)


def _from_keys(directory: bytes, text: bytes) -> CoordinateSystem | None:
    entries = _entries(directory)
    numbers = {key: value for key, place, _, value in entries if not place and value}
    citations = {key: text[at : at + size] for key, place, size, at in entries if place == _KEY_TEXT_RECORD}
    if not numbers:
        return None
    default_model = _GEOGRAPHIC_MODEL if _GEOGRAPHIC in numbers else 0
    in_degrees = _PROJECTED not in numbers and numbers.get(_MODEL, default_model) == _GEOGRAPHIC_MODEL
    codes = [numbers.get(key, _USER_DEFINED) for key in (_GEOGRAPHIC if in_degrees else _PROJECTED, _VERTICAL)]
    epsg = "EPSG:" + "+".join(str(code) for code in codes if code < _USER_DEFINED) if codes[0] < _USER_DEFINED else ""
    cited = (citations.get(key, b"") for key in (_PROJECTED_CITATION, _CITATION, _GEOGRAPHIC_CITATION))
    name = next(filter(None, cited), b"").decode(errors="replace").strip("|\0 ")
    z_unit = _METRES.get(numbers.get(_VERTICAL_UNIT, 0)) or _HEIGHTS_IN_FEET.get(codes[1])
    z_unit = z_unit or (1.0 if in_degrees else _METRES.get(numbers.get(_LINEAR_UNIT, 0), 1.0))
    return CoordinateSystem(f"{name} ({epsg})" if name and epsg else name or epsg or "unnamed", in_degrees, z_unit)
