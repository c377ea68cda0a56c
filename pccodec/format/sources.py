"""The bytes of a .vpc file by range, from memory, a path, a file object or a URL."""

import io
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pccodec.errors import InputError

CHANGED = "it changed while it was being read; open it again"
_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::)")  # as fsspec spells them; one letter would be a drive


class ByteSource(ABC):
    """Call it with a start and a length. It may be shared by threads, and sent to forked or spawned processes."""

    size: int

    def __call__(self, start: int, length: int) -> bytes:
        """Short only at the end of the file, so that a failed transfer is never taken for damage."""
        pieces, end = [], min(start + length, self.size)
        with plain_errors():
            while start < end:
                if not (piece := self._read(start, end - start)):
                    raise InputError(f"reading stopped at byte {start:,} of {self.size:,}")
                pieces.append(piece)
                start += len(piece)
        return b"".join(pieces)

    @abstractmethod
    def _read(self, start: int, length: int) -> bytes:
        """At most `length` bytes."""


Stream = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | ByteSource


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(error.strerror or str(error)) from error


class _InMemory(ByteSource):
    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def __call__(self, start: int, length: int) -> bytes:
        return self._read(start, length)

    def _read(self, start: int, length: int) -> bytes:
        return self._data[start : start + length]


class _OnDisk(ByteSource):
    def __init__(self, path: Path) -> None:
        self._path, status = path.absolute(), path.stat()
        self.size, self._modified = status.st_size, status.st_mtime_ns

    def _read(self, start: int, length: int) -> bytes:
        with self._path.open("rb", buffering=0) as file:  # anew each time: no handle to close, or to share
            status = os.fstat(file.fileno())
            if status.st_mtime_ns != self._modified and status.st_size <= self.size:  # a recording may grow
                raise InputError(CHANGED)
            file.seek(start)
            return file.read(length)


class _FileObject(ByteSource):
    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0, os.SEEK_END)
        self._file, self.size, self._locks = file, file.tell(), {os.getpid(): threading.Lock()}
        self._is_plain = isinstance(getattr(file, "raw", file), io.FileIO)

    def _read(self, start: int, length: int) -> bytes:
        if getattr(self._file, "closed", False):
            raise InputError("its file object has been closed")
        if self._is_plain and hasattr(os, "pread"):  # forked processes share the position of a file
            return os.pread(self._file.fileno(), length, start)
        with self._locks.setdefault(os.getpid(), threading.Lock()):  # one that was held at a fork stays so
            self._file.seek(start)
            return self._file.read(length)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_plain:
            return _FileObject, (self._file,)
        has_path = isinstance(self._file.name, str) and Path(self._file.name).is_file()
        return (_OnDisk, (Path(self._file.name).absolute(),)) if has_path else (_InMemory, (self(0, self.size),))


def is_url(name: object) -> bool:
    return isinstance(name, str) and bool(_URL.match(name)) and not os.path.lexists(name)


def local_source(stream: Stream) -> ByteSource:
    """A pipe is read whole."""
    with plain_errors():
        if isinstance(stream, ByteSource):
            return stream
        if isinstance(stream, bytes | bytearray | memoryview):
            return _InMemory(bytes(stream))
        if isinstance(stream, str | os.PathLike):
            return _OnDisk(path) if (path := Path(stream)).is_file() else _InMemory(path.read_bytes())
        if not hasattr(stream, "read"):
            raise InputError(f"expected a .vpc file's bytes, path, URL or file object, not {type(stream).__name__}")
        if getattr(stream, "closed", False) or isinstance(stream, io.TextIOBase):
            raise InputError("a file object must be open for reading bytes, as with mode 'rb'")
        is_seekable = getattr(stream, "seekable", lambda: hasattr(stream, "seek"))()
        return _FileObject(stream) if is_seekable else _InMemory(stream.read())
