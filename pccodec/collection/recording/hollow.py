"""A PointCloud2 as a frame and a hollow message, and back."""

from dataclasses import replace
from typing import NamedTuple

from pccodec.cloud.field_patterns import chosen_fields
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.collection.recording.cloud_messages import ENCODINGS, LARGEST_MESSAGE, CloudMessage, parse, serialise
from pccodec.collection.recording.point_layout import AXES, PointLayout, whole_cloud_values
from pccodec.encoder.encoding import Request
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require


class Split(NamedTuple):
    cloud: PointCloud
    hollow: bytes
    request: Request  # for its frame
    field_names: list[str]  # as the original message has them


def split(serialised: bytes, encoding: str, request: Request) -> Split:
    """Raises `InputError` for a message that does not hold a cloud."""
    message, start = parse(serialised, encoding)
    layout, end = PointLayout(message), start + message.data_size
    data = memoryview(serialised)[start:end]
    cloud = layout.cloud(data, whole_cloud_values(message))
    names = list(dict.fromkeys(x.field.name.decode() for x in layout.columns if x.name not in AXES))
    kept, own = _kept(names, request), _request_for(cloud, request)
    if kept == names and not (own.bpp or own.any_order):
        rest, padding = serialised[:start] + serialised[end:], layout.padding(data)
    else:
        cloud, reduced = _reduced(cloud, layout, kept, own)
        rest, padding = serialise(reduced, b""), _reduced_padding(layout, data, reduced) if len(cloud) else b""
    if own.max_error and not own.any_order and not cloud.metadata.image_size and not is_finite(cloud.xyz).all():
        cloud.metadata = replace(cloud.metadata, image_size=(len(cloud), 1))  # which keeps the empty rows
    if own.bpp and request.keep is not None:
        own = replace(own, keep=list(cloud.fields))  # so that the rate must carry them
    hollow = b"".join([bytes([ENCODINGS.index(encoding)]), len(rest).to_bytes(4), rest, padding])
    return Split(cloud, hollow, own.for_fields(list(cloud.fields)), names)


def _kept(names: list[str], request: Request) -> list[str]:
    own = request.for_fields(names)
    return [] if own.geometry_only else chosen_fields(names, own.keep, own.drop)


def _request_for(cloud: PointCloud, request: Request) -> Request:
    """Rows and columns stay in order, and integer coordinates stay exact, since their message can hold no others."""
    if cloud.xyz.dtype.kind != "f":
        return Request(fast=request.fast)
    any_order = request.any_order and not cloud.metadata.image_size
    return replace(request, keep=None, drop=None, geometry_only=False, any_order=any_order)


def _reduced(
    cloud: PointCloud, layout: PointLayout, kept: list[str], request: Request
) -> tuple[PointCloud, CloudMessage]:
    """With only the `kept` fields, and the shape that its points will have. They keep their offsets and step."""
    columns = [x for x in layout.columns if x.name in AXES or x.field.name.decode() in kept]
    fields = {x.name: cloud.fields[x.name] for x in columns if x.name not in AXES}
    cloud, message = PointCloud(cloud.xyz, fields, cloud.metadata), layout.message
    if request.bpp or (request.any_order and request.max_error):
        cloud = cloud.rows(is_finite(cloud.xyz), cloud.metadata.for_moved_points())
        message = message._replace(height=1, width=len(cloud), is_dense=1)
    row_step = message.width * message.point_step if len(cloud) else 0
    described = tuple(dict.fromkeys(column.field for column in columns))
    return cloud, message._replace(fields=described, row_step=row_step, data_size=row_step * message.height)


def _reduced_padding(layout: PointLayout, data: memoryview, reduced: CloudMessage) -> bytes:
    """What every point had alike, such as the 1.0 that PCL puts after z. Fields that are left out become zeros."""
    point = layout.common_padding(data)
    return PointLayout(reduced._replace(height=1, width=1, row_step=len(point), data_size=len(point))).padding(point)


def filled(hollow: bytes, cloud: PointCloud, limit: int) -> bytes:
    """The whole message, if it has at most `limit` bytes of data."""
    end = 5 + int.from_bytes(hollow[1:5])
    require(end <= len(hollow) and hollow[0] < len(ENCODINGS), "a hollow message is not well formed")
    rest = hollow[5:end]
    try:
        message, start = parse(rest, ENCODINGS[hollow[0]], hollow=True)
        require(message.data_size <= min(limit, LARGEST_MESSAGE), "a message claims too many bytes")
        layout = PointLayout(message)
        data = layout.data(cloud, hollow[end:])
        if len(cloud.fields) + len(AXES) < len(layout.columns):  # a rate left out what it could not carry
            held = dict.fromkeys(x.field for x in layout.columns if x.name in AXES or x.name in cloud.fields)
            return serialise(message._replace(fields=tuple(held)), data)
        return b"".join([rest[:start], data, rest[start:]])
    except InputError as error:
        raise CorruptStreamError(f"a hollow message is damaged: {error}") from error
