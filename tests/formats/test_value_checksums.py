"""A decoder that computes other values than the encoder did says so, though every coded byte is intact."""

import ctypes
import platform
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import pccodec
from pccodec.format.file import open_vpc


def cloud_of(points):
    random = np.random.default_rng(0)
    fields = {"intensity": random.random(points).astype(">f4"), "name": random.choice(["a", "bc"], points)}
    return pccodec.PointCloud(random.normal(size=(points, 3)).round(2), fields)


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"any_order": True}, {"max_error": 0.1}], ids=str)
@pytest.mark.parametrize(("points", "checksums"), [(50, 2), (5000, 3)])
def test_each_checksum_is_tested(points, checksums, options):
    file = open_vpc(pccodec.encode(cloud_of(points), **options)).read_whole()
    (coded,) = file.tiles
    assert len(coded.tile.checksums) == checksums
    for wrong in range(checksums):
        others = tuple(crc ^ (index == wrong) for index, crc in enumerate(coded.tile.checksums))
        forged = replace(file, tiles=[coded._replace(tile=replace(coded.tile, checksums=others))])
        with pytest.raises(pccodec.CorruptStreamError, match=f"decoded {'fields' if wrong else 'points'} fail"):
            pccodec.decode(forged.to_bytes())


def test_a_packet_has_them():
    from pccodec.format.file import reader_of
    from pccodec.format.frame import read_frame
    from pccodec.format.packet import Packet

    packet = Packet.read_by(*reader_of(pccodec.StreamEncoder().encode(cloud_of(50))))
    assert read_frame(packet.frame, packet.version, None).file.tiles[0].tile.checksums


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="sets glibc's rounding mode")
@pytest.mark.parametrize("options", [{}, {"fast": True}, {"max_error": 0.001}], ids=str)
def test_other_rounding_gives_the_same_values_or_an_error(options):
    data = pccodec.encode(cloud_of(3000), **options)
    expected, maths, towards_zero = pccodec.decode(data), ctypes.CDLL("libm.so.6"), 0xC00
    with suppress(pccodec.CorruptStreamError):
        assert not maths.fesetround(towards_zero)
        try:
            cloud = pccodec.decode(data)
        finally:
            maths.fesetround(0)
        assert cloud.xyz.tobytes() == expected.xyz.tobytes()
