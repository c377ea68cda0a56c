"""scan-frames.md: Calibration, Tracing a ray, and Motion."""

from math import pi, sqrt

import numpy as np

from .arithmetic import cos_sin, f32, nearest, turned

QUARTER_TURN = "0x1.921fb0p0 0x1.5110b4p-22 0x1.846988p-48"
COSINE = "0x1.98e616p-16 -0x1.6c06dcp-10 0x1.55553cp-5 -0x1p-1 1"
SINE = "0x1.7d3bbcp-19 -0x1.a06bbap-13 0x1.11119ap-7 -0x1.555556p-3 0"


class Calibration:
    def __init__(self, stream):
        self.ticks, self.beams = stream.number(65535) + 1, stream.number(511) + 1
        self.step, self.start, self.mirrored = stream.real(), stream.real(), stream.flag()
        self.products, self.angles, self.joining, self.quadrant = map(stream.number, (3, 3, 3, 3))
        precision, rays = (stream.number(50), stream.number(50)), np.zeros((self.beams, 6))
        for column in range(6):
            scale = 2.0 ** precision[column // 3]
            guess = np.rint(np.sqrt(np.maximum(1 - rays[:, 0] * rays[:, 0], 0)) * scale) * (column == 1)
            rays[:, column] = (stream.list(self.beams) + guess.astype(int)) / scale
        self.rays, self.azimuth = rays, rays[:, 2].astype("f4" if self.angles else "f8").astype("f8")

    def angle(self, t):
        """It, and its error."""
        u = (t + self.quadrant * self.ticks // 4) % self.ticks
        exact, degrees = u * (2 * pi / self.ticks), f32(u) * f32(360 / self.ticks)
        angle = float([exact, f32(exact), f32(float(degrees) * (pi / 180)), degrees * f32(pi / 180)][self.angles])
        return angle, angle - exact

    def trace(self, b, t, count, parts=1):
        (rise, level, _, forward, sideways, up), azimuth = self.rays[b].tolist(), float(self.azimuth[b])
        (c, s), (bc, bs), (angle, slip) = cos_sin(t / self.ticks), cos_sin(azimuth / (2 * pi)), self.angle(t)
        total, step = angle + azimuth, self.step / parts
        if self.joining == 1:
            slip += float(f32(total)) - total
        c, s = c - s * slip, s + c * slip
        if self.joining == 2:
            c, s = f32(c) * f32(bc) - f32(s) * f32(bs), f32(s) * f32(bc) + f32(c) * f32(bs)
        elif self.joining == 3:
            c, s = turned(*_single_cos_sin(float(f32(total)), self.quadrant))
        else:
            c, s = c * bc - s * bs, s * bc + c * bs
        c, s, reach = float(c), float(s), count * step + self.start
        if self.products == 2:
            x = f32(count) * f32(step * level * c) + f32(forward * c - sideways * s)
            y = f32(count) * f32(step * level * s) + f32(forward * s + sideways * c)
            z = f32(count) * f32(step * rise) + f32(up)
        else:
            if self.products == 1:
                reach, level, forward, sideways, rise, up, c, s = f32([reach, level, forward, sideways, rise, up, c, s])
            flat = reach * level + forward
            x, y, z = flat * c - sideways * s, flat * s + sideways * c, reach * rise + up
        return float(x), float(-y if self.mirrored else y), float(z)


def _single_cos_sin(a, quadrant):
    def fused(a, b, c):
        return float(f32(a * b + c))

    k = nearest(a * (2 / pi))
    for part in QUARTER_TURN.split():
        a = fused(k, -float.fromhex(part), a)
    square, c, s = fused(a, a, 0), 0, 0
    for of_c, of_s in zip(COSINE.split(), SINE.split()):
        c, s = fused(c, square, float.fromhex(of_c)), fused(s, square, float.fromhex(of_s))
    return c, fused(s, a, a), k - quadrant


def moved_by(m, share, x, y, z):
    a, b, c = share * m[0], share * m[1], share * m[2]
    q = a * a + b * b + c * c
    once, twice = 1 - q * (1 / 6 - q * (1 / 120)), 0.5 - q * (1 / 24 - q * (1 / 720))
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + once * u + twice * (b * w - c * v) + share * m[3],
        y + once * v + twice * (c * u - a * w) + share * m[4],
        z + once * w + twice * (a * v - b * u) + share * m[5],
    )


def turns(x, y):
    low, high = min(abs(x), abs(y)), max(abs(x), abs(y))
    if not high > 1e-30:
        return 0
    for _ in range(2):
        high += sqrt(low * low + high * high)
    ratio, total = low / high, 0
    for k in range(11, -1, -1):
        total = total * (ratio * ratio) + (-1) ** k / (2 * k + 1)
    t = total * ratio * (2 / pi)
    t = 0.25 - t if abs(y) > abs(x) else t
    t = 0.5 - t if x < 0 else t
    return -t if y < 0 else t
