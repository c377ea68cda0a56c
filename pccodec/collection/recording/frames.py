"""The two ends of a sequence of frames, each with its own copy of the memory."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pccodec.cloud.field_patterns import chosen_fields, matched
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.cloud.values import Values
from pccodec.decoder.decoding import Selection, decode_source, gathered
from pccodec.encoder.encoding import Encoded, Request, encode_source
from pccodec.errors import InputError
from pccodec.format.bits import require
from pccodec.format.file import EncodedFile, VpcFile
from pccodec.format.frame import CodedFrame, Time, frame_bytes
from pccodec.format.header import TILE_POINTS, Header
from pccodec.format.recording import RecordingHead
from pccodec.io import Source
from pccodec.work.tasks import Work

if TYPE_CHECKING:
    from pccodec.codecs.scan.memory import FrameMemory


class Past(NamedTuple):
    """What a frame leaves for the next. Coding never changes one, so a frame that fails spoils nothing."""

    file: EncodedFile
    memory: "FrameMemory | None"  # None if the next frame can only repeat this one
    cloud: PointCloud  # a copy, since the caller may fill its arrays again
    frames: int  # since the key frame, which counts


class EncodedFrame(NamedTuple):
    frame: CodedFrame
    data: bytes
    notes: list[str]
    past: Past


def checked_key_every(key_every: object) -> int:
    if isinstance(key_every, bool) or not isinstance(key_every, Integral) or int(key_every) < 1:
        raise InputError(f"`key_every` must be a whole number above 0, not {key_every!r}")
    return int(key_every)


def check_patterns(field_names: list[str], column_names: list[str], request: Request) -> None:
    """Refuses one that names nothing. A message's packed colour is one field, and three columns."""
    chosen_fields(field_names, request.keep, request.drop)
    matched(column_names, list(request.tolerance or ()))


def promised_head(request: Request, work: Work) -> RecordingHead:
    """What is true of all the frames of a recording."""
    header = Header(
        promise=request.promise,
        ordered=request.promise != "rate" and not request.any_order,
        max_error=request.max_error or 1.0,
        weights=work.networks.fingerprint,
        weight_set=work.networks.weight_set,
        fields_left_out=not request.bpp and bool(request.geometry_only or request.keep is not None or request.drop),
    )
    return RecordingHead(header, has_tolerances=bool(request.tolerance))


def encode_frame(
    cloud: PointCloud, past: Past | None, request: Request, work: Work, key_frame: bool = False
) -> EncodedFrame:
    """Also a key frame if there is no `past`, or it is of no use to this cloud."""
    time, cloud = _without_time(cloud)
    if past is not None and not (key_frame or request.bpp) and _is_repeat(cloud, past.cloud):
        frame, notes, after = CodedFrame(past.file, time, True), list[str](), past._replace(frames=past.frames + 1)
    else:
        (file, notes), after = encode_after(cloud, past, request, work, key_frame)
        frame = CodedFrame(_without_bounds(file), time)
    return EncodedFrame(frame, frame_bytes(frame, past.file if past else None), notes, after)


def encode_after(
    cloud: PointCloud, past: Past | None, request: Request, work: Work, key_frame: bool = False
) -> tuple[Encoded, Past]:
    if past is not None and not (past.memory and _types(cloud) == _types(past.cloud)):
        past = None
    memory = _memory_after(past) if not request.bpp and len(cloud) <= TILE_POINTS else None
    if key_frame and past and past.memory:
        memory = memory and past.memory.next_key_frame()
        past = None
    encoded = _encoded(cloud, request, _with_memory(work, memory)) if memory else None
    if past and encoded and _coded_types(encoded.file) != _coded_types(past.file):  # under another request
        return encode_after(cloud, None, request, work)
    if encoded is None or len(encoded.file.tiles) > 1:  # several tiles are coded side by side, with no memory
        past, memory, encoded = None, None, _encoded(cloud, request, work)
    file = replace(encoded.file, header=replace(encoded.file.header, follows=past is not None))
    return Encoded(file, encoded.notes), Past(file, memory, _copy(cloud), past.frames + 1 if past else 1)


