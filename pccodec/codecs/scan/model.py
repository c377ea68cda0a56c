"""What a geometry model is given, and what it hands to the field coder.

A model has a search in encoder/scan/, which makes a `Fit`, and a function here:

    code(coder, setup: Setup, fit: Fit | None) -> Geometry

It serves both directions: the decoder passes no fit. It codes every parameter that it needs, and must return the same
`Geometry` on both sides, bit for bit, since the fields are predicted from it.
"""

from dataclasses import dataclass, field

import numpy as np

from pccodec.codecs.scan.memory import FrameMemory
from pccodec.format.findings import Finding
from pccodec.format.header import Triple

# The columns of `Geometry.near`. A row that has no such neighbour repeats one that it has.
LAST = 0  # the point before on the same beam or scan line; in an image, the pixel to the left
SECOND = 1  # the one before that
SIDE = 2  # the nearest point on the line before; the pixel above
SIDE_BEFORE = 3  # beside LAST; above and to the left
SIDE_AFTER = 4  # above and to the right
OTHER = 5  # the line on the other side, or the one beyond SIDE; two pixels above
ROW = 6  # the row before, whatever its beam; another echo of the same pulse, if there is one
EXTRA = 7  # any other near point
NEIGHBOURS = 8

KINDS = 8  # values of `Geometry.kind`
HINTS = 4  # columns of `Geometry.hints`


@dataclass(frozen=True)
class Options:
    keep_order: bool = True
    fast: bool = False  # no networks and no costly searches
    max_error: float = 0.0  # 0 is lossless
    on_average: bool = False  # only the mean error matters, so single points may exceed `max_error`
    steps: Triple | None = None  # of the cubic grid that meets `max_error`
    offset: Triple = (0.0, 0.0, 0.0)
    rounding: float = 0.0  # the most that the cloud's own file format will move a point that is off that grid
    may_be_frame: bool = True  # of a spinning LiDAR or a depth camera, which takes a search to rule out
    width: int = 0  # rows in each line of an organised cloud, if the tile starts a line; otherwise 0
    memory: FrameMemory = field(default_factory=FrameMemory)  # what the frame before left for this one

    @property
    def off_grid_error(self) -> float:
        """What is left of `max_error` for a model whose points do not lie on the grid."""
        return max(self.max_error - self.rounding, 0.0)


@dataclass(frozen=True)
class Points:
    """A tile as the caller gave it: 1 to 2**20 rows, which need not be finite."""

    xyz: np.ndarray
    fields: dict[str, np.ndarray]


@dataclass(frozen=True)
class Setup:
    """All that both sides know before a model starts."""

    count: int
    dtype: np.dtype  # of xyz
    fast: bool
    memory: FrameMemory = field(default_factory=FrameMemory)
    has_fields: bool = True  # if not, only `Geometry.xyz` is read. The stream must not depend on this.


@dataclass(kw_only=True)
class Fit:
    """Each model adds what its `code` needs, the points included."""

    order: np.ndarray | None = None  # each coded row's place in `Points`, if it moved; the tile codes this permutation
    doubtful: bool = False  # the next model that fits is coded too, and the smaller is kept
    rivals: tuple["Fit", ...] = ()  # of the same model, which are coded too
    findings: tuple[Finding, ...] = ()  # what the search recognised, for `pccodec info`


@dataclass
class Geometry:
    """Decoded points in coding order, and what helps to predict their fields."""

    xyz: np.ndarray  # [n, 3] of `Setup.dtype`
    near: np.ndarray  # [n, NEIGHBOURS] int32: earlier rows. Row 0 has zeros.
    # [n] uint8 below KINDS. Rows whose fields behave differently get predictors of their own: those with no return, a
    # pulse's later echoes, a pixel's place in the 2 x 2 colour filter.
    kind: np.ndarray
    hints: np.ndarray  # [n, HINTS] float32 within about -2 to 2, for the networks: log range, its jump from LAST...
    # [n] arrays that a field may repeat. The encoder finds out from the values which field follows which.
    keys: list[np.ndarray] = field(default_factory=list)  # integers from 0 to 2**20 to look up: beam, tick, column
    measures: list[np.ndarray] = field(default_factory=list)  # any numbers, to copy or scale: range, azimuth, time
    past: np.ndarray | None = None  # [n] int32: the row of the frame before that looked the same way, or -1
    name: str = ""  # of the model, or of its way if it has several: fields start from networks that were trained for it
