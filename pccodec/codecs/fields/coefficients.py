"""The probabilities of quantised coefficients, learned as they are coded."""

from typing import Any

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder, pick
from pccodec.entropy.bulk.counts import Counts
from pccodec.entropy.bulk.integers import bit_length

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
        self.small, self.octaves = Counts(_SMALL_PRIOR), Counts(_OCTAVE_PRIOR)

    def code(self, coder: BulkCoder, context: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        sizes = None if values is None else np.abs(values)
        coded = self.small.code(coder, context, None if sizes is None else np.minimum(sizes, LARGE)).astype(np.int64)
        large = np.flatnonzero(coded == LARGE)
        if len(large):
            excess = None if sizes is None else sizes[large] - (LARGE - 1)
            octaves = self.octaves.code(coder, context[large], None if excess is None else bit_length(excess) - 1)
            coded[large] = coder.bits(octaves, excess).view(np.int64) + (np.int64(1) << octaves) + (LARGE - 1)
        signed = np.flatnonzero(coded > 0)
        negative = coder.uniform(np.full(len(signed), 2), None if values is None else pick(values, signed) < 0)
        coded[signed] *= 1 - 2 * negative
        return coded
