"""Sections 3 and 4: the range coder, and what the networks are made of."""

import json
from functools import cache
from itertools import accumulate, product

import numpy as np
from support import ROOT

WEIGHTS = ROOT / "pccodec" / "models" / "weights"
_TYPES = {"I8": "i1", "I32": "<i4", "F16": "<f2"}
_DECAY = np.array([a >> 26 for a in accumulate([2**50] * 1023, lambda a, _: a * 1108444446711284 >> 50)] + [0])


class RangeDecoder:
    def __init__(self, data):
        self.data, self.at = data, 0
        self.value, self.range = self.word() << 32 | self.word(), 2**64 - 1

    def word(self):
        self.at += 4
        return int.from_bytes(self.data[self.at - 4 : self.at].ljust(4, b"\0"))

    def decode(self, f):
        below, q = [0, *accumulate(f)], self.value // (self.range >> 24)
        assert q < below[-1] == 2**24
        s = sum(edge <= q for edge in below) - 1
        self.narrow(below[s], f[s])
        return s

    def narrow(self, below, f):
        scale = self.range >> 24
        self.value, self.range = self.value - scale * below, scale * f
        if self.range < 2**32:
            self.range, self.value = self.range << 32, self.value << 32 | self.word()

    def symbols(self, weights):
        return np.array([self.decode(row) for row in (weights + 1).tolist()], np.int64)

    def flag(self):
        return self.uniform(2)

    def uniform(self, n):
        if n == 1:
            return 0
        each = 2**24 // n
        s = min(self.value // (self.range >> 24) // each, n - 1)
        self.narrow(s * each, each if s < n - 1 else 2**24 - s * each)
        return s

    def bits(self, widths):
        values = [0] * len(widths)
        for shift, (i, width) in product((0, 16, 32, 48), enumerate(widths)):
            values[i] |= self.uniform(2 ** min(max(width - shift, 0), 16)) << shift
        return values


def normalised(masses):
    room = 2**24 - masses.shape[1]
    weights = masses * ((room << 32) // np.maximum(masses.sum(1, keepdims=True), 1)) >> 32
    weights[:, -1] += room - weights.sum(1)
    return weights


def adaptive_symbols(stream, contexts, context_count, symbol_count):
    """One call to a new model of formats/octree.md, not ordered."""
    count, symbols = np.zeros((context_count, symbol_count), np.int64), []
    while (t := len(symbols)) < len(contexts):
        batch = contexts[t : t + min(max(t // 4, 16), 16384)]
        count[count.sum(1) >= 65536] //= 2
        pooled = 1 + 4 * count.sum(0)
        symbols += list(stream.symbols(normalised(1024 * count + 2048 * pooled // pooled.sum() + 1)[batch]))
        np.add.at(count, (batch, symbols[t:]), 1)
    return np.array(symbols)


def decay(i):
    return _DECAY[np.minimum(i, 1023)]


@cache
def tensors_in(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:end])
    entries.pop("__metadata__", None)
    return {
        name: np.ndarray(x["shape"], _TYPES[x["dtype"]], data, end + x["data_offsets"][0])
        for name, x in entries.items()
    }


@cache
def tensor(name):
    """A name that starts with "version1/" is one of that version's own weights."""
    folder, _, name = name.rpartition("/")
    values = tensors_in(WEIGHTS / folder / f"{name.split('.')[0]}.safetensors")[name]
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


def layer(name, *arguments):
    return np.column_stack(arguments) @ tensor(f"{name}.weight").T + tensor(f"{name}.bias")


def rounded(s, b):
    return (s + 2 ** (b - 1)) >> b


def relu(s):
    return rounded(s, 7).clip(0, 127)


def signed(s):
    return rounded(s, 7).clip(-127, 127)


def ratio(points, n, most):
    return min(max((points**2 // n**2).bit_length() - 1, 0), most)


def neighbours_of(cells):
    """[n, 27] row numbers, with -1 where no cell is."""
    rows = {cell: row for row, cell in enumerate(map(tuple, cells.tolist()))}
    offsets = list(product((-1, 0, 1), repeat=3))
    return np.array([[rows.get((x + a, y + b, z + c), -1) for a, b, c in offsets] for x, y, z in rows])


def around(v, neighbours):
    return (v[neighbours] * (neighbours >= 0)[..., None]).reshape(len(neighbours), -1)
