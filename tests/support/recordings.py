"""Consecutive frames."""

import numpy as np
from support.scanners import spinning

from pccodec.format.file import reader_of
from pccodec.format.packet import Packet


def drive(count, driver="lookup", **options):
    options = {"beams": 16, "columns": 128} | options
    return [spinning(driver, seed=number, place=0.01 * number, **options) for number in range(count)]


def standing(driver, count=3, **options):
    """With an intensity that each frame repeats, but for noise."""
    random, clouds = np.random.default_rng(0), [spinning(driver, columns=96, seed=at, **options) for at in range(count)]
    for cloud in clouds:
        wave = 100 + 80 * np.sin(cloud.fields["t"] * 0.77 + cloud.fields["ring"] * 2.3)
        cloud.fields["intensity"] = (wave + random.integers(0, 3, len(cloud))).astype("u1")
        cloud.fields["label"] = (cloud.xyz[:, 2] > -1).astype("u1")
    return clouds


def same_cloud(a, b):
    def contents(cloud):
        return [(name, x.dtype, x.shape, x.tobytes()) for name, x in [("", cloud.xyz), *cloud.fields.items()]]

    return contents(a) == contents(b) and a.metadata.image_size == b.metadata.image_size


def with_frame(packet, frame):
    """With a checksum that passes."""
    return Packet.read_by(*reader_of(packet))._replace(frame=frame).to_bytes()
