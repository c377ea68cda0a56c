"""How software took a source's points out of its sensor's frame."""

from dataclasses import dataclass

import numpy as np

from pccodec.codecs.scan.frames.motion import posed
from pccodec.codecs.scan.lists import code_flag
from pccodec.entropy.serial.streams import SerialCoder

FARTHEST = 1e8  # any place on the earth, in metres; a larger coordinate is a marker, not a measurement


@dataclass(frozen=True)
class Placement:
    pose: np.ndarray  # 3 x 4

    def applied(self, model: np.ndarray) -> np.ndarray:
        return posed(self.pose, model)


def code_placement(coder: SerialCoder, given: Placement | None) -> Placement | None:
    if not code_flag(coder, given):
        return None
    return Placement(coder.floats(12, given and given.pose).clip(-FARTHEST, FARTHEST).reshape(3, 4))
