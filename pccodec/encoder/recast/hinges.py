"""A cubic lattice that was turned about one axis, and then rounded too coarsely for a basis reduction to find it.

That axis keeps the lattice's step, so only the angle is unknown.
"""

from typing import NamedTuple

import numpy as np

_LEAST_RATIO = (
    7.5  # of the step to the other axes' rounding; a lesser one gains little, and cannot be followed outwards
)
_LONGEST = 256  # steps in a vector, each of which takes more angles to be tried
_ANGLES_A_STEP = 16  # in a quarter turn: the nearest then leaves the longest vector a twentieth of a step off
_COHERENT = 0.8  # the mean cosine of the vectors' phases; with no lattice, the best angle has about a half


class Hinge(NamedTuple):
    axis: int
    step: float

    def whole_coordinates(self, vectors: np.ndarray) -> np.ndarray | None:
        """Of [m, 3] vectors between points, in the lattice's own axes."""
        along, u, v = np.roll(vectors / self.step, -self.axis, 1).T
        if not 1 <= (longest := np.abs(across := u + 1j * v).max()) <= _LONGEST:
            return None
        turns = np.exp(1j * np.linspace(-np.pi / 4, np.pi / 4, int(_ANGLES_A_STEP * longest)))
        turned = (turns[:, None] * across).view(np.float64)  # each row has u and v in turn
        coherence = np.cos((2 * np.pi * turned).astype(np.float32)).mean(1)
        if coherence.max() < _COHERENT:
            return None
        return np.rint(np.column_stack([along, turned[coherence.argmax()].reshape(-1, 2)]))


def find_hinge(spacings: np.ndarray) -> Hinge | None:
    """From the gap between the values that each axis can have."""
    if len(spacings) == 3 and _LEAST_RATIO * np.median(spacings) < spacings.max() < np.inf:
        return Hinge(int(spacings.argmax()), float(spacings.max()))
    return None
