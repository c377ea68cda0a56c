"""The ways to code points on a grid, and what each needs to be told."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from pccodec.codecs.scan.fields.weights import Weights
from pccodec.codecs.scan.frames.rays import Rays, code_rays
from pccodec.codecs.scan.gridded.lines import PLAIN_LAGS, code_lines
from pccodec.codecs.scan.gridded.pulses import Pulses
from pccodec.codecs.scan.gridded.scattered import code_scattered
from pccodec.codecs.scan.gridded.survey import code_survey
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

Way = IntEnum("Way", "SURVEY LINES SCATTERED RAYS", start=0)


@dataclass(frozen=True)
class GriddedLayout:
    """The decoder knows only the first two, and reads the rest."""

    way: Way
    pulses: Pulses | None = None
    scales: tuple[int, int] = (0, 0)  # of a survey
    lags: tuple[int, int] = PLAIN_LAGS  # of lines
    weights: dict[int, Weights] = field(default_factory=dict)  # of lines, for each axis that varies
    rays: Rays | None = None


def code_cells(
    coder: SerialCoder, memory: FrameMemory, tops: list[int], cells: np.ndarray, layout: GriddedLayout
) -> Geometry | int:
    """Fills in the [3, n] `cells` when decoding. Surveys and rays find their neighbours; others give a period."""
    if layout.way == Way.LINES:
        return code_lines(coder, memory, tops, cells, layout.lags, layout.weights)
    if layout.way == Way.SCATTERED:
        code_scattered(coder, memory, tops, cells)
        return 0
    if layout.way == Way.RAYS:
        return code_rays(coder, memory, tops, cells, layout.rays)
    if layout.pulses is None:
        raise CorruptStreamError("a survey has no pulses")
    return code_survey(coder, memory, tops, cells, layout.pulses, layout.scales)
