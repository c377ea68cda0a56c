import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from pccodec import PointCloud
from pccodec.codecs.registry import codec_of
from pccodec.codecs.scan.model import Options
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.errors import CorruptStreamError, UnsupportedError
from pccodec.models import Networks

NETWORKS = Networks()
NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def rows(xyz, fields):
    arrays = [np.ascontiguousarray(array).view(np.uint8).reshape(len(xyz), -1) for array in (xyz, *fields.values())]
    return [row.tobytes() for row in np.hstack(arrays)]


def encode(xyz, fields=None, keep_order=True):
    return ExactEncoder(NETWORKS, Options(keep_order)).encode(PointCloud(xyz, fields))


def decode(coded, xyz, fields):
    return codec_of(coded.tile).decode(coded, PointCloud(xyz, fields)[:0], NETWORKS)[:2]


def round_trip(xyz, fields=None, keep_order=True):
    """Checks that every bit comes back, and returns bits a point: the geometry's, then each field's."""
    fields = fields or {}
    coded = encode(xyz, fields, keep_order)
    new_xyz, new_fields = decode(coded, xyz, fields)
    for old, new in zip((xyz, *fields.values()), (new_xyz, *new_fields.values()), strict=True):
        assert (new.dtype, new.shape) == (old.dtype, old.shape)
    arrange = list if keep_order else sorted
    assert arrange(rows(new_xyz, new_fields)) == arrange(rows(xyz, fields))
    return [8 * len(stream) / len(xyz) for stream in (coded.geometry, *coded.fields)]


def is_scan(xyz, keep_order):
    return encode(xyz, keep_order=keep_order).tile.mode == "scan"


