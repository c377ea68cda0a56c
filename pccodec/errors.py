"""Every error that pccodec raises on purpose is a `PccodecError`."""

import errno
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from numbers import Real

# How torch, C++, the loader of libraries and the starter of threads say it.
_NO_MEMORY = re.compile(
    r"(can't|cannot|failed to|not enough memory to) allocate|out of memory|not enough memory|bad_alloc"
    "|failed to map segment|can't start new thread",
    re.IGNORECASE,
)


class PccodecError(Exception):
    """The base of the family."""


class InputError(PccodecError, ValueError):
    """A cloud, a cloud's file or an option cannot be used."""


class BudgetError(InputError):
    """The rate is too low for any file. `lowest_bpp` is the lowest that works."""

    def __init__(self, message: str, lowest_bpp: float) -> None:
        super().__init__(message, lowest_bpp)  # both, so that it survives the trip from a worker process
        self.lowest_bpp = lowest_bpp

    def __str__(self) -> str:
        return str(self.args[0])


class CorruptStreamError(PccodecError):
    """The bytes are not a whole, valid .vpc file."""


class MismatchError(PccodecError):
    """A whole, valid file does not keep its promise for the original that it was checked against."""


class OutOfSequenceError(CorruptStreamError):
    """A stream's packet is whole, but is not the next one. Decoding resumes at the next key frame."""


class UnsupportedError(PccodecError):
    """The request is valid, but needs a newer release, other weights, an extra or a device that is not here."""


def is_installed(library: str) -> bool:
    with suppress(ImportError):
        return find_spec(library) is not None
    return False


def require_installed(job: str, *libraries: str) -> None:
    """For torch and constriction, which a lean install leaves out."""
    if missing := [library for library in libraries if not is_installed(library)]:
        raise UnsupportedError(
            f"{job} needs {' and '.join(missing)}, which this install lacks: pip install {' '.join(missing)}"
        )


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return not isinstance(error, PccodecError) and bool(_NO_MEMORY.search(str(error)))


class FieldsLeftOutWarning(UserWarning):
    """A rate could not carry some fields truthfully, so the file does not have them."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Start the message of any error of ours with `file`, if that is a path and is not there already."""
    try:
        yield
    except PccodecError as error:
        if isinstance(file, str | os.PathLike) and not str(error).startswith(f"{file}: "):
            error.args = (f"{file}: {error}", *error.args[1:])
        raise


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 1e-200 < float(value) < math.inf:
        raise InputError(f"`{name}` must be a finite number above 0, not {value!r}")
    return float(value)
