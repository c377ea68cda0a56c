"""Splats' spherical harmonics, as principal components that are each predicted from the splats nearby."""

from typing import Any, NamedTuple

import numpy as np

from pccodec.codecs.scan.model import NEIGHBOURS
from pccodec.codecs.splats.columns import SplatContext
from pccodec.entropy.bulk.coder import pick
from pccodec.entropy.serial.residuals import code_residual, new_tables
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import log2

# Components are whole numbers of units and the basis is of integers, so their product is exact in any order.
_UNITS, _LARGEST, _BASIS_BITS = 2.0**16, 2.0**28, 10
_FOLLOW_ONE = 32
_WORTH_A_BASIS = 512  # splats
_SAMPLE, _BLOCK = 1 << 15, 1 << 10
_CONTEXTS, _LOWEST = 16, 6  # half octaves of the likely residual, from this many octaves below a step
_ROUNDING = np.float32(0.38)  # below a half, since a residual nearer zero costs fewer bits
f32 = np.float32


class Components(NamedTuple):
    """The encoder's analysis, which serves any step."""

    bits: np.ndarray  # the precision of each row of the basis
    basis: np.ndarray  # integers at that precision
    statistics: np.ndarray  # [3, k]: the mean, how far it follows the neighbours, and the usual residual
    values: np.ndarray  # [n, k] less their means


def analyse(colour: np.ndarray, around: SplatContext) -> Components:
    rows, width = np.arange(0, len(colour), 1 + len(colour) // _SAMPLE), colour.shape[1]
    bits, basis = np.zeros(width, np.int64), np.eye(width)
    if len(colour) >= _WORTH_A_BASIS:
        changes = (colour[rows] - colour[around.near[rows, 0]]).astype(np.float64)
        variances, vectors = np.linalg.eigh(changes.T @ changes / len(rows) + 1e-12 * np.eye(width))
        # A strong component needs the most precise row, or it would leak into the weak ones.
        bits = np.rint(np.log2(variances / np.median(variances)) / 2 + 4).clip(5, _BASIS_BITS).astype(np.int64)[::-1]
        basis = np.rint(np.ldexp(vectors.T[::-1], bits[:, None]))
    values = colour @ (np.linalg.inv(np.ldexp(basis, -bits[:, None])) * _UNITS).astype(f32)
    values -= (means := np.rint(values[rows].mean(0, dtype=np.float64))).astype(f32)
    weights = around.unlike[rows] ** -4
    own, beside = values[rows], np.einsum("nj,njk->nk", weights / weights.sum(1)[:, None], values[around.near[rows]])
    follow = np.rint(_FOLLOW_ONE * ((own * beside).sum(0) / ((beside * beside).sum(0) + 1)).clip(0, 1))
    usual = np.rint(np.abs(own - follow / _FOLLOW_ONE * beside).mean(0))
    return Components(bits, basis, np.array([means, follow, usual]), values)


def code_colour(
    coder: SerialCoder, around: SplatContext, steps: np.ndarray, width: int, given: Components | None = None
) -> Components:
    """Returns the components as decoded."""
    bits = np.array([coder.number(_BASIS_BITS, int(given.bits[row]) if given else 0) for row in range(width)])
    basis = coder.integers(width * width, given and given.basis).reshape(width, width)
    statistics = np.array([coder.integers(width, pick(given and given.statistics, row)) for row in range(3)])
    means, follow, usual = statistics.clip(-_LARGEST, _LARGEST)
    values = given.values.copy() if given else np.zeros((around.count, width), f32)
    model = np.array([follow.clip(0, _FOLLOW_ONE) / _FOLLOW_ONE, np.maximum(usual, 1), *np.zeros((3, width))], f32)
    coder.reserve(values.size)
    steps = np.rint(steps * _UNITS).astype(f32)
    _code(coder.state, new_tables(2 * _CONTEXTS), values, steps, model, around.near, around.unlike)
    coder.check()
    return Components(
        bits, basis.clip(-1 << bits[:, None], 1 << bits[:, None]), np.array([means, follow, usual]), values
    )


def synthesise(components: Components) -> np.ndarray:
    bits, basis, (means, *_), values = components
    whole = np.ldexp(basis.astype(np.float64), _BASIS_BITS - bits[:, None])
    colour = np.empty(values.shape[::-1], f32)
    for start in range(0, len(values), _BLOCK):
        block = slice(start, start + _BLOCK)
        colour[:, block] = (((values[block] + means) @ whole) / (_UNITS * 2**_BASIS_BITS)).T
    return colour.T


@compiled
def _code(coder: Any, tables: Any, values: Any, steps: Any, model: Any, near: Any, unlike: Any) -> None:
    """Each component's residual from a mean of the neighbours', coded by how widely they scatter."""
    follow, usual, own, beside, scatter = model[0], model[1], model[2], model[3], model[4]
    width = values.shape[1]
    for row in range(len(values)):
        if coder.overrun:
            return
        here, step, total = values[row], steps[row], f32(0)
        for k in range(width):
            own[k], here[k], beside[k], scatter[k] = here[k], 0, 0, 0  # the first splat is its own neighbour
        for place in range(NEIGHBOURS):
            square = unlike[row, place] * unlike[row, place]
            weight, theirs = f32(1) / (square * square), values[near[row, place]]
            total += weight
            for k in range(width):
                beside[k] += weight * theirs[k]
        for k in range(width):
            beside[k] = np.rint(beside[k] * follow[k] / total)
        for place in range(NEIGHBOURS):
            theirs = values[near[row, place]]
            for k in range(width):
                scatter[k] += abs(theirs[k] - beside[k])
        seen, foreseen, per_step = f32(2), f32(2), f32(1) / step
        for k in range(width):
            likely = (scatter[k] * f32(1 / 16) + usual[k] * f32(0.5)) * per_step
            level = int((log2(likely * seen / foreseen) + f32(_LOWEST)) * f32(2))
            shift = min(max(level - 2 * _LOWEST - 2, 0) >> 1, 40)
            table = tables[min(max(level - 2 * shift, 0), _CONTEXTS - 1) + _CONTEXTS * (k < 3)]
            scaled = (own[k] - beside[k]) * per_step
            whole = code_residual(coder, table, shift, np.int64(scaled + (_ROUNDING if scaled > 0 else -_ROUNDING)))
            here[k] = min(max(beside[k] + f32(whole) * step, f32(-_LARGEST)), f32(_LARGEST))
            trust = f32(1) / (likely + f32(0.5))
            seen = seen * f32(0.9375) + min(abs(f32(whole)) * trust, f32(16)) + f32(0.03125)
            foreseen = foreseen * f32(0.9375) + likely * trust + f32(0.03125)
