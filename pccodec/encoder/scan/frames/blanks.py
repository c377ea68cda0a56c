"""Which rows of a frame hold no return."""

import numpy as np

from pccodec.codecs.scan.columns.ordinals import bits_of
from pccodec.codecs.scan.frames.blanks import MOST_PATTERNS, Blanks
from pccodec.codecs.scan.frames.placement import FARTHEST

STRAY, MOST_STRAYS = 64, 32  # times as far out as most points: so many such rows are stored as they are


def measured(xyz: np.ndarray) -> np.ndarray:
    """Which rows are finite and not zero."""
    return ((sizes := _sizes(xyz)) > 0) & (sizes < FARTHEST)


def _sizes(xyz: np.ndarray) -> np.ndarray:
    return np.abs(xyz[:, 0]) + np.abs(xyz[:, 1]) + np.abs(xyz[:, 2])


def find_blanks(xyz: np.ndarray, unfit: np.ndarray | bool = False) -> Blanks | None:
    """None if they are too varied. Rows that are `unfit` for the model count as blank."""
    bits, sizes = bits_of(xyz), _sizes(xyz)
    left = ~((sizes > 0) & (sizes < FARTHEST)) | unfit
    some = slice(0, None, len(xyz) // 512 | 1)
    usual = np.sort(sizes[some][~left[some]])
    # One far stray would otherwise set how coarsely all coordinates are taken to round.
    if len(usual) and np.count_nonzero(far := (sizes > STRAY * usual[len(usual) * 9 // 10]) & ~left) <= MOST_STRAYS:
        left |= far
    sample = bits[some]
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
