"""Section 5: a whole object from one latent."""

import math

import numpy as np

from .primitives import decay, layer, normalised, rounded, tensor

_erf = np.vectorize(math.erf)


def shape_points(stream, tile):
    step = (1024, 724, 512, 362, 256, 182, 128, 90)[tile.quality]
    latents = np.zeros(256)
    latents[: tile.prefix] = (stream.symbols(normalised(masses(step)[: tile.prefix])) - 63) * step / 1024
    s = norm(mlp("expand", 3, np.r_[latents, math.log(step / 1024), math.log(max(tile.prefix, 1) / 256) / 2, [0] * 6]))
    x = tensor("shape.decoder.tokens")
    for b in range(4):
        gain, shift = np.split(linear(f"blocks.{b}.steer", s), 2, axis=1)
        x = x + mlp(f"blocks.{b}.feed", 2, norm(x) * (1 + gain) + shift)
        q, k, v = linear(f"blocks.{b}.qkv", norm(x)).reshape(128, 3, 6, 32).transpose(1, 2, 0, 3)
        scores = np.exp(q @ k.mT / math.sqrt(32))
        x = x + linear(f"blocks.{b}.merge", np.hstack(scores / scores.sum(2, keepdims=True) @ v))
    p = 0.25 * linear("centres", norm(x))[:, None] + 0.05 * mlp("spread", 2, norm(x)).reshape(128, 16, 3)
    return resampled(p.reshape(2048, 3), tile.points)


def masses(step):
    logit, mean, log_scale = np.rint(tensor("shape.prior") * [[[64]], [[1024]], [[64]]]).astype(np.int64)[..., None]
    edge = (2 * (np.arange(128) - 63) - 1) * step // 2
    t = decay(rounded(abs(edge - mean) * 403 * decay(np.maximum(log_scale + 384, 0)), 28))
    tail = (t << 24) // (t + 2**24)
    below = np.where(edge < mean, tail, 2**24 - tail)
    return (np.diff(below) * decay(logit.max(1, keepdims=True) - logit)).sum(1) >> 24


def linear(name, x):
    return layer(f"shape.decoder.{name}", np.atleast_2d(x))


def mlp(name, layers, x):
    for i in range(layers):
        x = linear(f"{name}.{2 * i}", x * (1 + _erf(x / math.sqrt(2))) / 2 if i else x)
    return x


def norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def resampled(p, count):
    def some(points, m):
        return points[np.arange(m) * 2048 // m]

    if count <= 2048:
        return some(p, count)
    nearest = np.argsort(sum((axis - axis[:, None]) ** 2 for axis in p.T), axis=1)
    rounds = [(p + p[nearest[:, rank]]) / 2 for rank in (1, 3, 5)]
    return np.vstack([p, *(some(each, min(count - at, 2048)) for each, at in zip(rounds, range(2048, count, 2048)))])
