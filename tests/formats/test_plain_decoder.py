"""formats/vpc.md is enough to write a decoder from."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, plain_decoder
from support.plain_decoder import scaffold
from support.small_files import KINDS, small_file

import pccodec
from pccodec.container.file import CodedTile, EncodedFile, open_vpc

CONFORMANCE = sorted((ROOT / "formats" / "valid").glob("*.vpc"))
ARCHIVE = 0b0_0_11  # after the version: compact, not plain, promise 3


def check(data):
    """The head, the parts and every lossy tile's points. Returns the tiles."""
    plain, file, cloud = plain_decoder.read_file(data), open_vpc(data), pccodec.decode(data)
    assert (plain.promise, plain.type, plain.ordered) == (file.header.promise, file.header.type, file.header.ordered)
    assert plain.fields == list(file.header.fields) and plain.metadata == file.metadata()
    assert [tile.parts for tile in plain.tiles] == [list(file.tile(i).parts) for i in range(len(file.header.tiles))]
    assert sum(tile.points for tile in plain.tiles) == len(cloud)
    for tile, xyz in zip(plain.tiles, np.split(cloud.xyz, np.cumsum([tile.points for tile in plain.tiles]))):
        if tile.bounds:
            assert ((tile.bounds[:3] <= xyz) & (xyz <= tile.bounds[3:])).all()
        if tile.mode == "cells":
            np.testing.assert_array_equal(plain_decoder.tile_points(tile, plain.type), xyz)
        if tile.mode == "shape":
            np.testing.assert_allclose(plain_decoder.tile_points(tile, plain.type), xyz, atol=1e-4 * tile.side)
    return plain.tiles


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file(kind):
    assert check(small_file(kind))


@pytest.mark.parametrize("path", CONFORMANCE, ids=lambda path: path.stem)
def test_conformance_files(path):
    data = path.read_bytes()
    if data[2] >> 4 == ARCHIVE:
        pytest.skip("archives have a page of their own")
    check(data)


def test_wide_voxels_with_repeats():
    file = open_vpc(small_file("voxels"))
    coded = file.tile(0)
    wide = replace(coded.tile, lattice=4, voxels=coded.tile.points - 50, prefix=0)
    (tile,) = check(EncodedFile(file.header, tiles=[CodedTile(wide, coded.geometry)]).to_bytes())
    assert (tile.lattice, tile.repeats) == (4, 50)


def test_masks(monkeypatch):
    rng, masks, read = np.random.default_rng(0), [], scaffold.adaptive_symbols
    monkeypatch.setattr(scaffold, "adaptive_symbols", lambda *arguments: masks.append(arguments[1]) or read(*arguments))
    lines = rng.random((28, 3))
    lines[:, 0] = np.repeat(lines[:14, 0], 2)
    xyz = lines[rng.integers(0, 28, 900)]
    xyz[:, 1] = rng.random(900)
    check(pccodec.encode(xyz, 7))
    assert masks
