"""What a file is by its first bytes, where its name misleads or says nothing."""

import os
from contextlib import suppress
from pathlib import Path

from pccodec.errors import PccodecError
from pccodec.format.envelope import has_magic
from pccodec.format.opening import open_either
from pccodec.format.sources import is_url
from pccodec.format.virtual import VIRTUAL, is_virtual, start_of

_SUFFIXES = {
    b"LASF": ".las or .laz",
    b"ASTM-E57": ".e57",
    b"# .PCD": ".pcd",
    b"\x93NUMPY": ".npy",
    b"PAR1": ".parquet",
    b"ARROW1": ".feather",
}


def is_vpc(path: str | os.PathLike[str]) -> bool:
    """Whether a file is one of ours, whatever it is called. Only its name can tell of a pipe."""
    if not (start := start_of(path)):
        return is_url(path) or Path(path).suffix.lower() == ".vpc"
    if has_magic(start) and Path(path).suffix.lower() == ".bin":  # whose first float may have any bits
        with suppress(PccodecError):
            return open_either(path) is not None
        return False
    return has_magic(start)


def why_unreadable(start: bytes) -> str:
    """Of a file that nothing but PLY was left to try for."""
    if is_virtual(start):
        return f"it is {VIRTUAL}; give the files that it lists"
    if has_magic(start):
        return "it is a .vpc file already, for `pccodec decode` or pccodec.decode"
    for signature, suffix in _SUFFIXES.items():
        if start.startswith(signature):
            return f"it begins as a {suffix} file does, and is read only under such a name"
    return "its format is unknown: it does not begin as PLY does, and its suffix names no other format that is read"
