"""Coordinates bit for bit, given a model's points that are right but for their last places."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.codecs.scan import lists
from pccodec.codecs.scan.frames.places import GRID, Places, code_spacing, locate
from pccodec.codecs.scan.frames.ranges import BLANK
from pccodec.codecs.scan.model import LAST, ROW, Setup
from pccodec.entropy.serial.range_coder import code_flag
from pccodec.entropy.serial.residuals import code_residual
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled, inner
from pccodec.jit.maths import bit_length, log2

OCTAVES, MARGINS, LEVELS, EVIDENCES = 24, 6, 8, 4
ROLES = 6  # the three coordinates in the order coded, and the same where they repeat
SLOT_BITS = 15


def code_places(
    coder: SerialCoder, setup: Setup, model: np.ndarray, near: np.ndarray, kind: np.ndarray, places: Places | None
) -> Places:
    """Blank rows come back as ones."""
    spacing = code_spacing(coder, places)
    of, unit = spacing.of, spacing.unit
    values = np.ones((setup.count, 3), np.int64) if places is None else places.values.copy()
    chances = setup.memory.chances(f"last places {of}", 8 * MARGINS * 4)
    tables = setup.memory.tables(f"last places {of}", ROLES * EVIDENCES * LEVELS * MARGINS)
    levels, exact = np.full(ROLES * OCTAVES, -1, np.float32), np.zeros(setup.count, np.uint8)
    seeks = lists.code_flag(coder, places and _often_wrong(of, unit, model, kind, values))
    latest = np.full((3, seeks << SLOT_BITS), -1, np.int32)
    coder.reserve(4 * setup.count)
    _code(coder.state, (chances, tables, levels), latest, exact, (of, unit), model, near, kind, values)
    coder.check()
    zeros = int(np.count_nonzero(values == 0)) if of == GRID else 0
    negative = lists.code_rows(coder, zeros, places and places.negative_zeros) if zeros else None
    return replace(spacing, values=values, negative_zeros=negative)


@compiled
def _often_wrong(of: int, unit: float, model: Any, kind: Any, values: Any) -> bool:
    """Whether looking for twins is worth its time."""
    balance = 0
    for row in range(0, len(kind), 61):
        for axis in range(3 * (kind[row] != BLANK)):
            balance += 50 * (locate(model[row, axis], of, unit)[0] != values[row, axis]) - 1
    return balance > 0


@inner
def _margin(above: float) -> int:
    """How near a coordinate is to rounding the other way: 0 is far."""
    return MARGINS - 1 - min(bit_length(np.int64((0.5 - abs(above)) * 63.0)), MARGINS - 1)


@inner
def _twin(latest: Any, model: Any, row: int, axis: int) -> int:
    """An earlier row whose model has this very coordinate, or -1. A driver's rounding would repeat there."""
    slot = np.float64(model[row, axis]).view(np.int64) * 0x1E3779B97F4A7C15 >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1
    twin, latest[axis, slot] = latest[axis, slot], row
    return twin if twin >= 0 and model[twin, axis] == model[row, axis] else -1


@compiled
def _code(
    coder: Any,
    learners: Any,
    latest: Any,
    exact: Any,
    spacing: tuple[int, float],
    model: Any,
    near: Any,
    kind: Any,
    values: Any,
) -> None:
    """Each coordinate's last places, predicted by the model's point or by its twin, in tables by the local error."""
    (chances, tables, levels), (of, unit) = learners, spacing
    for row in range(len(kind)):
        if kind[row] == BLANK:
            values[row, 0] = values[row, 1] = values[row, 2] = exact[row] = 1
            continue
        twins = -1, -1, -1
        if latest.shape[1]:
            twins = _twin(latest, model, row, 0), _twin(latest, model, row, 1), _twin(latest, model, row, 2)
        x, y, z = locate(model[row, 0], of, unit), locate(model[row, 1], of, unit), locate(model[row, 2], of, unit)
        predicted = (
            values[twins[0], 0] if twins[0] >= 0 else x[0],
            values[twins[1], 1] if twins[1] >= 0 else y[0],
            values[twins[2], 2] if twins[2] >= 0 else z[0],
        )
        known = (twins[0] >= 0) + 2 * (twins[1] >= 0) + 4 * (twins[2] >= 0)
        margin = _margin(max(abs(x[1]) * (twins[0] < 0), abs(y[1]) * (twins[1] < 0), abs(z[1]) * (twins[2] < 0)))
        context = (known * MARGINS + margin) * 4 + 2 * np.int64(exact[near[row, LAST]]) + exact[near[row, ROW]]
        if code_flag(coder, chances, context, (values[row, 0], values[row, 1], values[row, 2]) == predicted):
            (values[row, 0], values[row, 1], values[row, 2]), exact[row] = predicted, 1
            continue
        # The smaller of x and y shows an error of azimuth best, and then tells what that does to the larger.
        minor = 0 if abs(model[row, 0]) < abs(model[row, 1]) else 1
        widest, slip, so_far = max(x[2], y[2], z[2]), 0.0, 0
        for turn in range(3):
            axis = minor ^ turn if turn < 2 else 2
            place, above, spacing = locate(model[row, axis] + slip, of, unit)
            repeats = known >> axis & 1
            if repeats:
                place, above = predicted[axis], 0.0
            role = 3 * repeats + turn
            state = role * OCTAVES + min(max(int(log2(widest) - log2(spacing)), 0), OCTAVES - 1)
            level = int(2 * np.float64(levels[state]) + 4)
            shift = min(max(level - (LEVELS - 2), 0) >> 1, 56)
            # A coordinate must differ if the others have not, and probably does if the rest are repeats.
            evidence = so_far + 1 if so_far else int(turn == 2 or (known >= 4 and (turn or known >> (1 - axis) & 1)))
            table = ((role * EVIDENCES + evidence) * LEVELS + min(level, LEVELS - 2 + (level & 1))) * MARGINS
            sign = -1 if above < 0 else 1
            table += 0 if shift else _margin(above)
            residual = sign * code_residual(coder, tables[table], shift, sign * (values[row, axis] - place))
            values[row, axis], slip, away = place + residual, 0.0, abs(np.float64(residual))
            levels[state] += (log2(away + 0.25) - levels[state]) * np.float32(1 / 16)
            so_far = max(so_far, int(min(away, 2.0)))
            if turn == 0 and away > 1 and not repeats and model[row, 1 - minor] != 0:
                slip = min(max((above - residual) * spacing * model[row, minor] / model[row, 1 - minor], -1.0), 1.0)
        if coder.overrun:
            return
