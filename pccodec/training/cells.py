"""The cells network's objective: log error plus lambda times bits, at random qualities and prefixes.

No shape here depends on a value, and nothing is read back from the device, so a GPU can replay a step as one graph.
"""

import math

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from pccodec.models.analysis import spots_of
from pccodec.models.bits import latent_bits, soft_bits, softly_rounded
from pccodec.models.cells import CHANNELS, QUALITIES, Cells
from pccodec.models.exact import ONE, UNIT, rounded
from pccodec.models.synthesis import CellModel
from pccodec.training import crops
from pccodec.training.crops import OBJECT, PADDING, SCAN, SOLID, Crop, CropBatch
from pccodec.training.distortion import Membership, point_error, voxel_error
from pccodec.training.objective import Figures, Objective
from pccodec.training.samples import Samples

# The fall in log error that one more bit a cell must buy at the lowest quality and 16 points a cell, and its ratio from
# one quality to the next.
LAMBDA, LAMBDA_STEP = 0.24, 0.42
SOLID_LAMBDA, SOLID_LAMBDA_STEP = 0.55, 0.3
_HEAT = 0.25  # of the soft rounding with which the analysis learns alone
_REAL_PRIOR = 0.02  # the weight of the bits of rounded latents, which train the Gaussians that coders use


class CellsObjective(Objective[CellModel, Crop]):
    replayable = True

    def draw(self, samples: Samples, rng: Generator) -> Crop:
        return crops.draw_crop(samples, rng)

    def collate(self, examples: list[Crop], fixed_size: bool) -> CropBatch:
        return crops.joined(crops.padded(examples) if fixed_size else examples)

    def measure(self, batch: CropBatch, maturity: Tensor) -> Figures:
        layout, model = Membership.of(batch), self.model
        points_a_cell, solid = layout.points / layout.cells, batch.kind == SOLID
        quality, channels = self._choices(points_a_cell, solid)
        one_hot = layout.to_cells(quality)[:, None] == torch.arange(QUALITIES, device=self.device)
        cells = Cells(batch.neighbours, torch.cat([batch.context, one_hot.to(torch.int8) * ONE], 1), batch.odd)
        kept = _kept(layout, channels)
        latents = self._latents(layout, cells)
        with self.autocast():
            seen, *each_bits = self._quantised(latents, cells, maturity)
        real_bits, noisy_bits = (layout.by_crop(bits * kept) / layout.cells[:, None] for bits in each_bits)
        figures = {"bits a cell": real_bits.sum(1)}
        if self.settings.prior_only:  # the noisy Gaussians keep up, so that a later run can train the whole
            loss = real_bits.sum(1) + 0.2 * (noisy_bits - noisy_bits.detach()).sum(1)
            return {"loss": loss * (batch.kind != PADDING)}

        with self.autocast():
            features = model.synthesis.features(seen, kept, cells)
            log_error, misallocation = point_error(model.synthesis, features, layout)
            logits = model.synthesis.voxel_logits(features).float() / UNIT
        log_error = torch.where(solid, voxel_error(logits, layout), log_error)
        lambdas = torch.where(solid, SOLID_LAMBDA * SOLID_LAMBDA_STEP**quality, LAMBDA * LAMBDA_STEP**quality)
        # With fewer points a cell, finer cells buy less, so latents need not buy as much.
        lambdas = lambdas * (points_a_cell / 16) ** 0.22 * (0.05 + 5 * maturity).clamp(max=1)  # dear ones never wake
        weights = self.settings.entropy_weights(CHANNELS, stride=32)
        rate = lambdas * sum(weight * bits for weight, bits in zip(weights, noisy_bits.T))
        loss = log_error + rate + misallocation * ~solid + _REAL_PRIOR * (real_bits - real_bits.detach()).sum(1)
        for name, kind in (("scan", SCAN), ("object", OBJECT), ("solid", SOLID)):
            figures[f"{name} log error"] = torch.where(batch.kind == kind, log_error, math.nan)
        return {"loss": loss * (batch.kind != PADDING), **figures}

    def _quantised(self, latents: Tensor, cells: Cells, maturity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What synthesis sees, the bits that a coder would take, and the bits whose gradient the analysis follows."""
        whole, training = rounded(latents), self.model.training
        if self.settings.analysis_only:  # with the loss that `best` lowers, so that it learns to give such latents
            noise = torch.rand_like(latents).logit(1e-6)
            low, up = softly_rounded(latents, _HEAT, noise) if training else (whole, 0 * whole)
            bits = soft_bits(low, up, self.model.prior(low + up, cells)[0])
            return low + up, bits.detach(), bits
        noisy = latents + torch.rand_like(latents) - 0.5 if training else whole
        real_prior, noisy_prior = self.model.prior(whole, cells)
        seen = torch.where(maturity < 0.3, noisy, whole)
        return seen, latent_bits(whole.detach(), real_prior), latent_bits(noisy, noisy_prior)

    def _latents(self, layout: Membership, cells: Cells) -> Tensor:
        analysis, counts, spots = self.model.analysis, layout.batch.counts, spots_of(layout.batch.offsets.float())
        if self.settings.prior_only and spots.is_cpu:  # as an encoder runs it, which is several times as fast
            if analysis.training:
                analysis.eval()
            with torch.no_grad():
                return analysis(analysis.pooled(spots, counts), counts, cells)
        with self.autocast():  # the gradient of `pooled` would make a GPU wait for the host
            return analysis(layout.by_cell(F.embedding(spots, analysis.frozen)), counts, cells)

    def _choices(self, points_a_cell: Tensor, solid: Tensor) -> tuple[Tensor, Tensor]:
        """Each crop's quality, and the channels that it keeps, the last maybe in part. With none, the quality is 0."""
        quality, chance, cut = torch.rand(3, len(solid), device=self.device)
        bare = torch.where(points_a_cell < 2.5, 0.5, torch.where(solid | (points_a_cell < 5), 0.2, 0.08))
        channels = torch.where(chance < bare, 0, torch.where(chance < bare + 0.12, cut * (CHANNELS - 1), CHANNELS))
        if self.settings.prior_only or self.settings.analysis_only or not self.settings.random_prefixes:
            channels = torch.full_like(channels, CHANNELS)
        return (quality * QUALITIES).long() * (channels > 0), channels


def _kept(layout: Membership, channels: Tensor) -> Tensor:
    """Nearly as `Cells.kept`, for all crops at once."""
    odd, first = layout.batch.odd, layout.to_cells(layout.cells.cumsum(0) - layout.cells)
    along = (torch.arange(len(odd), device=odd.device) - first) / layout.to_cells(layout.cells)
    return torch.arange(CHANNELS, device=odd.device) < (layout.to_cells(channels) - (odd + along) / 2)[:, None]
