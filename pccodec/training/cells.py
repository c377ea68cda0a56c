"""The cell networks' objective: log error plus priced bits, on crops at random cell sides, qualities and prefixes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pccodec import morton
from pccodec.models.cells import CHANNELS, QUALITIES, Cells, density_class_of, spots_of
from pccodec.models.exact import ONE, UNIT, gather, rounded
from pccodec.models.octree import leaves_of
from pccodec.models.synthesis import CELL, CellModel, allot, kept_prefix
from pccodec.training.distances import nearest, squared
from pccodec.training.objective import Figures, Objective
from pccodec.training.samples import Samples, in_cells

# By quality: the fall in log error that one more bit a cell must buy, at 16 points a cell.
PRICES = {"scan": (0.23, 0.105, 0.04), "object": (0.23, 0.105, 0.04), "solid": (0.55, 0.17, 0.05)}
# D1 takes the worse direction, and this power comes close to that. Chamfer distance adds the two.
POWERS = {"scan": 6, "object": 1}
FIDELITY = 0.15  # the weight of following the input's density, against putting points where they lower the error
_FLOOR = 0.002  # of squared error in cell sides, so that a perfect plane cannot outweigh all else


class Crop(NamedTuple):
    kind: str
    offsets: np.ndarray  # of each point in its cell, from 0 to 1, cell after cell
    leaves: np.ndarray
    counts: np.ndarray
    lattice: int
    quality: int
    channels: int  # that are kept

    @property
    def density_class(self) -> int:
        return density_class_of(len(self.offsets), len(self.leaves))

    @property
    def price(self) -> float:
        """With fewer points a cell, finer cells buy less, so latents need not buy as much."""
        return PRICES[self.kind][self.quality] * (len(self.offsets) / len(self.leaves) / 16) ** 0.22


def gaussian_bits(value: Tensor, mean: Tensor, log_scale: Tensor) -> Tensor:
    distance, scale = (value - mean).abs(), log_scale.exp()
    mass = torch.special.ndtr((0.5 - distance) / scale) - torch.special.ndtr((-0.5 - distance) / scale)
    return -(mass + 1e-7).log2()


class CellsObjective(Objective[CellModel, Crop]):
    def draw(self, samples: Samples, rng: Generator) -> Crop:
        kind, lattice = samples.kind(rng, scan=0.68, solid=0.14, object=0.18), 0
        if kind == "solid":
            lattice = 2 if rng.random() < 0.25 else 4
            xyz = (samples.solid(900 * lattice**2, rng) + 0.5) / lattice
        elif kind == "object":
            xyz = in_cells(samples.object(rng, tumble=0.2), 2 ** rng.uniform(0.6, 5), rng)
        else:
            points_a_cell = 2 ** rng.uniform(0.2, 7.2)
            xyz = in_cells(samples.scan(int(1000 * points_a_cell**0.55), rng), points_a_cell, rng)
        keys, order = morton.sort(morton.interleave(xyz))
        leaves, counts = morton.runs(keys)
        bare = 0.55 if len(xyz) < 3.5 * len(leaves) else 0.25 if lattice else 0.1  # where the codec sends no latents
        channels = rng.choice([0, int(rng.integers(1, 4)), CHANNELS], p=[bare, 0.12, 0.88 - bare])
        channels = channels if self.settings.random_prefixes else CHANNELS
        offsets = (xyz - np.floor(xyz)).astype(np.float32)[order]
        return Crop(kind, offsets, leaves, counts, lattice, int(rng.integers(QUALITIES)), int(channels))

    def measure(self, batch: list[Crop], maturity: float) -> Figures:
        batch = sorted(batch, key=lambda crop: crop.lattice)
        leaves, sizes = leaves_of([crop.leaves for crop in batch], self.device), [len(crop.leaves) for crop in batch]
        cells = Cells.joined([Cells.of(own, x.density_class, x.quality, x.lattice) for own, x in zip(leaves, batch)])
        with self.autocast():
            features, bits = self._through_latents(batch, cells, noisy=maturity < 0.25)
            errors = self._errors(batch, features.split(sizes), [self._tensor(own.corner.T) for own in leaves])
        emphasis = bits.new_tensor(self.settings.entropy_weights(CHANNELS, stride=32)) * min(10 * maturity, 1)
        figures = defaultdict(list)
        for crop, (log_error, misplacement), spent in zip(batch, errors, bits.split(sizes)):
            rate = crop.price * spent.mean(0) @ emphasis
            figures["loss"].append(log_error + rate + misplacement)
            figures[f"{crop.kind} log error"].append(log_error)
            figures["bits a cell"].append(spent.sum(1).mean())
        return {name: torch.stack(values) for name, values in figures.items()}

    def _tensor(self, *arrays: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self.device)

    def _through_latents(self, batch: list[Crop], cells: Cells, noisy: bool) -> tuple[Tensor, Tensor]:
        """The synthesis' features and the latents' bits. Noise stands in for rounding in the bits, as in the paper."""
        model, spots = self.model, spots_of(self._tensor(*(crop.offsets for crop in batch)))
        kept = self._tensor(*(kept_prefix(len(crop.leaves), crop.channels * len(crop.leaves)) for crop in batch))
        latents = model.analysis(spots, self._tensor(*(crop.counts for crop in batch)), cells)
        whole = rounded(latents)
        dithered = latents + torch.rand_like(latents) - 0.5 if model.training else whole
        known = whole.detach().to(torch.int8)
        gaussians = torch.stack([model.prior(known, cells.context, channel) for channel in range(CHANNELS)], 2)
        bits = gaussian_bits(dithered, *(gaussians.float() / ONE).unbind(1)) * kept
        return model.synthesis.features(dithered if noisy else whole, kept, cells), bits

    def _errors(
        self, batch: list[Crop], features: Sequence[Tensor], corners: Sequence[Tensor]
    ) -> list[tuple[Tensor, Tensor]]:
        """Each crop's log error and the cost of its densities. Solid crops must come last."""
        synthesis = self.model.synthesis
        errors: list[tuple[Tensor, Tensor]] = []
        if folded := [crop for crop in batch if not crop.lattice]:
            together = torch.cat(list(features[: len(folded)]))
            densities = synthesis.log_density(together).float().split([len(crop.leaves) for crop in folded])
            seats = [allot(d.detach().long().cpu().numpy(), len(crop.offsets)) for d, crop in zip(densities, folded)]
            offsets = synthesis(together, np.concatenate(seats)).float() / CELL + 0.5
            made = offsets.split([len(crop.offsets) for crop in folded])
            errors += map(self._point_error, folded, corners, densities, seats, made)
        for crop, own in zip(batch[len(folded) :], features[len(folded) :]):
            log_error = _voxel_error(crop, synthesis.voxel_logits(own, crop.lattice).float() / UNIT)
            errors.append((log_error, torch.zeros_like(log_error)))
        return errors

    def _point_error(
        self, crop: Crop, corner: Tensor, log_density: Tensor, allotted: np.ndarray, made: Tensor
    ) -> tuple[Tensor, Tensor]:
        counts, seats, power = self._tensor(crop.counts), self._tensor(allotted), POWERS[crop.kind]
        owner = torch.repeat_interleave(seats, output_size=len(made))
        original = self._tensor(crop.offsets) + corner.repeat_interleave(counts, 0, output_size=len(made))
        decoded = made + gather(corner, owner)
        first, second = nearest(original, decoded, 2).unbind(1)
        there, back = squared(original, decoded, first), squared(decoded, original, nearest(decoded, original)[:, 0])
        both = torch.stack([there.mean(), back.mean()]) + _FLOOR
        log_density, spare = log_density / ONE, len(made) - len(counts)
        misfit = F.kl_div(log_density.log_softmax(0), (counts - 1) / max(spare, 1), reduction="sum")

        # Counts are integers, so the error has no gradient by density. Estimate it: one more point in a cell strays
        # as far as the cell's others do, and covers the input about half as well as one of them.
        with torch.no_grad():
            stray = torch.zeros_like(log_density).index_add_(0, owner, back)
            cover = torch.stack([there, (squared(original, decoded, second) - there) / 2], 1)
            cover = cover.new_zeros(len(seats), 2).index_add_(0, owner[first], cover).amin(1)
            pull = (power * both.log()).softmax(0) / both
            slope = (pull[1] * stray / seats - pull[0] * cover / (seats + 1)) * spare / len(made)
        steering = (slope * log_density.softmax(0)).sum()
        log_error = (power * both.log()).logsumexp(0) / power
        return log_error + steering - steering.detach(), FIDELITY * (misfit + 0.01 * log_density.square().mean())


def _voxel_error(crop: Crop, logits: Tensor) -> Tensor:
    """The log of the cross entropy a point."""
    voxel = (crop.offsets * crop.lattice).astype(int) @ crop.lattice ** np.arange(2, -1, -1)
    truth = np.zeros(logits.shape, np.float32)
    truth[np.repeat(np.arange(len(truth)), crop.counts), voxel] = 1
    nats = F.binary_cross_entropy_with_logits(logits, torch.from_numpy(truth).to(logits.device), reduction="sum")
    return (nats / len(voxel) + 0.01).log()
