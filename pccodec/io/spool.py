"""Arrays put aside for later, in bounded memory."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import IO, TypeVar

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io.source import Source

Value = TypeVar("Value")
_BARE = Metadata()


class Spool:
    """Holds the first `room` bytes in memory, and the rest in a temporary file that ends with the last loader."""

    def __init__(self, room: float) -> None:
        self._room = room

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, value: Value, size: int) -> Callable[[], Value]:
        """Returns a call that loads it. `size` is that of its arrays, in bytes."""
        self._room -= size
        if self._room >= 0:
            return lambda: value
        try:
            start = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise InputError(f"no room for points in {tempfile.gettempdir()} (set TMPDIR): {error}") from error

        def load() -> Value:
            self._file.seek(start)
            return pickle.load(self._file)  # type: ignore[no-any-return]

        return load

    def keep_cloud(self, cloud: PointCloud) -> Callable[[], PointCloud]:
        """Its metadata, which many share, stays in memory."""
        size, metadata = sum(array.nbytes for array in (cloud.xyz, *cloud.fields.values())), cloud.metadata
        load = self.keep(cloud.rows(slice(None), _BARE), size)
        return lambda: load().rows(slice(None), metadata)

    def keep_source(self, template: PointCloud, clouds: Iterable[PointCloud]) -> Source:
        """Its chunks are these clouds, whatever size is asked for."""
        kept = [(len(cloud), self.keep_cloud(cloud)) for cloud in clouds if len(cloud)]
        return Source(sum(count for count, _ in kept), template, lambda _: (load() for _, load in kept))
