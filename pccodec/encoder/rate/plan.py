"""Choose a setting for a budget from trials on a sample, without coding the cloud."""

import math
from dataclasses import replace
from typing import NamedTuple

from pccodec.codecs.frame import Box
from pccodec.encoder.budget import FULL
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.screening import Spare, can_be_screened, screened
from pccodec.encoder.rate.setting import SPREAD_PLACES, Setting
from pccodec.encoder.rate.sizing import Sizer, SpentBits
from pccodec.encoder.rate.summary import SMALLEST_SIDE, Summary
from pccodec.encoder.rate.trials import Errors, Trials, with_contrast
from pccodec.models import Networks
from pccodec.models.cells import QUALITIES, density_class_of
from pccodec.spatial import morton


class _Result(NamedTuple):
    setting: Setting
    bits: SpentBits
    errors: Errors


def first_guess(summary: Summary, budget: float) -> Setting:
    """With no latents, from the cell counts alone."""
    side, tight = max(summary.box.extent / 64, SMALLEST_SIDE), budget > tuning.TIGHT_BPP * summary.points
    start = Setting(side, summary.anchor, (2, 2, 2), bare=True, tight=tight)
    return Sizer(summary.histogram).resized(
        start, SpentBits(float(summary.histogram.scaffold_bits(start.side)), 0), budget
    )


