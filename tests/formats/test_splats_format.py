"""A plain decoder that follows formats/splats.md. It shares the reads and the neighbours that scan tiles also use."""

from itertools import permutations

import numba
import numpy as np
import pytest
from support.splats import scene

import pccodec
from pccodec.codecs.scan.neighbours import spatial_geometry
from pccodec.entropy.serial import network, numbers, range_coder, residuals, symbols
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.file import open_vpc

f32, flag, uniform, token = np.float32, range_coder.code_flag, range_coder.code_uniform, residuals.code_token
read_flag = numba.njit(lambda state, chances, context: flag(state, chances, context, False))
read_uniform = numba.njit(lambda state, count: uniform(state, count, 0))
read_token = numba.njit(lambda state, table: token(state, table.tokens, 0))


def read_residual(stream, table, shift):
    return residuals.code_residual.dispatcher(stream.state, table, shift, 0)


def clamp(value, low, high):
    return min(max(value, low), high)


def log2(x):
    return f32(int(f32(x).view(np.int32)) - (127 << 23)) * f32(2.0**-23)


def size(x):
    return log2(abs(f32(x)) + f32(0.5)) * f32(0.25)


def lean(x, scale):
    return f32(x) / (abs(f32(x)) * f32(0.5) + f32(scale))


def read_centres(stream, count):
    finest, depth = stream.number(800) - 400, stream.number(60) + 1
    tables, chances, splats, usual = residuals.new_tables(37), np.zeros(32, np.int32), [], 0

    def emit(corner, height):
        nonlocal usual
        splats.append([(float(x - 2 ** (depth - 1)) + 2**height / 2) * 2.0**finest for x in corner] + [height])
        usual += height - ((usual + 4) >> 3)

    def read_node(n, corner, b):
        h, axis, guess = b // 3, -b % 3, (usual + 4) >> 3
        if n == 1:
            s = clamp(guess + read_residual(stream, tables[36], 0), 0, h)
            emit([x + (stream.raw((b + a) // 3 - s) << s) for a, x in enumerate(corner)], s)
            return
        if axis == 0:
            stops = h and read_flag(stream.state, chances, 2 * clamp(h - guess + 8, 0, 15) + (n > 4))
            for _ in range(k := n if h == 0 else 1 + read_uniform(stream.state, n) if stops else 0):
                emit(corner, h)
            if not (n := n - k):
                return
        t = read_token(stream.state, tables[3 * (min(n if n < 8 else n.bit_length() + 4, 12) - 1) + axis])
        lower = n if t == 15 else 0
        if 0 < t < 15:
            first, beyond = ((t - 1) * (n - 1) + 13) // 14, (t * (n - 1) + 13) // 14
            lower = min(1 + first + read_uniform(stream.state, max(beyond - first, 1)), n)
        for own, side in ((lower, 0), (n - lower, 1)):
            if own:
                read_node(own, [x + (a == axis) * side * 2 ** ((b - 1) // 3) for a, x in enumerate(corner)], b - 1)

    read_node(count, [0, 0, 0], 3 * depth)
    return np.array(splats)[:, :3], np.array(splats)[:, 3]


def read_steps(stream, levels):
    first, coarsest = stream.number(767), stream.number(767)
    indices = [max(min(first + 16 * int(level), coarsest), 352) for level in levels]
    return [(16 + i % 16) * 2.0 ** (i // 16 - 42) for i in indices]


class Columns:
    def __init__(self, centres, heights):
        self.count = len(centres)
        low, middle, high = np.sort(centres, 0)[np.array([1, 4, 7]) * self.count // 8]  # too few to skip any
        o, reach = centres - middle, max(4 * (high - low).max(), 2.0**-400)
        cells = np.floor((o / (np.abs(o).max(1, keepdims=True) + reach) + 1) * 2**19).astype(np.int64)
        self.found = spatial_geometry(centres, cells.T.copy())
        self.unlike = np.array([[0.5 + j / 8 for j in range(8)]] * self.count, f32)
        self.columns, self.clues = [np.ones(self.count), heights], []

    def numbers(self, stream, steps):
        *weights, spread = stream.integers(len(self.columns) + 1).clip(-(2**20), 2**20) / 256
        trend, spread = sum(w * column for w, column in zip(weights, self.columns)), max(spread, 1 / 256)
        net, values = network.new_nets(1)[0], np.zeros(self.count)
        for row, (near, unlike, step) in enumerate(zip(self.found.near, self.unlike, steps)):
            v, twin, per = values[near], unlike.argmin(), 1 / step
            mean = sum(v - trend[near]) / 8
            a = v - trend[near] - mean
            scatter, local, copied = sum(np.abs(a) * 0.25, spread) / 3, trend[row] + mean, v[twin]
            base = log2(scatter * per + 0.25)
            net["centre"], net["base"] = np.array([local, copied, v[0], trend[row]]) * per, base - f32([0, 1, 1, 0])
            inputs = [1, min(base / 4, 4), min(size(unlike[twin]) * 2, 4), min(size(scatter / spread) * 4, 4)]
            inputs += list(self.found.hints[row])
            inputs += [lean(x, spread) for x in (*a, copied - local, mean, abs(copied - local), local)]
            net["x"][: 20 + len(self.clues)] = inputs + [clue[row] for clue in self.clues]
            values[row] = clamp(numbers.code_number.dispatcher(stream.state, net, 0) * step, -1024, 1024)
            unlike += np.minimum(np.abs(values[row] - values[near]) / spread, 3)
        self.columns.append(values)
        self.clues.append(((values - trend) / (2 * spread)).clip(-2, 2))
        return values

    def labels(self, stream, width, c):
        counts, labels = symbols.new_counts(1, self.count)[0], np.zeros(self.count, int)
        for row, (near, unlike) in enumerate(zip(self.found.near, self.unlike)):
            theirs, twin = labels[near], unlike.argmin()
            contexts = min(int(unlike[twin]), 8), sum(theirs == theirs[twin]), 2 * c[row] + (c[near[twin]] == c[row])
            pair = 16 * theirs[0] + theirs[1]
            labels[row] = symbols.code_symbol.dispatcher(stream.state, counts, theirs[twin], width, 0, *contexts, pair)
            unlike += labels[near] != labels[row]
        return labels


def read_form(streams, columns):
    stream, ones = streams["scale_0"], np.ones(columns.count)
    levels = columns.numbers(stream, ones)
    steps = read_steps(stream, levels)
    long, p, q = (columns.numbers(stream, steps) for _ in range(3))
    p, q = np.maximum(p, 0), np.maximum(q, 0)
    middle = long - (p + p * p * p / 16)
    thin = middle - (q + q * q)
    order = columns.labels(stream, 3, (long == middle) + 2 * (middle == thin))
    ranks = np.argsort(list(permutations(range(3))), 1)[order]
    fields = {f"scale_{axis}": np.choose(ranks[:, axis], [long, middle, thin]).clip(-60, 60) for axis in range(3)}

    u = columns.numbers(streams["opacity"], read_steps(streams["opacity"], levels))
    w = np.maximum(u + 2, 0) ** 2
    fields["opacity"] = (u + w * w / 16).clip(-16, 16)

    steps = read_steps(stream := streams["rot_0"], columns.numbers(stream, ones))
    largest = columns.labels(stream, 2, order)
    x, y, z = (columns.numbers(stream, steps).clip(-1, 1) for _ in range(3))
    rotation = np.array([np.insert(others, place, 1) for *others, place in zip(x, y, z, largest)]).T
    return fields | {f"rot_{i}": part for i, part in enumerate(rotation / np.sqrt(1 + x * x + y * y + z * z))}, levels


def read_colour(stream, columns, levels, count):
    steps = np.rint(np.array(read_steps(stream, levels)) * 2**16).astype(f32)
    bits = np.array([[stream.number(10)] for _ in range(count)])
    basis = stream.integers(count * count).reshape(count, count).clip(-(2**bits), 2**bits)
    mean, follow, usual = (stream.integers(count).clip(-(2**28), 2**28) for _ in range(3))
    follow, usual = (follow.clip(0, 32) / 32).astype(f32), np.maximum(usual, 1).astype(f32)
    tables, components = residuals.new_tables(32), np.zeros((columns.count, count), f32)
    for own, near, unlike, step in zip(components, columns.found.near, columns.unlike, steps):
        c, w = components[near], 1 / ((unlike * unlike) * (unlike * unlike))
        beside = np.rint(sum(w[:, None] * c) * follow / sum(w))
        scatter, seen, foreseen = sum(np.abs(c - beside)), f32(2), f32(2)
        for k in range(count):
            likely = (scatter[k] / 16 + usual[k] / 2) * (1 / step)
            level = int((log2(likely * seen / foreseen) + 6) * 2)
            shift = min(max(level - 14, 0) >> 1, 40)
            r = f32(read_residual(stream, tables[clamp(level - 2 * shift, 0, 15) + 16 * (k < 3)], shift))
            own[k], trust = clamp(beside[k] + r * step, -(2**28), 2**28), 1 / (likely + 0.5)
            seen = seen * 0.9375 + min(abs(r) * trust, 16) + 0.03125
            foreseen = foreseen * 0.9375 + likely * trust + 0.03125
    return ((components + mean) @ (basis / 2.0 ** (16 + bits))).astype(f32)


@pytest.mark.parametrize("bpp", [60, 200])
def test_the_specification_gives_the_same_splats(bpp):
    cloud = scene(600)
    cloud.xyz[:20] = cloud.xyz[0]  # these stop together
    decoded, tile = pccodec.decode(data := pccodec.encode(cloud, bpp)), open_vpc(data).tile(0)
    streams = dict(zip(cloud.fields, map(SerialCoder.decoder, tile.fields)))
    centres, heights = read_centres(SerialCoder.decoder(tile.geometry), 600)
    fields, levels = read_form(streams, columns := Columns(centres, heights))
    names = [name for name in cloud.fields if name.startswith("f_")]
    fields |= zip(names, read_colour(streams["f_dc_0"], columns, levels, len(names)).T)
    rows = np.argsort(np.arange(600) * 0x9E3779B9 % 2**32)
    np.testing.assert_array_equal(centres[rows].astype(f32), decoded.xyz)
    assert len(fields) == 20
    for name, values in fields.items():
        np.testing.assert_array_equal(values[rows].astype(f32), decoded.fields[name], name)