def noise(shape, dtype, seed=0):
    """Every bit pattern: NaN payloads, denormals and the ends of the range."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


def walk(count, seed=0):
    """Steps of up to 8 on each axis: 12.3 bits a point."""
    return np.random.default_rng(seed).integers(-8, 9, (count, 3)).cumsum(0)


def surface(side=60):
    """A voxelised sheet, shuffled."""
    x, y = np.indices((side, side)).reshape(2, -1)
    sheet = np.stack([x, y, np.rint(9 * np.sin(x / 11) * np.cos(y / 13)).astype(int)], 1)
    return np.random.default_rng(0).permutation(sheet)


@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_any_bit_pattern_comes_back(dtype, keep_order):
    # The constant field makes coding smaller than storing, so that the coders run.
    round_trip(noise((150, 3), dtype), {"noise": noise((150, 2), dtype, 1), "zero": np.zeros(150)}, keep_order)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("on_grid", [True, False])
def test_special_floats_come_back_from_among_ordinary_ones(dtype, on_grid):
    info = np.finfo(dtype)
    special = np.array(
        [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, info.max, info.min, info.smallest_subnormal], dtype
    )
    xyz = (walk(500) / (10 if on_grid else np.pi)).astype(dtype)
    plain = round_trip(xyz)[0]
    xyz[100:109, 0] = xyz[300:309, 2] = special
    xyz.view(f"u{xyz.itemsize}")[100, 0] |= 5
    assert round_trip(xyz)[0] < plain + (10 if dtype == "f2" else 4)  # float16's largest is no outlier
    round_trip(xyz, keep_order=False)


@st.composite
def clouds(draw):
    count = draw(st.integers(1, 40))
    xyz = draw(hnp.arrays(st.sampled_from(NUMBERS).map(np.dtype), (count, 3)))
    kinds = st.sampled_from([*NUMBERS, "?", "U3"]).map(np.dtype)
    fields = draw(st.lists(hnp.arrays(kinds, st.sampled_from([(count,), (count, 1), (count, 2)])), max_size=2))
    return xyz, {str(number): field for number, field in enumerate(fields)}


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(clouds(), st.booleans())
def test_small_clouds_of_any_kind_come_back(cloud, keep_order):
    round_trip(*cloud, keep_order)


def test_strings_come_back():
    names = np.array(["", "tree", "façade", "地面"])[np.arange(400) // 100]
    bits = round_trip(walk(400), {"name": names})
    assert bits[1] < 2.5


WRITERS = {
    "voxels": lambda k: k.astype(np.float32),
    "strided integers": lambda k: (k * 257 + 10**15).astype(np.uint64),
    "decimal text": lambda k: (k + 702719837) / 100,
    "float32 millimetres": lambda k: (k / 1000).astype(np.float32),
    "float32 product": lambda k: k.astype(np.float32) * np.float32(0.002),
    "255ths": lambda k: (k / 255).astype(np.float32),
    "powers of two": lambda k: k / 4096,
    "LAS, no offset": lambda k: (k + 48512890) * 0.01,
    "LAS, round offset": lambda k: (k + 1234567) * 0.001 + [637000, 5000000, -100],
    "LAS, odd scale": lambda k: (k + 1234567) * 0.00025 + [637000, 5000000, 0],
    "LAS, offset at the least": lambda k: (k - k.min(0)) * 0.001 + [637291.1234567, -84.9987654321, -0.1234567],
    "LAS, any offset": lambda k: (k + 54321) * 0.001 + [637291.1234567, 4849987.654321, 16400.1234567],
}


@pytest.mark.parametrize("writer", WRITERS)
def test_floats_on_a_grid_cost_what_its_integers_do(writer):
    counts = walk(2000) * 9 + np.random.default_rng(1).integers(0, 9, (2000, 3))
    assert round_trip(WRITERS[writer](counts))[0] < round_trip(counts)[0] + 0.5


def test_a_few_values_off_the_grid_are_patched():
    xyz = walk(2000) / 1000
    plain = round_trip(xyz)[0]
    xyz[::200] += 1e-4 * np.pi
    assert round_trip(xyz)[0] < plain + 30 * 80 / 2000


def test_rows_of_nan_are_cheap():
    xyz = (walk(2000) / 1000).astype(np.float32)
    holed = np.insert(xyz, np.repeat([0, 500, 1500], 300), np.nan, 0)
    assert round_trip(holed)[0] * len(holed) < 1.1 * round_trip(xyz)[0] * len(xyz)


def test_float32_held_in_float64_costs_no_more():
    xyz = np.random.default_rng(0).normal(size=(1000, 3)).cumsum(0).astype(np.float32)
    assert round_trip(xyz.astype(np.float64))[0] < round_trip(xyz)[0] + 0.2 < 72


def test_few_distinct_values_cost_only_their_choice():
    rng = np.random.default_rng(0)
    assert round_trip(walk(2000), {"range": rng.choice(rng.normal(size=8), 2000)})[1] < 3.5


@pytest.mark.parametrize("keep_order", [True, False])
def test_a_scan_line_is_a_scan(keep_order):
    xyz = walk(3000) + np.arange(3000)[:, None] * [900, 400, -100]
    assert is_scan(xyz, keep_order)
    assert round_trip(xyz, keep_order=keep_order)[0] < 16


def test_interleaved_beams_are_followed_one_by_one():
    beams = np.stack([walk(256, seed) + 5000 * noise(3, "u1", seed).astype(int) for seed in range(16)], 1)
    assert round_trip(beams.reshape(-1, 3))[0] < 16


def test_a_shuffled_surface_is_an_octree_and_its_order_costs_a_permutation():
    xyz = surface()
    assert not is_scan(xyz, True)
    as_set, in_order = round_trip(xyz, keep_order=False)[0], round_trip(xyz)[0]
    assert as_set < 2.5
    assert in_order - as_set < np.log2(len(xyz)) - 1.25


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_sorted_order_is_free(axes):
    xyz = surface()
    assert round_trip(xyz[np.lexsort(xyz.T[list(axes)])])[0] < round_trip(xyz, keep_order=False)[0] + 0.01


@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize("scale", [1, 1 << 30])
def test_duplicates_keep_their_own_fields(scale, keep_order):
    rng = np.random.default_rng(0)
    distinct = surface(20) * scale + rng.integers(0, scale, (400, 3))
    distinct[:50] = distinct[50:100] + 1  # in a deep grid, these differ only below the scaffold
    xyz = distinct[rng.integers(0, 400, 1500)]
    round_trip(xyz, {"row": np.arange(1500)}, keep_order)


def test_isolated_points_cost_their_entropy():
    xyz = np.random.default_rng(0).integers(0, 1 << 40, (2000, 3))
    assert round_trip(xyz, keep_order=False)[0] < 120 - np.log2(2000 / np.e) + 1.2


@pytest.mark.parametrize("keep_order", [True, False])
def test_colour_is_predicted_from_space_and_from_earlier_fields(keep_order):
    xyz = surface()
    red = (2 * xyz[:, 0] + xyz[:, 1] + np.random.default_rng(0).integers(0, 8, len(xyz))).astype(np.uint8)
    _, red_bits, green_bits = round_trip(xyz, {"red": red, "green": red + 20}, keep_order)
    assert red_bits < 3.7
    assert green_bits < 0.4


def test_time_is_predicted_from_the_files_order():
    xyz = surface()
    assert round_trip(xyz, {"time": 4e8 + np.arange(len(xyz)) / 1000})[1] < 1


@pytest.mark.parametrize("count", [1, 2, 3, 10])
def test_a_tile_is_never_larger_than_its_bytes(count):
    coded = encode(noise((count, 3), "f4"), {"label": noise(count, "u1")})
    assert sum(map(len, coded.parts)) <= 13 * count


def test_equal_points_take_a_few_bytes():
    assert round_trip(np.full((1000, 3), 2.5), {"label": np.full(1000, 7, np.uint8)})[0] * 1000 / 8 <= 16


def test_a_scan_does_not_load_torch():
    script = """
import sys, numpy as np, pccodec
xyz = np.arange(3000).reshape(-1, 3) ** 2
assert (pccodec.decode(pccodec.encode(xyz)).xyz == xyz).all()
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("shuffled", [True, False])
def test_damaged_streams_are_refused_or_decode_to_the_right_shape(shuffled):
    rng = np.random.default_rng(0)
    xyz = (surface(8)[rng.integers(0, 64, 80)] if shuffled else walk(80)) / 100
    xyz[7] = np.nan
    fields = {"name": rng.choice(["a", "bc"], 80), "few": rng.choice(rng.random(3), 80), "noise": rng.random(80, "f4")}
    coded = encode(xyz, fields)
    refused = 0
    for _ in range(80):
        streams = [coded.geometry, *coded.fields]
        victim = rng.integers(len(streams))
        streams[victim] = streams[victim][: rng.integers(len(streams[victim]))] + rng.bytes(rng.integers(40))
        try:
            new_xyz, new_fields = decode(coded._replace(geometry=streams[0], fields=streams[1:]), xyz, fields)
        except (CorruptStreamError, UnsupportedError):
            refused += 1
        else:
            assert new_xyz.shape == xyz.shape
            assert len(new_fields["name"].tolist()) == len(xyz)
    assert refused


def test_a_missing_or_short_part_is_refused():
    xyz, fields = noise((1, 3), "f4"), {"range": noise(1, "f4")}
    coded = encode(xyz, fields)
    for damaged in ([], [coded.fields[0][:-1]]):
        with pytest.raises(CorruptStreamError):
            decode(coded._replace(fields=damaged), xyz, fields)
