import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support.clouds import depth_camera, fused_volume, range_scan, voxels
from support.plain_decoder.scaffold import read_scaffold

from pccodec.codecs.scaffold.stream import encode_scaffold, read_levels
from pccodec.entropy.bulk.tables import BELOW, DECAY, LOG_SCALES, gaussian_weights
from pccodec.errors import CorruptStreamError
from pccodec.models import Networks, octree
from pccodec.models.dense import Dense
from pccodec.models.occupancy import Descent
from pccodec.models.octree import depth_of, occupancies
from pccodec.models.storage import load_network
from pccodec.spatial import morton

NETWORKS = Networks()
FAR_APART = np.array([[0, 0, 0], [2**21 - 1, 5, 2**20]])


def leaves_of(cells):
    return np.unique(morton.interleave((cells - cells.min(0)).astype(int)))


def coded(leaves):
    return encode_scaffold(leaves, depth_of(leaves), len(leaves), NETWORKS).data


def ideal_bits(leaves):
    with torch.no_grad():
        return float(load_network("scaffold").eval()([leaves], [len(leaves)]))


@pytest.mark.parametrize("cells", [voxels(25), depth_camera(), FAR_APART])
def test_every_cell_comes_back(cells):
    leaves = leaves_of(cells)
    *_, last = read_levels(coded(leaves), depth_of(leaves), len(leaves), NETWORKS)
    assert np.array_equal(morton.interleave(last.corner), leaves)


@pytest.mark.parametrize("cells", [voxels(9), depth_camera()[:800], FAR_APART])
def test_the_specification_is_enough_to_read_it(cells):
    leaves = leaves_of(cells)
    assert np.array_equal(morton.interleave(read_scaffold(coded(leaves), depth_of(leaves), len(leaves))), leaves)


def test_a_stream_that_is_cut_short_is_refused():
    leaves = leaves_of(voxels(25))
    with pytest.raises(CorruptStreamError):
        list(read_levels(coded(leaves)[:100], depth_of(leaves), 1 << 20, NETWORKS))


def test_the_stream_is_no_longer_than_the_network_predicts():
    leaves = leaves_of(voxels(25))
    assert 8 * len(coded(leaves)) < 1.02 * ideal_bits(leaves) < 1.5 * len(leaves)


@pytest.mark.parametrize(("scan", "share"), [(depth_camera, 0.5), (fused_volume, 0.7), (range_scan, 0.8)])
def test_learning_finds_a_scanners_grid(scan, share):
    leaves = leaves_of(scan())
    assert 8 * len(coded(leaves)) < share * ideal_bits(leaves)


def test_coding_runs_the_network_that_training_does():
    leaves, model = leaves_of(depth_camera()[::9]), load_network("scaffold").eval()
    trained, descent = [], Descent(NETWORKS.scaffold, len(leaves))
    model.low.register_forward_pre_hook(lambda _, hidden: trained.append(hidden[0].numpy()))
    with torch.no_grad():
        model([leaves_of(voxels(4)), leaves], [100, len(leaves)])
    for occupancy, expected in zip(occupancies(leaves, depth_of(leaves)), trained, strict=True):
        level = descent.begin()
        for nodes in descent.batches():
            hidden = descent.hidden(nodes)
            assert np.array_equal(hidden, expected[-len(occupancy) :][nodes])
            level.reveal(nodes, occupancy[nodes])
            descent.bequeath(nodes, hidden, occupancy[nodes])
        descent.descend()


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 4, 16), (7, 136, 64), (6, 800, 40)])
def test_a_compiled_layer_is_exact_at_the_extremes(rows, inputs, outputs):
    rng = np.random.default_rng(0)
    x, weight = (rng.choice([-127, -1, 0, 90, 127], (count, inputs)).astype(np.int8) for count in (rows, outputs))
    x[0], weight[0], weight[1], bias = 127, 127, -127, rng.integers(-9999, 9999, outputs)
    layer, sums = Dense(weight, bias), x.astype(int) @ weight.T + bias
    assert np.array_equal(layer.sums(x), sums) and np.array_equal(layer.signed8(x), (sums + 64 >> 7).clip(-127, 127))


def test_neighbour_tables_match_a_search():
    leaves = leaves_of(voxels(6))
    cells = morton.deinterleave(leaves)
    index = {tuple(cell): i for i, cell in enumerate(cells)}
    expected = [[index.get(tuple(cell + offset - 1), len(cells)) for offset in np.ndindex(3, 3, 3)] for cell in cells]
    assert octree.leaves_of([leaves], NETWORKS.device)[0].neighbours.tolist() == expected


def test_integer_tables_follow_their_functions():
    assert np.abs(DECAY[:-1] - 2**24 * np.exp(-np.arange(1023) / 64)).max() <= 1
    chance = gaussian_weights()[16 * LOG_SCALES.index(0) + 4] / 2**24  # scale 1, mean 1/4
    value = np.arange(len(chance)) - BELOW
    assert chance @ value == pytest.approx(0.25, abs=0.01)
    assert chance @ (value - 0.25) ** 2 == pytest.approx(1 + 1 / 12, abs=0.02)


def test_a_processor_without_vector_extensions_writes_the_same_stream(tmp_path):
    np.save(tmp_path / "leaves.npy", leaves := leaves_of(depth_camera()))
    script = f"""
import sys, numpy
from pccodec.models import Networks
from pccodec.codecs.scaffold.stream import encode_scaffold
print(encode_scaffold(numpy.load(sys.argv[1]), {depth_of(leaves)}, {len(leaves)}, Networks()).data.hex())
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path / "leaves.npy"], env=plain, text=True)
    assert bytes.fromhex(said) == coded(leaves)
