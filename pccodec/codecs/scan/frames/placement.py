"""How software took a source's points out of its sensor's frame: along a path, through a pose, onto a map's floats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pccodec.codecs.scan.frames.blanks import Blanks
from pccodec.codecs.scan.frames.motion import posed, turned
from pccodec.codecs.scan.frames.places import GRID, Places
from pccodec.codecs.scan.frames.ranges import SINGLE
from pccodec.codecs.scan.frames.targets import tame
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled, inner

FARTHEST = 1e8  # any place on the earth, in metres; a larger coordinate is a marker, not a measurement
MOST_STRETCHES, FINEST_PATH, LONGEST_PATH = 255, 31, 1e3


@dataclass(frozen=True)
class SensorPlacement:
    pose: np.ndarray  # 3 x 4
    path: np.ndarray | None = None  # [knots, 6]: a rotation vector and a translation, at even steps of time
    precision: int = FINEST_PATH  # the path is stored in multiples of 2**-precision
    waves: np.ndarray | None = None  # [k, 4]: affine functions of a point, which rounding made whole numbers
    idles: bool = False  # the last pattern of blank rows stands for the sensor's own place, wherever that is
    narrow: bool = False  # the points were float32 before all this, and those values are coded first
    singles: Places | None = None  # the encoder's: those values
    cells: np.ndarray | None = None  # the encoder's: [n, 3], each row's value of each wave, and then ones

    def applied(self, model: np.ndarray, time: np.ndarray | None = None) -> np.ndarray:
        """`time` runs from -1 to 1. Without it, all is seen at time 0."""
        if self.path is not None:
            model, time = model.copy(), np.zeros(len(model)) if time is None else time
            follow(self.path, time, False, model)
        return posed(self.pose, model)


def times_of(firing: np.ndarray) -> np.ndarray:
    return 2 * firing / max(int(firing.max()), 1) - 1


@inner
def _between(start: Any, end: Any, share: float, k: int) -> tuple[float, float, float]:
    """Three numbers from the `k`th, a share of the way from one knot to the next."""
    x, y = start[k] + (end[k] - start[k]) * share, start[k + 1] + (end[k + 1] - start[k + 1]) * share
    return x, y, start[k + 2] + (end[k + 2] - start[k + 2]) * share


@compiled
def follow(path: Any, time: Any, back: bool, xyz: Any) -> None:
    """Turn and shift each point by the path at its time, or take that `back`."""
    for row in range(len(xyz)):
        place = (time[row] + 1) * 0.5 * (len(path) - 1)
        knot = min(max(int(place), 0), len(path) - 2)
        start, end, share = path[knot], path[knot + 1], place - knot
        turn = _between(start, end, share, 0)
        u, v, w = _between(start, end, share, 3)
        if back:
            x, y, z = turned(turn, -1.0, xyz[row, 0] - u, xyz[row, 1] - v, xyz[row, 2] - w)
        else:
            x, y, z = turned(turn, 1.0, xyz[row, 0], xyz[row, 1], xyz[row, 2])
            x, y, z = x + u, y + v, z + w
        xyz[row, 0], xyz[row, 1], xyz[row, 2] = x, y, z


def code_placement(coder: SerialCoder, given: SensorPlacement | None) -> SensorPlacement | None:
    if not code_flag(coder, given):
        return None
    placement = SensorPlacement(coder.floats(12, given and given.pose).clip(-FARTHEST, FARTHEST).reshape(3, 4))
    path, waves, cells = (given.path, given.waves, given.cells) if given else (None, None, None)
    if stretches := code_choice(coder, MOST_STRETCHES, path is not None and len(path) - 1):
        scale = float(1 << code_choice(coder, FINEST_PATH, given and given.precision))
        steps = [None] * 6 if path is None else np.diff(np.rint(path.T * scale), prepend=0)
        numbers = np.stack([np.cumsum(code_list(coder, stretches + 1, each)) for each in steps], 1)
        placement = replace(placement, path=(numbers / scale).clip(-LONGEST_PATH, LONGEST_PATH))
    if count := code_choice(coder, 3, waves is not None and len(waves)):
        waves = coder.floats(4 * count, waves).reshape(count, 4)
        if not (np.abs(waves).max() <= 1e15 and np.abs(waves[:, :3]).max(1).min() >= 1):
            raise CorruptStreamError("a source's lattice has an impossible step")
        placement = replace(placement, waves=waves, cells=cells)
    idles, narrow = code_flag(coder, given and given.idles), code_flag(coder, given and given.narrow)
    return replace(placement, idles=idles, narrow=narrow, singles=given.singles if given else None)


def without_idles(
    placement: SensorPlacement | None, blanks: Blanks, kind: np.ndarray, model: np.ndarray
) -> tuple[Blanks, np.ndarray]:
    """The blanks and kinds for the last places, where rows that mark the sensor are points. Changes `model` there."""
    if not (placement and placement.idles and len(blanks.patterns)):
        return blanks, kind
    idle = blanks.which == len(blanks.patterns)
    model[idle] = 0.0
    return replace(blanks, patterns=blanks.patterns[:-1]), np.where(idle, np.uint8(SINGLE), kind)


def code_placed(
    placement: SensorPlacement | None, model: np.ndarray, firing: np.ndarray | None, code_places: Callable[..., Places]
) -> np.ndarray:
    """The model's points in the cloud's frame, each moved to its own planes of the lattice.

    `code_places` codes places in this stream, given a model of them and the encoder's own.
    """
    if placement is None:
        return model
    if placement.narrow:
        tame(model)
        model = code_places(model, placement.singles).coordinates(np.dtype("f4")).astype(np.float64)
        tame(model)
    model = placement.applied(model, None if firing is None or placement.path is None else times_of(firing))
    if placement.waves is not None:
        tame(model)
        expected, count = np.ones_like(model), len(placement.waves)
        expected[:, :count] = posed(placement.waves, model)
        tame(expected)
        given = None if placement.cells is None else Places(GRID, placement.cells)
        cells = code_places(expected, given).values
        for axis, (a, b, c, _) in enumerate(placement.waves):
            model += (cells[:, axis] - expected[:, axis])[:, None] * (np.array([a, b, c]) / (a * a + b * b + c * c))
    return model
