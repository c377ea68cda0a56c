"""A slow, plain decoder that follows formats/fields.md and shares only the range coder with pccodec."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from support import plain_decoder
from support.conformance import VERSION_1

import pccodec
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.fields.encoding import encode_fields
from pccodec.entropy.bulk.coder import BulkDecoder, normalise

f32 = np.float32


class Reader(BulkDecoder):
    def symbol(self, masses):
        return int(self.symbols(normalise(np.array([masses])))[0])

    def raw(self, widths):
        return self.bits(np.array(widths, int)).tolist()

    def flag(self, odds):
        return self.symbol([odds, 1])

    def count(self, n):
        if not self.flag(63):
            return n
        return 0 if n == 1 or not self.flag(1) else 1 + self.number(n - 1)

    def change(self, size):
        if not self.flag(3):
            return [0] * size
        widths = [self.symbol([64, 64, 64, 32, 16, 8, 4, 2, 1]) for _ in range(size)]
        values = [self.number(2**width) for width in widths]
        return [(2**width // 2 + v // 2) * (-1) ** v for width, v in zip(widths, values)]


class Counts:
    def __init__(self, prior):
        self.prior, self.seen = np.array(prior), np.zeros_like(prior)

    def read(self, reader, contexts):
        symbols = [reader.symbol(self.prior[context] + self.seen[context]) for context in contexts]
        if symbols:
            self.seen = self.seen * 2**18 // np.maximum(self.seen.sum(1), 2**18)[:, None]
        for context, symbol in zip(contexts, symbols):
            self.seen[context, symbol] += 256
        return symbols


class Node:
    def __init__(self, start, end, cells, heights):
        self.start, self.size, self.height, self.centre = start, end - start, None, cells[start].astype(f32)
        if self.size > 1:
            gap = max(range(start + 1, end), key=heights.get)
            self.height = heights[gap]
            self.left, self.right = Node(start, gap, cells, heights), Node(gap, end, cells, heights)
            self.share = f32(self.right.size) / f32(self.size)
            self.gain = np.sqrt(self.left.size * self.share)
            self.centre = self.left.centre + (self.right.centre - self.left.centre) * self.share

    def weigh(self, links, axis):
        self.links, e = links[2 * axis :] + links[: 2 * axis], self.right.centre - self.left.centre
        offsets, length = [link.centre - self.centre for link in self.links], sum(e * e) + 2.0**-10
        along = np.array([sum(u * e) / length for u in offsets])
        self.near = np.array([length * 1.5 / (sum(u * u) + length * 2) if u.any() else 0 for u in offsets], f32)
        lean = self.near * self.near * along
        self.slope = lean / (sum(lean * along) + 3 / 64)


def build_tree(positions):
    """The root, the levels as lists of batches, and each point's leaf."""
    cells = positions >> max(int(positions.max()).bit_length() - 21, 0)
    keys = [sum((int(c[a]) >> b & 1) << 3 * b + 2 - a for a in range(3) for b in range(21)) for c in cells]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys, heights = sorted(keys), {}
    for gap in range(1, len(keys)):
        r = keys[:gap].count(keys[gap])
        heights[gap] = (r & -r).bit_length() - 1 - 32 if r else (keys[gap] ^ keys[gap - 1]).bit_length() - 1
    root = Node(0, len(keys), cells[order], heights)
    links, levels = {root: [root] * 6}, []
    for h in sorted(set(heights.values()), reverse=True):
        axis, splits = 2 - h % 3, sorted((node for node in links if node.height == h), key=lambda node: node.start)
        for node in splits:
            node.phase = (keys[node.start] >> max(h + 1, 0) & 7).bit_count() % 2
            node.weigh(links[node], axis)
            links[node.left] = links[node.right] = links.pop(node)
        links = {owner: [follow(owner, link, h, axis) for link in row] for owner, row in links.items()}
        for node in splits:
            links[node.right][2 * axis], links[node.left][2 * axis + 1] = node.left, node.right
        by_phase = groupby(sorted(splits, key=lambda node: node.phase), lambda node: node.phase)
        levels.append([list(batch) for _, batch in by_phase])  # no cloud here fills a batch
    return root, levels, sorted(links, key=lambda leaf: order[leaf.start])


def follow(owner, link, height, axis):
    if link.height != height:
        return link
    return link.right if owner.centre[axis] > (link.left.centre[axis] + link.right.centre[axis]) * 0.5 else link.left


