"""Numbers of any type as int64, one for one with their bit patterns and in the order of their values."""

import numpy as np

from pccodec.jit.compiling import compiled

_SIGN = np.int64(-(1 << 63))


def bits_of(values: np.ndarray) -> np.ndarray:
    """A view under which equal means identical: NaN equals itself, and -0 is not 0."""
    return values.view(f"u{values.itemsize}")


def _magnitudes_flipped(bits: np.ndarray) -> np.ndarray:
    """Of the negative ones."""
    flips = bits >> 8 * bits.itemsize - 1
    flips &= (1 << 8 * bits.itemsize - 1) - 1
    flips ^= bits
    return flips


def ordinals(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        bits = values.view(f"i{values.itemsize}")
        return _magnitudes_flipped(bits).astype(np.int64, copy=False)
    if values.dtype == np.uint64:
        return values.view(np.int64) ^ _SIGN
    return (values.view(np.uint8) if values.dtype.kind == "b" else values).astype(np.int64)


def from_ordinals(counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Counts beyond the type's range wrap."""
    bits = counts.astype(f"i{dtype.itemsize}", copy=dtype.kind != "f")
    if dtype.kind == "f":
        bits = _magnitudes_flipped(bits)
    return (bits ^ _SIGN if dtype == np.uint64 else bits).view(dtype)


def rounded_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """float64 in another float type. A float32 is never denormal, since a host program may flush those to zero."""
    if dtype.itemsize != 4:
        return values.astype(dtype, copy=False)
    _to_singles(np.ravel(values).astype(np.float64, copy=False), (singles := np.empty(values.shape, "f4")).ravel())
    return singles.astype(dtype, copy=False)


@compiled
def _to_singles(values: np.ndarray, singles: np.ndarray) -> None:
    """Each as float32, or zero if that would be denormal."""
    for place in range(len(values)):
        singles[place] = 0.0 if abs(values[place]) < 2.0**-126 else values[place]


def as_reals(values: np.ndarray) -> np.ndarray:
    """float64 that is safe to calculate with: zero stands in for NaN and for extreme magnitudes."""
    reals = (values.view(np.uint8) if values.dtype.kind == "b" else values).astype(np.float64)
    if values.dtype.kind == "f":
        _without_extremes(reals.ravel("K"))
    return reals


@compiled
def _without_extremes(reals: np.ndarray) -> None:
    """`as_reals`, in place."""
    for place in range(len(reals)):
        reals[place] = reals[place] if (abs(reals[place]) >= 2.0**-100) & (abs(reals[place]) <= 2.0**100) else 0.0
