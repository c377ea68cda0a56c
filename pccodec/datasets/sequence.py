"""An archive as a sequence of clouds, which torch's DataLoader takes as a Dataset."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pccodec.api import PathLike, work_on
from pccodec.cloud import PointCloud
from pccodec.container.archive import open_archive
from pccodec.container.file import Stream
from pccodec.datasets.archive.reading import Reader
from pccodec.errors import naming
from pccodec.pipeline.decoding import gathered


class Archive:
    """The clouds of an archive, given its bytes or its path: `archive[3]`, `archive["chairs/a.ply"]`.

    Each is decoded when asked for, and passed through `transform` if there is one. No file is held open.
    The device is the CPU unless you say otherwise, since a DataLoader's forked workers cannot use CUDA.
    """

    def __init__(
        self,
        data: Stream,
        transform: Callable[[PointCloud], Any] | None = None,
        *,
        max_bytes: int | None = None,
        device: object = "cpu",
        weights: PathLike | None = None,
    ) -> None:
        self._data, self.transform = data, transform
        self._options: dict[str, Any] = {"max_bytes": max_bytes, "device": device, "weights": weights}
        with naming(data):
            self._reader = Reader(open_archive(data), work_on(device, weights), max_bytes)
        self._origin = Path(data).absolute() if isinstance(data, str | os.PathLike) else bytes(data)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Archive.__init__(self, state["_origin"], **state["_options"])  # a worker opens it anew
        vars(self).update(state)

    @property
    def names(self) -> Sequence[str] | None:
        """In order; None if the archive has none."""
        return self._reader.names

    def __len__(self) -> int:
        return len(self._reader.file)

    def __contains__(self, name: object) -> bool:
        return name in (self._reader.file.names or ())

    def __getitem__(self, key: int | str) -> Any:
        return self.batch([key])[0]

    def __iter__(self) -> Iterator[Any]:
        return self._clouds(range(len(self)))

    def batch(self, keys: Iterable[int | str]) -> list[Any]:
        """Several clouds, decoded together as by `decode_batch`."""
        with naming(self._data):
            indices = [self._reader.index(key) for key in keys]
        order = sorted(range(len(indices)), key=indices.__getitem__)  # so that each block is read once
        clouds = dict(zip(order, self._clouds(indices[at] for at in order)))
        return [clouds[at] for at in range(len(indices))]

    def __getitems__(self, keys: Iterable[int | str]) -> list[Any]:
        """How a DataLoader fetches a batch, in the process that will collate it."""
        from torch.utils.data._utils.collate import default_collate_fn_map  # torch documents it for this use

        default_collate_fn_map.setdefault(PointCloud, _collate)
        return self.batch(keys)

    def extract(self, key: int | str) -> bytes:
        """One cloud as a .vpc file of its own, with no further loss."""
        with naming(self._data):
            return self._reader.cloud_file(self._reader.index(key))

    def _clouds(self, indices: Iterable[int]) -> Iterator[Any]:
        with naming(self._data):
            for cloud in map(gathered, self._reader.sources(indices)):
                yield cloud if self.transform is None else self.transform(cloud)

    def __repr__(self) -> str:
        return f"Archive({len(self)} clouds)"


def _collate(clouds: Sequence[PointCloud], **_: object) -> dict[str, Any]:
    from torch.utils.data import default_collate

    return default_collate([{**cloud.fields, "xyz": cloud.xyz} for cloud in clouds])
