"""Arrays put aside for later, in bounded memory."""

import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import IO

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError


class Spool:
    """Holds the first `room` bytes in memory, and the rest in a temporary file that ends with the last loader."""

    def __init__(self, room: float) -> None:
        self._room = room

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, arrays: Sequence[np.ndarray]) -> Callable[[], Sequence[np.ndarray]]:
        """Returns a call that loads them."""
        self._room -= sum(array.nbytes for array in arrays)
        if self._room >= 0:
            return lambda: arrays
        layouts = [(array.shape, array.dtype) for array in arrays]
        try:
            start = self._file.seek(0, 2)
            self._file.writelines(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays)
            self._file.flush()
        except OSError as error:
            raise InputError(f"no room for points in {tempfile.gettempdir()} (set TMPDIR): {error}") from error
        return lambda: self._load(start, layouts)

    def _load(self, start: int, layouts: list[tuple[tuple[int, ...], np.dtype]]) -> list[np.ndarray]:
        self._file.seek(start)
        arrays = [np.empty(*layout) for layout in layouts]
        for array in arrays:
            self._file.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return arrays

    def keep_cloud(self, cloud: PointCloud) -> Callable[[], PointCloud]:
        load_arrays, names, metadata = self.keep([cloud.xyz, *cloud.fields.values()]), [*cloud.fields], cloud.metadata

        def load() -> PointCloud:
            xyz, *fields = load_arrays()
            return PointCloud(xyz, dict(zip(names, fields)), metadata)

        return load
