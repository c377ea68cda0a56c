"""One ordered latent vector for a whole object (Al Muzaddid and Beksi, ICRA 2022).

Input is `POINTS` points in the unit sphere, in farthest-point order, so that its first 512 and first 128
are the keypoints of the two set abstraction layers.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

POINTS, LATENTS, WIDTH, PATCHES = 2048, 256, 192, 128


def _mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for wide_in, wide_out in zip(widths, widths[1:]):
        layers += [nn.Linear(wide_in, wide_out), nn.GELU()]
    return nn.Sequential(*layers[:-1])


def _waves(xyz: Tensor) -> Tensor:
    angle = (xyz[..., None] * xyz.new_tensor([2, 4, 8, 16])).flatten(-2)
    return torch.cat([xyz * 2, angle.sin(), angle.cos(), torch.ones_like(angle[..., :5])], -1)


def _pick(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.flatten(1)[..., None].expand(-1, -1, x.shape[2])).view(*index.shape, -1)


def _nearest(xyz: Tensor, keys: int, among: int) -> Tensor:
    return torch.cdist(xyz[:, :keys], xyz[:, :among]).topk(16, largest=False, sorted=False).indices


def farthest_first(xyz: Tensor, keys: int = 512) -> Tensor:
    """Reorder centred clouds [batch, n, 3] so that they start with a farthest-point sample."""
    planes, batch = xyz.mT.contiguous(), torch.arange(len(xyz), device=xyz.device)
    rank = (torch.arange(xyz.shape[1], device=xyz.device) + keys).repeat(len(xyz), 1)
    gap = 10 + planes.square().sum(1)
    for key in range(keys):
        chosen = gap.argmax(1)
        rank[batch, chosen] = key
        gap = gap.minimum((planes - xyz[batch, chosen, :, None]).square().sum(1))
    return _pick(xyz, rank.argsort(1))


class Encoder(nn.Module):
    """Two branches: set abstraction around keypoints, and a PointNet over every point."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = _mlp(8, 32, 64)
        self.lift = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 128))
        self.relative = nn.Linear(8, 128)
        self.coarse = nn.Sequential(nn.GELU(), nn.Linear(128, 224))
        self.whole = nn.Sequential(nn.LayerNorm(256), _mlp(256, 384, 512))
        self.every = _mlp(32, 128, 256)
        self.compress = nn.Sequential(nn.LayerNorm(1536), _mlp(1536, 768, LATENTS))

    def forward(self, xyz: Tensor) -> Tensor:
        fine, coarse = _nearest(xyz, 512, POINTS), _nearest(xyz, 128, 512)
        x = self.fine(F.pad((_pick(xyz, fine) - xyz[:, :512, None]) * 16, (0, 5))).amax(2)
        offset = F.pad((_pick(xyz, coarse) - xyz[:, :128, None]) * 8, (0, 5))
        x = self.coarse(_pick(self.lift(x), coarse) + self.relative(offset)).amax(2)
        local = self.whole(torch.cat([x, _waves(xyz[:, :128])], 2))
        every = self.every(_waves(xyz))
        return self.compress(torch.cat([local.amax(1), 4 * local.mean(1), every.amax(1), 4 * every.mean(1)], 1))


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.steer = nn.Linear(512, 2 * WIDTH)
        self.qkv, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = _mlp(WIDTH, 3 * WIDTH, WIDTH)

    def forward(self, x: Tensor, shape: Tensor) -> Tensor:
        gain, shift = self.steer(shape)[:, None].chunk(2, 2)
        x = x + self.feed(F.layer_norm(x, (WIDTH,)) * (1 + gain) + shift)
        q, k, v = self.qkv(F.layer_norm(x, (WIDTH,))).unflatten(2, (3, 6, -1)).permute(2, 0, 3, 1, 4)
        return x + self.merge(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Decoder(nn.Module):
    """Two branches: one places 128 patches, the other spreads 16 points around each."""

    def __init__(self) -> None:
        super().__init__()
        self.expand = _mlp(LATENTS + 8, 768, 512, 512)
        self.tokens = nn.Parameter(torch.empty(PATCHES, WIDTH).uniform_(-1.7, 1.7))
        self.blocks = nn.ModuleList(_Block() for _ in range(4))
        self.centres = nn.Linear(WIDTH, 3)
        self.spread = _mlp(WIDTH, 384, 48)

    def forward(self, latent: Tensor, step: Tensor, prefix: Tensor) -> tuple[Tensor, Tensor]:
        """Points, patch after patch, and the patches' centres. Latents past the prefix must be zero."""
        setting = torch.stack([step.log(), (prefix / LATENTS).log() / 2], 1)
        shape = F.layer_norm(self.expand(torch.cat([latent, F.pad(setting, (0, 6))], 1)), (512,))
        x = self.tokens.expand(len(latent), -1, -1)
        for block in self.blocks:
            x = block(x, shape)
        x = F.layer_norm(x, (WIDTH,))
        with torch.autocast(x.device.type, enabled=False):
            centres = self.centres(x.float()) * 0.25
        return (centres[:, :, None] + 0.05 * self.spread(x).float().unflatten(2, (16, 3))).flatten(1, 2), centres


class ShapeModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()
        # Three logistics a latent: their logits, means and log scales.
        self.prior = nn.Parameter(torch.tensor([[[0, 0, 0]], [[-0.3, 0, 0.3]], [[-1.5] * 3]]).repeat(1, LATENTS, 1))
