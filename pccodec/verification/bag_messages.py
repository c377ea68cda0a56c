"""A message whose cloud was coded with loss, against the original. Every byte of it is accounted for."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.cloud.field_patterns import chosen_fields, matching_patterns
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.collection.batch.inputs import Input
from pccodec.collection.recording.cloud_messages import PointField
from pccodec.collection.recording.hollow import field_name, field_names
from pccodec.collection.recording.message_types import Located, Locator
from pccodec.collection.recording.point_layout import PointLayout
from pccodec.errors import InputError, MismatchError
from pccodec.format.header import Header
from pccodec.io import Source
from pccodec.verification.cloud import check_cloud

_OTHER_BYTES, _BYTE = "bytes of no column", 2  # a field's name, and a datatype
_SHAPE = {"fields": (), "height": 0, "width": 0, "row_step": 0, "data_size": 0, "is_dense": 0}


def check_message(
    kept: bytes, original: bytes, locate: Locator, frame: Header, promise: Header, patterns: dict[str, list[str]]
) -> list[str]:
    """Returns the fields that were left out, as the `patterns` given to the encoder or a rate allow."""
    try:
        ours, theirs = locate(kept), locate(original)
        count, whole = PointLayout(ours.message).points, PointLayout(theirs.message)
    except InputError as error:
        raise MismatchError(f"its bytes differ, and {error}") from error
    # Release 2 wrote a message anew, with no padding of any kind, if it dropped a field or could reorder the points.
    is_rewritten = promise.version == 2 and (promise.fields_left_out or not promise.ordered)
    is_reshaped = is_rewritten or promise.promise == "rate" or (promise.promise == "error" and not frame.ordered)
    is_padded = not is_rewritten and "keep" not in patterns
    if ours.message == theirs.message and not is_rewritten:
        is_alike = (kept[: ours.start], kept[ours.end :]) == (original[: theirs.start], original[theirs.end :])
    else:
        is_alike = _is_alike(ours, theirs, is_reshaped, is_rewritten)
    if not is_alike:
        raise MismatchError("it differs in more than its points")
    left_out = _left_out(ours, theirs, frame, promise, patterns)
    fields = [x for x in theirs.message.fields if field_name(x) not in left_out]
    if [x for x in fields if x not in ours.message.fields and x.name != b"_" and promise.promise != "rate"]:
        raise MismatchError(f"it lacks some of the original's fields {', '.join(field_names(fields))}")
    others = whole.covered(x for x in fields if x.name != b"_")
    others |= ~whole.covered(x for x in theirs.message.fields if x.name != b"_") & is_padded
    columns = PointLayout(theirs.message._replace(fields=tuple(fields))).columns
    others &= ~whole.covered(PointField(b"", column.offset, _BYTE, column.end - column.offset) for column in columns)
    decoded, cloud = (_cloud_in(own, fields, others & (promise.promise != "rate")) for own in (ours, theirs))
    if count < len(cloud) and is_reshaped:  # even if it was then kept exactly
        cloud = cloud[is_finite(cloud.xyz)]
    elif is_padded and not is_reshaped and _margins(ours) != _margins(theirs):
        raise MismatchError("it differs in the bytes between its rows")
    check_cloud(Source.of(decoded), replace(frame, fields_left_out=False), Input(cloud, "the original"))
    return left_out


def _is_alike(ours: Located, theirs: Located, is_reshaped: bool, is_rewritten: bool) -> bool:
    """In all but their points, some of the fields that describe those, and their shape if that may change."""
    free: dict[str, Any] = _SHAPE if is_reshaped else {"fields": ()}
    kept, given = (own.message._replace(**free) for own in (ours, theirs))
    bare, whole = ours.rewritten(kept, b""), theirs.rewritten(given, b"")
    is_same = bare == (whole[: len(bare)] if is_rewritten else whole) and kept[2:] == given[2:]
    return (
        is_same
        and ours.message.height in (1, theirs.message.height)
        and {*ours.message.fields} <= {*theirs.message.fields}
    )


def _left_out(
    ours: Located, theirs: Located, frame: Header, promise: Header, patterns: dict[str, list[str]]
) -> list[str]:
    names = field_names(theirs.message.fields)
    if promise.promise == "rate":
        held = {field.name for field in frame.fields}
        columns = PointLayout(ours.message).columns
        kept = field_names([column.field for column in columns if column.name in held])
    elif promise.fields_left_out and promise.version == 2:  # which does not record the patterns
        kept = field_names(ours.message.fields)
    else:
        keep, drop = (matching_patterns(names, patterns[x]) if x in patterns else None for x in ("keep", "drop"))
        kept = chosen_fields(names, keep, drop)
    return [name for name in names if name not in kept]


def _cloud_in(located: Located, fields: list[PointField], others: np.ndarray) -> PointCloud:
    """With the `others` among each point's bytes as one more field."""
    layout = PointLayout(located.message._replace(fields=tuple(fields)))
    cloud, width = layout.cloud(located.data, {}), int(others.sum())
    rest = {_OTHER_BYTES: layout.point_bytes(located.data)[..., others].reshape(-1, width)} if width else {}
    return PointCloud(cloud.xyz, {**cloud.fields, **rest})


def _margins(located: Located) -> list[bytes]:
    return [margin.tobytes() for margin in PointLayout(located.message).margins(located.data)]
