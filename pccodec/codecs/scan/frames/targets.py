"""The last step of both models: from their points to the cloud's, exactly or within a bound."""

import numpy as np

from pccodec.codecs.scan.frames.corrections import Bounded, code_within
from pccodec.codecs.scan.frames.last_places import code_places
from pccodec.codecs.scan.frames.places import Places
from pccodec.codecs.scan.lists import code_flag
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled

Target = Places | Bounded
TYPES = (np.float32, np.float64)


def check_type(setup: Setup) -> None:
    if setup.dtype not in TYPES:
        raise CorruptStreamError("a frame's coordinates must be float32 or float64")


@compiled
def tame(points: np.ndarray) -> None:
    """No NaN, nothing huge, and no trace of a denormal, which one processor keeps and another flushes."""
    for row in range(len(points)):
        for axis in range(3):
            value = points[row, axis]
            points[row, axis] = min(max(value, -1e12), 1e12) if abs(value) > 2.0**-60 else 0.0


def code_target(
    coder: SerialCoder, setup: Setup, model: np.ndarray, near: np.ndarray, kind: np.ndarray, target: Target | None
) -> np.ndarray:
    """May change `model`."""
    tame(model)
    if code_flag(coder, isinstance(target, Bounded)):
        return code_within(coder, setup, model, near, kind, target if isinstance(target, Bounded) else None)
    places = code_places(coder, setup, model, near, kind, target if isinstance(target, Places) else None)
    with np.errstate(all="ignore"):
        return places.coordinates(setup.dtype)
