"""Differentiable distances between two clouds [n, 3]."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from pccodec.models.exact import gpu_kernels
from pccodec.spatial.distances import nearest as by_tree
from pccodec.training.augment import any_rotation

_BLOCK = 256  # points that are matched exactly at a time


def _nearest_by_tree(points: Tensor, among: Tensor, count: int) -> Tensor:
    index = by_tree(points.detach().numpy(), among.detach().numpy(), count)[1]
    return torch.from_numpy(index).view(-1, count)


@torch.no_grad()
def _nearest_by_search(points: Tensor, among: Tensor, count: int) -> Tensor:
    # In float64, as cdist subtracts large squares from each other.
    blocks = points.double().split(max(2**26 // len(among), 1))
    return torch.cat([torch.cdist(block, among.double()).topk(count, largest=False).indices for block in blocks])


def nearest(points: Tensor, among: Tensor, count: int = 1) -> Tensor:
    """Indices [n, count], nearest first."""
    return (_nearest_by_tree if points.is_cpu else _nearest_by_search)(points, among, count)


@torch.no_grad()
def nearest_in_crop(points: Tensor, among: Tensor, crop: Tensor, other_than: Tensor | None = None) -> Tensor:
    """For clouds that are crops end to end, with equal numbers of points: each point's nearest in its own crop."""
    if kernels := gpu_kernels(points):
        return kernels.nearest_in_crop(points, among, crop, other_than)
    apart = crop[:, None] * 4.0 * float(points.abs().max() + among.abs().max() + 1)
    found = _nearest_by_tree((points.double() + apart).cpu(), (among.double() + apart).cpu(), 2).to(points.device)
    return found[:, 0] if other_than is None else torch.where(found[:, 0] == other_than, found[:, 1], found[:, 0])


def squared(points: Tensor, others: Tensor, index: Tensor) -> Tensor:
    return (points - others.index_select(0, index)).square().sum(1)


def chamfer(one: Tensor, other: Tensor) -> Tensor:
    """Squared distances to the nearest point, the two directions' means added."""
    there, back = (squared(a, b, nearest(a, b)[:, 0]).mean() for a, b in ((one, other), (other, one)))
    return there + back


def earth_movers(one: Tensor, other: Tensor) -> Tensor:
    """The mean distance between matched points of two equally large clouds. See `matching`."""
    match = matching(one.detach().cpu().numpy(), other.detach().cpu().numpy())
    return (squared(one, other, torch.from_numpy(match).to(one.device)) + 1e-12).sqrt().mean()


def matching(one: np.ndarray, other: np.ndarray, rounds: int = 4) -> np.ndarray:
    """For each point of `one`, a point of `other` of its own, at close to the least total distance.

    One exact assignment would take longer than the networks do. This solves blocks of nearby pairs exactly, and
    cuts the blocks differently in each round, so the total never rises.
    """
    rng, everything = np.random.default_rng(0), np.arange(len(one))
    axes = np.eye(3)[np.argsort(-one.std(0))]
    match = np.empty_like(everything)
    match[np.concatenate(_blocks(one, everything, axes))] = np.concatenate(_blocks(other, everything, axes))
    for _ in range(rounds):
        for block in _blocks(one + other[match], everything, axes):
            match[block] = match[block][linear_sum_assignment(cdist(one[block], other[match[block]]))[1]]
        axes = any_rotation(rng)
    return match


def _blocks(xyz: np.ndarray, rows: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
    if len(rows) <= _BLOCK:
        return [rows]
    halves = np.array_split(rows[np.argsort(xyz[rows] @ axes[0])], 2)
    return [block for half in halves for block in _blocks(xyz, half, np.roll(axes, -1, 0))]
