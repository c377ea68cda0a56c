"""Choose a setting for a budget from trials on a sample, without coding the cloud."""

from dataclasses import replace

from pccodec import morton
from pccodec.geometry.frame import Box
from pccodec.models import Networks
from pccodec.models.cells import GRADES
from pccodec.policy.setting import Setting
from pccodec.policy.survey import SMALLEST_SIDE, Survey, solve
from pccodec.policy.trials import Trials

_SCAFFOLD_GUESS, _LATENT_GUESSES = 2.4, (1.0, 2.5, 5.0)  # bits a cell, until trials have measured them
_OVERSHOOT = 1.03  # cutting a few latents costs little, and falling short costs a second pass
_BARE_FILL = 0.975
_ISOLATED = 0.97  # with this many cells a distinct point, synthesis has nothing left to add
_ERROR_SLOPE = 1.5  # squared error grows about as this power of the side
DEBUG = False

def resized(setting: Setting, survey: Survey, scaffold_bits: float, latent_bits: float, budget: float) -> Setting:
    """The setting whose side should meet the budget, given the bits that this one takes."""
    census = survey.census
    a_node = max(scaffold_bits, 1) / census.in_octree(setting.side)
    a_cell = 0 if setting.bare else latent_bits / float(census.cells(setting.side))
    aim = budget * (_BARE_FILL if setting.bare else _OVERSHOOT)
    side = solve(lambda side: a_node * census.in_octree(side) + a_cell * float(census.cells(side)), aim, survey)
    return setting.with_side(max(side, SMALLEST_SIDE))


def _guessed(setting: Setting, survey: Survey, budget: float) -> Setting:
    nodes, cells = survey.census.in_octree(setting.side), float(survey.census.cells(setting.side))
    return resized(setting, survey, _SCAFFOLD_GUESS * nodes, _LATENT_GUESSES[setting.grade] * cells, budget)


def _on_voxels(survey: Survey, budget: float) -> list[Setting]:
    if not survey.voxels:
        return []
    step, offset = survey.voxels
    # No scaffold takes under a bit a cell, and the best latents of wider cells take under 16.
    lattices = [side for side in (2, 4) if 1 < budget / survey.census.cells(side * step) < 16]
    return [Setting(side * step, survey.box, grade=g, lattice=side, offset=offset) for side in lattices for g in range(GRADES)]


def plan(survey: Survey, budget: float, networks: Networks) -> list[Setting]:
    """Settings for a budget of bits, best first. The last has a side that can be changed to fit."""
    start = Setting(max(survey.box.extent / 64, SMALLEST_SIDE), survey.box)
    free = [_guessed(x, survey, budget) for x in (replace(start, bare=True), *(replace(start, grade=g) for g in range(GRADES)))]
    finest = max(Box.around(survey.sample).extent / 2 ** (morton.DEEPEST - 1), SMALLEST_SIDE)
    distinct = survey.census.cells(SMALLEST_SIDE)
    if free[0].side <= finest or survey.census.cells(free[0].side * 2) >= _ISOLATED * distinct:
        return [replace(free[0], mode="grid")]

    first = Trials(survey, free, networks)
    free = [resized(x, survey, *bits, budget) for x, *bits in zip(free, first.scaffold_bits, first.latent_bits)]
    settings = [*(x.with_side(max(x.side, finest)) for x in free), *_on_voxels(survey, budget)]
    second = Trials(survey, settings, networks)
    # A side that can change is judged as if it met the budget exactly.
    budgets = [budget if x.lattice else scaffold / _BARE_FILL if x.bare else (scaffold + latents) / _OVERSHOOT
               for x, scaffold, latents in zip(settings, second.scaffold_bits, second.latent_bits)]
    ranked = []
    for setting, error, *bits in zip(settings, second.distortions(budgets), second.scaffold_bits, second.latent_bits):
        better = setting if setting.lattice else resized(setting, survey, *bits, budget)
        if DEBUG: print("   ", setting.grade, setting.bare, setting.lattice, f"{survey.points/survey.census.cells(setting.side):.1f} {bits[0]/budget:.2f} {bits[1]/budget:.2f} {error * (better.side / setting.side) ** _ERROR_SLOPE:.3e}")
        if not setting.lattice or bits[0] < 1.25 * budget:  # the learners often beat the estimate
            ranked.append((error * (better.side / setting.side) ** _ERROR_SLOPE, len(ranked), better))
    order = [setting for *_, setting in sorted(ranked)]
    return order[: 1 + next(i for i, setting in enumerate(order) if not setting.lattice)]
