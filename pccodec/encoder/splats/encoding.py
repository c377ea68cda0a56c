"""One tile of splats within a budget."""

from typing import NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.frame import Box, stored_as
from pccodec.codecs.splats.colour import analyse, code_colour
from pccodec.codecs.splats.columns import SplatContext, drawn_in
from pccodec.codecs.splats.form import FormPlan, code_form, form_parts
from pccodec.codecs.splats.gaussians import Gaussians, colour_names, gaussians_of
from pccodec.codecs.splats.positions import code_positions
from pccodec.encoder.budget import Attempt, search_budget
from pccodec.encoder.splats.precision import COARSEST, FINEST, Precision, SplatScene
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.file import CodedTile
from pccodec.format.modes import SplatsTile
from pccodec.spatial import morton

_FIRST_COARSENESS = -2.5
_SAMPLE, _PATCH = 1 << 15, 256
_SLACK = 0.02  # of the budget, that may be left
_TRIES = 8
_COLOUR_PLAY = 0.5  # octaves by which colour alone may move to fill the budget, which is far quicker than all
_BITS_AN_OCTAVE = 0.3  # roughly, as a share of a stream's bits


class CodedSplats(NamedTuple):
    tile: CodedTile[SplatsTile]
    xyz: np.ndarray  # as decoded
    order: np.ndarray  # each one's row in the input
    coarseness: float

    @property
    def size(self) -> int:
        return sum(map(len, self.tile.parts))


def encode_splats(cloud: PointCloud, scene: SplatScene, budget: int) -> CodedSplats:
    """The coarsest that there is, if none fits. The cloud has no fields but those of its splats."""
    coarseness = _FIRST_COARSENESS
    if len(cloud) > 2 * _SAMPLE and budget > 0:
        sample = cloud[_patches(cloud.xyz.astype(np.float64))]
        coarseness = _CoarsenessSearch(sample, scene, budget * len(sample) // len(cloud)).best(coarseness).coarseness
    return _CoarsenessSearch(cloud, scene, budget).best(coarseness if budget > 0 else COARSEST)


def _patches(xyz: np.ndarray) -> np.ndarray:
    """Rows from all over the tile, in runs that keep their neighbours."""
    order = morton.sort(morton.interleave(drawn_in(xyz).T))[1]
    starts = np.linspace(0, len(xyz) - _PATCH, _SAMPLE // _PATCH).astype(int)
    return order[(starts[:, None] + np.arange(_PATCH)).ravel()]


class _CoarsenessSearch:
    """Searches aim at less coarseness, since that spends more."""

    def __init__(self, cloud: PointCloud, scene: SplatScene, budget: int) -> None:
        self._cloud, self._budget = cloud, budget
        self._xyz, self._gaussians = cloud.xyz.astype(np.float64), gaussians_of(cloud.fields)
        self._precision = Precision(self._xyz, self._gaussians, scene)
        self._last: tuple[float, int] | None = None  # an aim, and the size before colour moved

    def best(self, coarseness: float) -> CodedSplats:
        return search_budget(self._attempt, -coarseness, _TRIES, -COARSEST, -FINEST).result

    def _judged(self, coded: CodedSplats, step: float) -> Attempt[CodedSplats]:
        spare = self._budget - coded.size
        return Attempt(coded, spare, step, 0 <= spare <= _SLACK * self._budget)

    def _octaves_short(self, size: int, moving: int) -> float:
        """How much finer `moving` of these bytes must be to fill the budget."""
        wanted = moving + self._budget * (1 - _SLACK / 2) - size
        return float(np.log(max(wanted, moving / 16) / moving) / _BITS_AN_OCTAVE)

    def _attempt(self, aim: float) -> Attempt[CodedSplats]:
        fields, precision, count = self._cloud.fields, self._precision, len(self._cloud)
        positions = code_positions(geometry := SerialCoder.encoder(), count, self._xyz, precision.exponents(-aim))
        order, around = positions.order, SplatContext(positions)
        gaussians = Gaussians(*(table.take(order, 0) for table in self._gaussians))
        coders = {name: SerialCoder.encoder() for name in form_parts(fields)}
        plan = FormPlan(gaussians, precision.levels[order], precision.turn_levels[order], *precision.form_steps(-aim))
        levels = code_form(coders, around, plan)[1]
        parts = dict.fromkeys(fields, b"") | {name: coder.finish() for name, coder in coders.items()}
        xyz = stored_as(positions.xyz, self._cloud.xyz.dtype)
        tile = CodedTile(SplatsTile(count, bounds=Box.of_points(xyz).bounds), geometry.finish())
        colours = colour_names(fields)
        components = analyse(gaussians.colour, around) if colours else None
        del gaussians, plan  # a million splats' colours take 200 MB
        sizes = []

        def with_colour(own_aim: float) -> Attempt[CodedSplats]:
            if components:
                steps = precision.colour_steps(-own_aim).code(coder := SerialCoder.encoder(), levels)
                code_colour(coder, around, steps, len(colours), components)
                parts[colours[0]] = coder.finish()
            coded = CodedSplats(tile._replace(fields=tuple(parts.values())), xyz, order, -aim)
            sizes.append(coded.size)
            step = self._octaves_short(coded.size, len(parts[colours[0]])) / 1.5 if colours else 0
            return self._judged(coded, step if abs(own_aim + step - aim) <= _COLOUR_PLAY else 0)

        coded = search_budget(with_colour, aim, 3, aim - _COLOUR_PLAY, aim + _COLOUR_PLAY).result
        return self._judged(coded, self._next_step(aim, sizes[0]))

    def _next_step(self, aim: float, size: int) -> float:
        """Along the line through the last two attempts, where that slopes as it should."""
        last, self._last = self._last, (aim, size)
        if last and (slope := (size - last[1]) / (aim - last[0])) >= 0:
            return (self._budget * (1 - _SLACK / 2) - size) / max(slope, size * _BITS_AN_OCTAVE / 16)
        return self._octaves_short(size, size)
