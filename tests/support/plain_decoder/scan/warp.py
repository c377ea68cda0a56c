"""scan-frames.md: The frame before, from a new pose."""

from math import pi, sqrt
from types import SimpleNamespace

import numpy as np

from .arithmetic import clip, nearest
from .calibration import moved_by, turns


def warp(m, points, sensor, rank, shift, places):
    rays, ticks, ranked = sensor.rays, sensor.ticks, {position: b for b, position in enumerate(rank)}
    slope = rays[:, 0] / np.maximum(rays[:, 1], 1e-9)
    height, (row_at, count_at) = rays[:, 5] - slope * rays[:, 3], np.full((2, sensor.beams, places), -1)
    for row, b, point in points:
        x, y, z = moved_by(m, 1, *point)
        above = z - height - slope * sqrt(x * x + y * y)
        way = 1 if above[b] > 0 else -1
        while (c := ranked.get(rank[b] + way)) is not None and (above[b] + above[c]) * way > 0:
            b = c
        rise, level, first, forward, sideways, up = rays[b]
        y = -y if sensor.mirrored else y
        ahead = sqrt(max(x * x + y * y - sideways * sideways, 0))
        t = nearest((turns(x * ahead + y * sideways, y * ahead - x * sideways) - first * (0.5 / pi)) * ticks) % ticks
        along = ((ahead - forward) * level + (z - up) * rise) / (level * level + rise * rise)
        count = clip(nearest((along - sensor.start) / sensor.step), 0, 2**30 - 1)
        p = (t + shift[b]) % ticks * places // ticks
        if count_at[b, p] < 0 or count < count_at[b, p]:
            row_at[b, p], count_at[b, p] = row, count
    row, count = (np.where(count_at < 0, np.roll(each, 1, 1), each) for each in (row_at, count_at))
    return SimpleNamespace(row=row, count=count)
