"""Points drawn into pixels. A depth buffer takes millions, where a plotting library's markers do not."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pccodec.show.scene import Viewpoint

_PIXELS, _MARGIN, _WIDEST_DOT = 640, 8, 5
_DARKEST = 0.45


@dataclass(frozen=True)
class Canvas:
    """One view, fitted to the original, so that pictures on it can be compared pixel by pixel."""

    camera: Viewpoint
    corner: np.ndarray
    scale: float  # pixels a unit
    shape: tuple[int, int]
    dot: int

    @classmethod
    def around(cls, xyz: np.ndarray, is_z_up: bool = False) -> "Canvas":
        camera = Viewpoint.facing(xyz, is_z_up)
        flat = (xyz[camera.frames(xyz)] - camera.centre) @ camera.axes[:2].T
        extent = np.ptp(flat, axis=0)
        scale = _PIXELS / (float(extent.max()) or _PIXELS)
        size = np.maximum(extent * scale, _PIXELS / 3).astype(int) + 2 * _MARGIN
        corner = flat.min(0) + (extent - size / scale) / 2
        dot = int(np.clip(round(1.2 * np.sqrt(size.prod() / len(flat))), 1, _WIDEST_DOT))
        return cls(camera, corner, scale, (int(size[1]), int(size[0])), dot)

    def draw(self, xyz: np.ndarray, colours: np.ndarray, *, shaded: bool) -> np.ndarray:
        """An image, lowest row first, of points whose `colours` are bytes [n, 3]."""
        pixels, nearness, is_inside = self._project(xyz)
        inside = np.flatnonzero(is_inside)
        far_to_near = inside[nearness[inside].argsort()]
        column, row = pixels[far_to_near].astype(int).T
        front = np.full(self.shape, -1)
        np.maximum.at(front, (row, column), np.arange(len(far_to_near)))
        front = ndimage.maximum_filter(front, self.dot)
        covered = front >= 0
        shown = far_to_near[front[covered]]
        image = np.full((*self.shape, 3), 255, np.uint8)
        light = self._light(covered, nearness[shown])[:, None] if shaded else 1
        image[covered] = colours[shown] * light
        return image

    def count_outside(self, xyz: np.ndarray) -> int:
        return int(np.count_nonzero(~self._project(xyz)[2]))

    def _project(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's column and row, its nearness in pixels, and whether it is on the canvas."""
        seen = (xyz - self.camera.centre) @ self.camera.axes.T
        pixels = (seen[:, :2] - self.corner) * self.scale
        return pixels, seen[:, 2] * self.scale, ((pixels >= 0) & (pixels < self.shape[::-1])).all(1)

    def _light(self, covered: np.ndarray, nearness: np.ndarray) -> np.ndarray:
        """Darker beside something nearer, which shows relief without normals."""
        buffer = np.full(self.shape, -np.inf)
        buffer[covered] = nearness
        behind = (ndimage.maximum_filter(buffer, 2 * self.dot + 1)[covered] - nearness) / self.dot
        return _DARKEST + (1 - _DARKEST) * np.exp(-behind / 3)
