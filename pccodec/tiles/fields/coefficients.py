"""The probabilities of quantised coefficients, learned as they are coded."""

from typing import Any

import numpy as np

from pccodec.entropy.coder import Coder, pick
from pccodec.entropy.counts import Counts
from pccodec.entropy.integers import bit_length

LARGE = 3  # from here up, a magnitude is an octave and raw bits
OCTAVES = 40
CONTEXTS = 64
EXPECTED_ONE = 256  # expected magnitudes are integers, in these parts of a step
STEPS, UNIT_STEP = 768, 608  # the number of step sizes, and the one that is 1


def step_size(step: Any) -> Any:
    """Of an index or an array of them: sixteen steps an octave, from 2**-38 to nearly 2**10."""
    return (16 + step % 16) * (1 << step // 16) / (1 << 42)


def context_of(expected: np.ndarray, step: float) -> np.ndarray:
    """Two contexts for each octave of the expected magnitude: its exponent, and the bit after its leading one."""
    whole = np.floor(np.clip(expected / (step / EXPECTED_ONE), 1, 2**31)).astype(np.float32, copy=False)
    return (whole.view(np.int32) >> 22).astype(np.intp) - 2 * 127


def _priors() -> tuple[np.ndarray, np.ndarray]:
    """Roughly geometric magnitudes, with the mean that each context stands for."""
    context = np.arange(CONTEXTS)[:, None]
    mean = (2 + context % 2) << context // 2 >> 1
    ratio = (mean << 12) // (mean + EXPECTED_ONE)
    beyond = np.hstack([ratio**power << 8 >> 12 * power for power in range(LARGE + 1)] + [0 * ratio])
    octave = np.maximum(context // 2 - 8, 0)
    return 12 * (1 - np.diff(beyond)), 1024 >> np.minimum(np.abs(np.arange(OCTAVES) - octave), 8)


_SMALL_PRIOR, _OCTAVE_PRIOR = _priors()


class CoefficientModel:
    def __init__(self) -> None:
        self._small, self._octaves = Counts(_SMALL_PRIOR), Counts(_OCTAVE_PRIOR)

    def code(self, coder: Coder, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        sizes = None if values is None else np.abs(values)
        coded = self._small.code(coder, context, None if sizes is None else np.minimum(sizes, LARGE)).astype(np.int64)
        large = np.flatnonzero(coded == LARGE)
        if len(large):
            excess = None if sizes is None else sizes[large] - (LARGE - 1)
            octaves = self._octaves.code(coder, context[large], None if excess is None else bit_length(excess) - 1)
            coded[large] = coder.bits(octaves, excess).view(np.int64) + (np.int64(1) << octaves) + (LARGE - 1)
        signed = np.flatnonzero(coded > 0)
        negative = coder.uniform(np.full(len(signed), 2), None if values is None else pick(values, signed) < 0)
        coded[signed] *= 1 - 2 * negative
        return coded

    def quantise(self, context: np.ndarray, scaled: np.ndarray, rdo_lambda: float) -> tuple[np.ndarray, np.ndarray]:
        """The integers with the least squared error plus `rdo_lambda` for each bit, and their bits."""
        table = self._small.costs()
        table[:, 1:] += 1
        # Rounding up must gain more than the extra bits cost. The last column serves all larger magnitudes.
        thresholds = np.full(table.shape, 0.5, np.float32)
        thresholds[:, :LARGE] = np.clip(0.5 + rdo_lambda / 2 * np.diff(table), 0.5, 1.5)
        sizes, row = np.abs(scaled), context * (LARGE + 1)
        costs, values = table.take(row), np.zeros(len(scaled), np.int64)
        at = np.flatnonzero(sizes > thresholds.take(row))
        sizes, row = np.minimum(sizes[at], 2 ** (OCTAVES - 1)), row[at]
        chosen = np.maximum(sizes.astype(np.int64), 1)
        chosen += sizes - chosen > thresholds.take(row + np.minimum(chosen, LARGE))
        costs[at] = table.take(row + np.minimum(chosen, LARGE))
        large = np.flatnonzero(chosen >= LARGE)
        if len(large):
            octaves = bit_length(chosen[large] - (LARGE - 1)) - 1
            costs[at[large]] += self._octaves.costs()[context[at[large]], octaves] + octaves
        values[at] = np.where(scaled[at] < 0, -chosen, chosen)
        return values, costs
