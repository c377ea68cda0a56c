"""What an output was made from, kept beside its bytes in an extended attribute, so that no file grows."""

import hashlib
import os
from contextlib import suppress

from pccodec.collection.same_bytes import pieces_of

_ATTRIBUTE = "user.pccodec.made_from"


def digest(path: str, before: bytes) -> bytes:
    hashed = hashlib.sha256(hashlib.sha256(before).digest())
    for piece in pieces_of(path):
        hashed.update(piece)
    return hashed.digest()


def stamp(target: str, origin: bytes) -> None:
    """The stamp covers the output too, which could be edited in place. Not every system can keep one."""
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(target, _ATTRIBUTE, digest(target, origin))


def was_made_from(target: str, origin: bytes) -> bool | None:
    """None if it has no stamp."""
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(target, _ATTRIBUTE) == digest(target, origin)
    return None
