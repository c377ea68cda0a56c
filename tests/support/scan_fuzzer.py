"""Scan tiles of every model and method, and damage to them that no checksum stands in front of.

As a program, it decodes the pickled samples and then their damaged copies, with denormals flushed:

    NUMBA_BOUNDSCHECK=1 python -m support.scan_fuzzer SAMPLES ROUNDS [SEED]
"""

import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.polar_scanners import mirrored, solid_state
from support.recasts import through_text
from support.scanners import depth_image, spinning
from support.surveys import survey

from pccodec import PointCloud
from pccodec.codecs.lanes.tile import IN_LANES
from pccodec.codecs.scan.codec import SERIAL, decode_scan
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.errors import CorruptStreamError, UnsupportedError


def coding(fast=False, **_):
    """What decodes the streams of `encode_scan` with these options."""
    return IN_LANES if fast else SERIAL


class Sample(NamedTuple):
    model: str
    streams: list[bytes]
    cloud: PointCloud
    fast: bool

    def decoded(self, streams=None, count=None):
        geometry, *parts = streams or self.streams
        dtype, templates = self.cloud.xyz.dtype, dict(self.cloud[:0].fields)
        return decode_scan(geometry, parts, count or len(self.cloud), dtype, templates, None, coding(self.fast))


def with_every_method(xyz, random):
    count, normals = len(xyz), random.normal(size=(len(xyz), 3))
    smooth = (np.arange(count)[:, None] * [1, 2, 3, 0] // 9 + random.integers(0, 3, (count, 4))).astype(np.uint8)
    fields = {
        "normal": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
        "rgb": smooth.view(np.uint32)[:, 0],
        "name": random.choice(["a", "bcd"], count),
        "range": np.linalg.norm(np.nan_to_num(xyz), axis=1).astype(np.float32),
        "noise": random.integers(0, 8, count, np.uint8),
        "mostly": np.where(random.random(count) < 0.6, 0.5, random.random(count)),
        "digits": through_text(10 ** random.uniform(0, 3, count), "%g"),
        "sparse": np.where(np.arange(count) % 30, random.random(count) + 4096 - 4096, random.random(count)),
    }
    return PointCloud(xyz, fields)


def _clouds():
    random = np.random.default_rng(0)
    beams = random.integers(-8, 9, (100, 4, 3)).cumsum(0) + np.arange(100)[:, None, None] * random.integers(
        -90, 90, (4, 3)
    )
    holed = np.insert(beams.reshape(-1, 3) / 100, [0, 0, 70, 70, 70], np.nan, 0).astype(np.float32)
    x, y = random.random((2, 500))
    surface = np.stack([x, y, np.sin(3 * x + y)], 1).astype(np.float32)[random.integers(0, 500, 600)]
    timed = survey(600, channels=2, dropouts=0.3, strays=0.01)
    yield from (timed, timed[random.permutation(len(timed))], survey(900, timed=False, dropouts=0.1))
    yield from (with_every_method(holed, random), with_every_method(surface, random))
    yield PointCloud(surface[np.argsort(np.rint(surface[:, 0] * 20), kind="stable")])
    yield from (spinning(beams=8, columns=256), PointCloud(depth_image(width=64, height=48)))
    yield from map(PointCloud, (solid_state(30, 70), mirrored(220, dual=True)))


def samples():
    found = []
    for cloud in _clouds():
        for fast in (False, True):
            scan = encode_scan(cloud.xyz, dict(cloud.fields), Options(fast=fast))
            found.append(Sample(scan.model, [scan.geometry, *scan.parts], cloud, fast))
    return found


def damaged(stream, random):
    """Mostly near the start, where the parameters are. A long tail keeps the decoder going past the damage."""
    at = int(len(stream) * random.random() ** 3)
    tail = [stream[at + 1 :], random.bytes(len(stream) * 4), b"\xff" * len(stream), bytes(len(stream)), b""]
    return stream[:at] + random.bytes(1) + tail[random.integers(len(tail))]


def _side_information(stream):
    """Where a lanes stream's parameters start."""
    return (
        41 + 2 * int.from_bytes(stream[1:5], "little") + int.from_bytes(stream[5:9], "little")
        if stream[:1] == b"\1"
        else 1
    )


def fuzz(found, rounds, seed):
    """How many were refused. Any other error is a fault."""
    random, refused = np.random.default_rng(seed), 0
    for _ in range(rounds):
        sample = found[random.integers(len(found))]
        streams, count = list(sample.streams), len(sample.cloud)
        victim = random.integers(len(streams)) * random.integers(2)
        kept = _side_information(streams[victim]) if sample.fast and random.random() < 0.7 else 0
        streams[victim] = streams[victim][:kept] + damaged(streams[victim][kept:], random)
        count = int(random.integers(1, 2 * count)) if random.random() < 0.1 else count
        try:
            xyz, fields = sample.decoded(streams, count)
        except (CorruptStreamError, UnsupportedError):
            refused += 1
        else:
            assert {len(values) for values in (xyz, *fields.values())} == {count}
    return refused


def main(path, rounds, seed=0):
    import torch

    found = pickle.loads(Path(path).read_bytes())
    torch.set_flush_denormal(True)
    for sample in found:
        xyz, fields = sample.decoded()
        assert xyz.tobytes() == sample.cloud.xyz.tobytes(), sample.model
        assert all(fields[name].tobytes() == values.tobytes() for name, values in sample.cloud.fields.items())
    print(fuzz(found, int(rounds), int(seed)))


if __name__ == "__main__":
    main(*sys.argv[1:])