def read_labels(reader, tree, width):
    def extend(count):
        lengths = [reader.number(width + 1) for _ in range(count)]
        palette.extend(bytes(reader.number(256) for _ in range(n)).ljust(width, b"\0") for n in lengths)

    root, levels, leaves = tree
    sides, sources = Counts([[256, 64, 64]] * 96), Counts([[1, 256] + [32] * 14, [512, 128] + [16] * 14])
    palette, label, stopped = [], {root: 0}, False
    extend(1)
    for batch in (batch for level in levels for batch in level):
        label |= {child: label[node] for node in batch for child in (node.left, node.right)}
        if stopped:
            continue
        contexts, neighbour = [], {}
        for node in batch:
            differs = [label[link] != label[node] for link in node.links]
            neighbour[node] = label[node.links[differs.index(True)]] if any(differs) else None
            sizes = 36 if node.size == 2 else 12 + 12 * np.sign(node.left.size - node.right.size)
            contexts.append(differs[0] + 2 * differs[1] + 4 * min(sum(differs[2:]), 2) + sizes + 48 * node.phase)
        count = reader.count(len(batch))
        stopped = count < len(batch)
        changes = [(node, side) for node, side in zip(batch, sides.read(reader, contexts[:count])) if side]
        chosen = sources.read(reader, [int(neighbour[node] is not None) for node, _ in changes])
        new = iter(range(len(palette), len(palette) + len(chosen)))
        extend(chosen.count(1))
        for (node, side), source in zip(changes, chosen):
            value = neighbour[node] if source == 0 else next(new) if source == 1 else source - 2
            value += reader.number(len(palette) - 13) if source == 15 else 0
            label[node.left if side == 1 else node.right] = value
        label |= {node: label[node.left] for node in batch}
    return b"".join(palette[label[leaf]] for leaf in leaves)


