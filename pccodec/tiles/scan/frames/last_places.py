"""Coordinates bit for bit, given a model's points that are right but for their last places."""

from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.entropy.compiling import compiled, inner
from pccodec.entropy.maths import bit_length, log2
from pccodec.entropy.range_coder import code_flag
from pccodec.entropy.residuals import code_residual
from pccodec.entropy.streams import Coder
from pccodec.tiles.scan import lists
from pccodec.tiles.scan.frames.places import GRID, Places, code_spacing, locate
from pccodec.tiles.scan.frames.ranges import BLANK, LATER
from pccodec.tiles.scan.model import LAST, ROW, Setup

OCTAVES, MARGINS, LEVELS, SO_FAR = 24, 6, 8, 3


def code_places(
    coder: Coder, setup: Setup, model: np.ndarray, near: np.ndarray, kind: np.ndarray, places: Places | None
) -> Places:
    """Blank rows come back as ones."""
    spacing = code_spacing(coder, places)
    of, unit = spacing.of, spacing.unit
    values = np.ones((setup.count, 3), np.int64) if places is None else places.values.copy()
    chances = setup.memory.chances(f"last places {of}", 8 * MARGINS)
    tables = setup.memory.tables(f"last places {of}", 3 * SO_FAR * LEVELS * MARGINS)
    levels, exact = np.full(3 * OCTAVES, -1, np.float32), np.zeros(setup.count, np.uint8)
    coder.reserve(4 * setup.count)
    _code(coder.state, chances, tables, levels, exact, of, unit, model, near, kind, values)
    coder.check()
    zeros = int(np.count_nonzero(values == 0)) if of == GRID else 0
    negative = lists.code_rows(coder, zeros, places and places.negative_zeros) if zeros else None
    return replace(spacing, values=values, negative_zeros=negative)


@inner
def _margin(above: float) -> int:
    """How near a coordinate is to rounding the other way: 0 is far."""
    return MARGINS - 1 - min(bit_length(np.int64((0.5 - abs(above)) * 63.0)), MARGINS - 1)


@compiled
def _code(
    coder: Any,
    chances: Any,
    tables: Any,
    levels: Any,
    exact: Any,
    of: int,
    unit: float,
    model: Any,
    near: Any,
    kind: Any,
    values: Any,
) -> None:
    for row in range(len(kind)):
        if kind[row] == BLANK:
            values[row, 0] = values[row, 1] = values[row, 2] = exact[row] = 1
            continue
        twin = near[row, ROW]
        repeats = kind[row] == LATER and kind[twin] != BLANK
        same, margin, right = True, 0, True
        for axis in range(3):
            repeats &= model[row, axis] == model[twin, axis]
            same &= values[row, axis] == values[twin, axis]
        if repeats and code_flag(coder, chances, 4 * MARGINS, same):
            for axis in range(3):
                values[row, axis] = values[twin, axis]
            exact[row] = exact[twin]
            continue
        x, y, z = locate(model[row, 0], of, unit), locate(model[row, 1], of, unit), locate(model[row, 2], of, unit)
        margin = _margin(max(abs(x[1]), abs(y[1]), abs(z[1])))
        right = values[row, 0] == x[0] and values[row, 1] == y[0] and values[row, 2] == z[0]
        if code_flag(coder, chances, margin * 4 + 2 * exact[near[row, LAST]] + exact[twin], right):
            values[row, 0], values[row, 1], values[row, 2], exact[row] = x[0], y[0], z[0], 1
            continue
        # The smaller of x and y shows an error of azimuth best, and then tells what that does to the larger.
        minor = 0 if abs(model[row, 0]) < abs(model[row, 1]) else 1
        widest, slip, so_far = max(x[2], y[2], z[2]), 0.0, 0
        for turn in range(3):
            axis = minor ^ turn if turn < 2 else 2
            place, above, spacing = locate(model[row, axis] + slip, of, unit)
            state = turn * OCTAVES + min(max(np.int64(log2(widest) - log2(spacing)), 0), OCTAVES - 1)
            level = np.int64(2 * levels[state] + 4)
            shift = min(max(level - (LEVELS - 2), 0) >> 1, 56)
            table = ((turn * SO_FAR + so_far) * LEVELS + min(level, LEVELS - 2 + (level & 1))) * MARGINS
            sign = -1 if above < 0 else 1
            table += 0 if shift else _margin(above)
            residual = sign * code_residual(coder, tables[table], shift, sign * (values[row, axis] - place))
            values[row, axis], slip, away = place + residual, 0.0, abs(np.float64(residual))
            levels[state] += (log2(away + 0.25) - levels[state]) * np.float32(1 / 16)
            so_far = max(so_far, np.int64(min(away, SO_FAR - 1.0)))
            if turn == 0 and away > 1 and model[row, 1 - minor] != 0:
                slip = min(max((above - residual) * spacing * model[row, minor] / model[row, 1 - minor], -1.0), 1.0)
        if coder.overrun:
            return
