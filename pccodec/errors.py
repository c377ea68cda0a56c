"""Every error that pccodec raises on purpose is a `PccodecError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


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


class UnsupportedError(PccodecError):
    """The request is valid, but needs a newer release, other weights, an extra or a device that is not here."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Start the message of any error of ours with `file`, if that is a path and is not there already."""
    try:
        yield
    except PccodecError as error:
        if isinstance(file, str | os.PathLike) and not str(error).startswith(f"{file}: "):
            error.args = (f"{file}: {error}", *error.args[1:])
        raise
