"""The specification of version 1 is enough to write a decoder from."""

import numpy as np
import pytest
from support import conformance, plain_decoder
from support.conformance import SMALL, VERSION_1
from support.plain_decoder import scaffold_version1 as scaffold

import pccodec

CLOUDS = [path for path in SMALL if path.is_relative_to(VERSION_1) and "archive" not in path.name]


def read(name):
    return plain_decoder.read_file((VERSION_1 / f"valid/{name}.vpc").read_bytes())


@pytest.mark.parametrize("path", CLOUDS, ids=lambda path: path.stem)
def test_the_head_and_the_sizes_of_the_parts(path):
    plain, info = read(path.stem), pccodec.info(path)
    assert (plain.promise, plain.ordered, plain.max_error) == (info["promise"], info["order_kept"], info["max_error"])
    assert (len(plain.tiles), sum(tile.points for tile in plain.tiles)) == (info["tiles"], info["points"])
    expected = conformance.decodings(path)[0]["clouds"][0]
    assert plain.type == expected["xyz"].split()[0]
    assert [(name, code, columns or 1) for name, code, columns in plain.fields] == [
        (name, layout.split()[0], field["columns"])
        for (name, layout), field in zip(expected.get("fields", []), info["fields"], strict=True)
    ]
    sizes = [sum(len(tile.parts[at]) for tile in plain.tiles) for at in range(3 + len(plain.fields))]
    parts = [info["parts"][part] for part in ("metadata", "geometry", "latents", "overviews")]
    assert [len(plain.metadata), *sizes] == parts + [field["bytes"] for field in info["fields"]]


def is_lossy_or_bounded(path):
    return any(tile.bounds or tile.mode in ("cells", "shape") for tile in read(path.stem).tiles)


@pytest.mark.parametrize("path", list(filter(is_lossy_or_bounded, CLOUDS)), ids=lambda path: path.stem)
def test_the_points_of_lossy_tiles_and_the_bounds_of_all(path):
    plain, (_, [cloud]) = read(path.stem), conformance.decoded(path, conformance.decodings(path)[0]["options"])
    for tile, xyz in zip(plain.tiles, np.split(cloud.xyz, np.cumsum([tile.points for tile in plain.tiles]))):
        if tile.bounds:
            assert ((tile.bounds[:3] <= xyz) & (xyz <= tile.bounds[3:])).all()
        if tile.mode == "cells":
            np.testing.assert_array_equal(plain_decoder.tile_points(tile, plain.type), xyz)
        if tile.mode == "shape":
            np.testing.assert_allclose(plain_decoder.tile_points(tile, plain.type), xyz, rtol=0, atol=4e-4 * tile.side)


def test_the_files_cover_every_kind_of_tile():
    tiles = [tile for path in CLOUDS for tile in read(path.stem).tiles]
    assert {tile.mode for tile in tiles} == {"cells", "shape", "grid", "exact"}
    cells = [tile for tile in tiles if tile.mode == "cells"]
    assert {tile.grade for tile in cells if tile.prefix} == {0, 1, 2}
    assert {tile.lattice for tile in cells if not tile.lattice or tile.repeats} == {0, 2, 4}


def test_the_files_cover_masks(monkeypatch):
    masks, symbols = [], scaffold.adaptive_symbols
    monkeypatch.setattr(scaffold, "adaptive_symbols", lambda *given: masks.append(given[1]) or symbols(*given))
    plain = read("cells-masks")
    plain_decoder.tile_points(plain.tiles[0], plain.type)
    assert masks
