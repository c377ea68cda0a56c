"""A file that is written frame by frame, and is whole after each."""

import os
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import numpy as np

from pccodec.collection.recording import KEY_EVERY
from pccodec.collection.recording.frames import promised_head
from pccodec.collection.recording.streams import Sender, cloud_with
from pccodec.encoder.encoding import Request
from pccodec.errors import InputError
from pccodec.format.pages import finish
from pccodec.format.segments import FRAME, KEY_FRAME, NO_TIME, Label, SegmentWriter
from pccodec.format.virtual import refuse_replacing_virtual
from pccodec.work.tasks import PathLike, work_on

_MOST_SECONDS = 1 << 33


class Recorder:
    """Writes consecutive frames to a file that `Archive` reads. The options are those of `StreamEncoder`.

    If the process is killed, the file still opens, with every frame whose `add` had returned. An existing file is
    refused unless `overwrite` is given, so that a program which starts again does not wipe what it recorded before.
    """

    def __init__(
        self,
        path: PathLike,
        bpp: float | None = None,
        *,
        key_every: int = KEY_EVERY,
        overwrite: bool = False,
        device: object = "auto",
        weights: PathLike | None = None,
        **options: Any,
    ) -> None:
        self._sender = Sender(Request(bpp, **options), key_every, work_on(device, weights))
        self._path, self._head = path, promised_head(self._sender.request, self._sender.work)._replace(closed=False)
        try:
            if not overwrite and Path(path).is_file() and Path(path).stat().st_size:
                refuse_replacing_virtual(path)
                raise InputError(f"{path}: already exists; use `overwrite=True` to replace it")
            self._file = Path(path).open("wb", buffering=0)  # noqa: SIM115 (`close` closes it)
        except OSError as error:
            raise InputError(f"{path}: cannot write: {error.strerror}") from error
        self._segments = SegmentWriter(self._write, 0)
        head = self._head.to_bytes()
        self._write(head)
        self._segments.position = len(head)

    def add(self, cloud: Any, **values: Any) -> None:
        """`values`, such as `time` and `pose`, come back in the cloud's metadata. After an error, it can go on."""
        if self._file.closed:
            raise InputError(f"{self._path}: the recorder is closed")
        cloud = cloud_with(cloud, values)
        with self._sender.sending(cloud, self._sender.request_for(list(cloud.fields))) as (frame, data, *_):
            time = _nanoseconds(cloud.metadata.values.get("time"))
            kind = FRAME if frame.follows else KEY_FRAME
            self._segments.add(Label(kind, 0, self._sender.count, frame.file.points, time), data)

    def close(self) -> None:
        """Adds an index, which makes the file quicker to open, and lets readers tell if it is later cut short."""
        if self._file.closed:
            return
        with self._sender.lock, self._file:
            finish(self._segments, len(self._head.to_bytes()))
            if self._file.seekable():
                with suppress(OSError):  # a device has nothing to flush
                    os.fsync(self._file.fileno())  # or a power cut could leave the head promising an index in vain
                self._file.seek(0)
                self._file.write(self._head._replace(closed=True).to_bytes())

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except BaseException as error:  # a full disk or Ctrl-C must not leave half a frame in the next one's way
            with suppress(OSError):
                self._file.truncate(self._file.seek(self._segments.position))
            if isinstance(error, OSError):
                raise InputError(f"{self._path}: cannot write: {error.strerror}") from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _nanoseconds(time: Any) -> int:
    """For `info` and the frames' names. An integer too large to be seconds since 1970 is taken as nanoseconds."""
    if isinstance(time, np.datetime64):
        return int(time.astype("datetime64[ns]").astype(np.int64))
    if isinstance(time, int | np.integer) and _MOST_SECONDS <= abs(int(time)) < 1 << 63:
        return int(time)
    if (
        isinstance(time, bool)
        or not isinstance(time, int | float | np.integer | np.floating)
        or not abs(float(time)) < _MOST_SECONDS
    ):
        return NO_TIME
    return int(Decimal(str(time)).scaleb(9))  # as it is written, so that 0.1 does not end in 99999
