"""Choose a setting for a budget from trials on a sample, without coding the cloud."""

from dataclasses import replace

from pccodec import morton
from pccodec.geometry.frame import Box
from pccodec.models import Networks
from pccodec.models.cells import GRADES
from pccodec.policy.setting import Setting
from pccodec.policy.survey import SMALLEST_SIDE, Survey, solve
from pccodec.policy.trials import Bits, Errors, Trials

_SCAFFOLD_GUESS, _LATENT_GUESSES = 2.4, (1.0, 2.5, 5.0)  # bits a cell, until trials have measured them
_OVERSHOOT = 1.025  # thinning a few latents costs little, and falling short costs a second pass
_BARE_FILL = 0.985
_ISOLATED = 0.97  # with this many cells a distinct point, synthesis has nothing left to add
_ERROR_SLOPE = 1.5  # squared error grows about as this power of the side
DEBUG = False


def resized(setting: Setting, bits: Bits, budget: float, survey: Survey) -> Setting:
    """The setting whose side should meet the budget, given the bits that this one takes."""
    census = survey.census
    a_node = max(bits.scaffold, 1) / census.in_octree(setting.side)
    a_cell = bits.latents / float(census.cells(setting.side))
    aim = budget * (_BARE_FILL if setting.bare else _OVERSHOOT)
    side = solve(lambda side: a_node * census.in_octree(side) + a_cell * float(census.cells(side)), aim, survey)
    return setting.with_side(max(side, SMALLEST_SIDE))


def _guessed(setting: Setting, budget: float, survey: Survey) -> Setting:
    nodes, cells = survey.census.in_octree(setting.side), float(survey.census.cells(setting.side))
    latents = 0 if setting.bare else _LATENT_GUESSES[setting.grade] * cells
    return resized(setting, Bits(_SCAFFOLD_GUESS * nodes, latents), budget, survey)


def _at_every_grade(setting: Setting) -> list[Setting]:
    return [replace(setting, bare=True), *(replace(setting, grade=grade) for grade in range(GRADES))]


def _on_voxels(survey: Survey, budget: float) -> list[Setting]:
    if not survey.voxels:
        return []
    step, offset = survey.voxels
    # No scaffold takes under half a bit a cell, and the best latents of wider cells take under 16.
    lattices = [side for side in (2, 4) if 0.5 < budget / survey.census.cells(side * step) < 16]
    return [x for side in lattices for x in _at_every_grade(Setting(side * step, survey.box, lattice=side, offset=offset))]


def _contrast(errors: Errors) -> int:
    """Where decoded points stray more than original ones are missed, move points from sparse cells to dense ones."""
    return sum(errors.original < ratio * errors.decoded for ratio in (0.92, 0.75))


class Plan:
    """Trial results, and the setting that they favour for a budget of bits."""

    def __init__(self, survey: Survey, budget: float, networks: Networks) -> None:
        self._survey, self._budget = survey, budget
        start = Setting(max(survey.box.extent / 64, SMALLEST_SIDE), survey.box)
        free = [_guessed(x, budget, survey) for x in _at_every_grade(start)]
        finest = max(Box.around(survey.sample).extent / 2 ** (morton.DEEPEST - 1), SMALLEST_SIDE)
        isolated = survey.census.cells(free[0].side * 2) >= _ISOLATED * survey.census.cells(SMALLEST_SIDE)
        self.best, self._trials = replace(free[0], mode="grid"), None
        if free[0].side > finest and not isolated:
            free = [resized(x, bits, budget, survey) for x, bits in zip(free, Trials(survey, free, networks).bits)]
            self._settings = [*(x.with_side(max(x.side, finest)) for x in free), *_on_voxels(survey, budget)]
            self._trials = Trials(survey, self._settings, networks)
            self._bits = list(self._trials.bits)
            self._errors: list[Errors] = []
            self._rank()

    def _rank(self) -> None:
        assert self._trials
        if not self._errors or any(x.lattice for x in self._settings):
            self._errors = self._trials.errors([
                (self._budget - bits.scaffold) / max(bits.latents, 1) if x.lattice else 1
                for x, bits in zip(self._settings, self._bits)
            ])
        ranked = {}
        for index, (setting, bits, errors) in enumerate(zip(self._settings, self._bits, self._errors)):
            # A side that can change is judged as if it met the budget exactly.
            better = setting if setting.lattice else resized(setting, bits, self._budget, self._survey)
            distortion = errors.distortion * (better.side / setting.side) ** _ERROR_SLOPE
            if DEBUG: print("   ", setting.grade, setting.bare, setting.lattice, f"{setting.side:.4g} {self._survey.points/self._survey.census.cells(setting.side):.1f} {bits[0]/self._budget:.2f} {bits[1]/self._budget:.2f} {distortion:.3e} {errors[0]/errors[1]:.2f}")
            if not setting.lattice or bits.scaffold < self._budget * (1.4 if self._bits == self._trials.bits else 1):
                ranked[distortion, index] = replace(better, contrast=_contrast(errors))
        self.best, self._chosen = ranked[min(ranked)], min(ranked)[1]

    def correct(self, real: Bits) -> None:
        """Choose again, knowing what `best` really took. The sample misleads about all settings alike."""
        if not self._trials:
            return
        census, tried, bits = self._survey.census, self._settings[self._chosen], self._bits[self._chosen]
        nodes = census.in_octree(self.best.side) / census.in_octree(tried.side)
        cells = float(census.cells(self.best.side) / census.cells(tried.side))
        scaffold = real.scaffold / max(bits.scaffold * nodes, 1)
        latents = real.latents / (bits.latents * cells) if real.latents and bits.latents else 1
        self._bits = [Bits(each.scaffold * scaffold, each.latents * latents) for each in self._bits]
        self._rank()
