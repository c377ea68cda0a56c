"""The names of an archive's clouds: relative paths that cannot leave the folder that they are restored to."""

import io
import re
import zlib
from collections.abc import Iterable, Sequence

from pccodec.errors import CorruptStreamError, InputError

LONGEST_NAME, MOST_NAME_BYTES = 1024, 1 << 28
_RAW_DEFLATE = -15
# Control characters, a backslash, bytes that are not UTF-8, a drive letter, or a step of only dots and spaces.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\\ud800-\udfff]|(?:^|/)(?:[A-Za-z]:|[. ]*(?:/|$))")


def _numbered(names: Iterable[str]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for name in names:
        if not isinstance(name, str) or _UNSAFE.search(name):
            raise InputError(f"the name {name!r:.200} is not a plain relative path")
        if len(name.encode()) > LONGEST_NAME:
            raise InputError(f"the name {name!r:.60}... has more than {LONGEST_NAME:,} bytes")
        if name in numbers:
            raise InputError(f"two clouds are called {name!r}")
        numbers[name] = len(numbers)
    return numbers


def pack_names(names: Sequence[str]) -> bytes:
    text = "".join(f"{name}\n" for name in _numbered(names)).encode()
    if len(text) > MOST_NAME_BYTES:
        raise InputError(f"the names take more than {MOST_NAME_BYTES:,} bytes; use `names=False`")
    return zlib.compress(text, 9, _RAW_DEFLATE)


def unpack_names(data: bytes, count: int) -> dict[str, int]:
    """Each name's index, in order."""
    inflater = zlib.decompressobj(_RAW_DEFLATE)
    try:
        text = inflater.decompress(data, min(count * (LONGEST_NAME + 1), MOST_NAME_BYTES) + 1)
        if not inflater.eof or inflater.unused_data or text.count(b"\n") != count or text[-1:] != b"\n":
            raise InputError("there is not one for each cloud")
        return _numbered(line[:-1].decode(errors="surrogateescape") for line in io.BytesIO(text))
    except (zlib.error, InputError) as error:
        raise CorruptStreamError(f"the archive's names are invalid: {error}") from error
