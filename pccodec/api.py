"""The library's front door."""

import os
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from pccodec.cloud import PointCloud
from pccodec.container.archive import ArchiveFile
from pccodec.container.file import Stream, open_vpc
from pccodec.container.opening import open_either
from pccodec.datasets.archive.reading import Reader
from pccodec.datasets.archive.writing import encode_clouds, listed
from pccodec.datasets.batch.decoding import decode_files
from pccodec.datasets.batch.encoding import encode_inputs
from pccodec.datasets.batch.inputs import Input, source_of
from pccodec.errors import InputError, naming
from pccodec.models import Networks
from pccodec.pipeline.decoding import Selection, decode_source, gathered
from pccodec.pipeline.encoding import Request, encode_source, positive
from pccodec.pipeline.left_out import warn_of_fields
from pccodec.pipeline.work import Work

PathLike = str | os.PathLike[str]


def work_on(device: object, weights: PathLike | None, executor: Executor | None = None) -> Work:
    return Work(Networks.checked(str(device), None if weights is None else Path(weights)), executor)


def encode(
    points: Any,
    bpp: float | None = None,
    *,
    max_error: float | None = None,
    lossless: bool = False,
    tolerance: Mapping[str, float] | None = None,
    any_order: bool = False,
    geometry_only: bool = False,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    field_share: float = Request.field_share,
    fast: bool = False,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> bytes:
    """Compress an (N, 3) array or tensor, a `PointCloud`, or the file at a path.

    Give one of `bpp` (the whole file has at most that many bits a point), `max_error` (every point comes back
    within that distance) and `lossless`, which is the default. `any_order` lets the last two reorder points.
    Fields are all kept, unless `geometry_only`, `keep` or `drop` says otherwise; the last two take wildcards.
    Under `bpp` they get `field_share` of it, and any that it cannot carry truthfully is left out, with a
    `FieldsLeftOutWarning`; one that `keep` names is an error instead.
    `tolerance` maps names or wildcards to how far those fields' values may move, with `max_error` or alone.
    `fast` leaves the networks and costly searches out of the other two, for live sensors.
    """
    request = Request(bpp, max_error, lossless, any_order, geometry_only, keep, field_share, fast, drop, tolerance)
    work, source = work_on(device, weights, executor), source_of(points)
    with naming(points):
        file, notes = work.run(encode_source, source, request, work)
    warn_of_fields(notes)
    return file.to_bytes()


def decode(
    data: Stream,
    *,
    box: Sequence[float] | None = None,
    bpp: float | None = None,
    salvage: bool = False,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> PointCloud:
    """Decompress a .vpc file, given its bytes or its path.

    `box` (x0, y0, z0, x1, y1, z1) or (x0, y0, x1, y1) keeps the points inside it, and reads only the tiles there.
    `bpp` gives a quick, coarse preview of the geometry. `salvage` returns what is intact of a damaged large file,
    with a warning that says what is missing. `max_bytes` replaces the limit on the size of the result.
    """
    selection, work = Selection(box, bpp, salvage, max_bytes), work_on(device, weights, executor)
    with naming(data):
        source, missing = decode_source(open_vpc(data), work, selection)
        if missing:
            warnings.warn(f"the file is damaged: {'; '.join(missing)}", stacklevel=2)
        return gathered(source)


def encode_batch(
    clouds: Iterable[Any],
    bpp: float | None = None,
    *,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> list[bytes]:
    """A file for each cloud, with the options and promises of `encode`. A (B, N, 3) array or tensor will do.

    Small objects at low rates go through the networks together; other clouds go one by one.
    """
    inputs = [Input.of(cloud, f"cloud {index}") for index, cloud in enumerate(_several(clouds))]
    files = encode_inputs(inputs, Request(bpp, **options), work_on(device, weights, executor))
    warn_of_fields(note for _, notes in files for note in notes)
    return [file.to_bytes() for file, _ in files]


def decode_batch(
    files: Iterable[Stream],
    *,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> list[PointCloud]:
    """Decompress .vpc files. The geometry of small, lossy ones is synthesised together."""
    labelled = (
        (str(file) if isinstance(file, str | os.PathLike) else f"file {index}", file)
        for index, file in enumerate(_several(files))
    )
    return [gathered(source) for source in decode_files(labelled, work_on(device, weights, executor), max_bytes)]


def _several(items: Any) -> Iterable[Any]:
    if isinstance(items, str | bytes | bytearray | os.PathLike) or not isinstance(items, Iterable):
        raise InputError(f"expected a sequence, not a single {type(items).__name__}")
    return items


def encode_archive(
    clouds: PathLike | Mapping[str, Any] | Iterable[Any],
    bpp: float | None = None,
    *,
    names: bool = True,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> bytes:
    """Compress many clouds into one file, for `Archive` to read. The other options are those of `encode`.

    `clouds` is a folder, a mapping from names to clouds, or a sequence of clouds, which then have no names.
    `bpp` counts the whole archive, names included, over all its points.
    """
    request, work = Request(bpp, **options), work_on(device, weights, executor)
    known, inputs = listed(clouds if isinstance(clouds, str | os.PathLike) else _several(clouds))
    written = encode_clouds(inputs, known if names else None, request, work)
    warn_of_fields(written.notes)
    return written.data


def verify(
    data: Stream,
    *,
    quick: bool = False,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
) -> None:
    """Raise unless a .vpc file or archive is whole and decodes. `quick` checks only its lengths and checksums."""
    with naming(data):
        file, selection = open_either(data), Selection(max_bytes=max_bytes)
        file.opened.check()
        if isinstance(file, ArchiveFile):
            reader = Reader(file, work_on(device, weights), max_bytes)
            reader.check()
            sources = reader.sources(() if quick else range(len(file)))
        else:
            sources = iter(() if quick else [decode_source(file, work_on(device, weights), selection).source])
        for source in sources:
            deque(source.chunks(1 << 62), 0)


def truncate(
    data: Stream,
    bpp: float,
    *,
    geometry_only: bool = False,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> bytes:
    """A file of at most `bpp` that decodes to as many points, more coarsely. The original cloud is not needed."""
    from pccodec.pipeline.truncation import truncate_file

    request, work = Request(positive("bpp", bpp), geometry_only=geometry_only), work_on(device, weights, executor)
    with naming(data):
        file, notes = work.run(truncate_file, open_vpc(data), request, work)
    warn_of_fields(notes)
    return file.to_bytes()
