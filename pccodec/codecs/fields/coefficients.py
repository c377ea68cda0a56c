"""The probabilities of quantised coefficients, learned as they are coded."""

from typing import Any

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, pick
from pccodec.entropy.bulk.counts import Counts
from pccodec.entropy.bulk.integers import bit_length
from pccodec.jit.compiling import compiled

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
    within = np.fmin(np.fmax(expected / (step / EXPECTED_ONE), 1), 2**31)  # unlike `clip`, this lets no NaN through
    whole = np.floor(within).astype(np.float32, copy=False)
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

    def code(self, coder: BulkCoder, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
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
        values, costs = np.empty(len(scaled), np.int64), np.empty(len(scaled), np.float32)
        _quantise(context, scaled, self._small.costs(), self._octaves.costs(), rdo_lambda, values, costs)
        return values, costs


@compiled
def _quantise(
    context: np.ndarray,
    scaled: np.ndarray,
    small_costs: np.ndarray,
    octave_costs: np.ndarray,
    rdo_lambda: float,
    values: np.ndarray,
    costs: np.ndarray,
) -> None:
    for row in range(len(scaled)):
        own, size = context[row], min(abs(scaled[row]), 2.0 ** (OCTAVES - 1))
        chosen, cost = 0, small_costs[own, 0]
        # Rounding up must gain more than the extra bits cost. A sign takes one.
        if size > 0.5 and size > min(0.5 + rdo_lambda / 2 * (small_costs[own, 1] + 1 - cost), 1.5):
            chosen = max(int(size), 1)
            extra = small_costs[own, chosen + 1] - small_costs[own, chosen] if chosen < LARGE else 0.0
            chosen += size - chosen > 0.5 + rdo_lambda / 2 * max(extra, 0.0)
            cost, octave = small_costs[own, min(chosen, LARGE)] + 1, 0
            if chosen >= LARGE:
                while chosen - (LARGE - 1) >> octave + 1:
                    octave += 1
                cost += octave_costs[own, octave] + octave
        values[row], costs[row] = -chosen if scaled[row] < 0 else chosen, cost
