"""A .vpc file at a URL, fetched through fsspec in few requests."""

import os
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pccodec.errors import InputError, PccodecError, UnsupportedError
from pccodec.format.sources import CHANGED, ByteSource, local_source

_LEAST = 1 << 14  # bytes in a request: fewer take as long
_AHEAD_SHARE, _MOST_AHEAD = 4, 1 << 24  # a run of reads is followed a quarter of its length further, up to this
_KEPT = 4  # ranges: the head's, and one or two for each thread


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Each protocol's library has errors of its own."""
    try:
        yield
    except (PccodecError, MemoryError):
        raise
    except ImportError as error:
        raise UnsupportedError(f"this URL needs more ({error}): pip install 'pccodec[remote]'") from error
    except FileNotFoundError as error:
        raise InputError("there is no such file") from error
    except Exception as error:
        raise InputError(f"cannot be fetched: {' '.join(str(error).split()) or type(error).__name__}") from error


class _Remote(ByteSource):
    def __init__(self, url: str) -> None:
        self._url = url
        self._version: object = None
        self._ranges: deque[tuple[int, int, bytes]] = deque(maxlen=_KEPT)  # its run's start, its own, its bytes

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ranges": deque(maxlen=_KEPT)}

    def _read(self, start: int, length: int) -> bytes:
        run = start
        for first, own, data in list(self._ranges):
            if own <= start < own + len(data):
                return data[start - own : start - own + length]
            run = min(run, first) if start == own + len(data) else run
        ahead = min((start - run) // _AHEAD_SHARE, _MOST_AHEAD)
        with _plain_errors():
            own, data = self._fetch(start, min(start + max(length + ahead, _LEAST), self.size))
        self._ranges.append((run, own, data))
        return data[start - own : start - own + length]

    def _expect(self, version: object) -> None:
        if self._version not in (None, version):
            raise InputError(CHANGED)
        self._version = version

    @abstractmethod
    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        """What came, and where in the file it starts."""


class _Http(_Remote):
    """Each response says which file it is of, and what part. No HEAD request is made, which signed URLs refuse."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._ranges.append((0, *self._fetch(0, _LEAST)))

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        import fsspec

        seen = []

        async def note(response: Any) -> None:
            seen.append(response.headers)
            if response.status == 416:  # the range lies beyond the end
                raise InputError(CHANGED if self._version else "the file is empty")

        plain = {"Accept-Encoding": "identity"}  # or ranges would count compressed bytes
        data = fsspec.filesystem("http").cat_file(self._url, start, end, headers=plain, raise_for_status=note)
        # A server that ignores ranges sends the whole file, which then serves every later read.
        span, _, size = seen[-1].get("Content-Range", f"bytes 0-/{len(data)}").removeprefix("bytes ").partition("/")
        self._expect((size, seen[-1].get("ETag"), seen[-1].get("Last-Modified")))
        self.size, own = int(size), int(span.partition("-")[0])
        return (own, data) if own <= start else (start, b"")


class _AnyProtocol(_Remote):
    """Where a file can change, fsspec's open file notices: S3's sends its ETag with each request."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._opened: dict[int, ByteSource] = {}
        self.size = self._file().size

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opened": {}}

    def _file(self) -> ByteSource:
        """One for each process, since connections do not survive a fork."""
        import fsspec

        if os.getpid() not in self._opened:
            system, path = fsspec.url_to_fs(self._url)
            system.invalidate_cache(path)
            if (facts := system.info(path))["type"] == "directory":
                raise InputError("it is a folder")
            self._expect([facts.get(key) for key in ("size", "ETag", "etag", "generation", "mtime")])
            self._opened[os.getpid()] = local_source(system.open(path, "rb", cache_type="none"))
        return self._opened[os.getpid()]

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        return start, self._file()(start, end - start)


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def remote_source(url: str) -> ByteSource:
    with _plain_errors():
        return _Http(url) if _is_http(url) else _AnyProtocol(url)


def remote_names(url: str) -> list[str] | None:
    """Those in a folder, or None if it is not one. Over HTTP, a folder's URL ends in / and its page links to them."""
    if url.lower().endswith(".vpc") or (_is_http(url) and not url.endswith("/")):
        return None
    with _plain_errors():
        import fsspec

        system, path = fsspec.url_to_fs(url)
        system.invalidate_cache(path)
        is_folder = _is_http(url) or system.isdir(path)
        return list({x.rpartition("/")[2] for x in system.ls(path, detail=False)}) if is_folder else None