def _memory_after(past: Past | None) -> "FrameMemory":
    from pccodec.codecs.scan.memory import FrameMemory  # imports numba, which opening a file does not need

    return past.memory.next_frame() if past and past.memory else FrameMemory()


def _encoded(cloud: PointCloud, request: Request, work: Work) -> Encoded:
    return work.run(encode_source, Source.of(cloud), request, work)


def _with_memory(work: Work, memory: "FrameMemory | None") -> Work:
    return Work(work.networks, most_threads=1, memory=memory) if memory else work


def decode_frame(frame: CodedFrame, past: Past | None, work: Work, limit: int) -> tuple[PointCloud, Past]:
    """`past` is None for a key frame. `limit` is on the bytes that it may decode to."""
    require(frame.follows == (past is not None), "a frame disagrees on whether it is a key frame")
    if past is not None and frame.repeats:
        cloud, after = _copy(past.cloud), past._replace(frames=past.frames + 1)
    else:
        shares = len(frame.file.tiles) <= 1 and frame.file.header.promise != "rate"
        require(not past or (shares and past.memory), "a frame follows another, but they can share no memory")
        is_alike = not past or _coded_types(frame.file) == _coded_types(past.file)
        require(is_alike, "a frame changes its group's types")
        memory = _memory_after(past) if shares else None
        cloud = work.run(_decoded, frame.file, _with_memory(work, memory), limit)
        after = Past(frame.file, memory, _copy(cloud), past.frames + 1 if past else 1)
    cloud.metadata = _with_time(cloud.metadata, frame.time)
    return cloud, after


def _coded_types(file: EncodedFile) -> object:
    return file.header.type, file.header.fields


def _decoded(file: EncodedFile, work: Work, limit: int) -> PointCloud:
    return gathered(decode_source(VpcFile.of(file), work, Selection(max_bytes=limit)).source)


def standalone(cloud: PointCloud, header: Header, key: EncodedFile | None, work: Work) -> bytes:
    """A file that decodes to a frame's `cloud`. Only a `key` frame's own parts can serve."""
    if key is not None:
        return replace(key, metadata=pack_metadata(cloud.metadata)).to_bytes()
    file = _encoded(cloud, Request(), work).file
    # Exact copies of the decoded points keep the frame's own promise.
    if file.header.units == header.units and header.promise != "rate" and not header.spreads_points:
        file = replace(file, header=replace(header, follows=False))
    return file.to_bytes()


def _without_bounds(file: EncodedFile) -> EncodedFile:
    """A frame is decoded whole, so they would only take bytes and time."""
    return replace(file, tiles=[coded._replace(tile=replace(coded.tile, bounds=None)) for coded in file.tiles])


def _without_time(cloud: PointCloud) -> tuple[Time, PointCloud]:
    time = cloud.metadata.values.get("time")
    if not (type(time) is float or (type(time) is int and abs(time) < 1 << 64)):
        return None, cloud
    values = Values({name: value for name, value in cloud.metadata.values.items() if name != "time"})
    return time, cloud.rows(slice(None), replace(cloud.metadata, values=values))


def _with_time(metadata: Metadata, time: Time) -> Metadata:
    return metadata if time is None else replace(metadata, values=Values({**metadata.values, "time": time}))


def _types(cloud: PointCloud) -> list[Any]:
    return [cloud.xyz.dtype, *((name, values.dtype, values.shape[1:]) for name, values in cloud.fields.items())]


def _is_repeat(cloud: PointCloud, before: PointCloud) -> bool:
    """As when a map is published again and again."""

    def same(rows: slice) -> bool:
        pairs = zip((cloud.xyz, *cloud.fields.values()), (before.xyz, *before.fields.values()))
        return all(ours[rows].tobytes() == theirs[rows].tobytes() for ours, theirs in pairs)

    is_alike = len(cloud) == len(before) and _types(cloud) == _types(before)
    sample = slice(None, None, len(cloud) // 64 + 1)
    return is_alike and same(sample) and same(slice(None)) and cloud.metadata == before.metadata


def _copy(cloud: PointCloud) -> PointCloud:
    fields = {name: np.array(values) for name, values in cloud.fields.items()}
    return PointCloud(np.array(cloud.xyz), fields, cloud.metadata)
