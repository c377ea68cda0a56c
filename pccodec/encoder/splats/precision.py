"""How precisely each splat is worth coding, by the squared error that it would add to pictures of the scene.

No camera is known. Each splat is taken to be seen from any side, unhidden, from about as far as the scene is wide.
"""

from typing import NamedTuple

import numpy as np

from pccodec.codecs.fields.coefficients import STEPS, UNIT_STEP
from pccodec.codecs.splats.form import Steps
from pccodec.codecs.splats.gaussians import Gaussians
from pccodec.codecs.splats.positions import MOST_EXPONENT

# A coarseness is in octaves: the step in log scale of a typical splat. At the last, all steps are at their limits.
FINEST, COARSEST = -20.0, 16.0
_PIXEL = 1 / 1000  # of the viewing distance: renderers draw no splat thinner than about a pixel
_TEMPER = 0.75  # below 1, since people zoom in on what is small
_MOST_LEVEL = 10
_FAINTEST = 1 / 512
_SWAPS = 5  # swaps matter where the step in log scale is this many octaves below 1
_MILDER = 0.5  # octaves by which the steps of opacity and colour exceed the others


class SplatScene(NamedTuple):
    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, xyz: np.ndarray) -> "SplatScene":
        centre = np.median(xyz, 0)
        return cls(centre, 2 * float(np.median(np.linalg.norm(xyz - centre, axis=1))))


class Precision:
    def __init__(self, xyz: np.ndarray, gaussians: Gaussians, scene: SplatScene) -> None:
        sizes = np.exp(np.sort(gaussians.scales, 1)).T
        distance = np.hypot(np.linalg.norm(xyz - scene.centre, axis=1), scene.radius or np.median(sizes[2]))
        pixel = distance * min(_PIXEL, np.median(sizes[2] / distance) / 4)  # a wide scene is seen in parts
        thin, middle, long = np.hypot(sizes, pixel)
        alpha = np.maximum(1 / (1 + np.exp(-gaussians.opacity)), _FAINTEST)
        visible = alpha * np.sqrt(long * np.hypot(middle, thin)) / distance
        levels = (-_TEMPER * np.log2(visible / np.median(visible))).clip(-_MOST_LEVEL, _MOST_LEVEL)
        # A turn or a shift shows at a splat's edges, and a thin one is nearly all edge when seen from the side.
        edges, ratio = 1 + np.log(middle / thin), long / middle
        turning = ((ratio - 1 / ratio) ** 2 + 2 * (edges - 1) * ratio**2) / 3 + 2.0**-12
        shifting = (1 / long**2 + edges / middle**2) / 4
        self.levels = np.rint(levels)
        self.turn_levels = np.rint(levels - _TEMPER * np.log2(turning) / 2).clip(-2 * _MOST_LEVEL, _MOST_LEVEL)
        self._shifting = levels - np.log2(shifting) / 2
        self._swapping = 2 * levels + np.log2(middle) + _SWAPS
        self._widest = np.log2(long)

    def exponents(self, coarseness: float) -> np.ndarray:
        """Of the cells that hold the centres. None is much wider than its splat.

        A shift can also swap two splats in depth. That error falls only as the step does, so it rules at high rates.
        """
        exponents = np.minimum(self._shifting + coarseness, self._swapping + 2 * coarseness).clip(None, self._widest)
        return np.rint(exponents).clip(-MOST_EXPONENT, MOST_EXPONENT).astype(np.int64)

    @staticmethod
    def form_steps(coarseness: float) -> tuple[Steps, Steps, Steps]:
        return _steps(coarseness, -0.5), _steps(coarseness + _MILDER, 0), _steps(coarseness, -1)

    @staticmethod
    def colour_steps(coarseness: float) -> Steps:
        return _steps(coarseness + _MILDER, 0)


def _steps(octaves: float, limit: float) -> Steps:
    """The `limit`, in octaves too, is the coarsest step that leaves a splat what it was."""
    return Steps(min(round(UNIT_STEP + 16 * octaves), STEPS - 1), round(UNIT_STEP + 16 * limit))
