"""Choose a setting for a budget from trials on a sample, without coding the cloud."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec import morton
from pccodec.geometry.frame import Box, corner_of
from pccodec.models import Networks
from pccodec.models.cells import GRADES
from pccodec.policy.setting import Setting
from pccodec.policy.sizing import Bits, Sizer
from pccodec.policy.survey import SMALLEST_SIDE, Survey
from pccodec.policy.trials import Errors, Trials

_SCAFFOLD_GUESS, _LATENT_GUESSES = 2.4, (1.0, 2.5, 5.0)  # bits a cell, until trials have measured them
_ISOLATED = 0.97  # with this many cells a distinct point, synthesis has nothing left to add
_ERROR_SLOPE = 0.75  # squared error falls about as this power of the bits
_NEAR = 0.15  # of the budget: an estimate that misses by less needs no second look
_PLACES = (1, 3, 1), (3, 1, 3), (0, 0, 2), (3, 3, 0), (1, 0, 3), (0, 1, 1)
_FINAL_POINTS = 220_000  # that the last round of trials may spend on shifted grids
DEBUG = False


class _Result(NamedTuple):
    setting: Setting
    bits: Bits
    errors: Errors


def _guessed(setting: Setting, budget: float, survey: Survey) -> Setting:
    nodes, cells = survey.census.in_octree(setting.side), float(survey.census.cells(setting.side))
    latents = 0 if setting.bare else _LATENT_GUESSES[setting.grade] * cells
    return Sizer(survey.census).resized(setting, Bits(_SCAFFOLD_GUESS * nodes, latents), budget)


def _at_every_grade(setting: Setting) -> list[Setting]:
    return [replace(setting, bare=True), *(replace(setting, grade=grade) for grade in range(GRADES))]


def _on_voxels(survey: Survey, budget: float) -> list[Setting]:
    if not survey.voxels:
        return []
    step, offset = survey.voxels
    # No scaffold takes under half a bit a cell, and the best latents of wider cells take under 16.
    lattices = [side for side in (2, 4) if 0.5 < budget / survey.census.cells(side * step) < 16]
    return [
        x
        for side in lattices
        for x in _at_every_grade(Setting(side * step, survey.densest, lattice=side, offset=offset))
    ]


def _contrast(errors: Errors) -> int:
    """Where decoded points stray more than original ones are missed, move points from sparse cells to dense ones."""
    return 2 * sum(errors.original < ratio * errors.decoded for ratio in (0.92, 0.75))


def _aligned(setting: Setting, survey: Survey) -> Setting:
    """Shift the grid, axis by axis, to where it needs the fewest cells: floors and walls then take one layer."""
    planes = survey.sample[:, :: survey.sample.shape[1] // 30_000 | 1]
    corner = corner_of(setting.tile(Box.around(planes), 1).frame)
    quarters = ((planes - corner) * (4 / setting.side)).clip(0, 1 << 20).astype(np.int64)
    shifts = [0, 0, 0]
    for axis in range(3):
        others = sum((quarters[x] + shifts[x] >> 2) << 21 * x for x in range(3) if x != axis)
        counts = [np.count_nonzero(np.diff(np.sort(others + (quarters[axis] + k >> 2 << 21 * axis)))) for k in range(4)]
        shifts[axis] = int(np.argmin(counts))
    return replace(setting, place=tuple((place + shift) % 4 for place, shift in zip(setting.place, shifts)))


class Plan:
    """The setting that trials favour for a budget of bits."""

    def __init__(self, survey: Survey, budget: float, networks: Networks) -> None:
        self._survey, self._budget, self._networks = survey, budget, networks
        self._bias = Bits(1, 1)  # real bits over estimated ones
        start = Setting(max(survey.box.extent / 64, SMALLEST_SIDE), survey.densest, (2, 2, 2))
        free = [_guessed(x, budget, survey) for x in _at_every_grade(start)]
        self._finest = max(Box.around(survey.sample).extent / 2 ** (morton.DEEPEST - 1), SMALLEST_SIDE)
        isolated = survey.census.cells(free[0].side * 2) >= _ISOLATED * survey.census.cells(SMALLEST_SIDE)
        self.best = replace(free[0], mode="grid")
        if free[0].side > self._finest and not isolated:
            self._free = free
            self._choose()

    def _resized(self, setting: Setting, bits: Bits, sizer: Sizer | None = None) -> Setting:
        better = (sizer or Sizer(self._survey.census)).resized(setting, bits, self._budget)
        return better.with_side(max(better.side, self._finest))

    def _estimate(self, settings: list[Setting]) -> tuple[Trials, list[Bits]]:
        trials = Trials(self._survey, settings, self._networks)
        return trials, [Bits(x.scaffold * self._bias.scaffold, x.latents * self._bias.latents) for x in trials.bits]

    def _size_free_settings(self) -> None:
        sizers, unsure = [Sizer(self._survey.census) for _ in self._free], list(range(len(self._free)))
        for _ in range(3):
            estimates = dict(zip(unsure, self._estimate([self._free[i] for i in unsure])[1]))
            for i, bits in estimates.items():
                self._free[i] = self._resized(self._free[i], bits, sizers[i])
            # With many points a cell the census alone predicts well, even from far off.
            unsure = [
                i
                for i, bits in estimates.items()
                if abs(sum(bits) / self._budget - 1) > _NEAR
                and 8 * self._survey.census.cells(self._free[i].side) > self._survey.points
            ]
            if not unsure:
                break

    def _choose(self) -> None:
        survey = self._survey
        self._size_free_settings()
        results = self._try([*self._free, *_on_voxels(survey, self._budget)])
        first, second, *_ = results = sorted(results, key=self._distortion_if_resized)
        self._chosen, self.best = first, self._final(first)
        if first.setting.lattice:
            return
        if not survey.is_whole:
            self.best = _aligned(self.best, survey)
            return
        # With few cells, how the grid happens to fall is worth as much as the grade, and is cheap to try.
        finalists = [self.best, self.best if second.setting.lattice else self._final(second)]
        finalists = [replace(x, contrast=0) for x in finalists]
        shifted = [replace(finalists[i % 3 // 2], place=place) for i, place in enumerate(_PLACES)]
        count = min(_FINAL_POINTS // survey.points, len(shifted))
        results += self._try([*(_aligned(x, survey) for x in finalists[: 1 + bool(count)]), *shifted[:count]])
        self._chosen = min(results, key=self._distortion_as_it_is)
        self.best = self._final(self._chosen, keep_side=self._fill(self._chosen) in self._chosen.setting.window)

    def _try(self, settings: list[Setting]) -> list[_Result]:
        trials, bits = self._estimate(settings)
        shares = [(self._budget - b.scaffold) / max(b.latents, 1) if x.lattice else 1 for x, b in zip(settings, bits)]
        results = list(map(_Result, settings, bits, trials.errors(shares)))
        if DEBUG:  # fmt: skip
            for r in results:
                x = r.setting
                print(
                    "   ",
                    x.grade,
                    x.bare,
                    x.lattice,
                    x.place,
                    f"{x.side:.4g} {r.bits[0] / self._budget:.2f} {r.bits[1] / self._budget:.2f} {r.errors.distortion:.3e} {self._distortion_if_resized(r):.3e} {r.errors[0] / r.errors[1]:.2f}",
                )
        return results

    def _fill(self, result: _Result) -> int:
        """In hundredths of the budget."""
        return math.ceil(100 * sum(result.bits) / self._budget)

    def _final(self, result: _Result, keep_side: bool = False) -> Setting:
        if result.setting.lattice:
            return result.setting
        setting = result.setting if keep_side else self._resized(result.setting, result.bits)
        return replace(setting, contrast=_contrast(result.errors))

    def _distortion_if_resized(self, result: _Result) -> float:
        if result.setting.lattice:  # until a real pass has been seen, allow for the learners beating the estimate
            fits = result.bits.scaffold < self._budget * (1.2 if self._bias == (1, 1) else 1)
            return result.errors.distortion if fits else math.inf
        return result.errors.distortion * (max(sum(result.bits), 1) / self._budget) ** _ERROR_SLOPE

    def _distortion_as_it_is(self, result: _Result) -> float:
        """A grid that must be resized will fall anew, so its luck does not count."""
        return self._distortion_if_resized(result) * (1 if self._fill(result) in result.setting.window else 1.15)

    def correct(self, real: Bits) -> bool:
        """Choose again if what `best` really took shows that the sample misleads. Returns whether it did."""
        census, (tried, bits, _) = self._survey.census, self._chosen
        nodes = census.in_octree(self.best.side) / census.in_octree(tried.side)
        cells = float(census.cells(self.best.side) / census.cells(tried.side))
        scaffold = max(real.scaffold, 1) / max(bits.scaffold * nodes, 1)
        latents = real.latents / (bits.latents * cells) if real.latents and bits.latents else 1
        missed = abs(sum(real) / self._budget - 1) > 1.5 * _NEAR and not self._survey.is_whole
        if not (real.scaffold > self._budget if tried.lattice else missed):
            return False
        self._bias = Bits(self._bias.scaffold * scaffold, self._bias.latents * latents)
        self._choose()
        return True
