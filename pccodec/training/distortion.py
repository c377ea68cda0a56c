"""The errors of a batch of crops, as the cells network decodes them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pccodec.models.exact import ONE, gather
from pccodec.models.folding import CELL, Folding
from pccodec.training.crops import OBJECT, CropBatch
from pccodec.training.distances import nearest_in_crop, squared

_POWER = 6  # D1 takes the worse direction, and this power comes close to that. Objects add the two, as Chamfer does.
FIDELITY = 0.15  # the weight of following the input's density, against putting points where they lower the error
_FLOOR = 0.002  # of squared error in cell sides, so that a perfect plane cannot outweigh all else


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, *values.shape[1:]).index_add(0, group, values)


def _owners(counts: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """Each point's cell, and its rank there."""
    ends, index = counts.cumsum(0), torch.arange(points, device=counts.device)
    owner = torch.searchsorted(ends, index, right=True)
    return owner, index - gather(ends - counts, owner)


class Membership(NamedTuple):
    """Which points are in which cells, and which cells in which crops."""

    batch: CropBatch
    cell: Tensor  # of each point
    cells: Tensor  # of each crop, as floats
    points: Tensor

    @classmethod
    def of(cls, batch: CropBatch) -> "Membership":
        counts = batch.counts.float()
        totals = (_sums(x, batch.crop, len(batch.kind)) for x in (torch.ones_like(counts), counts))
        return cls(batch, _owners(batch.counts, len(batch.offsets))[0], *totals)

    def by_cell(self, values: Tensor, cell: Tensor | None = None) -> Tensor:
        return _sums(values, self.cell if cell is None else cell, len(self.batch.crop))

    def by_crop(self, values: Tensor) -> Tensor:
        return _sums(values, self.batch.crop, len(self.cells))

    def to_cells(self, values: Tensor) -> Tensor:
        return gather(values, self.batch.crop)


def _allocated(share: Tensor, layout: Membership) -> Tensor:
    """As the codec's `allocate_points`, for all crops at once."""
    share = share.detach().double()
    spare = share * layout.to_cells((layout.points - layout.cells) / layout.by_crop(share))
    return 1 + F.pad(spare.cumsum(0).round().long(), (1, 0)).diff()


def point_error(folding: Folding, features: Tensor, layout: Membership) -> tuple[Tensor, Tensor]:
    """Each crop's log error, and the cost of its densities."""
    batch, spare = layout.batch, layout.points - layout.cells
    log_density = folding.log_density(features).float() / ONE
    log_share = log_density - layout.to_cells(layout.by_crop(log_density.exp()).log())
    counts = _allocated(log_share.exp(), layout)
    cell, rank = _owners(counts, len(batch.offsets))
    offsets = folding.folded(features, cell, folding.grid(rank, gather(counts, cell))).float() / CELL + 0.5
    original, decoded = batch.offsets.float() + gather(batch.corner, layout.cell), offsets + gather(batch.corner, cell)

    crop = gather(batch.crop, cell)
    first = nearest_in_crop(original, decoded, crop)
    there, back = (
        squared(original, decoded, first),
        squared(decoded, original, nearest_in_crop(decoded, original, crop)),
    )
    stray = layout.by_cell(back, cell)
    both = torch.stack([layout.by_crop(layout.by_cell(there)), layout.by_crop(stray)]) / layout.points + _FLOOR
    power = torch.where(batch.kind == OBJECT, 1, _POWER)
    log_error = (power * both.log()).logsumexp(0) / power

    # Counts are integers, so the error has no gradient by density. Estimate it: one more point in a cell strays
    # as far as the cell's others do, and covers the input about half as well as one of them.
    with torch.no_grad():
        second = squared(original, decoded, nearest_in_crop(original, decoded, crop, other_than=first))
        cover = layout.by_cell(torch.stack([there, (second - there) / 2], 1), gather(cell, first)).amin(1)
        pull = layout.to_cells(((power * both.log()).softmax(0) / both * spare / layout.points).T)
        slope = pull[:, 1] * stray / counts - pull[:, 0] * cover / (counts + 1)
    steering = layout.by_crop(slope * log_share.exp())

    true_share = (batch.counts - 1) / layout.to_cells(spare.clamp(min=1))
    misfit = layout.by_crop(torch.xlogy(true_share, true_share) - true_share * log_share)
    drift = layout.by_crop(log_density.square()) / layout.cells
    return log_error + steering - steering.detach(), FIDELITY * (misfit + 0.01 * drift)


def voxel_error(logits: Tensor, layout: Membership) -> Tensor:
    """The log of each solid crop's cross entropy a point."""
    batch, lattice = layout.batch, layout.to_cells(layout.batch.lattice)[:, None]
    side = gather(lattice, layout.cell)
    x, y, z = (batch.offsets * side).long().split(1, 1)
    voxel = (x * side + y) * side + z + 8 * (side == 4)
    truth = torch.zeros_like(logits).view(-1).index_fill_(0, layout.cell * logits.shape[1] + voxel[:, 0], 1)
    nats = F.binary_cross_entropy_with_logits(logits, truth.view_as(logits), reduction="none")
    counted = (torch.arange(logits.shape[1], device=logits.device) < 8) == (lattice == 2)
    return (layout.by_crop((nats * counted).sum(1)) / layout.points + 0.01).log()
