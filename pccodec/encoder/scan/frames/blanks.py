"""Which rows of a frame hold no return."""

import numpy as np

from pccodec.codecs.scan.columns.ordinals import bits_of
from pccodec.codecs.scan.frames.blanks import MOST_PATTERNS, Blanks

FARTHEST = 1e6  # a larger coordinate is a marker, not a measurement


def measured(xyz: np.ndarray) -> np.ndarray:
    """Which rows are finite and not zero."""
    size = np.abs(xyz[:, 0]) + np.abs(xyz[:, 1]) + np.abs(xyz[:, 2])
    return (size > 0) & (size < FARTHEST)


def find_blanks(xyz: np.ndarray) -> Blanks | None:
    """None if they are too varied."""
    bits, left = bits_of(xyz), ~measured(xyz)
    sample = bits[:: len(bits) // 512 | 1]
    _, first, counts = np.unique(sample[:, 0] * 31 + sample[:, 1] * 7 + sample[:, 2], True, False, True)
    if counts.max() > 4 and measured((common := sample[first[counts.argmax()]]).view(xyz.dtype)[None])[0]:
        left |= _equal(bits, common)
    rows, which = np.flatnonzero(left), np.zeros(len(xyz), np.uint8)
    patterns: list[np.ndarray] = []
    while len(rows):
        if len(patterns) == MOST_PATTERNS:
            return None
        patterns.append(bits[rows[0]])
        same = _equal(bits.take(rows, 0), patterns[-1])
        which[rows[same]], rows = len(patterns), rows[~same]
    return Blanks(np.array(patterns, bits.dtype).reshape(-1, 3).view(xyz.dtype), which)


def _equal(bits: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return (bits[:, 0] == pattern[0]) & (bits[:, 1] == pattern[1]) & (bits[:, 2] == pattern[2])
