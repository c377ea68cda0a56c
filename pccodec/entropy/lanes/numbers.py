"""A number from each lane. Its mean and the logarithm of its scale are weighted sums, whose weights learn as they code.

A caller starts a step with `begin`, adds its predictors and context features, and calls `code_numbers`.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from pccodec.entropy.lanes.tokens import (
    LANES,
    TOKEN_FIELDS,
    TOKENS,
    Tables,
    code_tokens,
    new_tables,
    read_rests,
    write_rests,
)
from pccodec.entropy.serial.range_coder import aligned_zeros
from pccodec.jit.compiling import linked
from pccodec.jit.maths import exp2, log2
from pccodec.jit.vectors import F32, I32, I64, Lanes, constant, gather, vectorised

KINDS = 2  # of lanes, each with its own weights and tables
MEAN, LEVEL = 0, 1  # the two sums
MOST_TERMS = 20  # of each
FINE_LEVELS, MARGINS = 8, 6  # at the lowest levels, it matters how near the mean is to rounding the other way
MARGIN_EDGES = 0.175, 0.325, 0.425, 0.475, 0.4925
COARSE_LEVELS = 14
IDLE = (FINE_LEVELS * MARGINS + COARSE_LEVELS) * KINDS  # the context of a lane with nothing to code
ESCAPE = 31  # the rank of a magnitude that is sent whole
EAGER, LEARN_EVERY = 96, 8  # a model learns from each of its first steps, and then from a share

LANES_CODER = np.dtype(
    [
        ("terms", "f4", (2, MOST_TERMS, LANES)),
        *((name, "f4", (2, LANES)) for name in ("sums", "slopes", "curvatures")),
        ("residual", "f4", LANES),
        *((name, "i4", LANES) for name in ("origin", "value", "kind", "idle", "centre", "flip", "shift")),
        *TOKEN_FIELDS,
        ("used", "i8", 2),  # terms of each sum
    ]
)
MODEL = np.dtype([("weights", "f4", (2, MOST_TERMS, KINDS)), ("energy", "f4", (2, MOST_TERMS, KINDS)), ("steps", "i8")])


def _first_tables() -> np.ndarray:
    """Counts that fall with a token's magnitude, and the more steeply at the lowest levels."""
    tables, ranks = new_tables(IDLE + 1), np.arange(TOKENS) + 1 >> 1
    levels = np.minimum(np.arange(IDLE + 1) // (KINDS * MARGINS), FINE_LEVELS)[:, None]
    tables["counts"] = 128 >> np.minimum(ranks * np.array([8, 8, 8, 6, 5, 4, 3, 2, 1])[levels] >> 1, 8)
    tables["counts"][IDLE, 0] = 1 << 16
    return tables


FIRST_TABLES = _first_tables()


def new_model(predictors: Sequence[float], features: Sequence[float]) -> np.ndarray:
    """Given the first weights of each sum."""
    model = aligned_zeros(1, MODEL)
    for which, weights in ((MEAN, predictors), (LEVEL, features)):
        model["weights"][0, which, : len(weights)] = np.array(weights)[:, None]
    return model


def log_size(x: Lanes) -> Lanes:
    """A magnitude as a context feature."""
    return log2.body(abs(x) + 0.5)


def begin(coder: Any, origin: Lanes, kind: Lanes, idle: Lanes, level: Lanes) -> None:
    """Predictors count from `origin`, and features from `level`. An `idle` lane takes its origin, at no cost."""
    coder.origin.store(origin)
    coder.kind.store(kind.to(I32))
    coder.idle.store(idle.to(I32))
    coder.sums.store(constant(level, [0.0] * LANES, F32), MEAN * LANES)
    coder.sums.store(level, LEVEL * LANES)
    coder.used.store(constant(level, [0, 0], I64))


def add_terms(coder: Any, model: Any, predictors: Sequence[Lanes], features: Sequence[Lanes]) -> None:
    kind = coder.kind.load(LANES) > 0
    for which, terms in ((MEAN, predictors), (LEVEL, features)):
        total, first = coder.sums.load(LANES, which * LANES), coder.used[which] + which * MOST_TERMS
        for place, term in enumerate(terms):
            weights = [model.weights[(first + place) * KINDS + each].spread(LANES) for each in range(KINDS)]
            total += kind.where(weights[1], weights[0]) * term
            coder.terms.store(term, (first + place) * LANES)
        coder.sums.store(total, which * LANES)
        coder.used.store(coder.used[which] + len(terms), which)


def rounded(x: Lanes) -> Lanes:
    """The nearest int32 to a float32 that is within +-2**30."""
    return (x + (x < 0).where(-0.5, constant(x, 0.5, F32))).to(I32)


def settled(x: Lanes, bias: float) -> Lanes:
    """Without the bits below the last place of `bias`, and so never denormal."""
    return x + bias - bias


@vectorised()
def _predict(coder: Any) -> None:
    """From the two sums: the likeliest value, which side of it is likelier, the bits that are noise, and the table."""
    mean = settled(coder.sums.load(LANES, MEAN * LANES).clip(-(2.0**30), 2.0**30), 1536.0)
    level = coder.sums.load(LANES, LEVEL * LANES).clip(-3, 29)
    coder.sums.store(mean, MEAN * LANES)
    coder.sums.store(level, LEVEL * LANES)
    whole, step, idle = rounded(mean), (level * 2 + 6).to(I32), coder.idle.load(LANES) > 0
    part = mean - whole.to(F32)
    margins = [(abs(part) > edge).to(I32) for edge in MARGIN_EDGES]
    margin = margins[0] + margins[1] + (step < 3).where(margins[2] + margins[3] + margins[4], 0)
    coarse = step.at_most((step & 1) + (FINE_LEVELS + COARSE_LEVELS - 2)) + FINE_LEVELS * (MARGINS - 1)
    context = (step < FINE_LEVELS).where(step * MARGINS + margin, coarse) * KINDS + coder.kind.load(LANES)
    coder.context.store(idle.where(IDLE, context))
    coder.centre.store(coder.origin.load(LANES) + idle.where(0, whole))
    coder.flip.store(0 - (part < 0).to(I32))
    coder.shift.store(idle.where(0, (step - FINE_LEVELS >> 1).at_least(0)))


def _extra(rank: Lanes) -> Lanes:
    """How many bits a rank leaves open. Magnitudes to 7 are ranks; then come two an octave to 31, and one after."""
    return (rank < 12).where((rank - 4 >> 1) * (rank >= 8).to(I32), rank - 7)


def _least(rank: Lanes) -> Lanes:
    return (rank < 8).where(rank, (rank < 12).where((rank & 1) + 2, 1) << _extra(rank))


def _width(rank: Lanes, shift: Lanes) -> Lanes:
    return (rank < ESCAPE).where((_extra(rank) + shift).at_most(32), 32)


def _unit(shift: Lanes) -> Lanes:
    return constant(shift, 1, I32) << shift


@vectorised()
def _split(coder: Any) -> None:
    """A value's distance from its centre, as a token and plain bits."""
    shift, flip, centre = (each.load(LANES) for each in (coder.shift, coder.flip, coder.centre))
    away = (coder.idle.load(LANES) > 0).where(0, coder.value.load(LANES) - centre)
    away = (away ^ flip) - flip + (_unit(shift) >> 1)
    coarse = away >> shift
    magnitude = abs(coarse.clip(-(1 << 24), 1 << 24))
    exponent = magnitude.to(F32).view(I32)
    rank = (magnitude < 8).where(magnitude, (magnitude < 32).where((exponent >> 22) - 252, (exponent >> 23) - 120))
    coder.token.store(rank * 2 - (coarse > 0).to(I32))
    coder.width.store(_width(rank, shift))
    coder.rest.store((rank < ESCAPE).where(magnitude - _least(rank) << shift | away & _unit(shift) - 1, away))


@vectorised()
def _measure(coder: Any) -> None:
    """How many plain bits follow each token."""
    coder.width.store(_width(coder.token.load(LANES) + 1 >> 1, coder.shift.load(LANES)))


@vectorised()
def _join(coder: Any) -> None:
    """The inverse of `_split`."""
    shift, flip, token, rest = (each.load(LANES) for each in (coder.shift, coder.flip, coder.token, coder.rest))
    rank = token + 1 >> 1
    magnitude = _least(rank) + rest.shifted_down(shift)
    away = ((token & 1) > 0).where(magnitude, 0 - magnitude) << shift | rest & _unit(shift) - 1
    away = (rank < ESCAPE).where(away, rest) - (_unit(shift) >> 1)
    coder.value.store((away ^ flip) - flip + coder.centre.load(LANES))


@vectorised()
def _conclude(coder: Any) -> None:
    """Each lane's `value` and `residual`."""
    idle, origin = coder.idle.load(LANES) > 0, coder.origin.load(LANES)
    value = idle.where(origin, coder.value.load(LANES))
    coder.value.store(value)
    coder.residual.store(idle.where(0, (value - origin).to(F32) - coder.sums.load(LANES, MEAN * LANES)))


@vectorised()
def _differentiate(coder: Any) -> None:
    """How each sum should move, and how sharply that changes the cost, under Student's t with 3 degrees of freedom."""
    residual, level, idle = (
        coder.residual.load(LANES),
        coder.sums.load(LANES, LEVEL * LANES),
        coder.idle.load(LANES) > 0,
    )
    scale = exp2.body(level)
    precision = idle.where(0, 4 / (scale * scale * 3 + 0.25 + residual * residual))
    coder.slopes.store(residual * precision, MEAN * LANES)
    coder.curvatures.store(precision, MEAN * LANES)
    coder.slopes.store(idle.where(0, residual * residual * precision - (level > -3).to(F32)), LEVEL * LANES)
    coder.curvatures.store(1 - idle.to(F32), LEVEL * LANES)


@vectorised()
def _learn(coder: Any, model: Any, which: Lanes, place: Lanes) -> None:
    """A damped Newton step for one term's weights, which is the same whatever the term's unit."""
    at, kind = which * MOST_TERMS + place, coder.kind.load(LANES) > 0
    term = coder.terms.load(LANES, at * LANES)
    slope, curvature = (
        gather([kind.where(0, each).fold(), kind.where(each, 0).fold()])
        for each in (
            coder.slopes.load(LANES, which * LANES) * term,
            coder.curvatures.load(LANES, which * LANES) * term * term,
        )
    )
    energy = model.energy.load(KINDS, at * KINDS)
    energy = (energy * 0.99 + curvature).at_most(energy * 1.25 + 64) + 2.0**-30  # so that no outlier ends the learning
    weights = model.weights.load(KINDS, at * KINDS) + slope / (energy * 0.1 + curvature * 5)
    model.energy.store(energy, at * KINDS)
    model.weights.store(settled(weights.clip(-(2.0**16), 2.0**16), 2.0**-10), at * KINDS)


@linked(types.void(numba.from_dtype(LANES_CODER), numba.from_dtype(MODEL), Tables))
def code_numbers(coder: Any, model: Any, tables: Any) -> None:
    """Any int32, with differences that wrap. The encoder has set `value`. Leaves `value` and `residual`."""
    _predict(coder)
    if not coder.decoding:
        _split(coder)
        write_rests(coder)
    code_tokens(coder, tables)
    if coder.decoding:
        _measure(coder)
        read_rests(coder)
        _join(coder)
    _conclude(coder)
    if model.steps < EAGER or model.steps % LEARN_EVERY == 0:
        _differentiate(coder)
        for which in range(2):
            for place in range(coder.used[which]):
                _learn(coder, model, which, place)
    model.steps += 1
