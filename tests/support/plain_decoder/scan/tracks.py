"""scan-surveys.md: Tracks. An array's last axis is x and y, and only the lower triangle of `p` is kept."""

import numpy as np

from .arithmetic import clip

LIMIT = np.array([2**41, 1e7, 30, 0.01])[:, None]


def kept(v):
    return np.where((abs(v) > 2**-100) & (abs(v) < 2.0**100), v, 0)


class Track:
    def __init__(self, position, height):
        self.position, self.bend = position.copy(), np.full(2, -(1 / height))
        self.speed, self.slope, self.innovation, self.lost, self.leap = np.zeros((5, 2))
        self.p = np.diag([1e6, 1e6, 0.1, self.bend[0] * self.bend[0]])[..., None].repeat(2, 2)
        self.moments, self.noise = np.zeros(3), np.ones(2)

    def advance(self, k, rise):
        p, P, noise, bend = self.p.copy(), self.p, self.noise, self.bend
        moved, count, self.climb = self.speed * k, abs(k), rise
        f = [p[j, 0] + p[max(j, 1), min(j, 1)] * k + p[max(j, 2), min(j, 2)] * rise for j in range(4)]
        turned = p[3, 2] + p[3, 3] * moved
        P[0, 0] = f[0] + f[1] * k + f[2] * rise + noise * (min(count, 4) * 2 + 0.002)
        P[1, 0], P[2, 0], P[3, 0] = f[1], f[2] + f[3] * moved, f[3]
        P[1, 1] = p[1, 1] + noise * (count * 0.012)
        P[2, 1] = p[2, 1] + p[3, 1] * moved
        P[2, 2] = p[2, 2] + (p[3, 2] + turned) * moved + count * ((noise + 1) * 1e-8)
        P[3, 2], P[3, 3] = turned, np.maximum(p[3, 3], bend * bend * 0.001)
        self.position, self.slope = self.position + moved + self.slope * rise, self.slope + bend * moved
        self.variance = np.maximum(P[0, 0], 0) + noise * 0.3 + 0.15

    def correct(self, point):
        innovation, inverse, p = point - self.position, 1 / self.variance, self.p
        excess = innovation * innovation * inverse
        jumped = (excess > 20) | ((excess[::-1] > 20) & (excess > 1.5))
        self.innovation, self.lost, self.leap = (
            innovation,
            self.lost * 0.7 + jumped,
            np.where(jumped, innovation, self.leap),
        )
        S = np.array([self.position, self.speed, self.slope, self.bend]) + p[:, 0] * inverse * innovation
        P = p - (p[:, 0] * inverse)[:, None] * p[:, 0]
        for a in np.flatnonzero(jumped):
            S[:, a] = point[a], self.speed[a], clip(self.slope[a] + self.bend[a] * innovation[a], -2, 2), self.bend[a]
            P[..., a] = self._after_a_jump(p[..., a], innovation[a], self.lost[a], self.speed[a], self.noise[a])
        (self.position, self.speed, self.slope, self.bend), self.p = kept(clip(S, -LIMIT, LIMIT)), kept(P)
        self.noise = clip(self.noise * ((np.minimum(excess, 4) - 1) * 0.01 + 1), 0.003, 1e12)
        self.lost[self.lost <= 2**-10] = 0

        products = np.array(
            [innovation[0] * innovation[0], innovation[1] * innovation[1], innovation[0] * innovation[1]]
        )
        weight = 1 / (products[0] + products[1] + self.variance[0] + self.variance[1])
        self.moments = kept(self.moments + (products * weight - self.moments) * 0.03125)

    def _after_a_jump(self, p, innovation, lost, speed, noise):
        P = np.zeros((4, 4))
        doubt = p[2, 2] + innovation * (p[3, 2] * 2 + innovation * p[3, 3]) + (5e-6 if lost < 2 else 0.001)
        slip = innovation * innovation / (self.climb * self.climb + 1)
        if slip < 0.25:
            doubt += slip * 0.03
        P[0, 0], P[3, 3] = noise * 0.3 + 0.1, p[3, 3]
        P[1, 1] = min(p[1, 1] + (0.01 if lost < 1.5 else 1) * (speed * speed + 1), 1e12)
        P[2, 2], P[3, 2] = (doubt, p[3, 2] + innovation * p[3, 3]) if 0 < doubt < 0.1 else (0.1, 0)
        return P
