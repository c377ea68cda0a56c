"""scan-frames.md: Placement."""

import numpy as np

from .arithmetic import clip
from .calibration import moved_by
from .targets import read_cells, read_places, tame


def affine(m, points):
    x, y, z = points.T
    return np.column_stack([x * a + y * b + z * c + d for a, b, c, d in np.reshape(m, (-1, 4))])


class Placement:
    def __init__(self, stream):
        self.pose, self.path = clip(np.array(stream.floats(12)), -1e8, 1e8), None
        if stretches := stream.number(255):
            scale = 2.0 ** stream.number(31)
            self.path = clip(np.cumsum([stream.list(stretches + 1) for _ in range(6)], 1).T / scale, -1e3, 1e3)
        self.waves = np.reshape(stream.floats(4 * stream.number(3)), (-1, 4))
        self.idles, self.narrow = stream.flag(), stream.flag()

    def placed(self, stream, memory, model, time, near, kind, read_places=read_places, read_cells=read_cells):
        if self.narrow:
            model = tame(read_places(stream, memory, tame(model), "f4", near, kind).astype("f8"))
        if self.path is not None:
            place = (time + 1) * 0.5 * (len(self.path) - 1)
            knot = clip(place.astype(int), 0, len(self.path) - 2)
            motions = self.path[knot] + (self.path[knot + 1] - self.path[knot]) * (place - knot)[:, None]
            model = np.array([moved_by(m, 1, *point) for m, point in zip(motions.tolist(), model.tolist())])
        model = affine(self.pose, model)
        if len(self.waves):
            model, expected = tame(model), np.ones_like(model)
            expected[:, : len(self.waves)] = tame(affine(self.waves, model))
            cells = read_cells(stream, memory, expected, near, kind)[1]
            for k, (a, b, c, _) in enumerate(self.waves):
                model = model + (cells - expected)[:, k, None] * (np.array([a, b, c]) / (a * a + b * b + c * c))
        return model
