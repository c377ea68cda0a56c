"""The distances and rates that training lowers, and that training mode computes what the codec does."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pccodec.models.bits import gaussian_bits
from pccodec.models.storage import load_network
from pccodec.training import distances
from pccodec.training.loop import OBJECTIVES
from pccodec.training.samples import Item, Samples
from pccodec.training.settings import Settings
from pccodec.training.shape import logistic_bits
from pccodec.training.stepping import seeded


def sphere(count, seed):
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    return xyz / np.linalg.norm(xyz, axis=1, keepdims=True)


def test_chamfer_adds_the_two_directions():
    one, other = torch.tensor([[0.0, 0, 0]]), torch.tensor([[1.0, 0, 0], [0, 3, 0]])
    assert distances.chamfer(one, other) == 1 + (1 + 9) / 2


def test_the_search_that_gpus_use_agrees_with_the_tree():
    one, other = (torch.from_numpy(sphere(500, seed) + 300).float() for seed in (0, 1))
    assert torch.equal(distances._nearest_by_search(one, other, 2), distances.nearest(one, other, 2))


@pytest.mark.parametrize(("count", "excess"), [(200, 1e-6), (1024, 0.1)])
def test_the_earth_movers_distance_is_close_above_the_exact_one(count, excess):
    one, other = sphere(count, 0), sphere(count, 1) * [1, 0.9, 1]
    cost = cdist(one, other)
    exact = cost[linear_sum_assignment(cost)].mean()
    assert sorted(distances.matching(one, other)) == list(range(count))
    assert exact - 1e-9 <= distances.earth_movers(torch.from_numpy(one), torch.from_numpy(other)) < exact * (1 + excess)


def test_both_priors_are_distributions():
    values = torch.arange(-60.0, 61)
    assert (2 ** -gaussian_bits(values, torch.tensor(0.3), torch.tensor(1.0))).sum() == pytest.approx(1, abs=1e-3)
    prior = torch.tensor([[[0.0, 1, 2]], [[-1, 0, 1]], [[-1, -2, 0]]])
    bits = logistic_bits(prior, values[:, None] / 4, torch.full_like(values, 1 / 4))
    assert (2**-bits).sum() == pytest.approx(1, abs=1e-3)


def test_entropy_weights_follow_the_paper():
    weights = Settings("shape", entropy_a=30, entropy_b=0.01).entropy_weights(101)
    assert [weights[0], weights[100]] == pytest.approx([2, 2 / np.e])


@pytest.mark.parametrize(("network", "figure"), [("cells", "scan log error"), ("scaffold", "bits a cell")])
def test_training_mode_computes_what_the_codec_does(network, figure):
    objective = OBJECTIVES[network](load_network(network), Settings(network, batch=2))
    batch = objective.batch(Samples([Item("", sphere(11_000, 0))]), np.random.default_rng(0))

    def measured(training):
        objective.model.train(training)
        with seeded(objective.device, 0), torch.set_grad_enabled(training):
            return objective.measure(batch, maturity=torch.ones(()))[figure].tolist()

    assert measured(False) == pytest.approx(measured(True), rel=0.02)


def test_a_padded_batch_has_a_fixed_size_and_the_same_errors():
    objective = OBJECTIVES["cells"](load_network("cells").eval(), Settings("cells", batch=2, random_prefixes=False))
    samples, sizes = Samples([Item("", sphere(3000, 0))]), set()
    for seed in range(2):
        figures = []
        for fixed_size in (False, True):
            with seeded(objective.device, seed) as rng, torch.no_grad():
                batch = objective.batch(samples, rng, fixed_size)
                figures.append(objective.measure(batch, maturity=torch.ones(()))["loss"].tolist())
        assert figures[1] == pytest.approx([*figures[0], 0], abs=1e-3)
        sizes.add(tuple(tensor.shape for tensor in batch))
    assert len(sizes) == 1