class RatePlan:
    """`best` is the setting that trials favour for a budget of bits. Only a cloud of one tile has a `spare`."""

    def __init__(self, summary: Summary, budget: float, spare: Spare | None, networks: Networks) -> None:
        self._summary, self._budget, self._networks = summary, budget, networks
        self._bias = SpentBits(1, 1)  # real bits over estimated ones
        self._finest = max(Box.around(summary.sample).extent / 2 ** (morton.DEEPEST - 1), SMALLEST_SIDE)
        self._start, self.is_screened = first_guess(summary, budget), False
        isolated = summary.histogram.cells(2 * self._start.side) >= tuning.ISOLATED * summary.histogram.distinct
        if isolated or self._start.side < self._finest:
            self.best = replace(self._start, on_grid=True)
        elif spare and can_be_screened(summary, self._start):
            self.best, self.is_screened = screened(summary, self._start, budget, spare, networks), True
        else:
            self._choose()

    def correct(self, real: SpentBits) -> bool:
        """Choose again if what `best` really took shows that the sample misleads. Returns whether `best` changed."""
        if self.best.on_grid or self.is_screened:
            return False
        histogram, (tried, bits, _) = self._summary.histogram, self._chosen
        fill = sum(real) / self._budget
        if tried.lattice:
            missed = real.scaffold > self._budget or (fill < FULL and self._bias == (1, 1))
        else:
            missed = abs(fill - 1) > tuning.MISLED and not self._summary.is_whole
        if not missed:
            return False
        nodes = float(histogram.scaffold_bits(self.best.side) / histogram.scaffold_bits(tried.side))
        cells = float(histogram.cells(self.best.side) / histogram.cells(tried.side))
        self._bias = SpentBits(
            self._bias.scaffold * max(real.scaffold, 1) / max(bits.scaffold * nodes, 1),
            self._bias.latents * (real.latents / (bits.latents * cells) if real.latents and bits.latents else 1),
        )
        before = self.best
        self._choose()
        return self.best != before

    def _choose(self) -> None:
        results = sorted(self._candidates(), key=self._distortion)
        self._chosen, self.best = results[0], self._final(results[0])
        if self._summary.is_whole and not self.best.lattice:
            self._choose_among_shifts(results)

    def _choose_among_shifts(self, known: list[_Result]) -> None:
        """With few cells, how the grid happens to fall is worth as much as the quality, and is cheap to try."""
        finalists = [self._resized(result.setting, result.bits) for result in known[:2]]
        shifted = [replace(finalists[-(i % 3 // 2)], place=place) for i, place in enumerate(SPREAD_PLACES)]
        settings = [*finalists, *shifted]
        results = [
            *known,
            *self._judged(*self._estimate(settings[: 1 + tuning.SHIFTED_POINTS // self._summary.points])),
        ]
        self._chosen = min(
            results, key=lambda x: self._distortion(x) * (1 if self._is_on_target(x) else tuning.UNLUCKY)
        )
        self.best = self._final(self._chosen, keep_side=self._is_on_target(self._chosen))

    def _next_quality(self, setting: Setting, bits: SpentBits, quality: int) -> Setting:
        """A first guess at a quality's side, from what the quality before it took."""
        histogram, graded = self._summary.histogram, replace(setting, bare=False, quality=quality)
        latents = float(histogram.latent_bits(setting.side, quality))
        if quality:
            latents *= bits.latents / float(histogram.latent_bits(setting.side, quality - 1))
        return self._resized(graded, bits._replace(latents=latents), Sizer(histogram, keeps_density_class=False))

    def _candidates(self) -> list[_Result]:
        """Voxels, if any; no latents; finer and finer qualities for as long as they pay; and the cells' centres."""
        on_voxels, results = self._on_voxels(), [self._sized(self._start)]
        if any(self._distortion(x) < self._distortion(results[0]) for x in on_voxels):
            return on_voxels
        bare, histogram = results[0].setting, self._summary.histogram
        are_lone = histogram.cells(bare.side) > tuning.LONE * histogram.distinct
        centred = self._judged(*self._estimate([replace(bare, centred=True)])) if are_lone else []
        for quality in range(QUALITIES):
            results.append(self._sized(self._next_quality(results[-1].setting, results[-1].bits, quality)))
            if self._distortion(results[-1]) > tuning.PROMISING * self._distortion(results[-2]):
                break
        return results[1:] if self._summary.needs_latents else results + centred

    def _sized(self, setting: Setting) -> _Result:
        """The setting, tried at a side at which it nearly meets the budget."""
        sizer = Sizer(self._summary.histogram, keeps_density_class=False)
        for _ in range(3):
            trials, bits = self._estimate([setting := self._with_density(setting)])
            if abs(sum(bits[0]) / self._budget - 1) < tuning.NEAR:
                break
            setting = self._resized(setting, bits[0], sizer)
        return self._judged(trials, bits)[0]

    def _on_voxels(self) -> list[_Result]:
        """For each lattice whose scaffold might fit: the qualities on either side of the budget."""
        if not self._summary.voxels:
            return []
        (step, offset), results = self._summary.voxels, []
        most = self._budget * (tuning.SCAFFOLD_HOPE if self._bias == (1, 1) else 1)
        for lattice in (2, 4):
            a_cell = self._budget / self._summary.histogram.cells(lattice * step)
            if not tuning.LEAST_LATTICE_BITS < a_cell < tuning.MOST_LATTICE_BITS / lattice:
                continue
            estimates = []
            for quality in range(QUALITIES):
                setting = Setting(lattice * step, self._summary.anchor, quality=quality, lattice=lattice, offset=offset)
                estimates.append(self._estimate([self._with_density(setting)]))
                if sum(bits := estimates[-1][1][0]) > self._budget:
                    break
            if bits.scaffold < most:
                results += [self._judged(*estimate)[0] for estimate in estimates[-2:]]
        return results

    def _with_density(self, setting: Setting) -> Setting:
        return replace(
            setting,
            density_class=density_class_of(self._summary.points, int(self._summary.histogram.cells(setting.side))),
        )

    def _estimate(self, settings: list[Setting]) -> tuple[Trials, list[SpentBits]]:
        trials = Trials(self._summary, settings, self._networks)
        return trials, [
            SpentBits(x.scaffold * self._bias.scaffold, x.latents * self._bias.latents) for x in trials.bits
        ]

    def _judged(self, trials: Trials, bits: list[SpentBits]) -> list[_Result]:
        shares = [
            (self._budget - each.scaffold) / max(each.latents, 1) if setting.lattice else 1
            for setting, each in zip(trials.settings, bits)
        ]
        return list(map(_Result, trials.settings, bits, trials.errors(shares)))

    def _resized(self, setting: Setting, bits: SpentBits, sizer: Sizer | None = None) -> Setting:
        better = (sizer or Sizer(self._summary.histogram)).resized(setting, bits, self._budget)
        return better.with_side(max(better.side, self._finest))

    def _distortion(self, result: _Result) -> float:
        """A side that can change is judged as if it met the budget exactly."""
        excess = 1 if result.setting.lattice else max(sum(result.bits), 1) / self._budget
        is_sparse = result.setting.density_class <= 1
        handicap = tuning.SPARSE_BARE_HANDICAP if is_sparse else tuning.BARE_HANDICAP[self._summary.is_whole]
        return result.errors.distortion * excess**tuning.ERROR_SLOPE * (handicap if result.setting.bare else 1)

    def _is_on_target(self, result: _Result) -> bool:
        return math.ceil(100 * sum(result.bits) / self._budget) in result.setting.window

    def _final(self, result: _Result, keep_side: bool = False) -> Setting:
        if result.setting.lattice:
            return result.setting
        setting = result.setting if keep_side else self._resized(result.setting, result.bits)
        return with_contrast(setting, result.errors)
