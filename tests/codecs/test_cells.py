"""Cells tiles: their prior, their allocation of points, their mirrors, and their specification."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import plain_decoder
from support.cells_files import FILES, NETWORKS, encoded, file_of, lopsided
from support.clouds import blob, chamfer, voxels

import pccodec
from pccodec.codecs.cells.allocation import allocate_points, read_run_densities, run_densities, write_run_densities
from pccodec.codecs.cells.codec import CellsCodec
from pccodec.codecs.cells.latents import gaussian_rows
from pccodec.format.file import EncodedFile
from pccodec.format.header import Header
from pccodec.models import storage
from pccodec.models.cells import CHANNELS


@pytest.mark.parametrize("name", FILES)
def test_a_decoder_written_from_the_specification_gives_the_same_points(name):
    plain = plain_decoder.read_file(data := FILES[name]())
    assert bool(plain.tiles[0].run_size) == (name in ("runs", "bare"))
    xyz = plain_decoder.tile_points(plain.tiles[0], plain.type)
    assert sorted(xyz.tolist()) == sorted(pccodec.decode(data).xyz.tolist())


def test_longer_prefixes_give_less_error():
    tile = encoded(xyz := blob(20_000), 0.25, quality=1)
    errors = [chamfer(xyz, pccodec.decode(file_of(tile, share)).xyz) for share in (0, 0.1, 0.2, 0.3, 0.4, 1)]
    assert errors == sorted(errors, reverse=True)


def test_training_predicts_latents_as_coders_do():
    tile = encoded(blob(5000), 0.2, quality=2)
    _, cells, values, latents = CellsCodec().read_cells(tile.truncated(len(tile.latents)), NETWORKS)
    with NETWORKS.running():
        gaussians = NETWORKS.cells.prior(torch.from_numpy(values).long(), cells)[0].numpy()
    in_order = gaussians[cells.odd.numpy().argsort(kind="stable")].transpose(1, 2, 0).reshape(2, -1)
    assert len(latents) == CHANNELS * len(values)
    np.testing.assert_array_equal(gaussian_rows(*in_order)[0], latents.rows)


def test_the_neighbours_latents_save_bits():
    version_1 = storage.load_network("cells", weight_set=0).eval().prior
    tile = encoded(blob(30_000), 0.1, quality=1)
    _, cells, values, latents = CellsCodec().read_cells(tile.truncated(len(tile.latents)), NETWORKS)
    alone = 0
    for channel in range(CHANNELS):
        earlier = torch.from_numpy(values * (np.arange(CHANNELS) < channel))
        rows, lowest = gaussian_rows(*version_1(earlier, cells.context, channel).numpy().T)
        alone += replace(latents, rows=rows, symbols=values[:, channel] - lowest).bits().sum()
    assert latents.bits().sum() < 0.92 * alone


def test_a_dense_side_keeps_its_points_even_without_latents():
    coded = encoded(xyz := lopsided(20_000), 0.06).truncated(0)
    no_runs = coded._replace(tile=replace(coded.tile, run_bytes=0), geometry=coded.geometry[coded.tile.run_bytes :])
    lost, lost_without = (
        np.mean(xyz[:, 0] > 0) - np.mean(pccodec.decode(EncodedFile(Header(), b"", [x]).to_bytes()).xyz[:, 0] > 0)
        for x in (coded, no_runs)
    )
    assert abs(lost) < min(0.06, lost_without / 2)


@pytest.mark.parametrize("points", [1000, 1001, 1 << 20])
def test_any_run_densities_allocate_every_point_and_leave_no_cell_empty(points):
    rng = np.random.default_rng(0)
    for runs in (rng.integers(0, 41, 16), np.zeros(16, np.int64), np.full(16, 40)):
        counts = allocate_points(rng.integers(-128, 129, 1000), points, 11, runs)
        assert (counts.sum(), counts.min() >= 1) == (points, True)


def test_a_long_step_between_run_densities_is_finished_by_the_next_runs():
    densities = run_densities(np.repeat([1, 1024, 1024, 1024, 3, 3, 3], 64))
    assert read_run_densities(write_run_densities(densities, 2), 7 * 64, 2).tolist() == [0, 8, 16, 20, 13, 6, 3]


def test_every_voxel_is_exact_where_only_the_repeats_do_not_fit():
    distinct = voxels(25)
    xyz = np.repeat(distinct, np.random.default_rng(0).geometric(0.5, len(distinct)), 0)
    bpp = 8 * 1.1 * len(pccodec.encode(distinct, any_order=True)) / len(xyz)
    decoded, repeats = np.unique(pccodec.decode(pccodec.encode(xyz, bpp=bpp)).xyz, axis=0, return_counts=True)
    np.testing.assert_array_equal(decoded, distinct)
    assert (repeats.sum(), np.ptp(repeats)) == (len(xyz), 1)


def test_cells_weights_that_release_1_trained_still_code(tmp_path):
    tensors = load_file(storage.bundled("cells", weight_set=0))
    tensors["cells.synthesis.out.bias"] += 100
    save_file(tensors, weights := tmp_path / "mine.safetensors")
    data = pccodec.encode(xyz := blob(20_000), bpp=0.2, weights=weights)
    usual = chamfer(xyz, pccodec.decode(pccodec.encode(xyz, bpp=0.2)).xyz)
    assert usual != chamfer(xyz, pccodec.decode(data, weights=weights).xyz) < 1.3 * usual
