"""Splats' opacity, scales and rotation. Each is quantised evenly on a scale where equal errors look alike."""

from collections.abc import Callable, Mapping
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.fields.coefficients import STEPS, UNIT_STEP, step_size
from pccodec.codecs.splats.columns import SplatContext
from pccodec.codecs.splats.gaussians import MOST_LOG_SCALE, MOST_LOGIT, ROTATION, SCALES, Fields, Gaussians, splat_names
from pccodec.entropy.bulk.coder import pick
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

FINEST = UNIT_STEP - 16 * 16
_ORDERS = np.array(list(permutations(range(3))))  # of the axes, from the longest
_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])  # than a quaternion's largest part


class Steps(NamedTuple):
    """A splat's step is `first` plus an octave for each of its levels, in sixteenths of an octave."""

    first: int = 0
    coarsest: int = 0

    def code(self, coder: SerialCoder, levels: np.ndarray) -> np.ndarray:
        first, coarsest = coder.number(STEPS - 1, self.first), coder.number(STEPS - 1, self.coarsest)
        return step_size(np.maximum(np.minimum(first + 16 * levels.astype(np.int64), coarsest), FINEST))


class FormPlan(NamedTuple):
    """The encoder's splats, and its choices for them."""

    gaussians: Gaussians
    levels: np.ndarray
    turn_levels: np.ndarray
    scale_steps: Steps
    opacity_steps: Steps
    rotation_steps: Steps


def form_parts(fields: Fields) -> list[str]:
    """The fields whose parts hold the streams."""
    return [name for name in (SCALES[0], "opacity", ROTATION[0]) if name in splat_names(fields)]


def code_form(
    coders: Mapping[str, SerialCoder], around: SplatContext, plan: FormPlan | None = None
) -> tuple[Gaussians, np.ndarray]:
    """The splats as decoded, still without colour, and their levels."""
    given, whole, coder = plan and plan.gaussians, np.ones(around.count), coders[SCALES[0]]
    levels = around.code_numbers(coder, whole, plan.levels if plan else None)
    steps = (plan.scale_steps if plan else Steps()).code(coder, levels)
    scales, order = _code_scales(coder, around, steps, given and given.scales)
    opacity = np.zeros(around.count)
    if "opacity" in coders:
        steps = (plan.opacity_steps if plan else Steps()).code(coder := coders["opacity"], levels)
        opacity = _code_opacity(coder, around, steps, given and given.opacity)
    turn_levels = around.code_numbers(coder := coders[ROTATION[0]], whole, plan.turn_levels if plan else None)
    steps = (plan.rotation_steps if plan else Steps()).code(coder, turn_levels)
    rotation = _code_rotation(coder, around, steps, order, given and given.rotation)
    return Gaussians(opacity, scales, rotation, np.zeros((around.count, 0))), levels


def _logit(even: np.ndarray) -> np.ndarray:
    """Steps widen where opacity saturates."""
    square = np.square(np.maximum(even + 2, 0))
    return even + square * square / 16


def _gap(even: np.ndarray) -> np.ndarray:
    """Between two log scales. Steps widen as the shorter axis vanishes beside the longer."""
    return even + even * even * even / 16


def _thin_gap(even: np.ndarray) -> np.ndarray:
    return even + even * even


def _inverse(warp: Callable[[np.ndarray], np.ndarray], values: np.ndarray, low: float) -> np.ndarray:
    evens = np.linspace(low, 16, 1 << 14)
    return np.interp(values, warp(evens), evens)


def _code_opacity(coder: SerialCoder, around: SplatContext, steps: np.ndarray, opacity: Any) -> np.ndarray:
    even = None if coder.decoding else _inverse(_logit, opacity, -MOST_LOGIT)
    return _logit(around.code_numbers(coder, steps, even)).clip(-MOST_LOGIT, MOST_LOGIT)


def _code_scales(
    coder: SerialCoder, around: SplatContext, steps: np.ndarray, scales: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The longest, and the gaps down to the other two. Returns the scales, and the number of their order."""
    ranked = order = None
    if not coder.decoding:
        axes = np.argsort(-scales, 1, kind="stable")
        ranked, order = np.take_along_axis(scales, axes, 1).T, 2 * axes[:, 0] + (axes[:, 1] > axes[:, 2])
    decoded = [around.code_numbers(coder, steps, pick(ranked, 0))]
    for rank, warp in enumerate((_gap, _thin_gap), 1):
        even = None if ranked is None else _inverse(warp, decoded[-1] - ranked[rank], 0)
        decoded.append(decoded[-1] - warp(np.maximum(around.code_numbers(coder, steps, even), 0)))
    ties = (decoded[0] == decoded[1]) + 2 * (decoded[1] == decoded[2])
    if order is not None:
        order[ties == 3] = 0  # a ball's axes have no order
    if (order := around.code_labels(coder, 3, order, ties)).max() >= len(_ORDERS):
        raise CorruptStreamError("a splat's axes have no such order")
    result = np.empty((around.count, 3))
    np.put_along_axis(result, _ORDERS[order], np.stack(decoded, 1), 1)
    return result.clip(-MOST_LOG_SCALE, MOST_LOG_SCALE), order


def _code_rotation(
    coder: SerialCoder, around: SplatContext, steps: np.ndarray, order: np.ndarray, given: Any
) -> np.ndarray:
    """Which part of the quaternion is largest, and the other three as shares of it."""
    largest = around.code_labels(coder, 2, None if coder.decoding else np.abs(given).argmax(1), order)
    others, shares = _OTHERS[largest], None
    if not coder.decoding:
        shares = (np.take_along_axis(given, others, 1) / np.take_along_axis(given, largest[:, None], 1)).T
    x, y, z = (around.code_numbers(coder, steps, pick(shares, part)).clip(-1, 1) for part in range(3))
    rotation = np.ones((around.count, 4))
    np.put_along_axis(rotation, others, np.stack([x, y, z], 1), 1)
    return rotation / np.sqrt(1 + x * x + y * y + z * z)[:, None]
