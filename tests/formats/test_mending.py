"""Finding flipped bits, and the segments of a damaged file."""

import binascii
import io

import numpy as np
import pytest

from pccodec.format.file import reader_of
from pccodec.format.mending import Mender
from pccodec.format.segments import INDEX, Label, SegmentWriter, found_segments


@pytest.mark.parametrize("size", [1, 23, 256, 70_000])
def test_one_flipped_bit_is_put_right_and_two_are_not(size):
    body = np.random.default_rng(0).bytes(size)
    whole = int.from_bytes(body + binascii.crc32(body).to_bytes(4))
    for bit in {*range(40), *np.linspace(0, 8 * size + 31, 20).astype(int).tolist()}:
        mender = Mender(*reader_of((whole ^ 1 << bit).to_bytes(size + 4)))
        assert mender.mend(0, size) and mender.read_at(0, size + 4) == whole.to_bytes(size + 4)
    assert not Mender(*reader_of((whole ^ 3 << 33).to_bytes(size + 4))).mend(0, size)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda x: x[:140] + bytes(20) + x[160:], [(0, True), (2, True)]),
        (lambda x: x[:170] + bytes(20) + x[190:], [(0, True), (1, False), (2, True)]),
        (lambda x: x[:170] + x[190:], [(0, True), (1, False), (2, True)]),
        (lambda x: x[:300], [(0, True), (1, True), (2, False)]),
    ],
)
def test_segments_are_found_after_damage(damage, expected):
    writer = SegmentWriter((file := io.BytesIO()).write, 0)
    for number in range(3):
        writer.add(Label(0, number=number), bytes(range(100)))
    writer.finish()
    found = found_segments(Mender(*reader_of(damage(file.getvalue()))), 0)
    assert [(x.label.number, is_whole) for x, is_whole in found if x.label.kind != INDEX] == expected
