"""Sections 1 and 2: the envelope and the head."""

import math
import zlib
from types import SimpleNamespace

TYPES = ["f4", "f8", "f2", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "b1", "U"]
NAMES = ["", "red", "green", "blue", "alpha", "intensity", "nx", "ny", "nz", "label", "classification"]
MODES = {1: ["cells", "shape", "grid", "exact"], 2: ["cells", "shape", "scan", "octree", "splats"]}
MODES[3] = [*MODES[2], "lanes", "listed"]


class Bits:
    def __init__(self, data):
        self.data, self.at = data, 0

    def u(self, n=1):
        value = 0
        for at in range(self.at, self.at + n):
            value = 2 * value + (self.data[at // 8] >> (7 - at % 8) & 1)
        self.at += n
        return value

    def natural(self, k):
        w = k
        while not self.u():
            w += 1
        return 2**w + self.u(w) - 2**k

    def large(self):
        n = self.natural(3)
        return n and 2 ** (n - 1) + self.u(n - 1)

    def positive(self):
        e, n = signed(self.natural(3)), self.natural(3)
        return math.ldexp(2**n + 2 * self.u(n - 1) + 1 if n else 1, e - n - 1)

    def reals(self, count):
        return [(-1 if self.u() else 1) * self.positive() if self.u() else 0.0 for _ in range(count)]

    def text(self):
        return bytes(self.u(8) for _ in range(self.natural(3))).decode()


def signed(v):
    return -(v + 1) // 2 if v % 2 else v // 2


def crc16(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x1021 if crc & 0x8000 else 0)) & 0xFFFF
    return crc ^ 0xFFFF


def checked(data, width):
    assert int.from_bytes(data[-width:]) == (crc16 if width == 2 else zlib.crc32)(data[:-width])
    return data[:-width]


def read_file(data):
    bits = Bits(data)
    magic, version = bits.u(12), bits.u(4)
    assert magic == 0xB9C and version in (1, 2, 3)
    if segmented := bits.u():
        assert bits.u(7) == 0
        bits.data = checked(data[: bits.u(32) + 4], 4)
    else:
        bits.data = data = checked(data, 2 if len(data) < 256 else 4)
    cloud = read_cloud(bits, version)
    cloud.version, cloud.weight_set = version, bits.natural(0) if version > 1 else None
    cloud.tiles = [read_tile(bits, cloud, segmented) for _ in range(cloud.tile_count)]

    each, fields = 3 + len(cloud.fields), [True] * len(cloud.fields)
    present = [
        flag for t in cloud.tiles for flag in [t.mode != "shape", t.prefix > 0, t.overview + t.spacing > 0, *fields]
    ]
    last = -1 if segmented or not any(present) else max(i for i, flag in enumerate(present) if flag)
    sizes = [None if i == last else bits.natural(6) if flag else 0 for i, flag in enumerate(present)]
    assert bits.u(-bits.at % 8) == 0
    at, parts = bits.at // 8 + 4 * segmented, []
    for size in [cloud.metadata_size, *sizes]:
        end = len(data) if size is None else at + size + (4 if segmented and size else 0)
        parts.append(checked(data[at:end], 4) if segmented and size else data[at:end])
        at = end
    assert at == len(data)
    cloud.metadata = parts[0]
    for i, tile in enumerate(cloud.tiles):
        tile.parts = parts[1 + i * each : 1 + (i + 1) * each]
        tile.runs, tile.parts[0] = tile.parts[0][: tile.runs_size], tile.parts[0][tile.runs_size :]
    return cloud


def read_cloud(bits, version):
    cloud = SimpleNamespace(promise="rate", ordered=0, max_error=None, weights=None, fields=[], metadata_size=0)
    cloud.holds_everything, cloud.follows, cloud.units, cloud.tolerances = 0, 0, None, []
    if bits.u():
        cloud.type, cloud.tile_count = TYPES[bits.u()], 1
        return cloud
    cloud.promise, cloud.type = ["rate", "error", "lossless"][bits.u(2)], TYPES[bits.u(4)]
    cloud.ordered = cloud.promise != "rate" and bits.u()
    cloud.max_error = bits.positive() if cloud.promise == "error" else None
    cloud.weights = bits.u(32) if bits.u() else None
    for _ in range(bits.natural(0)):
        name, code = NAMES[bits.u(4)] or bits.text(), TYPES[bits.u(4)]
        cloud.fields.append((name, f"U{bits.natural(3)}" if code == "U" else code, bits.natural(0)))
    cloud.metadata_size = bits.natural(0)
    if version > 1:
        read_options(bits, cloud)
    cloud.tile_count = bits.natural(1)
    return cloud


def read_options(bits, cloud):
    is_rate = cloud.promise == "rate"
    cloud.holds_everything, cloud.fields_left_out = (bits.u(), 0) if is_rate else (0, bits.u())
    cloud.units = [bits.positive() for _ in range(3)] if bits.u() else None
    if not is_rate and bits.u():
        tolerance = 0
        for _ in cloud.fields:
            if bits.u():
                tolerance = bits.positive() if bits.u() else 0
            cloud.tolerances.append(tolerance)
    cloud.follows = not is_rate and bits.u()
    cloud.fingerprints = [bits.u(16) for _ in range(bits.natural(0))]


def read_tile(bits, cloud, segmented):
    code, checksums = bits.u(2) if cloud.version == 1 else bits.natural(1), []
    footprint, runs_size, joins, spacing, recipe = 0, 0, 0, 0, 0
    if code == 11 and cloud.version > 2:
        footprint, runs_size, joins = bits.u() and bits.u(256), bits.natural(6), bits.u()
        spacing, code = bits.u() and bits.positive(), bits.natural(1)
    if code == 13 and cloud.version > 2:
        checksums, code = [bits.u(32) for _ in range(bits.natural(1) + 1)], bits.natural(1)
    if code == 12 and cloud.version > 2:
        for _ in range(bits.natural(0)):  # findings
            bits.natural(2), bits.natural(0)
        recipe, code = bits.natural(0), bits.natural(1)
    mode = MODES[cloud.version][code]
    tile = SimpleNamespace(version=cloud.version, mode=mode, offset=[0.0] * 3, quality=0, prefix=0, overview=0)
    tile.footprint, tile.runs_size, tile.joins, tile.spacing = footprint, runs_size, joins, spacing
    tile.recipe, tile.checksums, n = recipe, checksums, bits.u(5)
    tile.points = 2**n + (bits.u(n) if bits.u() else 0)
    if tile.mode == "cells":
        tile.side, tile.origin = read_frame(bits)
        tile.depth = bits.natural(2)
        tile.crowding = bits.u(4)
        tile.lattice, tile.run_size, tile.mirrors = 0, 0, []
        if bits.u():
            tile.lattice = 4 if bits.u() else 2 if cloud.version == 1 or bits.u() else 1
            tile.repeats, tile.offset = bits.natural(0), bits.reals(3)
        elif cloud.version == 1:
            tile.contrast = 2 * bits.u(3)
        else:
            tile.contrast = bits.u(4) - 4
            if bits.u():
                tile.run_size = bits.natural(4) + 1
            else:
                tile.mirrors = [axis for axis in range(3) if bits.u()]
        if g := bits.u(2):
            tile.quality, tile.prefix = g - 1, math.inf if bits.u() else bits.natural(8)
    if tile.mode == "shape":
        tile.side, tile.origin = (0.25, [0, 0, 0]) if bits.u() else read_frame(bits)
        tile.quality, tile.prefix = bits.u(3), bits.natural(5)
    if tile.mode == "grid":
        tile.steps = [bits.positive()] * 3 if bits.u() else [bits.positive() for _ in range(3)]
        tile.offset = bits.reals(3)
    if tile.mode == "octree":
        tile.scaffold_size, tile.cells_size = bits.natural(8), bits.natural(4)
    if tile.mode == "lanes":
        tile.needs = [bits.natural(0) for _ in range(bits.natural(1))]
    if tile.mode in ("grid", "exact", "scan", "octree", "lanes"):
        tile.overview = bits.natural(0)
    if cloud.tile_count > 1:
        may_be_bounded = segmented
    else:
        may_be_bounded = cloud.version > 1 and (tile.points > 8192 or cloud.metadata_size >= 128)
    tile.bounds = bits.reals(6) if may_be_bounded and bits.u() else None
    return tile


def read_frame(bits):
    side, near = bits.positive(), bits.u()
    return side, [-bits.u(6) if near else signed(bits.large()) for _ in range(3)]
