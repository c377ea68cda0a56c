"""An archive as a sequence of clouds, which torch's DataLoader takes as a Dataset."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import PurePath
from typing import Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.collection.bags.excerpts import LoggedMessage, checked_clip, excerpt, messages
from pccodec.collection.opening import open_any
from pccodec.collection.reading import Reader
from pccodec.collection.region import clouds_within
from pccodec.collection.restoring import RestoreOptions, names_a_folder, restore
from pccodec.collection.targets import refuse_url
from pccodec.decoder.decoding import Selection, gathered
from pccodec.errors import InputError, naming
from pccodec.format.file import Stream
from pccodec.format.origin import Origin, Streams
from pccodec.work.tasks import PathLike, work_on

Key = int | str | PurePath  # a cloud's index, or a name within the archive


class Archive:
    """The clouds of an archive, or of a list or a folder of shards: `archive[3]`, `archive["chairs/a.ply"]`.

    Each is decoded when asked for, and passed through `transform` if there is one. No file is held open.
    The device is the CPU unless you say otherwise, since a DataLoader's forked workers cannot use CUDA.
    A recording's clouds are its frames: all of them, or those of one `topic`.
    With `salvage`, a damaged archive gives what is intact, and a warning says what is not.
    """

    def __init__(
        self,
        data: Streams,
        transform: Callable[[PointCloud], Any] | None = None,
        *,
        topic: str | None = None,
        salvage: bool = False,
        max_bytes: int | None = None,
        device: object = "cpu",
        weights: PathLike | None = None,
        executor: Executor | None = None,
    ) -> None:
        self._data, self.transform = data if isinstance(data, str | os.PathLike) else b"", transform
        self._options: dict[str, Any] = {"topic": topic, "max_bytes": max_bytes, "salvage": salvage}
        self._networks = device, weights
        with naming(data):
            self._origin = Origin.of(data)
            self._reader = self._open(executor)
        if self._reader.damage:
            warnings.warn(f"the file is damaged: {'; '.join(self._reader.damage)}", stacklevel=2)

    def _open(self, executor: Executor | None) -> Reader:
        reader = open_any(self._origin, work_on(*self._networks, executor), **self._options)
        if not isinstance(reader, Reader):
            raise InputError("it holds a single cloud, not an archive; use pccodec.decode")
        return reader

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reader = self._open(None)  # a worker opens it anew

    @property
    def names(self) -> Sequence[str] | None:
        """In order; None if the archive has none."""
        return self._reader.names

    @property
    def files(self) -> Mapping[str, bytes]:
        """The files that are not clouds, by name. Each is read when asked for."""
        with naming(self._data):
            return _Files(self._reader, self._data)

    def __len__(self) -> int:
        return len(self._reader)

    def __contains__(self, name: object) -> bool:
        return isinstance(name := _plain(name), str) and self._reader.resolved(name) in self._reader.indices

    def __getitem__(self, key: Key) -> Any:
        return self.batch([key])[0]

    def __iter__(self) -> Iterator[Any]:
        return self._clouds(range(len(self)))

    def batch(self, keys: Iterable[Key]) -> list[Any]:
        """Several clouds, decoded together as by `decode_batch`."""
        with naming(self._data):
            indices = [self._reader.index(_plain(key)) for key in keys]
        order = sorted(range(len(indices)), key=indices.__getitem__)  # so that each block is read once
        clouds = dict(zip(order, self._clouds(indices[at] for at in order)))
        return [clouds[at] for at in range(len(indices))]

    def __getitems__(self, keys: Iterable[Key]) -> list[Any]:
        """How a DataLoader fetches a batch, in the process that will collate it."""
        from torch.utils.data._utils.collate import default_collate_fn_map  # torch documents it for this use

        default_collate_fn_map.setdefault(PointCloud, _collate)
        return self.batch(keys)

    def read(self, name: Key) -> bytes:
        """Any file's bytes: the original's, unless a lossy option changed it."""
        with naming(self._data):
            return self._reader.read(_plain(name))

    def extract(self, key: Key) -> bytes:
        """One cloud as a .vpc file of its own, with no further loss."""
        with naming(self._data):
            return self._reader.cloud_file(self._reader.index(_plain(key)))

    def within(self, box: Sequence[float]) -> dict[int | str, Any]:
        """The points of each cloud that are in a box, by its name or else its index, if it has any there."""
        with naming(self._data):
            found = clouds_within(self._reader, Selection(box, max_bytes=self._options["max_bytes"]))
            return {self.names[index] if self.names else index: cloud for index, cloud in found}

    def messages(
        self, topics: str | Iterable[str] | None = None, start: int | None = None, end: int | None = None
    ) -> Iterator[LoggedMessage]:
        """A bag's, in order of time, from `start` until before `end`, which are log times in nanoseconds."""
        with naming(self._data):
            return messages(self._reader, checked_clip(topics, start, end), self._data)

    def restore(
        self,
        target: PathLike,
        *,
        overwrite: bool = False,
        topics: str | Iterable[str] | None = None,
        start: int | None = None,
        end: int | None = None,
    ) -> list[str]:
        """Write every cloud and file under a folder, or a bag to its path. Returns notes on what changed.

        `topics`, `start` and `end` are as for `messages`, and make it a clip.
        """
        refuse_url(target)
        clip = checked_clip(topics, start, end)
        reader = excerpt(self._reader, clip, may_be_clouds=topics is None and names_a_folder(target))
        return [*restore(reader, target, RestoreOptions(overwrite, self._data)).notes, *reader.damage]

    def _clouds(self, indices: Iterable[int]) -> Iterator[Any]:
        with naming(self._data):
            for cloud in map(gathered, self._reader.sources(indices)):
                yield cloud if self.transform is None else self.transform(cloud)

    def __repr__(self) -> str:
        return f"Archive({len(self)} clouds)"


def _plain(key: Any) -> Any:
    """A loader that was written for a folder has its names as paths."""
    return key.as_posix() if isinstance(key, PurePath) else key


class _Files(Mapping[str, bytes]):
    def __init__(self, reader: Reader, origin: Stream) -> None:
        self._reader, self._origin, self._names = reader, origin, reader.other_files

    def __getitem__(self, name: str) -> bytes:
        with naming(self._origin):
            return self._reader.read(_plain(name))

    def __contains__(self, name: object) -> bool:
        return _plain(name) in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _collate(clouds: Sequence[PointCloud], **_: object) -> dict[str, Any]:
    """Coordinates, fields and the whole clouds' values. A value that is named like a field goes under "values"."""
    batch = {name: _stacked([cloud.fields[name] for cloud in clouds], True) for name in clouds[0].fields}
    batch["xyz"] = _stacked([cloud.xyz for cloud in clouds], True)
    per_point = set(batch)
    for name in dict.fromkeys(name for cloud in clouds for name in cloud.metadata.values):
        home = batch.setdefault("values", {}) if name in per_point or name == "values" else batch
        home[name] = _stacked([cloud.metadata.values.get(name) for cloud in clouds], False)
    return batch


def _stacked(values: list[Any], must_match: bool) -> Any:
    """What no tensor can hold, such as text or a value that some clouds lack, stays a list."""
    from torch.utils.data import default_collate

    try:
        return default_collate(
            [np.array(x) if isinstance(x, np.ndarray) and not x.flags.writeable else x for x in values]
        )
    except (TypeError, KeyError, OverflowError, ValueError):
        return values
    except RuntimeError:
        if must_match:
            raise
        return values
