"""The names in an archive: relative paths that cannot leave the folder that they are restored to."""

import re
import zlib
from collections.abc import Iterable, Sequence

from pccodec.errors import CorruptStreamError, InputError

MOST_NAME_BYTES = 1 << 28
_LONGEST_PLAIN_NAME, _LONGEST_NAME = 1024, 4096
_RAW_DEFLATE = -15
# Control characters, a backslash, bytes that are not UTF-8, a drive letter, or a step of only dots and spaces.
_NOT_PLAIN = re.compile(r"[\x00-\x1f\x7f-\x9f\\\ud800-\udfff]|(?:^|/)(?:[A-Za-z]:|[. ]*(?:/|$))")
# What no folder can hold. The surrogates that are left stand for bytes that are not UTF-8.
_NO_PATH = re.compile(r"[\x00\ud800-\udc7f\udd00-\udfff]|(?:\A|/)\.{0,2}(?:/|\Z)")


def numbered(names: Iterable[str], *, plain: bool = False) -> dict[str, int]:
    """Each name's index. `plain` names are safe on every system; others are whatever a POSIX folder can hold."""
    unsafe, longest = (_NOT_PLAIN, _LONGEST_PLAIN_NAME) if plain else (_NO_PATH, _LONGEST_NAME)
    numbers: dict[str, int] = {}
    for name in names:
        if not isinstance(name, str) or unsafe.search(name):
            raise InputError(f"the name {name!r:.200} is not a plain relative path")
        if len(name.encode(errors="surrogateescape")) > longest:
            raise InputError(f"the name {name!r:.60}... has more than {longest:,} bytes")
        if name in numbers:
            raise InputError(f"two files are called {name!r}")
        numbers[name] = len(numbers)
    return numbers


def pack_names(names: Sequence[str]) -> bytes:
    text = "".join(f"{name}\0" for name in numbered(names)).encode(errors="surrogateescape")
    if len(text) > MOST_NAME_BYTES:
        raise InputError(f"the names take more than {MOST_NAME_BYTES:,} bytes; use `names=False`")
    return zlib.compress(text, 9, _RAW_DEFLATE)


def unpack_names(data: bytes, count: int, version: int) -> dict[str, int]:
    """Each name's index, in order."""
    inflater, end = zlib.decompressobj(_RAW_DEFLATE), b"\n" if version == 1 else b"\0"
    try:
        text = inflater.decompress(data, min(count * (_LONGEST_NAME + 1), MOST_NAME_BYTES) + 1)
        if not inflater.eof or inflater.unused_data or text.count(end) != count or text[-1:] != end:
            raise InputError("there is not one for each cloud")
        return numbered(text[:-1].decode(errors="surrogateescape").split(end.decode()), plain=version == 1)
    except (zlib.error, InputError) as error:
        raise CorruptStreamError(f"the archive's names are invalid: {error}") from error
