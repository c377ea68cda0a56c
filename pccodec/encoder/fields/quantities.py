"""A measured quantity's part within a budget."""

import numpy as np

from pccodec.codecs.fields.groups import Group
from pccodec.codecs.fields.literals import to_literals
from pccodec.codecs.fields.quantities import SPECIAL_ODDS, restore
from pccodec.codecs.fields.scaling import Scaling
from pccodec.codecs.fields.signals import flag
from pccodec.codecs.fields.transform import code_transform
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.fields.labels import encode_labels
from pccodec.encoder.fields.planner import HaarAnalysis, StepPlanner
from pccodec.entropy.bulk.coder import BulkEncoder

_ATTEMPTS = 4  # a pass rarely falls short of the budget, except on small clouds, where passes are cheap
_SLACK = 55  # a part may leave one byte in this many unused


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
        if flag(encoder, SPECIAL_ODDS, specials is not None) and specials is not None:
            marks = encode_labels(encoder, limit / 2, tree, specials)
        planner = StepPlanner(encoder, limit, analysis, scaling.finest_step(), excess)
        channels = code_transform(encoder, tree, len(scaling.coded), scaling.dtype, planner)
        data = head + encoder.finish()
        is_full = (spare := budget - len(data)) <= max(1, budget // _SLACK)
        decoded = restore(scaling, channels, marks)
        return Attempt((data, decoded), spare, excess + 8 * spare, is_full or decoded.tobytes() == rows.tobytes())

    best = search_budget(attempt, 0, _ATTEMPTS)
    return best.result if best.spare >= 0 else None


def _split_specials(tree: RahtTree, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows with each NaN or infinity replaced by a nearby value, and their places in `SPECIALS`, if any."""
    if rows.dtype.kind != "f" or np.isfinite(rows).all():
        return rows, None
    marks = (np.isnan(rows) + 2 * np.isposinf(rows) + 3 * np.isneginf(rows)).astype(np.uint8)
    filled = np.where(marks > 0, np.nan, rows)
    upwards = [(batch.left, batch.right) for batch in reversed(tree.batches)]
    for taker, giver in upwards + [(right, left) for left, right in reversed(upwards)]:
        filled[taker] = np.where(np.isnan(filled[taker]), filled[giver], filled[taker])
    return np.nan_to_num(filled), marks
