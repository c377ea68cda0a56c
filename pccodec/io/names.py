"""The usual names of fields in each format."""

import re
from collections.abc import Collection

_FORMATS = ("ply", "pcd", "las")
# The name that each format's tools look for, or "" if they look for none; then other spellings in use.
_USUAL_NAMES = (
    ("nx", "normal_x", ""),
    ("ny", "normal_y", ""),
    ("nz", "normal_z", ""),
    ("red", "red", "red", "diffuse_red"),
    ("green", "green", "green", "diffuse_green"),
    ("blue", "blue", "blue", "diffuse_blue"),
    ("", "intensity", "intensity"),
    ("", "", "nir", "infrared"),
    ("", "", "gps_time"),
    ("", "", "classification"),
    ("", "", "return_number"),
    ("", "", "number_of_returns"),
    ("", "", "scan_direction_flag", "scan_direction"),
    ("", "", "edge_of_flight_line", "flight_line_edge"),
    ("", "", "scanner_channel", "scan_channel"),
    ("", "", "user_data"),
    ("", "", "point_source_id"),
    ("", "", "synthetic"),
    ("", "", "key_point"),
    ("", "", "withheld"),
    ("", "", "overlap"),
)
_COLOUR_INITIALS = {"r": "red", "g": "green", "b": "blue"}


def _plain(name: str) -> str:
    """PDAL writes GpsTime, and CloudCompare scalar_Gps_Time."""
    return re.sub("^scalar_|[ _]", "", name.lower())


_ROWS = {_plain(name): row for row in _USUAL_NAMES for name in row if name}


def translations(names: Collection[str], format: str) -> dict[str, str]:
    """The fields that `format` knows by another name, and that name."""
    initials = _COLOUR_INITIALS if _COLOUR_INITIALS.keys() <= set(map(_plain, names)) else {}
    renamed: dict[str, str] = {}
    for name in names:
        row = _ROWS.get(initials.get(_plain(name), _plain(name)))
        usual = row[_FORMATS.index(format)] if row else ""
        if usual and usual not in names and usual not in renamed.values():
            renamed[name] = usual
    return renamed
