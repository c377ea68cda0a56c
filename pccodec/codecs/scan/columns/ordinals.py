"""Numbers of any type as int64, one for one with their bit patterns and in the order of their values."""

import numpy as np

_SIGN = np.int64(-(1 << 63))


def bits_of(values: np.ndarray) -> np.ndarray:
    """A view under which equal means identical: NaN equals itself, and -0 is not 0."""
    return values.view(f"u{values.itemsize}")


def ordinals(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        bits = values.view(f"i{values.itemsize}")
        return (bits ^ (bits >> 8 * values.itemsize - 1) & np.iinfo(bits.dtype).max).astype(np.int64)
    if values.dtype == np.uint64:
        return values.view(np.int64) ^ _SIGN
    return (values.view(np.uint8) if values.dtype.kind == "b" else values).astype(np.int64)


def from_ordinals(counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Counts beyond the type's range wrap."""
    bits = counts.astype(f"i{dtype.itemsize}")
    if dtype.kind == "f":
        bits ^= (bits >> 8 * dtype.itemsize - 1) & np.iinfo(bits.dtype).max
    return (bits ^ _SIGN if dtype == np.uint64 else bits).view(dtype)


def rounded_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """float64 in another float type. A float32 is never denormal, since a host program may flush those to zero."""
    if dtype.itemsize == 4:
        values = np.where(np.abs(values) < 2.0**-126, 0.0, values)
    return values.astype(dtype, copy=False)


def as_reals(values: np.ndarray) -> np.ndarray:
    """float64 that is safe to calculate with: zero stands in for NaN and for extreme magnitudes."""
    reals = (values.view(np.uint8) if values.dtype.kind == "b" else values).astype(np.float64)
    if values.dtype.kind == "f":
        magnitudes = np.abs(reals)
        reals[~((magnitudes >= 2.0**-100) & (magnitudes <= 2.0**100))] = 0
    return reals
