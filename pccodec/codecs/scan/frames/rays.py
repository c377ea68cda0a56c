"""Points on a grid, by range and then direction, for a sensor whose calibration is not known.

Solid-state LiDARs and frames corrected for motion keep to no lattice, but each beam still turns smoothly while its
range jumps. The range is measured as max(|x|, |y|) and the azimuth along the square of that size, so both are integers.
"""

from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.frames.calibration import MOST_BEAMS
from pccodec.codecs.scan.frames.directions import code_directions
from pccodec.codecs.scan.frames.neighbours import Image, link
from pccodec.codecs.scan.frames.ranges import MOST_COUNT, code_ranges
from pccodec.codecs.scan.lists import code_choice, code_integer
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Geometry
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled

PERIMETER = 8  # of a square, in ranges
PAIR_BITS = 14


@final
@dataclass(frozen=True)
class Rays:
    origin: np.ndarray  # the sensor's cell
    beam: np.ndarray  # int32, of each row, numbered by elevation
    echo: np.ndarray  # uint8: 1 where a row is a further echo of its beam's last pulse

    def take(self, rows: np.ndarray) -> "Rays":
        return replace(self, beam=self.beam[rows], echo=self.echo[rows])


def code_rays(
    coder: SerialCoder, memory: FrameMemory, tops: list[int], cells: np.ndarray, given: Rays | None
) -> Geometry:
    """Fills in the [3, n] `cells` when decoding."""
    origin = np.array([[code_integer(coder, given and given.origin[axis])] for axis in range(3)])
    if not -MOST_COUNT <= origin.min() <= origin.max() <= MOST_COUNT:
        raise CorruptStreamError("a sensor lies too far from its points")
    beams = code_choice(coder, MOST_BEAMS - 1, given and given.beam.max()) + 1
    beam, pulse, like = _code_beams(coder, memory, beams, cells.shape[1], given)
    latest = np.full((beams, 1), -1, np.int32)  # an image one place wide holds each beam's latest row
    links = link(2, Image(np.arange(beams), np.zeros(beams, np.int64), latest, latest, latest), beam, pulse)
    near, kind, no_past = links.near, links.kind, np.full((len(beam), 2), -1, np.int32)

    x, y, z = cells - origin
    ranges = np.maximum(np.abs(x), np.abs(y))
    ranges, hints = code_ranges(coder, memory.net("ray range"), near, kind, links.gaps, no_past, given and ranges)
    ranges = ranges.astype(np.int64)
    around = along_square(x, y, ranges)
    code_directions(coder, memory.net("ray azimuth"), np.maximum(ranges, 1.0), PERIMETER, near, kind, like, around)
    x, y = from_square(around, ranges)
    code_directions(coder, memory.net("ray elevation"), np.sqrt(x * x + y * y + 1.0), 0, near, kind, like, z)
    cells[:] = (np.stack([x, y, z]) + origin).clip(0, np.array(tops)[:, None])
    return Geometry(cells.T, near, kind, hints, [beam])


def along_square(x: np.ndarray, y: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Anticlockwise from the corner (size, -size)."""
    return np.select([x == size, y == size, x == -size], [size + y, 3 * size - x, 5 * size - y], 7 * size + x)


def from_square(around: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    around = around % np.maximum(PERIMETER * size, 1)
    x = np.maximum(3 * size - around, around - 7 * size).clip(-size, size)
    return x, np.minimum(around - size, 5 * size - around).clip(-size, size)


def _code_beams(
    coder: SerialCoder, memory: FrameMemory, beams: int, count: int, given: Rays | None
) -> tuple[np.ndarray, ...]:
    """Each row's beam, the parity of its pulse, and the latest row that followed the same beam in the same way."""
    beam, echo = (given.beam, given.echo) if given else (np.zeros(count, np.int32), np.zeros(count, np.uint8))
    pulse, like = np.zeros((2, count), np.int32)
    state = np.zeros(beams, np.int64), np.zeros(beams, np.int64), np.zeros(1 << PAIR_BITS, np.int32)
    counts = memory.counts("ray beams", count), memory.counts("ray echoes", count)
    coder.reserve(2 * count)
    _code(coder.state, counts, (beams - 1).bit_length(), state, beam, echo, pulse, like)
    coder.check()
    return beam, pulse, like


@compiled
def _code(coder: Any, counts: Any, width: int, state: Any, beam: Any, echo: Any, pulse: Any, like: Any) -> None:
    """Each row's beam, predicted by what last followed the row before's; and whether it is a further echo."""
    (of_beams, of_echoes), (follows, echoed, pairs) = counts, state
    recent = before = 0  # `recent` has ten bits for each of the last three rows: beam and echo
    for row in range(len(beam)):
        # `follows` has the last two beams that came after each, and `echoed` a beam's last echoes above its parity.
        guess, others, now = follows[before] & 511, follows[before] >> 9, 0
        if width:
            by_last, by_two, by_runner_up = recent & 1023, recent & 0xFFFFF, (recent & 1023) * 512 + others
            now = code_symbol(coder, of_beams, guess, width, beam[row], by_last, by_two, by_runner_up, recent)
            now = min(now, len(follows) - 1)
        own, same = echoed[now] >> 1, now == before
        by_own, by_history = (own & 3) * 2 + same, (own * 2 + (recent & 1)) * 2 + same
        by_beam, by_recent = (now * 4 + (own & 3)) * 2 + same, recent * 512 + now
        again = code_symbol(coder, of_echoes, 0, 1, echo[row], by_own, by_history, by_beam, by_recent)
        pulse[row] = (echoed[now] ^ again ^ 1) & 1
        echoed[now], follows[before] = (own * 2 + again & 255) * 2 + pulse[row], guess * 512 + now
        slot = (before * 1031 + now * 2 + again) & (1 << PAIR_BITS) - 1
        beam[row], like[row], pairs[slot] = now, pairs[slot], row
        recent, before = (recent * 1024 + now * 2 + again) & 0x3FFF_FFFF, now
