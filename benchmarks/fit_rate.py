"""Fit the regressions that guide rate control, on folders of training objects and scans. Rerun it for new weights."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

from pccodec.codecs.frame import Box, columns_of
from pccodec.codecs.scaffold.stream import encode_scaffold
from pccodec.encoder.cells.binning import bin_points
from pccodec.encoder.mirrors import folded, symmetric_axes
from pccodec.encoder.rate import screening, tuning
from pccodec.encoder.rate.fitted import FITTED
from pccodec.encoder.rate.grid_features import grid_features
from pccodec.encoder.rate.plan import first_guess
from pccodec.encoder.rate.setting import Setting
from pccodec.encoder.rate.summary import summarise
from pccodec.encoder.rate.trials import Trials, scale_up
from pccodec.models import Networks
from pccodec.models.octree import depth_of
from pccodec.training.datasets import load

Group = tuple[np.ndarray, np.ndarray]  # the features and targets of examples from one cloud
NETWORKS, GRIDS = Networks(), 8


def clouds_in(folder: Path) -> list[np.ndarray]:
    return [item.shape for item in load(folder).items if isinstance(item.shape, np.ndarray)]


def small_clouds(objects: list[np.ndarray], scans: list[np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Mostly objects as they are; also thinned ones, and thinned parts of scans."""
    while True:
        kind, count = rng.random(), int(2 ** rng.uniform(7, 12))
        xyz = objects[rng.integers(len(objects))] if kind < 0.88 else scans[rng.integers(len(scans))]
        if kind >= 0.88:
            xyz = xyz[np.abs(xyz - xyz[rng.integers(len(xyz))]).max(1).argsort()[: int(count * 2 ** rng.uniform(0, 6))]]
        yield xyz[rng.permutation(len(xyz))[: count if kind > 0.8 else tuning.SCREENED_POINTS[-1]]]


def grid_examples(xyz: np.ndarray, rng: np.random.Generator) -> Group:
    """Grids of about one size, on two neighbouring levels, as screening has to rank them."""
    bpp = 2 ** rng.uniform(-3.2, 1.3) * max(2048 / len(xyz), 1) ** 0.5
    if axes := symmetric_axes(xyz := xyz - (xyz.min(0) + xyz.max(0)) / 2, bpp):
        xyz = folded(xyz, axes)
    summary = replace(summarise(columns_of(xyz), bpp, 1 << 10), has_runs=not axes)
    first = first_guess(summary, bpp * len(xyz))
    levels = (rng.choice(3, p=[0.55, 0.35, 0.1]) + rng.integers(2, size=GRIDS)).clip(0, screening.QUALITIES)
    sides = first.side * 1.3**levels * np.exp(rng.normal(0, 0.05, GRIDS))
    settings = [screening.grid_at(first, side, rng.integers(64), level) for side, level in zip(sides, levels.tolist())]
    features = grid_features(summary.sample, settings)
    trials = Trials(summary, [screening.counted(summary, *each) for each in zip(settings, features[:, 0])], NETWORKS)
    bits = np.log([sum(each) + 1 for each in trials.bits]) - features[:, 0]
    errors = [each.distortion / setting.side**2 for each, setting in zip(trials.errors([1] * GRIDS), settings)]
    return screening.with_level(features, levels), np.column_stack([bits, np.log(errors)])


def sample_examples(xyz: np.ndarray, rng: np.random.Generator) -> Iterator[Group]:
    """How a scaffold's real bits compare with those scaled up from a sample, where a sample would be used."""
    columns = columns_of(xyz)
    for bpp in 2 ** (rng.random(3) * 1.5 + [-3.5, -2, -0.5]):
        if not (summary := summarise(columns, bpp, tuning.SAMPLE_BLOCKS)).is_whole:
            setting = first_guess(summary, bpp * len(xyz) * rng.uniform(0.4, 1))
            scaled = scale_up(summary.histogram, setting.side, *scaffold_of(summary.sample, setting))
            real = scaffold_of(columns, setting)[1].sum()
            yield scaled.features[None], np.log([[real / scaled.scaffold_bits]])


def scaffold_of(columns: np.ndarray, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    leaves = bin_points(columns, setting.tile(Box.around(columns), 1).frame).leaves
    return leaves, encode_scaffold(leaves, depth_of(leaves), columns.shape[1], NETWORKS).level_bits


def fit(name: str, groups: list[Group], hidden: int, decay: float) -> dict[str, np.ndarray]:
    """Differences within a group count most. One group in eight is kept aside, to report the errors on."""
    features, targets = map(np.stack, zip(*groups))
    low, high = features.min((0, 1)) - 1e-3, features.max((0, 1)) + 1e-3
    x, y = (torch.tensor(each, dtype=torch.float32) for each in ((features - low) / (high - low) * 4 - 2, targets))
    inputs, outputs, is_held = x.shape[2], y.shape[2], torch.arange(len(x)) % 8 == 0
    parts = {
        "linear": torch.zeros(inputs, outputs),
        "first": torch.randn(inputs + 1, hidden) * 0.3,
        "second": torch.zeros(hidden, outputs),
        "bias": y.mean((0, 1)),
    }
    linear, first, second, bias = (part.requires_grad_() for part in parts.values())

    def residuals(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        residual = x[rows] @ linear + (x[rows] @ first[:-1] + first[-1]).tanh() @ second + bias - y[rows]
        return residual, residual - residual.mean(1, keepdim=True)

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        whole, within = ((residual.square() + 0.01).sqrt().mean() for residual in residuals(~is_held))
        total = whole + 2 * within + decay * sum(part.square().sum() for part in (linear, first, second))
        total.backward()
        return total

    optimiser = torch.optim.LBFGS(parts.values(), max_iter=500, history_size=20, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    whole, within = (residual.detach().square().mean((0, 1)).sqrt().numpy().round(3) for residual in residuals(is_held))
    print(f"{name}: {len(groups)} clouds; on those kept aside, RMS errors of {whole}, and {within} within a cloud")
    arrays = {key: part.detach().numpy() for key, part in parts.items()} | {"low": low, "high": high}
    return {f"{name}.{key}": array.astype(np.float32) for key, array in arrays.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--clouds", type=int, default=1400, help="small clouds to try grids on")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    torch.manual_seed(0)
    objects, scans = clouds_in(options.objects), clouds_in(options.scans)
    small = small_clouds(objects, scans, rng)
    tensors = fit("grids", [grid_examples(next(small), rng) for _ in range(options.clouds)], 24, 2e-5)
    tensors |= fit("samples", [group for xyz in scans for group in sample_examples(xyz, rng)], 1, 1e-3)
    save_file(tensors, FITTED)


if __name__ == "__main__":
    main()
