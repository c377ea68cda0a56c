"""The library's front door."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from itertools import groupby, repeat
from numbers import Integral
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from pccodec.cloud.points import PointCloud
from pccodec.collection.archive.planning import ArchiveOptions, plan_clouds, plan_files
from pccodec.collection.archive.shards import bytes_in, write_shards
from pccodec.collection.archive.writing import write_archive
from pccodec.collection.bags import bag_format, refuse_for_bag
from pccodec.collection.batch.decoding import decode_files
from pccodec.collection.batch.encoding import encode_inputs
from pccodec.collection.batch.inputs import Input, source_of
from pccodec.collection.folders import list_inputs, patterns_in
from pccodec.collection.opening import open_any
from pccodec.collection.recording import KEY_EVERY
from pccodec.collection.recording.frames import checked_key_every
from pccodec.collection.region import joined_within, pieces_within
from pccodec.collection.targets import refuse_url
from pccodec.decoder.decoding import Selection, decode_lazily, gathered, in_chunks
from pccodec.encoder.encoding import Request, encode_source
from pccodec.encoder.left_out import warn_of
from pccodec.errors import InputError, naming, positive
from pccodec.format.file import Stream, VpcFile, open_vpc
from pccodec.format.origin import Origin, Streams
from pccodec.format.virtual import refuse_replacing_virtual
from pccodec.io.atomic import replacing
from pccodec.verification.against import Against, check, check_budget
from pccodec.work.tasks import PathLike, Work, work_on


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
    best: bool = False,
    columns: Sequence[str] | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> bytes:
    """Compress an (N, 3) array or tensor, a `PointCloud`, or the file or ROS bag at a path.

    Give one of `bpp` (the whole file has at most that many bits a point), `max_error` (every point comes back
    within that distance) and `lossless`, which is the default. `any_order` lets the last two reorder points.
    Fields are all kept, unless `geometry_only`, `keep` or `drop` says otherwise; the last two take wildcards.
    Under `bpp` they get `field_share` of it, and any that it cannot carry truthfully is left out, with a
    `FieldsLeftOutWarning`; one that `keep` names is an error instead.
    `tolerance` maps names or wildcards to how far those fields' values may move, with `max_error` or alone.
    `fast` leaves the networks and costly searches out of the other two, for live sensors.
    `best` takes tens of times as long or more: for less error under `bpp`, and otherwise for a smaller file.
    `columns` names those of a .bin or text file that does not name its own.
    """
    request = Request(
        bpp, max_error, lossless, any_order, geometry_only, keep, field_share, fast, drop, tolerance, best
    )
    work = work_on(device, weights, executor)
    if bag_format(points):
        data, notes = _encode_bag(points, request, KEY_EVERY, None, work)
    else:
        source = source_of(points, columns)
        with naming(points):
            file, notes = work.run(encode_source, source, request, work)
        data = file.to_bytes()
    warn_of(notes, points)
    return data


def _encode_bag(
    bag: PathLike, request: Request, key_every: int, output: PathLike | None, work: Work
) -> tuple[bytes, list[str]]:
    from pccodec.collection.bags.encoding import write_recording

    _refuse_replacing(output, [bag])
    with _held_or_at(output) as (file, held), naming(bag):
        notes = write_recording(Path(bag), file.write, request, key_every, work).notes
    return held.getvalue(), notes


def _refuse_replacing(output: PathLike | None, inputs: Iterable[object]) -> None:
    """A .vpc file in a folder is taken for its earlier archive."""
    if output is None or not (target := Path(output).resolve()).exists():
        return
    refuse_replacing_virtual(output)
    for path in (Path(each).resolve() for each in inputs if isinstance(each, str | os.PathLike)):
        if target == path or (target.is_relative_to(path) and target.suffix.lower() != ".vpc"):
            raise InputError(f"{output}: the output would replace the input")


def decode(
    data: Stream,
    *,
    box: Sequence[float] | None = None,
    fields: Sequence[str] | None = None,
    resolution: float | None = None,
    bpp: float | None = None,
    salvage: bool = False,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> PointCloud:
    """Decompress a .vpc file, given its bytes or its path.

    `box` (x0, y0, z0, x1, y1, z1) or (x0, y0, x1, y1) keeps the points inside it, and reads only the tiles there.
    `fields` names those to decode, with wildcards. `resolution` keeps real points at about that spacing.
    With any of the three, the clouds of an archive or a recording are joined.
    `bpp` gives a quick, coarse preview of the geometry. `salvage` returns what is intact of a damaged large file,
    with a warning that says what is missing. `max_bytes` replaces the limit on the size of the result.
    """
    selection, work = Selection(box, bpp, salvage, max_bytes, fields, resolution), work_on(device, weights, executor)
    with naming(data):
        may_be_many = selection.is_partial and not (bpp or salvage)
        file = open_any(Origin.of(data), work, max_bytes) if may_be_many else open_vpc(data)
        if not isinstance(file, VpcFile):
            return gathered(joined_within(file, selection))
        source, missing = decode_lazily(file, work, selection)
        if missing:
            warnings.warn(f"the file is damaged: {'; '.join(missing)}", stacklevel=2)
        return gathered(source)


def chunks(
    data: Stream,
    size: int = 1_000_000,
    *,
    box: Sequence[float] | None = None,
    fields: Sequence[str] | None = None,
    resolution: float | None = None,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> Iterator[PointCloud]:
    """What `decode` gives, `size` points at a time and in bounded memory.

    The last chunk may be shorter, and so may the last of each cloud of an archive or a recording.
    """
    if not isinstance(size, Integral) or size < 1:
        raise InputError(f"`size` must be a whole number of points above 0, not {size!r}")
    selection = Selection(box, max_bytes=max_bytes, fields=fields, resolution=resolution)
    with naming(data):
        file = open_any(Origin.of(data), work := work_on(device, weights, executor), max_bytes)
        pieces: Iterator[tuple[int, PointCloud]]
        if isinstance(file, VpcFile):
            pieces = zip(repeat(0), decode_lazily(file, work, selection).source.chunks(size))
        else:
            pieces = pieces_within(file, selection)

    def regrouped() -> Iterator[PointCloud]:
        with naming(data):
            for _, own in groupby(pieces, itemgetter(0)):
                yield from in_chunks(map(itemgetter(1), own), size)

    return regrouped()


def encode_batch(
    clouds: Iterable[Any],
    bpp: float | None = None,
    *,
    columns: Sequence[str] | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> list[bytes]:
    """A file for each cloud, with the options and promises of `encode`. A (B, N, 3) array or tensor will do.

    Small objects at low rates go through the networks together; other clouds go one by one.
    """
    inputs = [Input.of(cloud, f"cloud {index}", columns) for index, cloud in enumerate(_several(clouds))]
    files = encode_inputs(inputs, Request(bpp, **options), work_on(device, weights, executor))
    warn_of(note for _, notes in files for note in notes)
    return [file.to_bytes() for file, _ in files]


def decode_batch(
    files: Iterable[Stream],
    *,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
) -> list[PointCloud]:
    """Decompress .vpc files. An executor gets small ones by the batch."""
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
    source: PathLike | Mapping[str, Any] | Iterable[Any],
    bpp: float | None = None,
    *,
    names: bool = True,
    exclude: str | Iterable[str] = (),
    columns: Sequence[str] | None = None,
    clouds: str | Iterable[str] = (),
    output: PathLike | None = None,
    shard_size: int | str | None = None,
    key_every: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> bytes:
    """Compress many clouds into one file, for `Archive` to read. The other options are those of `encode`.

    `source` is a folder, a ROS bag, a mapping from names to clouds, or a sequence, whose clouds have no names.
    With `key_every`, one in so many of a sensor's consecutive frames decodes alone, and the others need those back to
    it. Without it, a folder's frames are independent unless that costs over a tenth more.
    No lossy option moves a table that is not known to be a cloud. `clouds` has patterns for all those that are.
    A folder's other files are stored exactly, unless they match `exclude`. `bpp` counts the clouds and their names.
    With `output`, the archive replaces the file at that path and is never held in memory, and b"" is returned.
    With `shard_size` too, such as "1G", `output` is a folder of shards, and only what they lack is coded.
    """
    refuse_url(output)
    request, work = Request(bpp, **options), work_on(device, weights, executor)
    key_every = None if key_every is None else checked_key_every(key_every)
    wanted = ArchiveOptions(request, columns, patterns_in(exclude), patterns_in(clouds), names, key_every)
    data, notes = _archived(source, wanted, output, shard_size, work)
    warn_of(notes, source)
    return data


def _archived(
    source: Any, wanted: ArchiveOptions, output: PathLike | None, shard_size: int | str | None, work: Work
) -> tuple[bytes, list[str]]:
    """The archive, unless it goes to `output`, and its notes."""
    if not isinstance(source, str | os.PathLike):
        if wanted.exclude or wanted.clouds or shard_size is not None:
            raise InputError("`exclude`, `clouds` and `shard_size` are for folders")
        plan = plan_clouds(_several(source), wanted)
        _refuse_replacing(output, (candidate.input.cloud for candidate in plan.candidates))
    elif bag_format(source):
        refuse_for_bag(wanted.exclude or wanted.clouds or shard_size, wanted.names)
        return _encode_bag(source, wanted.request, wanted.key_every or KEY_EVERY, output, work)
    elif shard_size is not None:
        if output is None:
            raise InputError("`shard_size` needs a folder for `output`")
        wanted = wanted._replace(shard_size=bytes_in(shard_size))
        return b"", write_shards([source], Path(output), wanted, False, work).notes
    else:
        _refuse_replacing(output, [source])
        plan = plan_files(list_inputs([source], wanted.exclude, output, keep_links=True), wanted, work)
    with _held_or_at(output) as (file, held):
        notes = write_archive(plan, file.write, work).notes
    return held.getvalue(), notes


@contextmanager
def _held_or_at(output: PathLike | None) -> Iterator[tuple[BinaryIO, io.BytesIO]]:
    """The file to write, and what of it is in memory: all or nothing."""
    held = io.BytesIO()
    with nullcontext(held) if output is None else replacing(output, overwrite=True) as file:
        yield file, held


def verify(
    data: Streams,
    *,
    against: Any = None,
    bpp: float | None = None,
    exclude: str | Iterable[str] = (),
    columns: Sequence[str] | None = None,
    quick: bool = False,
    max_bytes: int | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
) -> str | None:
    """Raise unless a .vpc file of any kind is whole and decodes. `quick` checks only its lengths and checksums.

    A list or a folder of shards counts as one archive.
    `against` is what it was made from, with the `exclude` and `columns` given then. `MismatchError` is raised unless
    the file keeps its promise for that; what holds is returned in words. `bpp` is a budget that it must fit.
    """
    if quick and against is not None:
        raise InputError("choose one of `quick` and `against`")
    work, original = work_on(device, weights), Against(against, exclude, columns, max_bytes)
    with naming(data):
        file = open_any(Origin.of(data), work, max_bytes)
        if bpp is not None:
            check_budget(file, positive("bpp", bpp))
        return check(file, data, original, quick, work)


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
    from pccodec.encoder.truncation import truncate_file

    request, work = Request(positive("bpp", bpp), geometry_only=geometry_only), work_on(device, weights, executor)
    with naming(data):
        file, notes = work.run(truncate_file, open_vpc(data), request, work)
    warn_of(notes)
    return file.to_bytes()
