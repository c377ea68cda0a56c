import json

import numpy as np
import pytest

from pccodec.codecs.checksums import crc32_of
from pccodec.codecs.fields.decoding import decode_fields
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.fields.encoding import encode_fields, smallest_size
from pccodec.encoder.fields.nearest import recolour
from pccodec.errors import CorruptStreamError, InputError
from pccodec.verification.field_errors import field_errors

RGB = ("red", "green", "blue")


def sphere(count, seed=0):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def grid(xyz, bits=28):
    return ((xyz + 1) * 2 ** (bits - 1)).astype(np.int64)


def texture(xyz):
    waves = np.sin(xyz @ [[7, 6, 5], [-4, -5, -2], [3, 2, 6]]) + np.sign(xyz[:, :1])
    return (128 + 50 * waves + np.random.default_rng(1).normal(0, 2, xyz.shape)).astype(np.uint8)


def colour(xyz):
    return dict(zip(RGB, texture(xyz).T))


def everything(xyz):
    side = (xyz[:, 2] > 0.2).astype(int)
    return colour(xyz) | {
        "intensity": (30000 + 20000 * xyz[:, 1]).astype(np.uint16),
        "normals": xyz.astype(np.float32),
        "classification": np.array([2, 9], np.uint8)[side],
        "gps_time": 4e8 + 100 * xyz[:, 0],
        "name": np.array(["ground", "żywopłot"])[side],
        "seen": xyz[:, 0] > 0,
        "curvature": np.where(side, np.nan, xyz[:, 0]).astype(np.float32),
        "features": xyz[:, :2].astype(np.float16),
    }


def templates(fields):
    return {name: values[:0] for name, values in fields.items()}


def round_trip(positions, fields, budget):
    parts, _, foreseen = encode_fields(RahtTree(positions), fields, budget)
    size = sum(map(len, parts))
    assert size <= budget
    decoded = decode_fields(parts, positions, templates(fields))
    assert [(name, v.dtype, v.shape) for name, v in decoded.items()] == [
        (name, v.dtype, v.shape) for name, v in fields.items()
    ]
    assert crc32_of(decoded.values()) == crc32_of(foreseen.values())
    return decoded, size


def rmse(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


def test_colour_fills_each_budget_and_improves_with_it():
    xyz = sphere(20000)
    fields, scores = colour(xyz), []
    for budget in (4, 20, 50, 250, 2500, 10000):
        decoded, size = round_trip(grid(xyz, 9), fields, budget)
        assert size >= min(0.98 * budget, budget - 2)
        scores.append(field_errors(xyz, fields, xyz, decoded)["y_psnr"])
    assert scores == sorted(scores)
    assert scores[-2] > 38


def test_jointly_coded_fields_have_their_bytes_in_the_first_part():
    xyz = sphere(500)
    fields = {name: colour(xyz)[name] for name in ("blue", "red", "green")}
    assert [bool(part) for part in encode_fields(RahtTree(grid(xyz)), fields, 100).parts] == [True, False, False]
    assert smallest_size(fields) == 4
    assert rmse(round_trip(grid(xyz), fields, 500)[0]["red"], fields["red"]) < 8


@pytest.mark.parametrize("extra", [0, 7, 150, 2000])
def test_every_kind_of_field_keeps_its_promise(extra):
    xyz = sphere(3000)
    fields = everything(xyz)
    budget = smallest_size(fields) + extra
    decoded, size = round_trip(grid(xyz), fields, budget)
    assert extra < 100 or size >= 0.98 * budget
    for name in ("classification", "name"):
        assert set(decoded[name]) <= set(fields[name])
    for name in (*RGB, "intensity", "gps_time", "features"):
        assert fields[name].min() <= decoded[name].min() <= decoded[name].max() <= fields[name].max()
    np.testing.assert_allclose(np.linalg.norm(decoded["normals"], axis=1), 1, atol=1e-6)
    if extra == 2000:
        errors = field_errors(xyz, fields, xyz, decoded)["fields"]
        assert errors["classification"]["wrong"] == errors["name"]["wrong"] == errors["seen"]["wrong"] == 0
        assert errors["gps_time"]["rmse"] < 4
        assert errors["normals"]["degrees"] < 4
        assert errors["curvature"].get("wrong_finite", 0) < 0.02


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_a_large_budget_gives_everything_back(count):
    xyz = sphere(count)
    fields = everything(xyz)
    decoded, _ = round_trip(grid(xyz), fields, 100 * count + 100)
    for name, values in fields.items():
        np.testing.assert_array_equal(decoded[name], values)


def test_too_small_a_budget_is_refused():
    xyz = sphere(10)
    with pytest.raises(InputError, match="at least 4 bytes"):
        encode_fields(RahtTree(grid(xyz)), colour(xyz), 3)


def test_the_smallest_size_holds_for_any_choice_of_rows():
    xyz = sphere(200)
    fields = everything(xyz) | {"offset": np.arange(-100, 100), "level": np.linspace(0, 1, 200).round(1)}
    for rows in (slice(0, 1), slice(0, 50), xyz[:, 2] > 0.2):
        chosen = {name: values[rows] for name, values in fields.items()}
        assert round_trip(grid(xyz[rows]), chosen, smallest_size(fields))[1] > 0


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "u8", "i8", "f2", ">f4", "f8"])
def test_values_at_the_ends_of_a_type_stay_in_range(dtype):
    xyz = sphere(300)
    limits = np.finfo(dtype) if "f" in dtype else np.iinfo(dtype)
    values = (xyz[:, 0] * 40 + 50).astype(dtype)
    values[xyz[:, 1] > 0.5], values[xyz[:, 1] < -0.5] = limits.max, limits.min
    decoded = round_trip(grid(xyz), {"intensity": values}, 150)[0]["intensity"]
    assert np.isfinite(decoded).all()
    assert (decoded[xyz[:, 1] > 0.5] > 0.6 * limits.max).mean() > 0.6


