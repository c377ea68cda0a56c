"""Where the grid falls on the cloud."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.frame import Box, corner_of
from pccodec.encoder.rate.setting import Setting

SPREAD_PLACES = (1, 3, 1), (3, 1, 3), (0, 0, 2), (3, 3, 0), (1, 0, 3), (0, 1, 1)
_POINTS = 20_000


def aligned(setting: Setting, columns: np.ndarray) -> Setting:
    """Shift the grid, axis by axis, to where it needs the fewest cells: floors and walls then take one layer."""
    columns = columns[:, :: columns.shape[1] // _POINTS | 1]
    corner = corner_of(setting.tile(Box.around(columns), 1).frame)
    quarters = ((columns - corner) * (4 / setting.side)).clip(0, 1 << 20).astype(np.int64)
    shifts = [0, 0, 0]
    for axis in range(3):
        others = sum((quarters[x] + shifts[x] >> 2) << 21 * x for x in range(3) if x != axis)
        counts = [np.count_nonzero(np.diff(np.sort(others + (quarters[axis] + k >> 2 << 21 * axis)))) for k in range(4)]
        shifts[axis] = int(np.argmin(counts))
    return replace(setting, place=tuple((place + shift) % 4 for place, shift in zip(setting.place, shifts)))
