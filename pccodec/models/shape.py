"""One ordered latent vector for a whole object (Al Muzaddid and Beksi, ICRA 2022).

Input is `POINTS` points in the unit sphere, in farthest-point order, so that its first 512 and first 128
are the keypoints of the two set abstraction layers.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pccodec.models.farthest import farthest_points

POINTS, PATCH_POINTS = 2048, 16
LARGEST_SYMBOL = 63  # of a latent over its step


class Layout(NamedTuple):
    """The sizes of a network. The defaults are the bundled one's."""

    latents: int = 256
    neighbours: tuple[int, int] = (16, 16)  # of a keypoint, in the fine and the coarse layer
    radii: tuple[float, float] = (math.inf, math.inf)
    fine: tuple[int, int] = (32, 64)
    coarse: tuple[int, int] = (128, 224)
    whole: tuple[int, int] = (384, 512)
    every: tuple[int, int] = (128, 256)
    octaves: int = 4
    pools_means: bool = True  # as well as maxima
    compress: int = 768
    expand: tuple[int, ...] = (768, 512, 512)
    dense_points: int = 0  # placed by one dense layer; the rest come in patches
    width: int = 192
    blocks: int = 4  # of attention between patches; with none, a transposed convolution makes their features


PAPER = Layout(
    latents=1024,
    neighbours=(32, 64),
    radii=(0.2, 0.4),
    fine=(128, 256),
    coarse=(256, 512),
    whole=(512, 512),
    every=(256, 512),
    octaves=6,
    pools_means=False,
    compress=1024,
    expand=(512, 512, 1024),
    dense_points=1024,
    width=64,
    blocks=0,
)


def _mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for wide_in, wide_out in pairwise(widths):
        layers += [nn.Linear(wide_in, wide_out), nn.GELU()]
    return nn.Sequential(*layers[:-1])


def _waves(xyz: Tensor, octaves: int) -> Tensor:
    """8 + 6 * octaves features."""
    angle = (xyz[..., None] * xyz.new_tensor([2 << octave for octave in range(octaves)])).flatten(-2)
    return torch.cat([xyz * 2, angle.sin(), angle.cos(), torch.ones_like(angle[..., :5])], -1)


