"""A measured quantity's part: its range, where it is not finite, and its transform."""

import numpy as np

from pccodec.codecs.fields.groups import Group
from pccodec.codecs.fields.labels import code_labels
from pccodec.codecs.fields.literals import read_rows
from pccodec.codecs.fields.scaling import Scaling
from pccodec.codecs.fields.signals import flag
from pccodec.codecs.fields.transform import code_transform
from pccodec.codecs.fields.tree import RahtTree
from pccodec.entropy.bulk.coder import BulkDecoder
from pccodec.errors import CorruptStreamError

SPECIALS = np.array([0, np.nan, np.inf, -np.inf])
SPECIAL_ODDS = 15


def decode_quantity(tree: RahtTree, group: Group, data: bytes) -> np.ndarray:
    head = 2 * group.columns * group.dtype.itemsize
    if len(data) < head or group.dtype.kind not in "iuf":
        raise CorruptStreamError("a field's range is missing")
    scaling = Scaling(group, read_rows(data[:head], 2, group.dtype, group.columns))
    decoder, marks = BulkDecoder(data[head:]), None
    if flag(decoder, SPECIAL_ODDS):
        marks = code_labels(decoder, tree, np.dtype(np.uint8), group.columns)
        if group.dtype.kind != "f" or marks.max() >= len(SPECIALS):
            raise CorruptStreamError("a field's non-finite values are invalid")
    return restore(scaling, code_transform(decoder, tree, len(scaling.coded), scaling.dtype), marks)


def restore(scaling: Scaling, channels: np.ndarray, marks: np.ndarray | None) -> np.ndarray:
    rows = scaling.to_rows(channels)
    if marks is not None:
        rows[marks > 0] = SPECIALS[marks[marks > 0]]
    return rows
