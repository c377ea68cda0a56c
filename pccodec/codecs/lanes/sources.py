"""A tile whose rows come from one or more sensors, each of which may have been moved."""

from dataclasses import replace

import numpy as np

from pccodec.codecs.lanes import depth, gridded, spinning
from pccodec.codecs.lanes.labels import code_labels
from pccodec.codecs.lanes.layout import DealtGeometry, as_they_come, merged
from pccodec.codecs.scan.frames.sources import MOST_SOURCES, SourcesFit, code_sources
from pccodec.codecs.scan.lists import code_choice
from pccodec.codecs.scan.model import Setup
from pccodec.entropy.lanes.streams import LanesCoder


def code(coder: LanesCoder, setup: Setup, given: SourcesFit | None) -> DealtGeometry:
    count, label = (
        code_choice(coder, MOST_SOURCES - 1, given and len(given.sources) - 1) + 1,
        np.zeros(setup.count, "u1"),
    )
    if count > 1:
        label = code_labels(coder, as_they_come(setup.count), given.label if given else None, np.uint8)
    parts, rows = code_sources(coder, setup, given, count, label, (gridded.code, depth.code, spinning.code))
    if count == 1:
        return parts[0]
    whole = merged(parts, rows)
    return replace(whole, keys=[*whole.keys, label])
