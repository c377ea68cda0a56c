"""A message that holds a cloud as a frame and a hollow message, and back."""

import io
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.cloud.field_patterns import chosen_fields
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.collection.recording.cloud_messages import (
    ENCODINGS,
    LARGEST_MESSAGE,
    CloudMessage,
    PointField,
    parse,
    serialise,
)
from pccodec.collection.recording.message_types import Located, Locator
from pccodec.collection.recording.point_layout import AXES, PointLayout, whole_cloud_values
from pccodec.encoder.encoding import Request
from pccodec.encoder.left_out import left_out_notes
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require
from pccodec.format.header import Field, Header

_OTHER_TYPE = len(ENCODINGS)  # a hollow message's first byte, if a PointCloud2 only describes its points
_PLACE = struct.Struct(">II")  # where they start in that message, and their bytes there


class Split(NamedTuple):
    cloud: PointCloud
    hollow: bytes
    request: Request  # for its frame
    field_names: list[str]  # as the original message has them
    notes: list[str]


def field_name(field: PointField) -> str:
    return field.name.decode(errors="replace")


def field_names(fields: Sequence[PointField]) -> list[str]:
    """Those that `keep` and `drop` choose among. PCL calls padding "_"."""
    return [name for name in dict.fromkeys(map(field_name, fields)) if name not in (*AXES, "_")]


def split(serialised: bytes, locate: Locator, request: Request) -> Split:
    """Raises `InputError` for a message that does not hold a cloud."""
    located, notes = locate(serialised), list[str]()
    layout, names = PointLayout(located.message), field_names(located.message.fields)
    cloud = layout.cloud(located.data, whole_cloud_values(located.message))
    chosen, own = request.for_fields(names), _request_for(cloud, request)
    kept = [] if chosen.geometry_only else chosen_fields(names, chosen.keep, chosen.drop)

    def change(message: CloudMessage, data: bytes | bytearray) -> None:
        nonlocal serialised, located, layout, cloud
        if message == layout.message and data == bytes(located.data):
            return  # serialising anew would lose whatever is in CDR's alignment
        located = locate(serialised := located.rewritten(message, data))
        layout = PointLayout(located.message._replace(fields=message.fields))  # some types cannot lose a field
        cloud = layout.cloud(located.data, whole_cloud_values(message))

    if kept != names:
        fields = [x for x in located.message.fields if field_name(x) in (*AXES, *kept, "_")]
        change(*_with_only(fields, layout, located, keeps_padding=request.keep is None and not request.geometry_only))
    if own.bpp:  # its points are new, so only columns can go with them
        fields = list(dict.fromkeys(column.field for column in layout.columns))
        others = field_names([x for x in layout.message.fields if x not in fields])
        notes = left_out_notes(Header(fields=tuple(map(Field, others))), Header())
        change(*_with_only(fields, layout, located, keeps_padding=False))
    if own.any_order and layout.has_varying_padding(located.data):  # which may be a field that is no column
        own = replace(own, any_order=False)
    if own.bpp or (own.any_order and own.max_error):
        change(*_with_rows(is_finite(cloud.xyz), layout, located))
    if own.bpp and request.keep is not None:
        own = replace(own, keep=list(cloud.fields))  # so that the rate must carry them
    return Split(cloud, _hollow(serialised, located, layout), own.for_fields(list(cloud.fields)), names, notes)


def _request_for(cloud: PointCloud, request: Request) -> Request:
    """Rows and columns stay in order, and integer coordinates stay exact, since their message can hold no others."""
    if cloud.xyz.dtype.kind != "f":
        return request.for_everything()
    any_order = request.any_order and not cloud.metadata.image_size
    return replace(request, keep=None, drop=None, geometry_only=False, any_order=any_order)


def _with_only(
    fields: list[PointField], layout: PointLayout, located: Located, *, keeps_padding: bool
) -> tuple[CloudMessage, bytearray]:
    """The others become zeros. Padding that all points share always stays, such as the 1.0 that PCL puts after z."""
    points = layout.point_bytes(data := bytearray(located.data))
    erased = layout.covered(x for x in layout.message.fields if x not in fields)
    if layout.points:
        if not keeps_padding:
            erased |= (points != points[0, 0]).any((0, 1))
        points[..., erased & ~layout.covered(x for x in fields if x.name != b"_")] = 0
    return layout.message._replace(fields=tuple(fields)), data


def _with_rows(wanted: np.ndarray, layout: PointLayout, located: Located) -> tuple[CloudMessage, bytes]:
    points = layout.point_bytes(located.data)
    data = points[wanted.reshape(points.shape[:2])].tobytes()
    shape = {"height": 1, "width": int(wanted.sum()), "row_step": len(data), "data_size": len(data), "is_dense": 1}
    return layout.message._replace(**shape), data  # type: ignore[arg-type]


def _hollow(serialised: bytes, located: Located, layout: PointLayout) -> bytes:
    message, rest = layout.message, serialised[: located.start] + serialised[located.end :]
    if not message.encoding:
        description = serialise(message._replace(encoding="ros1", opening=bytes(4), stamp=(0, 0), frame_id=b""), b"")
        rest = description + _PLACE.pack(located.start, located.end - located.start) + rest
    code = ENCODINGS.index(message.encoding) if message.encoding else _OTHER_TYPE
    return b"".join([bytes([code]), len(rest).to_bytes(4), rest, layout.padding(located.data)])


def described_by(hollow: bytes) -> tuple[CloudMessage, int, int]:
    """With where its data belongs, and where its padding starts."""
    end = 5 + int.from_bytes(hollow[1:5])
    require(end <= len(hollow) and hollow[0] <= _OTHER_TYPE, "a hollow message is not well formed")
    try:
        message, start = parse(hollow[5:end], (*ENCODINGS, "ros1")[hollow[0]], hollow=True)
    except InputError as error:
        raise CorruptStreamError(f"a hollow message is damaged: {error}") from error
    return message, 5 + start, end


def filled(hollow: bytes, cloud: PointCloud, limit: int) -> bytes:
    """The whole message, if it has at most `limit` bytes of data."""
    message, start, end = described_by(hollow)
    require(message.data_size <= min(limit, LARGEST_MESSAGE), "a message claims too many bytes")
    try:
        layout = PointLayout(message)
    except InputError as error:
        raise CorruptStreamError(f"a hollow message is damaged: {error}") from error
    before, after, size = hollow[5:start], hollow[start:end], message.data_size
    if hollow[0] == _OTHER_TYPE:
        require(len(after) > _PLACE.size, "a hollow message is not well formed")
        (place, size), rest = _PLACE.unpack_from(after, 1), after[1 + _PLACE.size :]  # after `is_dense`
        require(place <= len(rest) and size <= message.data_size, "a hollow message is not well formed")
        before, after = rest[:place], rest[place:]
    elif len(cloud.fields) + len(AXES) < len(layout.columns):  # a rate left out what it could not carry
        held = dict.fromkeys(x.field for x in layout.columns if x.name in AXES or x.name in cloud.fields)
        before = serialise(message._replace(fields=tuple(held)), b"")[:-1]
    # BytesIO gives up its buffer as bytes with no copy, which would take as long as filling it.
    whole = io.BytesIO(bytes(len(before) + message.data_size + len(after)))
    whole.write(before)
    with whole.getbuffer() as view:
        layout.fill(view[len(before) : len(before) + message.data_size], cloud, hollow[end:])
    whole.seek(len(before) + size)
    whole.write(after)
    whole.truncate()
    return whole.getvalue()
