"""A measured quantity's part: its range, where it is not finite, and its transform."""

import numpy as np

from pccodec.codecs.fields.groups import Group
from pccodec.codecs.fields.labels import code_labels, encode_labels
from pccodec.codecs.fields.literals import read_rows, to_literals
from pccodec.codecs.fields.scaling import Scaling
from pccodec.codecs.fields.signals import flag
from pccodec.codecs.fields.transform import code_transform
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.fields.planner import HaarAnalysis, StepPlanner
from pccodec.entropy.bulk.coder import BulkDecoder, BulkEncoder
from pccodec.errors import CorruptStreamError

_SPECIALS = np.array([0, np.nan, np.inf, -np.inf])
_SPECIAL_ODDS = 15
_ATTEMPTS = 4  # a pass rarely falls short of the budget, except on small clouds, where passes are cheap


def encode_quantity(tree: RahtTree, group: Group, rows: np.ndarray, budget: int) -> tuple[bytes, np.ndarray] | None:
    """The bytes and the rows as decoded, or None if `budget` is too small."""
    finite, specials = _split_specials(tree, rows)
    bounds = np.array([[column.min(), column.max()] for column in finite.T], group.dtype).T
    head, scaling = to_literals(bounds).tobytes(), Scaling(group, bounds)
    limit = 8 * (budget - len(head))
    if limit < 20 + 2 * len(scaling.coded):
        return None
    analysis = HaarAnalysis(tree, scaling.to_channels(finite))

    def attempt(excess: float) -> Attempt[tuple[bytes, np.ndarray]]:
        encoder, marks = BulkEncoder(), None
        if flag(encoder, _SPECIAL_ODDS, specials is not None) and specials is not None:
            marks = encode_labels(encoder, limit / 2, tree, specials)
        planner = StepPlanner(encoder, limit, analysis, scaling.finest_step(), excess)
        channels = code_transform(encoder, tree, len(scaling.coded), scaling.dtype, planner)
        data = head + encoder.finish()
        is_full = (spare := budget - len(data)) <= max(1, budget // 55)
        decoded = _restore(scaling, channels, marks)
        return Attempt((data, decoded), spare, excess + 8 * spare, is_full or decoded.tobytes() == rows.tobytes())

    best = search_budget(attempt, 0, _ATTEMPTS)
    return best.result if best.spare >= 0 else None


def decode_quantity(tree: RahtTree, group: Group, data: bytes) -> np.ndarray:
    head = 2 * group.columns * group.dtype.itemsize
    if len(data) < head or group.dtype.kind not in "iuf":
        raise CorruptStreamError("a field's range is missing")
    scaling = Scaling(group, read_rows(data[:head], 2, group.dtype, group.columns))
    decoder, marks = BulkDecoder(data[head:]), None
    if flag(decoder, _SPECIAL_ODDS):
        marks = code_labels(decoder, tree, np.dtype(np.uint8), group.columns)
        if group.dtype.kind != "f" or marks.max() >= len(_SPECIALS):
            raise CorruptStreamError("a field's non-finite values are invalid")
    return _restore(scaling, code_transform(decoder, tree, len(scaling.coded), scaling.dtype), marks)


def _split_specials(tree: RahtTree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows with each NaN or infinity replaced by a nearby value, and their places in `_SPECIALS`, if any."""
    if rows.dtype.kind != "f" or np.isfinite(rows).all():
        return rows, None
    marks = (np.isnan(rows) + 2 * np.isposinf(rows) + 3 * np.isneginf(rows)).astype(np.uint8)
    filled = np.where(marks > 0, np.nan, rows)
    upwards = [(batch.left, batch.right) for batch in reversed(tree.batches)]
    for taker, giver in upwards + [(right, left) for left, right in reversed(upwards)]:
        filled[taker] = np.where(np.isnan(filled[taker]), filled[giver], filled[taker])
    return np.nan_to_num(filled), marks


def _restore(scaling: Scaling, channels: np.ndarray, marks: np.ndarray | None) -> np.ndarray:
    rows = scaling.to_rows(channels)
    if marks is not None:
        rows[marks > 0] = _SPECIALS[marks[marks > 0]]
    return rows
