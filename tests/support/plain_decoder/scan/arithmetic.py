"""scan-coding.md: Arithmetic."""

import numpy as np

f32 = np.float32
LAST, SECOND, SIDE, SIDE_BEFORE, SIDE_AFTER, OTHER, ROW, EXTRA = range(8)


def wrap(i):
    return (i + 2**63) % 2**64 - 2**63


def singles(*values):
    return np.array(values, f32)


def clip(x, a, b):
    if isinstance(x, np.ndarray | np.generic):
        return np.fmin(np.fmax(x, a), b)
    x = x if x > a else type(x)(a)
    return x if x < b else type(x)(b)


def median(a, b, c):
    return max(min(a, b), min(max(a, b), c))


def fold(v):
    return fold(v[: len(v) // 2] + v[len(v) // 2 :]) if len(v) > 1 else v[0]


def length(a):
    return (int(a) % 2**64).bit_length()


def unzigzag(a):
    return a >> 1 ^ -(a & 1)


def nearest(x):
    x = clip(float(x), -(2**62), 2**62)
    return int(x + (-0.5 if x < 0 else 0.5))


def word(x):
    return f32(x).view(np.int32)


def unword(i):
    return np.int32(i).view(f32)


def log2(x):
    return f32(word(x) - (127 << 23)) * 2**-23


def exp2(x):
    return unword(np.int32(clip(f32(x), -60, 60) * 2**23) + (127 << 23))


def size(x):
    return log2(abs(f32(x)) + 0.5) * 0.25


def lean(x, s):
    return f32(x) / (abs(f32(x)) * 0.5 + f32(s))


def cos_sin(turns):
    q, t, c, s = round(4 * turns), [1.0], 0, 0
    a = (turns - q / 4) * 6.283185307179586
    for k in range(1, 18):
        t.append(t[k - 1] / (k if k % 2 else -k))
    for k in range(16, -1, -2):
        c, s = c * (a * a) + t[k], s * (a * a) + t[k + 1]
    return turned(c, a * s, q)


def turned(c, s, quarters):
    return [(c, s), (-s, c), (-c, -s), (s, -c)][quarters % 4]
