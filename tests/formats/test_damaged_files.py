"""Damage is refused, never decoded; `verify` finds it, and `--salvage` works around it."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.conformance import CONFORMANCE, VERSION_3
from support.small_files import KINDS, small_file, with_checksum

import pccodec
from pccodec import PccodecError
from pccodec.cli import run
from pccodec.format.file import open_vpc

GEOMETRY, LATENTS, FIELD = range(3)


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def damaged_part(data, part):
    return flipped(data, 8 * open_vpc(data).opened.spans[part].start)


def test_the_samples_are_of_the_kinds_that_they_are_named_for():
    files = {kind: open_vpc(small_file(kind)) for kind in KINDS}
    modes = {"shape": "shape", "cells": "cells", "lossless": "scan", "any order": "octree"}
    assert {kind: files[kind].header.tiles[0].mode for kind in modes} == modes
    assert files["voxels"].header.tiles[0].lattice and files["fields"].header.fields
    assert len(files["tiled"].header.tiles) > 1 and len(files["segmented"].header.tiles) > 1
    assert [kind for kind in KINDS if files[kind].opened.segmented] == ["segmented"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_truncation_is_refused(kind):
    data = small_file(kind)
    for damaged in [*(data[:size] for size in range(len(data))), data + data]:
        with pytest.raises(PccodecError):
            pccodec.decode(damaged)


def test_a_last_byte_of_zero_can_be_neither_cut_nor_added():
    body = small_file("shape")[:-3]
    ends_in_zero = next(data for last in range(256) if not (data := with_checksum(body + bytes([last])))[-1])
    for damaged in (ends_in_zero[:-1], ends_in_zero + b"\0"):
        with pytest.raises(PccodecError):
            pccodec.verify(damaged, quick=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_flipped_bit_is_refused(kind):
    data = small_file(kind)
    # Decoding reaches a later tile's damage only after the tiles before it, so there it takes a bit of each part.
    spans = open_vpc(data).opened.spans
    later = 8 * spans[1].start if kind == "segmented" else 8 * len(data)
    for bit in range(8 * len(data)):
        with pytest.raises(PccodecError):
            pccodec.decode(flipped(data, bit)) if bit < later else pccodec.verify(flipped(data, bit))
    for part in (part for part, span in enumerate(spans) if span.size):
        with pytest.raises(PccodecError):
            pccodec.decode(damaged_part(data, part))


def is_refused(name, data):
    try:
        pccodec.StreamDecoder().decode(data) if name.startswith("packet") else pccodec.verify(data, quick=True)
    except (pccodec.CorruptStreamError, pccodec.UnsupportedError):
        return True
    return False


@pytest.mark.parametrize("version", sorted(CONFORMANCE.glob("v*")), ids=lambda path: path.name)
def test_every_kind_of_tile_archive_bag_and_packet_refuses_damage(version):
    """A recording that was never closed may end anywhere, and only a stream's first packet decodes alone."""
    paths = [*version.glob("valid/*.vpc"), *version.glob("frames/*.vpc")]
    paths = [path for path in paths if not re.search(r"unclosed|packet.*-[1-9]", path.name)]
    assert len(paths) >= 100
    for path in paths:
        data = path.read_bytes()
        assert not is_refused(path.name, data)
        for bit in np.geomspace(1, 8 * len(data) - 1, 24).astype(int).tolist():
            assert is_refused(path.name, flipped(data, bit)), (path.name, bit)
            assert is_refused(path.name, data[: bit // 8]), (path.name, bit // 8)
        assert is_refused(path.name, data + b"\1"), path.name


@pytest.mark.parametrize("name", ["valid/archive-folder-pieces", "frames/recorder-pages", "frames/bag-pages"])
def test_every_byte_of_a_file_of_labelled_segments_is_checked(name):
    data = (VERSION_3 / f"{name}.vpc").read_bytes()
    assert [at for at in range(len(data)) if not is_refused(name, flipped(data, 8 * at + at % 8))] == []


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_verify_names_each_bad_file_and_writes_nothing(folder, capsys):
    data = small_file("segmented")
    files = {"cut.vpc": data[:-1], "good.vpc": data, "flipped.vpc": flipped(data, 8 * len(data) - 50)}
    for name, contents in files.items():
        Path(name).write_bytes(contents)
    assert run(["verify", *files]) == 1
    printed = capsys.readouterr()
    assert printed.out == "good.vpc: OK\n"
    assert [line.split(": ")[1] for line in printed.err.splitlines()] == ["cut.vpc", "flipped.vpc"]
    assert {path.name for path in folder.iterdir()} == set(files)
    assert run(["verify", "good.vpc"]) == 0


@pytest.fixture(scope="module")
def segmented():
    """The bytes, the open file, the whole cloud, and where its second tile's points are."""
    data = small_file("segmented")
    file = open_vpc(data)
    first, second = (tile.points for tile in file.header.tiles[:2])
    return data, file, pccodec.decode(data), np.arange(first, first + second)


def salvaged(data, words):
    with pytest.warns(UserWarning, match=words):
        return pccodec.decode(data, salvage=True)


def test_salvage_drops_only_the_tile_whose_geometry_is_damaged(segmented):
    data, file, whole, tile = segmented
    cloud = salvaged(damaged_part(data, file.part_numbers(1)[GEOMETRY]), f"{len(tile)} points in 1 of . tiles are lost")
    assert np.array_equal(cloud.xyz, np.delete(whole.xyz, tile, 0))
    assert np.array_equal(cloud.fields["red"], np.delete(whole.fields["red"], tile))


def test_salvage_keeps_the_points_of_a_tile_whose_field_is_damaged(segmented):
    data, file, whole, tile = segmented
    cloud = salvaged(damaged_part(data, file.part_numbers(1)[FIELD]), "have zeros for fields")
    assert np.array_equal(cloud.xyz, whole.xyz) and not cloud.fields["red"][tile].any()
    assert np.array_equal(np.delete(cloud.fields["red"], tile), np.delete(whole.fields["red"], tile))


def test_salvage_makes_a_coarser_tile_of_one_whose_latents_are_damaged(segmented):
    data, file, whole, _ = segmented
    index, tile = next((index, tile) for index, tile in enumerate(file.header.tiles) if tile.prefix)
    cloud = salvaged(damaged_part(data, file.part_numbers(index)[LATENTS]), f"{tile.points} points .* are coarser")
    moved = cloud.xyz[(cloud.xyz != whole.xyz).any(1)]
    assert 0 < len(moved) <= tile.points and ((tile.bounds[0] <= moved) & (moved <= tile.bounds[1])).all()


def test_salvage_does_without_damaged_metadata(segmented):
    data, _, whole, _ = segmented
    cloud = salvaged(damaged_part(data, 0), "metadata is lost")
    assert np.array_equal(cloud.xyz, whole.xyz) and whole.metadata.las_records and not cloud.metadata.las_records


def test_salvage_needs_the_header_and_a_segmented_file(segmented):
    for data in (flipped(segmented[0], 80), small_file("tiled")[:-1]):
        with pytest.raises(PccodecError, match="checksum"):
            pccodec.decode(data, salvage=True)


def test_a_cut_file_is_written_only_with_salvage_and_the_status_says_so(segmented, folder, capsys):
    data, file, whole, tile = segmented
    Path("cut.vpc").write_bytes(data[: file.opened.spans[file.part_numbers(1)[GEOMETRY]].start + 1])
    assert run(["decode", "cut.vpc"]) == 1 and not Path("cut.ply").exists()
    assert run(["decode", "cut.vpc", "--salvage"]) == 3
    assert f"{len(whole) - tile[0]} points in" in capsys.readouterr().err
    assert np.array_equal(pccodec.read("cut.ply").xyz, whole.xyz[: tile[0]])
    Path("whole.vpc").write_bytes(data)
    assert run(["decode", "whole.vpc", "--salvage"]) == 0