def _normal(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def _pick(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.flatten(1)[..., None].expand(-1, -1, x.shape[2])).view(*index.shape, -1)


def _nearest(xyz: Tensor, keys: int, among: int, count: int, radius: float) -> Tensor:
    """The keypoint itself stands in for neighbours beyond the radius."""
    distance, index = torch.cdist(xyz[:, :keys], xyz[:, :among]).topk(count, largest=False, sorted=False)
    return index.where(distance <= radius, torch.arange(keys, device=xyz.device)[:, None])


def farthest_first(xyz: Tensor, keys: int = 512) -> Tensor:
    """Reorder centred clouds [batch, n, 3] so that they start with a farthest-point sample."""
    ranks = np.tile(np.arange(keys, keys + xyz.shape[1]), (len(xyz), 1))
    for rank, cloud in zip(ranks, xyz.detach().float().cpu().numpy()):
        np.minimum.at(rank, farthest_points(cloud, keys), np.arange(keys))
    return _pick(xyz, torch.from_numpy(ranks.argsort(1)).to(xyz.device))


class ShapeEncoder(nn.Module):
    """Two branches: set abstraction around keypoints, and a PointNet over every point."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, waves = layout, 8 + 6 * layout.octaves
        pooled = (layout.whole[-1] + layout.every[-1]) * (1 + layout.pools_means)
        self.fine = _mlp(8, *layout.fine)
        self.lift = nn.Sequential(nn.LayerNorm(layout.fine[-1]), nn.Linear(layout.fine[-1], layout.coarse[0]))
        self.relative = nn.Linear(8, layout.coarse[0])
        self.coarse = nn.Sequential(nn.GELU(), nn.Linear(*layout.coarse))
        placed = layout.coarse[-1] + waves
        self.whole = nn.Sequential(nn.LayerNorm(placed), _mlp(placed, *layout.whole))
        self.every = _mlp(waves, *layout.every)
        self.compress = nn.Sequential(nn.LayerNorm(pooled), _mlp(pooled, layout.compress, layout.latents))

    def forward(self, xyz: Tensor) -> Tensor:
        layout = self.layout
        fine = _nearest(xyz, 512, POINTS, layout.neighbours[0], layout.radii[0])
        coarse = _nearest(xyz, 128, 512, layout.neighbours[1], layout.radii[1])
        x = self.fine(F.pad((_pick(xyz, fine) - xyz[:, :512, None]) * 16, (0, 5))).amax(2)
        offset = F.pad((_pick(xyz, coarse) - xyz[:, :128, None]) * 8, (0, 5))
        x = self.coarse(_pick(self.lift(x), coarse) + self.relative(offset)).amax(2)
        waves = _waves(xyz, layout.octaves)
        local, every = self.whole(torch.cat([x, waves[:, :128]], 2)), self.every(waves)
        return self.compress(torch.cat([*self._pooled(local), *self._pooled(every)], 1))

    def _pooled(self, x: Tensor) -> list[Tensor]:
        return [x.amax(1), 4 * x.mean(1)] if self.layout.pools_means else [x.amax(1)]


class _ShapeBlock(nn.Module):
    def __init__(self, shape_width: int, width: int) -> None:
        super().__init__()
        self.steer = nn.Linear(shape_width, 2 * width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = _mlp(width, 3 * width, width)

    def forward(self, x: Tensor, shape: Tensor) -> Tensor:
        gain, shift = self.steer(shape)[:, None].chunk(2, 2)
        x = x + self.feed(_normal(x) * (1 + gain) + shift)
        q, k, v = self.qkv(_normal(x)).unflatten(2, (3, 6, -1)).permute(2, 0, 3, 1, 4)
        return x + self.merge(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class ShapeDecoder(nn.Module):
    """Two branches: one places patches and the other spreads points around each. A dense layer may add more."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        patches, shape_width, width = (POINTS - layout.dense_points) // PATCH_POINTS, layout.expand[-1], layout.width
        self.expand = _mlp(layout.latents + 8, *layout.expand)
        self.tokens = nn.Parameter(torch.empty(patches, width).uniform_(-1.7, 1.7))
        self.blocks = nn.ModuleList(_ShapeBlock(shape_width, width) for _ in range(layout.blocks))
        # On an input of length one, a transposed convolution is a dense layer.
        self.unfold = None if layout.blocks else nn.Linear(shape_width, patches * width)
        self.dense = nn.Linear(shape_width, 3 * layout.dense_points) if layout.dense_points else None
        self.centres = nn.Linear(width, 3)
        self.spread = _mlp(width, 2 * width, 3 * PATCH_POINTS)

    def forward(self, latent: Tensor, step: Tensor, prefix: Tensor) -> tuple[Tensor, Tensor]:
        """Points, patch after patch, and the patches' centres. Latents past the prefix must be zero."""
        setting = torch.stack([step.log(), (prefix / latent.shape[1]).log() / 2], 1)
        shape = _normal(self.expand(torch.cat([latent, F.pad(setting, (0, 6))], 1)))
        x = self.tokens.expand(len(latent), -1, -1)
        if self.unfold is not None:
            x = x + self.unfold(shape).view_as(x)
        for block in self.blocks:
            x = block(x, shape)
        x = _normal(x)
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 is too coarse for positions
            centres = self.centres(x.to(self.tokens.dtype)) * 0.25
            loose = [] if self.dense is None else [self.dense(shape.to(centres.dtype)).unflatten(1, (-1, 3)) * 0.25]
        patches = centres[:, :, None] + 0.05 * self.spread(x).to(centres.dtype).unflatten(2, (PATCH_POINTS, 3))
        return torch.cat([patches.flatten(1, 2), *loose], 1), centres


class ShapeModel(nn.Module):
    def __init__(self, layout: Layout | None = None) -> None:
        super().__init__()
        layout = layout or Layout()
        self.encoder, self.decoder = ShapeEncoder(layout), ShapeDecoder(layout)
        # Three logistics a latent: their logits, means and log scales.
        start = torch.tensor([[[0, 0, 0]], [[-0.3, 0, 0.3]], [[-1.5] * 3]])
        self.prior = nn.Parameter(start.repeat(1, layout.latents, 1))
