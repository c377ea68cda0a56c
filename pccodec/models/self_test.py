"""Whether a GPU decodes what the CPU does. Its float units stand in for integer ones, and no one can test every GPU."""

from functools import cache
from typing import cast

import numpy as np
import torch

from pccodec.format.header import NEWEST_WEIGHT_SET
from pccodec.models.cells import CHANNELS, LARGEST_LATENT, Cells
from pccodec.models.octree import Level
from pccodec.models.storage import shared_network
from pccodec.models.synthesis import CellModel
from pccodec.models.threads import exact_inference

_CELLS = 1500  # of the 4,096 in a small cube, so that they have many kinds of neighbourhood


@cache
def matches_the_cpu(device: torch.device) -> bool:
    return all(map(np.array_equal, _synthesis(device), _synthesis(torch.device("cpu"))))


def _synthesis(device: torch.device) -> list[np.ndarray]:
    """Made-up cells and latents, through every layer that places points or voxels."""
    rng = np.random.default_rng(0)
    keys, counts = np.sort(rng.choice(1 << 12, _CELLS, replace=False)), rng.integers(1, 20, _CELLS)
    latents = rng.laplace(0, 4, (_CELLS, CHANNELS)).clip(-LARGEST_LATENT, LARGEST_LATENT).astype(np.int8)
    network = cast(CellModel, shared_network("cells", device, None, None, NEWEST_WEIGHT_SET)).synthesis
    with exact_inference(device):
        cells = Cells.of(Level.of(keys).leaves(device), density_class=6, quality=1, lattice=0)
        features = network.features(torch.from_numpy(latents).to(device), cells.kept(latents.size), cells)
        outputs = features, network.log_density(features), network.voxel_logits(features), network(features, counts)
        return [output.cpu().numpy() for output in outputs]
