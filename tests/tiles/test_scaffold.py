import numpy as np
import pytest
from support.clouds import depth_camera, voxels

from pccodec import morton
from pccodec.entropy.coder import Decoder, Encoder
from pccodec.entropy.tables import BELOW, DECAY, LOG_SCALES, gaussian_weights
from pccodec.models import Networks, octree
from pccodec.models.octree import depth_of
from pccodec.tiles.scaffold import stream as scaffold
from pccodec.tiles.scaffold.stream import Scaffolding

NETWORKS = Networks()


def leaves_of(cells):
    return np.unique(morton.interleave((cells - cells.min(0)).astype(int)))


def coded(leaves):
    encoder = Encoder()
    list(scaffold.code_levels(Scaffolding(encoder, depth_of(leaves), len(leaves), leaves), NETWORKS))
    return encoder.finish()


@pytest.mark.parametrize("cells", [voxels(25), depth_camera(), np.array([[0, 0, 0], [2**21 - 1, 5, 2**20]])])
def test_every_cell_comes_back(cells):
    leaves = leaves_of(cells)
    *_, last = scaffold.code_levels(Scaffolding(Decoder(coded(leaves)), depth_of(leaves), len(leaves)), NETWORKS)
    assert np.array_equal(last, leaves)


def test_the_stream_is_no_longer_than_the_network_predicts():
    leaves = leaves_of(voxels(25))
    with NETWORKS.running():
        ideal = float(NETWORKS.scaffold([leaves], [len(leaves)])[0].sum())
    assert 8 * len(coded(leaves)) < 1.02 * ideal < 1.5 * len(leaves)


def test_masks_halve_the_cost_of_a_depth_camera(monkeypatch):
    leaves = leaves_of(depth_camera())
    masked = len(coded(leaves))
    monkeypatch.setattr(scaffold, "FEWEST_NODES", 1 << 30)
    assert masked < 0.5 * len(coded(leaves))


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
