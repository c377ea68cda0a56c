"""scan.md: Quantities."""

from typing import NamedTuple

import numpy as np

from .arithmetic import clip, exp2, f32, fold, lean, log2, median, singles, size, unword, word
from .stream import new_states

SHARES = singles(4, 2, 3, 2, 2, 1, 1, 1) / 16
TERMS = [[*range(8), 24, 25, 30], [*range(8, 16), 26, 27], [*range(16, 24), 28, 29]]  # of each trace


class Trace(NamedTuple):
    value: np.ndarray
    error: np.ndarray
    residual: np.ndarray


def _new_trace(n):
    return Trace(np.zeros(n), np.zeros(n, f32), np.zeros(n, f32))


def _read_weights(stream, j):
    precision, scale = stream.number(15), np.ones(32)
    for terms in TERMS[1 : 1 + j]:
        scale[terms] = 2.0 ** clip(stream.integer(), -24, 24)
    own, used = np.array([stream.flag() for _ in range(8)]), sorted(np.concatenate(TERMS[: 1 + j]))
    weights = np.zeros((1 + own.sum(), 32))
    weights[:, used] = clip(np.reshape(stream.list(len(weights) * len(used)), (-1, len(used))), -(2**20), 2**20)
    return f32(weights * 2.0**-precision * scale)[own * own.cumsum()]


def read_trace(stream, network, around, top, partners, on_rays=False):
    n, j, was_fast = len(around.near), len(partners), stream.fast
    traces = [_new_trace(n), *partners, *[_new_trace(n)] * (2 - j)]
    (value, error, residual), spikes = traces[0], new_states()
    mode = stream.number(top)
    weights, spike = _read_weights(stream, j), stream.flag()
    value[0] = stream.number(top)
    stream.fast = stream.fast or stream.flag()
    for row in range(1, n):
        at = _Row(traces, j, row, around.near[row], mode)
        kind, s = int(around.kind[row]), at.terms[:8]
        network.centre[0] = linear = clip(at.last + float(fold(at.terms * weights[kind])), 0, top)
        network.base[0] = at.level[0] + (at.excess[1] * 0.375 + 0.5 if j > 0 else 0.5)
        context = (kind * 8 + (s[1:] == s[0]).sum()) * 16
        context += 8 * (s[0] == 0) + 4 * (s[2] == s[0]) + 2 * (s[6] == s[0]) + (j > 0 and at.m[1] == 0)
        if spike and stream.learned_bit(spikes, context):
            value[row] = best = mode
        else:
            if on_rays or not stream.fast:
                followed = at.follow(linear, top)
                network.centre[:2] = (followed, linear) if on_rays else (linear, followed)
            if not stream.fast:
                at.describe(network, around.hints[row], kind, at.last + float(at.terms[24]) if on_rays else mode)
            value[row], best = clip(float(network.predicted(stream)), 0, top), network.best
        off = singles(value[row] - linear, value[row] - clip(best, 0, top))
        error[row], residual[row] = np.where(abs(off) > 2**-8, off, 0)
    stream.fast = was_fast
    return traces[0]


class _Row:
    def __init__(self, traces, j, row, near, mode):
        self.terms, self.level = np.zeros(32, f32), np.zeros(3, f32)
        self.errors, self.residuals = [each.error[near] for each in traces], [each.residual[near] for each in traces]
        self.e, self.m = (
            singles(*(each.error[row] for each in traces)),
            singles(*(each.residual[row] for each in traces)),
        )
        for t, trace in enumerate(traces[: 1 + j]):
            v = trace.value[near]
            s = f32(v - v[0])
            s[0] = (mode if t == 0 else trace.value[row]) - v[0]
            self.terms[8 * t : 8 * t + 8] = s
            self.terms[24 + 2 * t] = median(0 - s[1], s[1] - s[2], s[2] - s[3])
            self.terms[25 + 2 * t] = median(0, s[2], s[2] - s[3])
            self.level[t] = fold(log2(abs(self.residuals[t]) + 0.25) * SHARES)
        self.terms[30], self.last = 1, float(traces[0].value[near[0]])
        self.excess = log2(abs(self.m) + 0.25) - self.level

    def follow(self, linear, top):
        errors, e = self.errors, self.e
        power = fold(errors[1] * errors[1] + errors[2] * errors[2]) + 1
        one, two = (clip(fold(errors[0] * errors[t]) / power, -256, 256) for t in (1, 2))
        return clip(linear + float(one * e[1] + two * e[2]), 0, top)

    def describe(self, network, hints, kind, fourth):
        x, centre, b, own, level = network.x, network.centre, network.base[0], self.residuals[0], self.level
        s, theirs = singles(0, *self.terms[1:8]), self.terms[8:16]
        likest = (word(abs(singles(0, *theirs[1:]) - theirs[0])) & -8 | np.arange(8)).min()
        centre[2:], network.base[1:] = (self.last + float(s[likest & 7]), fourth), b
        lead, apart = f32(centre[0] - self.last), f32(centre - centre[0])
        spread, jitter = fold(abs(s - lead) * SHARES), fold(abs(own) * SHARES)
        x[0:4] = clip(singles(1, b * 0.25, *self.excess[1:] * 0.25), -4, 4)
        x[4:8] = hints
        x[8:16] = lean(s - lead, exp2(b))
        x[16:24] = clip(size((own[0], own[2], own[6], spread, jitter, *apart[1:])) - b * 0.25, -4, 4)
        x[24:28] = lean((apart[1], own[0], *self.e[1:]), exp2((b, b, *level[1:])))
        x[28:32] = clip(size(unword(likest & -8)) - level[1] * 0.25, -4, 4), kind & 1, kind >> 1 & 1, kind >> 2
