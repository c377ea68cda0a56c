"""The specification is enough to write a decoder from."""

import numpy as np
import pytest
from support import conformance, plain_decoder
from support.conformance import SMALL, VERSION_1, VERSION_2, VERSION_3, label
from support.plain_decoder import scaffold_version1 as scaffold

import pccodec

CLOUDS = [path for path in SMALL if "archive" not in path.name]
OLD = [path for path in CLOUDS if path.is_relative_to(VERSION_1)]
NEW = [path for path in CLOUDS if path not in OLD]
PLACED = ("metadata-e57", "original-stations", "original-splats")  # by their metadata, in doubles
# No small file fills every lane, or has several sources.
LARGE = [path for path in sorted(VERSION_3.glob("valid/large-*")) if path.stem != "large-cells"]


def read(path):
    return plain_decoder.read_file(path.read_bytes())


def modes(path):
    return {tile.mode for tile in read(path).tiles}


@pytest.mark.parametrize("path", CLOUDS, ids=label)
def test_the_head_and_the_sizes_of_the_parts(path):
    plain, info = read(path), pccodec.info(path)
    promise = "tolerance" if plain.promise == "lossless" and any(plain.tolerances) else plain.promise
    assert (promise, plain.ordered, plain.max_error) == (info["promise"], info["order_kept"], info["max_error"])
    assert (len(plain.tiles), sum(tile.points for tile in plain.tiles)) == (info["tiles"], info["points"])
    expected = conformance.decodings(path)[0]["clouds"][0]
    assert plain.type == expected["xyz"].split()[0] or path.name.startswith(PLACED)
    assert [(name, np.zeros(0, code).dtype.str[1:], columns or 1) for name, code, columns in plain.fields] == [
        (name, layout.split()[0], field["columns"])
        for (name, layout), field in zip(expected.get("fields", []), info["fields"], strict=True)
    ]
    sizes = [sum(len(tile.parts[at]) for tile in plain.tiles) for at in range(3 + len(plain.fields))]
    sizes[0] += sum(tile.runs_size for tile in plain.tiles)
    parts = [info["parts"][part] for part in ("metadata", "geometry", "latents", "overviews")]
    assert [len(plain.metadata), *sizes] == parts + [field["bytes"] for field in info["fields"]]


def is_lossy_or_bounded(path):
    return any(tile.bounds or tile.mode in ("cells", "shape") for tile in read(path).tiles)


@pytest.mark.parametrize("path", list(filter(is_lossy_or_bounded, OLD)), ids=label)
def test_version_1s_points_of_lossy_tiles_and_the_bounds_of_all(path):
    plain, (_, [cloud]) = read(path), conformance.decoded(path, conformance.decodings(path)[0]["options"])
    for tile, xyz in zip(plain.tiles, np.split(cloud.xyz, np.cumsum([tile.points for tile in plain.tiles]))):
        if tile.bounds:
            assert ((tile.bounds[:3] <= xyz) & (xyz <= tile.bounds[3:])).all()
        if tile.mode == "cells":
            np.testing.assert_array_equal(plain_decoder.tile_points(tile, plain.type), xyz)
        if tile.mode == "shape":
            np.testing.assert_allclose(plain_decoder.tile_points(tile, plain.type), xyz, rtol=0, atol=4e-4 * tile.side)


def test_version_1s_files_cover_every_kind_of_tile():
    tiles = [tile for path in OLD for tile in read(path).tiles]
    assert {tile.mode for tile in tiles} == {"cells", "shape", "grid", "exact"}
    cells = [tile for tile in tiles if tile.mode == "cells"]
    assert {tile.quality for tile in cells if tile.prefix} == {0, 1, 2}
    assert {tile.lattice for tile in cells if not tile.lattice or tile.repeats} == {0, 2, 4}


def test_version_1s_files_cover_masks(monkeypatch):
    masks, symbols = [], scaffold.adaptive_symbols
    monkeypatch.setattr(scaffold, "adaptive_symbols", lambda *given: masks.append(given[1]) or symbols(*given))
    plain = read(VERSION_1 / "valid/cells-masks.vpc")
    plain_decoder.tile_points(plain.tiles[0], plain.type)
    assert masks


def is_followed(path):
    """Splats have a decoder of their own. These metadata and weights change the points after the tiles give them."""
    return modes(path) and not modes(path) & {"shape", "splats"} and not path.name.startswith(("custom", *PLACED))


@pytest.mark.parametrize("path", list(filter(is_followed, NEW + LARGE)), ids=label)
def test_the_points_and_the_exact_fields(path):
    plain, cloud = read(path), pccodec.decode(path)
    arrays = plain_decoder.cloud_arrays(plain)
    assert len(arrays) == 1 + len(cloud.fields) * (plain.promise != "rate" or plain.holds_everything)
    conformance.assert_same_arrays(arrays, cloud)


@pytest.mark.parametrize("path", [path for path in NEW if modes(path) == {"shape"}], ids=label)
def test_the_points_of_shapes(path):
    plain = read(path)
    (xyz,), tolerance = plain_decoder.cloud_arrays(plain), 4e-4 * plain.tiles[0].side
    np.testing.assert_allclose(xyz, pccodec.decode(path).xyz, rtol=0, atol=tolerance)


def test_overviews_are_a_previews_points():
    path = VERSION_2 / "valid/overviews.vpc"
    xyz = np.vstack([plain_decoder.read_overview(tile) for tile in read(path).tiles]).astype(np.float32)
    assert sorted(xyz.tolist()) == sorted(pccodec.decode(path, bpp=1).xyz.tolist())