@pytest.mark.parametrize(
    "positions",
    [np.zeros((600, 3), np.int64), np.arange(600)[:, None] * [1, 0, 0], np.arange(600)[:, None] // 7 * [1, 2**20, 3]],
    ids=["one place", "a line", "duplicates"],
)
def test_degenerate_positions(positions):
    values = (100 + 90 * np.sin(np.arange(600) / 40)).astype(np.uint8)
    assert rmse(round_trip(positions, {"intensity": values}, 120)[0]["intensity"], values) < 4


@pytest.mark.parametrize("form", ["16 bit", "float", "array", "packed"])
def test_each_form_of_colour_is_coded_as_colour(form):
    xyz = sphere(3000)
    rgb = texture(xyz)
    fields = {
        "16 bit": dict(zip(("R", "G", "B"), rgb.T * np.uint16(257))),
        "float": {f"diffuse_{name}": plane / np.float32(255) for name, plane in zip(RGB, rgb.T)},
        "array": {"colors": rgb},
        "packed": {"rgb": (rgb @ [65536, 256, 1] + (255 << 24)).astype(np.uint32).view(np.float32)},
    }[form]
    plain = field_errors(xyz, colour(xyz), xyz, round_trip(grid(xyz), colour(xyz), 800)[0])
    decoded, _ = round_trip(grid(xyz), fields, 800)
    assert field_errors(xyz, fields, xyz, decoded)["y_psnr"] == pytest.approx(plain["y_psnr"], abs=0.7)
    if form == "packed":
        assert (decoded["rgb"].view(np.uint32) >> 24 == 255).all()


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_labels_improve_with_the_budget_and_are_never_invented(dtype):
    xyz = sphere(5000)
    labels = (np.argmax(xyz @ sphere(40, seed=5).T, 1) * 1000 - 7).astype(dtype)
    wrong = []
    for budget in (30, 200, 500, 2500):
        decoded, size = round_trip(grid(xyz), {"part": labels}, budget)
        assert set(decoded["part"]) <= set(labels)
        wrong.append((decoded["part"] != labels).mean())
        assert not wrong[-1] or size >= 0.98 * budget - 5
    assert wrong == sorted(wrong, reverse=True)
    assert wrong[-1] == 0


def test_nan_and_infinities_come_back_where_they_were():
    xyz = sphere(2000)
    values = xyz[:, 0].copy()
    values[xyz[:, 1] > 0.8], values[xyz[:, 1] < -0.9], values[5] = np.nan, np.inf, -np.inf
    decoded = round_trip(grid(xyz), {"depth": values}, 800)[0]["depth"]
    np.testing.assert_allclose(decoded, values, atol=0.05)


def test_damaged_parts_are_refused_or_decode_to_the_right_shape():
    xyz, random = sphere(150), np.random.default_rng(3)
    fields = {name: everything(xyz)[name] for name in ("curvature", "name", "intensity")}
    refused = 0
    for name, part in zip(fields, encode_fields(RahtTree(grid(xyz)), fields, 150).parts):
        damaged = [part[:cut] for cut in range(0, len(part), 9)] + [part[:1] + b"\xff" * 300, b"\x09"]
        damaged += [part[: random.integers(1, 12)] + random.bytes(400) for _ in range(25)]
        for data in damaged:
            try:
                decoded = decode_fields([data], grid(xyz), {name: fields[name][:0]})[name]
            except CorruptStreamError:
                refused += 1
            else:
                assert (decoded.shape, decoded.dtype) == (fields[name].shape, fields[name].dtype)
    assert refused > 10


def test_transfer_matches_equal_clouds_one_for_one():
    xyz = sphere(500).repeat(2, 0)
    shuffled = np.random.default_rng(0).permutation(1000)
    moved = recolour(xyz, {"index": np.arange(1000)}, xyz[shuffled])["index"]
    assert sorted(moved) == list(range(1000))
    np.testing.assert_array_equal(xyz[moved], xyz[shuffled])


def test_transfer_takes_values_from_nearby_points():
    original, decoded = np.vstack([sphere(2000), np.zeros((500, 3))]), sphere(2500, seed=9)
    moved = recolour(original, {"place": original}, decoded)["place"]
    closest = np.linalg.norm(decoded[:200, None] - original, axis=2).min(1)
    assert (np.linalg.norm(moved - decoded, axis=1)[:200] <= closest + 1e-12).all()


def test_errors_are_those_of_the_worse_direction():
    original, decoded = np.array([[0.0, 0, 0], [1, 0, 0]]), np.array([[0.1, 0, 0], [0.2, 0, 0]])
    before = {"rgb": np.uint8([[0, 0, 0], [10, 10, 10]]), "label": np.array([1, 2]), "normal": np.eye(3)[:2]}
    after = {"rgb": np.zeros((2, 3), np.uint8), "label": np.array([1, 1]), "normal": np.eye(3)[[0, 0]]}
    errors = json.loads(json.dumps(field_errors(original, before, decoded, after), allow_nan=False))
    assert errors["y_psnr"] == pytest.approx(10 * np.log10(255**2 / 50))
    assert errors["fields"]["label"] == {"wrong": 0.5}
    assert errors["fields"]["normal"]["degrees"] == pytest.approx(45)
    assert field_errors(original, before, original, before)["y_psnr"] is None
