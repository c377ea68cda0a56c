"""Triton kernels for the two steps that would otherwise take most of a GPU's time. Triton comes with CUDA's torch."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 64


@triton.jit(do_not_specialize=["count"])
def _nearest(  # type: ignore[no-untyped-def]
    points, among, crop, boxes, among_boxes, first, last, other_than, found, count, BLOCK: tl.constexpr
):
    """A block of points searches its crops' blocks, outwards from its own, and skips those that are too far off."""
    own, lane = tl.program_id(0), tl.arange(0, BLOCK)
    rows = tl.minimum(own * BLOCK + lane, count - 1)
    x, y, z = tl.load(points + 3 * rows), tl.load(points + 3 * rows + 1), tl.load(points + 3 * rows + 2)
    own_crop, barred = tl.load(crop + rows), tl.load(other_than + rows)
    axis = tl.arange(0, 4)
    low, high = tl.load(boxes + 8 * own + axis), tl.load(boxes + 8 * own + 4 + axis)
    start, stop = tl.load(first + own), tl.load(last + own)
    best, where = tl.full([BLOCK], 1e30, tl.float32), rows
    worst = tl.max(best)
    for step in range(2 * tl.maximum(own - start, stop - own) + 1):
        block = own + (step + 1) // 2 * (step % 2 * 2 - 1)
        if (block >= start) & (block <= stop):
            below, above = tl.load(among_boxes + 8 * block + axis), tl.load(among_boxes + 8 * block + 4 + axis)
            gap = tl.maximum(tl.maximum(below - high, low - above), 0.0)
            if tl.sum(gap * gap) < worst:
                others = tl.minimum(block * BLOCK + lane, count - 1)
                dx = x[:, None] - tl.load(among + 3 * others)[None, :]
                dy = y[:, None] - tl.load(among + 3 * others + 1)[None, :]
                dz = z[:, None] - tl.load(among + 3 * others + 2)[None, :]
                allowed = (own_crop[:, None] == tl.load(crop + others)[None, :]) & (barred[:, None] != others[None, :])
                distance, at = tl.min(tl.where(allowed, dx * dx + dy * dy + dz * dz, 1e30), 1, return_indices=True)
                where = tl.where(distance < best, block * BLOCK + at, where)
                best = tl.minimum(best, distance)
                worst = tl.max(best)
    tl.store(found + rows, where)


def nearest_in_crop(points: Tensor, among: Tensor, crop: Tensor, other_than: Tensor | None) -> Tensor:
    count, crop = len(points), crop.int()
    rows = torch.arange(-(-count // _BLOCK) * _BLOCK, device=points.device).clamp(max=count - 1).view(-1, _BLOCK)

    def boxes(xyz: Tensor) -> Tensor:
        return torch.nn.functional.pad(torch.stack(xyz[rows].aminmax(dim=1), 1), (0, 1))

    first = torch.searchsorted(crop, crop[rows[:, 0]], out_int32=True) // _BLOCK
    last = (torch.searchsorted(crop, crop[rows[:, -1]], right=True, out_int32=True) - 1) // _BLOCK
    barred, found = torch.full_like(crop, -1) if other_than is None else other_than.int(), torch.empty_like(crop)
    clouds = points.contiguous(), among.contiguous()
    _nearest[(len(rows),)](*clouds, crop, *map(boxes, clouds), first, last, barred, found, count, _BLOCK, num_warps=4)
    return found.long()


@triton.jit(do_not_specialize=["count"])
def _gather(x, neighbours, out, count, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    inside = at < count.to(tl.int64) * 27 * WIDTH
    source = tl.load(neighbours + at // WIDTH, inside, 0)
    tl.store(out + at, tl.load(x + source * WIDTH + at % WIDTH, inside, 0.0), inside)


@triton.jit(do_not_specialize=["count"])
def _gather_back(grad, neighbours, out, count, STRIDE: tl.constexpr, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * 256 + tl.arange(0, 256)
    inside, total = at < count * WIDTH, tl.zeros([256], tl.float32)
    for slot in tl.static_range(27):
        source = tl.load(neighbours + at // WIDTH * 27 + 26 - slot, inside, 0).to(tl.int64)
        total += tl.load(grad + source * STRIDE + slot * WIDTH + at % WIDTH, inside & (source < count), 0.0)
    tl.store(out + at, total, inside)


class Around(torch.autograd.Function):
    """As `models.exact.around`. Torch's own gather takes ten times as long on rows this short."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, neighbours: Tensor) -> Tensor:
        ctx.save_for_backward(neighbours := neighbours.contiguous())
        out = x.new_empty(len(neighbours), 27 * x.shape[1])
        _gather[(out.numel() // 1024 + 1,)](x.contiguous(), neighbours, out, len(neighbours), x.shape[1])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        grad, count, width = grad if grad.stride(1) == 1 else grad.contiguous(), len(grad), grad.shape[1] // 27
        out = grad.new_zeros(count + 1, width)
        _gather_back[(count * width // 256 + 1,)](grad, *ctx.saved_tensors, out, count, grad.stride(0), width)
        return out, None
