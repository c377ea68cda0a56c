"""Distributions from integers alone. One exponential table, made by an integer recurrence, underlies them all."""

from functools import cache
from itertools import accumulate

import numpy as np

from pccodec.entropy.bulk.coder import normalise

_RATIO = 1108444446711284  # exp(-1/64) * 2**50
# DECAY[i] is 2**24 * exp(-i / 64), and the last entry is 0.
DECAY = np.array([*accumulate(range(1022), lambda value, _: value * _RATIO >> 50, initial=1 << 50), 0]) >> 26

LOG_SCALES = range(-40, 49)  # of a Gaussian, in sixteenths
BELOW, SYMBOLS = 7, 16  # a Gaussian's symbols are this many integers, from floor(mean) - BELOW


def decay(sixty_fourths: np.ndarray) -> np.ndarray:
    return DECAY.take(sixty_fourths, mode="clip")


def softmax_masses(logits: np.ndarray) -> np.ndarray:
    """Logits in sixty-fourths, to masses of at most 2**24 along the last axis."""
    return decay(logits.max(-1, keepdims=True) - logits)


@cache
def gaussian_weights() -> np.ndarray:
    """Coder weights [16 * log scale's index + sixteenths of the mean, symbol], each bin summed over 16 samples."""
    precision = decay(8 * np.arange(len(LOG_SCALES)))[:, None, None]  # 1 / scale**2, times 2**24 / e**5
    sample = 2 * np.arange(16 * SYMBOLS) - 32 * BELOW - 15 - 2 * np.arange(16)[:, None]  # in thirty-seconds
    density = decay(sample**2 * precision * 1187 + (1 << 31) >> 32)  # 1187 is 8 * e**5
    return normalise(density.reshape(-1, SYMBOLS, 16).sum(2) >> 1)


def logistic_masses(edges: np.ndarray, logit: np.ndarray, mean: np.ndarray, log_scale: np.ndarray) -> np.ndarray:
    """The mass between `edges` of each of n mixtures, whose parameters are [n, components].

    Edges and means are in 1024ths; logits and log scales, which start at -6, in sixty-fourths.
    """
    inverse_scale = decay(log_scale + 384)[..., None] * 403  # times 2**24; 403 is e**6
    distance = edges - mean[..., None]
    tail = decay(np.abs(distance) * inverse_scale + (1 << 27) >> 28)
    tail = (tail << 24) // (tail + (1 << 24))
    cumulative = np.where(distance < 0, tail, (1 << 24) - tail)
    return (np.diff(cumulative) * softmax_masses(logit)[..., None]).sum(1) >> 24
