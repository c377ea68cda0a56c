"""QGIS's and PDAL's "virtual point clouds", which end in .vpc too."""

import os
import re
from pathlib import Path

from pccodec.errors import InputError

VIRTUAL = "a virtual point cloud of QGIS or PDAL (JSON that lists other files), not a pccodec file"
START_BYTES = 4096
_STAC_COLLECTION = re.compile(rb'(\xef\xbb\xbf)?\s*\{.*"(FeatureCollection|features|stac_version)"', re.DOTALL)


def is_virtual(start: bytes) -> bool:
    return bool(_STAC_COLLECTION.match(start))


def start_of(path: str | os.PathLike[str]) -> bytes:
    """Empty unless it is a file that can be read, and read again."""
    try:
        if not Path(path).is_file():
            return b""
        with Path(path).open("rb") as file:
            return file.read(START_BYTES)
    except OSError:
        return b""


def refuse_replacing_virtual(path: str | os.PathLike[str]) -> None:
    if is_virtual(start_of(path)):
        raise InputError(f"{path}: already exists, and is {VIRTUAL}; choose another name for the output")
