"""A label, such as a class or a flag, in the context of its neighbours' labels."""

from typing import Any

import numpy as np

from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import KINDS, LAST, OTHER, ROW, SECOND, SIDE, SIDE_AFTER, SIDE_BEFORE, Geometry
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.residuals import code_token
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.jit.compiling import compiled

MOST_LABEL, MOST_FAST_LABEL = 1023, 15


def code_labels(
    coder: SerialCoder,
    memory: FrameMemory,
    name: str,
    labels: np.ndarray,
    top: int,
    partner: np.ndarray | None,
    points: Geometry,
) -> None:
    """Fills in the int16 `labels` from row 1 on. `partner` has an earlier column's labels."""
    coder.reserve(2 * len(labels))
    if coder.fast and top <= MOST_FAST_LABEL:
        _code_quickly(
            coder.state, memory.tables(name, 16 * KINDS * 16), labels, top, points.near, points.kind, points.hints
        )
    else:
        partner = np.zeros(len(labels), np.int16) if partner is None else partner
        counts, width = memory.counts(f"{name} counts", len(labels)), top.bit_length()
        _code(coder.state, counts, labels, top, width, partner, points.near, points.kind, points.hints)
    coder.check()


@compiled
def _code(
    coder: Any, counts: Any, labels: Any, top: int, width: int, partner: Any, near: Any, kinds: Any, hints: Any
) -> None:
    """Each label from its neighbours' labels, an earlier column's label and the surface's rise."""
    for row in range(1, len(labels)):
        last, side, after = labels[near[row, LAST]], labels[near[row, SIDE]], labels[near[row, SIDE_AFTER]]
        other, before, kind = labels[near[row, OTHER]], labels[near[row, ROW]], kinds[row]
        rise, height = np.int64(np.float64(hints[row, 0]) * 4 + 16), np.int64(np.float64(hints[row, 1]) * 6 + 24)
        changed = partner[row] != partner[near[row, LAST]]
        agree = (side == last) + 2 * (after == last) + 4 * (other == last) + 8 * (before == last) + 16 * changed
        agree += 32 * (labels[near[row, SECOND]] == last) + 64 * (labels[near[row, SIDE_BEFORE]] == last)
        by_agreement, by_side = pack(agree, (kind, KINDS), (rise >> 1, 16)), pack(side, (rise, 64), (kind, KINDS))
        by_line = pack(side, (after, 1024), (other, 1024), (kind, KINDS))
        by_partner = pack(before, (partner[row], 1024), (height, 64), (kind, KINDS))
        label = code_symbol(coder, counts, last, width, labels[row], by_agreement, by_side, by_line, by_partner)
        labels[row] = min(label, top)


@compiled
def _code_quickly(coder: Any, tables: Any, labels: Any, top: int, near: Any, kinds: Any, hints: Any) -> None:
    """Each label from the last two on its line and the surface's rise."""
    for row in range(1, len(labels)):
        last, rise = labels[near[row, LAST]], min(max(np.int64(np.float64(hints[row, 0]) * 2 + 4), 0), 7)
        context = pack(last, (kinds[row], KINDS), (rise, 8), (labels[near[row, SECOND]] == last, 2))
        labels[row] = min(code_token(coder, tables[context].tokens, labels[row]), top)
