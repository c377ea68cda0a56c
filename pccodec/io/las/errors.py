"""The errors of laspy, lazrs, LASzip and struct as ours."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import laspy
import laszip
import lazrs

from pccodec.errors import InputError, PccodecError

_THEIRS = laspy.LaspyException, lazrs.LazrsError, laszip.LaszipError


@contextmanager
def plain_errors(cause: str) -> Iterator[None]:
    try:
        yield
    except PccodecError:
        raise
    except (*_THEIRS, ValueError, LookupError, ArithmeticError, struct.error) as error:
        raise InputError(f"{cause} ({type(error).__name__}: {error})") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's panics have no class that can be imported
            raise
        raise InputError(f"{cause} ({error})") from error
