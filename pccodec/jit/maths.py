"""Functions that give the same bits on every machine, because they use only + - * / and square roots."""

from typing import Any

import numpy as np
from numba import types

from pccodec.jit.vectors import BIT, F32, F64, I32, I64, Lanes, constant, vectorised


@vectorised(types.float32)
def log2(x: Lanes) -> Lanes:
    """Piecewise linear, from the bits of a positive float32. Always finite."""
    return (x.to(F32).view(I32) - (127 << 23)).to(F32) * 2.0**-23


@vectorised(types.float32)
def exp2(x: Lanes) -> Lanes:
    """The inverse of `log2`, for powers from -60 to 60."""
    return ((x.to(F32).clip(-60, 60) * 2.0**23).to(I32) + (127 << 23)).view(F32)


@vectorised(types.float32)
def size(x: Lanes) -> Lanes:
    """A magnitude as a network's input."""
    return log2.body(abs(x.to(F32)) + 0.5) * 0.25


@vectorised(types.float32)
def lean(x: Lanes, scale: Lanes) -> Lanes:
    """A signed difference as a network's input, from -2 to 2. `scale` is positive."""
    return x.to(F32) / (abs(x.to(F32)) * 0.5 + scale.to(F32))


@vectorised(types.int64)
def nearest(x: Lanes) -> Lanes:
    """The nearest integer to a float64, with halves away from zero, within +-2**62. NaN gives the lowest."""
    x = x.clip(-(2.0**62), 2.0**62)
    return (x + (x < 0).where(-0.5, constant(x, 0.5, F64))).to(I64)


@vectorised(types.int64)
def bit_length(x: Lanes) -> Lanes:
    """Of an int64 taken as unsigned."""
    return 64 - Lanes(x.builder, x.builder.ctlz(x.to(I64).value, BIT(0)))


@vectorised(types.int64)
def ones(x: Lanes) -> Lanes:
    """How many bits of an int64 are set."""
    return Lanes(x.builder, x.builder.ctpop(x.to(I64).value))


@vectorised(types.int64)
def quotient(x: Lanes, divisor: Lanes) -> Lanes:
    """x // divisor, for x >= 0 and divisor > 0, without the cost of Python's rules for other signs."""
    return x.to(I64) / divisor.to(I64)


def _series(terms: list[float], square: Any) -> Any:
    total = np.full_like(square, terms[-1])
    for term in terms[-2::-1]:
        total *= square
        total += term
    return total


def cos_sin(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and sine of angles given in revolutions, to about 1e-16."""
    quarters = np.rint(4 * turns)
    angle = (turns - quarters / 4) * (2 * np.pi)
    terms = [1.0]
    for power in range(1, 18):
        terms.append(terms[-1] / (power if power % 2 else -power))
    cos, sin = _series(terms[::2], angle * angle), angle * _series(terms[1::2], angle * angle)
    quadrant = quarters.astype(np.int64) & 3
    return np.choose(quadrant, [cos, -sin, -cos, sin]), np.choose(quadrant, [sin, cos, -sin, -cos])
