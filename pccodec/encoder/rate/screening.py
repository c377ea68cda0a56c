"""A small cloud's setting. How the grid happens to fall matters here, so many are screened and only a few are tried."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pccodec.codecs.frame import shortened
from pccodec.encoder.rate import tuning
from pccodec.encoder.rate.fitted import predict
from pccodec.encoder.rate.grid_features import grid_features
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.sizing import SpentBits
from pccodec.encoder.rate.summary import Summary
from pccodec.encoder.rate.trials import Trials, with_contrast
from pccodec.format.modes import CellsTile
from pccodec.models import Networks
from pccodec.models.cells import QUALITIES, density_class_of

_LADDER = 2 ** np.arange(-1, 2.6, 0.25)  # times the first guess of a side
_LEVELS = np.arange(QUALITIES + 1)  # no latents, and then each quality
# The bytes that a tile with such bits would leave of the budget, and whether its latents could then make it full.
Spare = Callable[[CellsTile, SpentBits], tuple[int, bool]]


class Forecast(NamedTuple):
    """Natural logarithms, a value a setting."""

    cells: np.ndarray
    bits: np.ndarray
    distortion: np.ndarray


def can_be_screened(summary: Summary, first: Setting) -> bool:
    is_small = summary.is_whole and summary.points in tuning.SCREENED_POINTS and not summary.needs_latents
    return is_small and not summary.voxels and 0 < summary.box.extent < 1024 * first.side


def with_level(features: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.hstack([features, levels[:, None] == _LEVELS])


def grid_at(first: Setting, side: float, number: int, level: int = 0) -> Setting:
    """Successive numbers spread over the 64 ways to shift a grid."""
    place = (number % 4, (number + number // 4) % 4, (number // 4 + number // 16 + 2 * number) % 4)
    return Setting(shortened(side, 8), first.anchor, place, quality=max(level - 1, 0), bare=not level)


def counted(summary: Summary, setting: Setting, log_cells: float) -> Setting:
    return replace(setting, density_class=density_class_of(summary.points, round(np.exp(log_cells))))


def _forecast(features: np.ndarray, settings: Sequence[Setting], levels: np.ndarray) -> Forecast:
    a_cell, in_sides = predict("grids", with_level(features, levels)).T
    return Forecast(features[:, 0], a_cell + features[:, 0], in_sides + 2 * np.log([x.side for x in settings]))


def _by_level(summary: Summary, first: Setting, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the side at which each level meets the budget, and of its distortion there."""
    ladder = [grid_at(first, first.side * ratio, 7 * number) for number, ratio in enumerate(_LADDER)]
    features, log_sides = grid_features(summary.sample, ladder), np.log([x.side for x in ladder])
    sides, losses = [], []
    for level in _LEVELS:
        _, bits, distortion = _forecast(features, ladder, np.full(len(ladder), level))
        excess = bits - np.log(budget * tuning.SCREENED_AIM[bool(level)])
        near = np.exp(-((excess / 0.4) ** 2)) + 1e-9 / (1 + excess**2)
        sides.append(np.average(log_sides + excess / 2, weights=near))
        losses.append(np.average(distortion + tuning.ERROR_SLOPE * excess, weights=near))
    return np.array(sides), np.array(losses) + tuning.LEVEL_HANDICAP * _LEVELS


def expected_distortion(summary: Summary, first: Setting, budget: float) -> float:
    """Of cells on a grid that falls neither well nor badly, without running a network."""
    return float(np.exp(_by_level(summary, first, budget)[1].min()))


def _candidates(summary: Summary, first: Setting, budget: float) -> tuple[list[Setting], np.ndarray, Forecast]:
    """Grids around the side that meets the budget, for each level that may be the best."""
    sides, losses = _by_level(summary, first, budget)
    shares = np.exp((losses.min() - losses) / tuning.LEVEL_ERROR)
    count = min(tuning.SCREENED_GRIDS, tuning.SCREENED_GRIDS * 2048 // summary.points)
    levels = np.repeat(_LEVELS, np.rint(count * shares / shares.sum()).astype(int))
    spread = tuning.SIDE_SPREAD * (np.arange(len(levels)) * 0.618 % 1 - 0.5)
    settings = [grid_at(first, np.exp(sides[x] + spread[at]), at, x) for at, x in enumerate(levels.tolist())]
    return settings, levels, _forecast(grid_features(summary.sample, settings), settings, levels)


def _loss(distortion: np.ndarray, excess: np.ndarray, levels: np.ndarray, margin: float) -> np.ndarray:
    """Once a setting has been made to fit. `excess` is the logarithm of its bits over the room, within `margin`."""
    lowest, highest = np.log(tuning.TRIMMABLE)[np.sign(levels)].T
    beyond = np.maximum(lowest - excess, excess - highest)
    unfit = tuning.UNFIT * (1 + np.tanh(beyond / margin)) / 2 + np.maximum(beyond, 0)
    return distortion + tuning.TRIM_SLOPE * np.maximum(excess, 0) + unfit


def screened(summary: Summary, first: Setting, budget: float, spare: Spare, networks: Networks) -> Setting:
    """The best that trials found to fill the budget; or failing that, one whose side must change.

    `first` is a guess at the side with no latents. Each round of trials corrects the forecasts for the next.
    """
    settings, levels, forecast = _candidates(summary, first, budget)
    excess, distortion = forecast.bits - np.log(budget), forecast.distortion + tuning.LEVEL_HANDICAP * levels
    tried: dict[int, Setting] = {}
    filling: list[tuple[float, int]] = []
    for count, margin in tuning.TRIAL_ROUNDS:
        if filling and len(tried) >= tuning.ENOUGH_TRIALS:
            break
        chosen: list[int] = []
        for _ in range(count):  # forecasts differ more between levels than within one, so a new level is worth a look
            loss = _loss(distortion, excess, levels, margin)
            loss -= tuning.LEVEL_ERROR * ~np.isin(levels, levels[[*tried, *chosen]])
            loss[[*tried, *chosen]] = np.inf
            chosen.append(int(loss.argmin()))
        trials = Trials(summary, [counted(summary, settings[at], forecast.cells[at]) for at in chosen], networks)
        errors, spares = trials.errors([1] * len(chosen)), list(map(spare, trials.tiles, trials.bits))
        real = np.log([[max(1 - 8 * x / budget, 0.01) for x, _ in spares], [x.distortion + 1e-300 for x in errors]])
        excess, distortion = (x + np.mean(found - x[chosen]) for x, found in zip((excess, distortion), real))
        for at, setting, own, (_, fills), (over, error) in zip(chosen, trials.settings, errors, spares, real.T):
            tried[at] = with_contrast(setting, own)
            if fills and over < np.log(tuning.TRIMMABLE[1][1]):
                filling.append((error + tuning.TRIM_SLOPE * max(over, 0), at))
    return tried[min(filling)[1] if filling else chosen[0]]