def new_channel(root, mean):
    small, octaves = [], []
    for x in range(64):
        m = ((2 + x % 2) << (x // 2)) >> 1
        tail = [(((m << 12) // (m + 256)) ** i << 8) >> (12 * i) for i in range(4)] + [0]
        small.append([12 * (1 + tail[i] - tail[i + 1]) for i in range(4)])
        octaves.append([1024 >> min(abs(i - max(x // 2 - 8, 0)), 8) for i in range(40)])
    return SimpleNamespace(
        **{
            "mean": {root: mean},
            "energy": {root: mean * 0},
            "difference": {},
            "unforeseen": {},
            "residual": {},
            "c": {},
        },
        predictor_weights=[[22, 14, -12, 10, 3, 0, 0, 22] for _ in range(2)],
        scale_weights=[[0, 8, 5, 12, 4, 2] for _ in range(2)],
        small=Counts(small),
        octaves=Counts(octaves),
    )


def predictors_and_features(node, channel, earlier, step, real):
    def around(state):
        return np.array([state.get(link, 0) for link in node.links], real)

    gain, near, contrast = node.gain, node.near, around(channel.mean) - channel.mean[node]
    c, t, per = contrast * near, around(channel.unforeseen) * near, 1 / (sum(near) + 0.25)
    channel.c[node] = c
    predictors = {0: sum(contrast * node.slope) * gain}
    predictors[1] = (c[1] * abs(c[0]) - c[0] * abs(c[1])) / (abs(c[0]) + abs(c[1]) + 2.0**-60) * gain
    features = {0: real(step / 8), 1: sum(around(channel.energy) * near) * per, 2: sum(abs(c)) * (per * gain)}
    if node.phase:
        predictors |= {
            2: sum(t[:2]) * gain,
            3: sum(t[2:]) * gain,
            4: sum((around(channel.difference) * near)[2:]) * gain,
        }
        features[3] = sum(abs(t)) * (per * gain)
    for back, other in enumerate(earlier[::-1][:2]):
        predictors[5 + back], features[4 + back] = other.residual[node], abs(other.residual[node])
    if earlier:
        f, z = earlier[0].c[node], step / 4 / gain
        predictors[7] = sum(c * f) / (sum(f * f) + z * z) * earlier[0].residual[node]
    return predictors, features


def estimate(reader, weights, terms, stopped):
    if len(terms) >= 128 and not stopped:
        for index, change in zip(terms[0], reader.change(len(terms[0]))):
            weights[index] += change
    return [sum(term * (weights[index] / 32) for index, term in row.items()) for row in terms]


def read_coefficients(reader, channel, expected, step):
    wholes = [int(f32(np.floor(min(max(value / (step / 256), 1), 2**31)))) for value in expected]
    contexts = [2 * (e.bit_length() - 1) + (2 * e >> e.bit_length() - 1 & 1) for e in wholes]
    sizes = channel.small.read(reader, contexts[: reader.count(len(contexts))])
    large = [index for index, size in enumerate(sizes) if size == 3]
    octaves = channel.octaves.read(reader, [contexts[index] for index in large])
    for index, octave, raw in zip(large, octaves, reader.raw(octaves)):
        sizes[index] = 2 + 2**octave + raw
    return [-size if size and reader.number(2) else size for size in sizes]


def read_channels(reader, tree, count, real):
    root, levels, leaves = tree
    s, stopped = reader.number(768), False
    w = max(len(leaves).bit_length() // 2 + 38 - s // 16, 2)
    channels = [new_channel(root, real((v + 0.5) / 2**w - 0.5)) for v in reader.raw([w] * count)]
    for level in levels:
        for batch in level:
            s += reader.change(1)[0] if len(batch) >= 8 and not stopped else 0
            step, phase = (16 + s % 16) * 2.0 ** (s // 16 - 42), batch[0].phase
            for index, channel in enumerate(channels):
                predictors, features = zip(
                    *(predictors_and_features(node, channel, channels[:index], step, real) for node in batch)
                )
                predictions = estimate(reader, channel.predictor_weights[phase], predictors, stopped)
                expected = estimate(reader, channel.scale_weights[phase], features, stopped)
                coded = [] if stopped else read_coefficients(reader, channel, expected, step)
                stopped = len(coded) < len(batch)
                for node, prediction, q in zip(batch, predictions, coded + [0] * len(batch)):
                    residual = channel.residual[node] = real(q) * step
                    channel.difference[node] = np.clip((prediction + residual) / node.gain, -2, 2)
                    channel.unforeseen[node] = residual / node.gain
                    channel.energy[node] = channel.energy[node] * 0.25 + abs(residual) * 0.75
        for channel in channels:
            for node in (node for batch in level for node in batch):
                channel.energy[node.left] = channel.energy[node.right] = channel.energy[node]
                channel.mean[node.left] = channel.mean[node] - channel.difference[node] * node.share
                channel.mean[node.right] = channel.mean[node.left] + channel.difference[node]
    return [np.array([channel.mean[leaf] for leaf in leaves]) for channel in channels]


def read_quantity(data, tree, stored, columns, kind):
    low, high = np.frombuffer(data, stored, 2 * columns).reshape(2, columns).astype(float)
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    reach[:3] = reach[:3] if kind == "plain" else reach[:3].max()
    reader = Reader(data[2 * columns * stored.itemsize :])
    marks = np.frombuffer(read_labels(reader, tree, columns), np.uint8) if reader.flag(15) else None
    real = f32 if stored.itemsize <= (4 if stored.kind == "f" else 2) else np.float64
    values = read_channels(reader, tree, columns, real)  # every column here varies
    if kind == "colour":
        y, b, r = values[0], values[1] * 1.8556, values[2] * 1.5748
        values[:3] = y + r, y - (r * (0.2126 / 0.7152) + b * (0.0722 / 0.7152)), y + b
    rows = np.clip(np.stack(values, 1) * 2, -1, 1) * reach + middle
    rows = np.clip(rows if stored.kind == "f" else np.rint(rows), low, high).astype(stored)
    if kind == "normal":
        scaled = rows.astype(float) / np.abs(rows).max(1, keepdims=True)
        rows = (scaled / np.sqrt(sum((scaled * scaled).T))[:, None]).astype(stored)
    if marks is not None:
        rows.ravel()[marks > 0] = np.array([0, np.nan, np.inf, -np.inf])[marks[marks > 0]]
    return rows


@pytest.fixture(scope="module")
def pinned():
    """A wavy sheet, dense enough for batches that change their weights, with a few points that share cells."""
    path = VERSION_1 / "valid/fields-transform-and-labels.vpc"
    plain, cloud = plain_decoder.read_file(path.read_bytes()), pccodec.decode(path)
    positions = (cloud.xyz - cloud.xyz.min(0)).astype(np.int64)  # its points are whole voxels
    return dict(zip(cloud.fields, plain.tiles[0].parts[3:])), cloud.fields, build_tree(positions)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("rgb", "colour"),  # stops early
        ("colour", "colour"),
        ("normals", "normal"),
        ("time", "plain"),
        ("segment", "labels"),  # stops early
        ("class", "labels"),
    ],
)
def test_the_specification_gives_the_same_values(pinned, name, kind):
    parts, fields, tree = pinned
    part, values = parts[name], fields[name]
    stored = values.dtype.newbyteorder(">" if values.dtype.kind == "f" else "<")
    assert part[0] == (2 if kind == "labels" else 3)
    if kind == "labels":
        rows = np.frombuffer(read_labels(Reader(part[1:]), tree, stored.itemsize), stored)
    else:
        rows = read_quantity(part[1:], tree, stored, values[0].size, kind)
    np.testing.assert_array_equal(rows.reshape(values.shape), values)


def test_joined_labels_are_their_literals_side_by_side():
    xyz = np.random.default_rng(0).integers(0, 16, (300, 3))
    fields = {"class": (xyz[:, 0] // 4).astype("u1"), "line": (xyz[:, 1] // 8 * 300).astype("<u2")}
    fields |= {"instance": (xyz[:, 2] // 8).astype("<i4"), "flag": xyz[:, 0] > 11}
    parts = dict(zip(fields, encode_fields(RahtTree(xyz), fields, 400).parts))
    assert (parts["instance"], parts["flag"]) == (b"\4", b"\5")
    for names in (("class", "instance"), ("line", "flag")):
        row = np.dtype([(name, fields[name].dtype) for name in names])
        rows = np.frombuffer(read_labels(Reader(parts[names[0]][1:]), build_tree(xyz), row.itemsize), row)
        for name in names:
            np.testing.assert_array_equal(rows[name], fields[name])
