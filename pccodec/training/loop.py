"""A training run, from a folder of data to a weights file."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from pccodec.errors import InputError
from pccodec.io.atomic import refuse_existing, replacing
from pccodec.models import Networks, storage
from pccodec.models.prior import Prior
from pccodec.models.shape import PAPER, ShapeModel
from pccodec.training import checkpoint, datasets
from pccodec.training.cells import CellsObjective
from pccodec.training.objective import Objective
from pccodec.training.optimiser import Optimiser
from pccodec.training.samples import Samples
from pccodec.training.scaffold import ScaffoldObjective
from pccodec.training.settings import Limit, Progress, Settings
from pccodec.training.shape import ShapeObjective
from pccodec.training.stepping import START, VALIDATION, seeded, steps

OBJECTIVES: dict[str, type[Objective[Any, Any]]] = {
    "shape": ShapeObjective,
    "cells": CellsObjective,
    "scaffold": ScaffoldObjective,
}
VALIDATION_BATCHES = 6
_MOST_WORKERS = 16


class Outcome(NamedTuple):
    progress: Progress
    before: dict[str, float]  # validation figures, "loss" among them
    after: dict[str, float]


def train(
    data: Path,
    output: Path,
    settings: Settings,
    limit: Limit,
    *,
    weights: Path | None = None,
    device: str = "auto",
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_minutes: float = 5,
    quiet: bool = True,
    report: Callable[[str], object] = lambda line: None,
) -> Outcome:
    """Train one network. `output` gets it, and any other networks that `weights` holds."""
    saved = checkpoint.beside(output)
    _check_output(output, [] if overwrite or resume else [output, saved])
    # Triton's kernels and CUDA's streams and graphs go to the current device, wherever their tensors are.
    chosen = Networks(device).device
    with torch.cuda.device(chosen if chosen.type == "cuda" else -1):
        networks = storage.load_networks(weights) if weights else {}
        model = networks[settings.network] = _starting_network(settings, networks.get(settings.network))
        if alone := "prior" if settings.prior_only else "analysis" if settings.analysis_only else None:
            model.requires_grad_(False).get_submodule(alone).requires_grad_(True)
        objective = OBJECTIVES[settings.network](model.to(chosen), settings)
        optimiser = Optimiser(model, settings)
        progress = checkpoint.restore(saved, model, optimiser, settings) if resume else Progress()
        training, held_out = _split(datasets.load(data, quiet=quiet), settings, report)

        def validated() -> dict[str, float]:
            figures = validate(objective, held_out)
            report(f"step {progress.steps}: " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))
            return figures

        before, last_saved, bar_format = validated(), progress.seconds, "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        if workers is None:  # on a CPU, the network has better use for the cores
            workers = 0 if objective.device.type == "cpu" else min((os.cpu_count() or 1) - 1, _MOST_WORKERS)
        if workers:
            training.prepare()
        done, run = min(limit.share(progress), 1), steps(objective, optimiser, training, limit, progress, workers)
        with tqdm(None, settings.network, 1, False, disable=quiet or None, bar_format=bar_format, initial=done) as bar:
            try:
                for progress in run:
                    bar.set_postfix(step=progress.steps, refresh=False)
                    bar.update(min(limit.share(progress), 1) - bar.n)
                    if progress.seconds - last_saved >= 60 * checkpoint_minutes and limit.share(progress) < 1:
                        checkpoint.save(saved, model, optimiser, settings, progress)
                        last_saved = progress.seconds
                        validated()
            except KeyboardInterrupt:
                report(f"stopped after step {progress.steps}; the same command with --resume goes on from {saved}")
                raise
            finally:
                checkpoint.save(saved, model, optimiser, settings, progress)
        with replacing(output, overwrite=overwrite or resume) as file:
            file.write(storage.serialise(networks))
        return Outcome(progress, before, validated())


def validate(objective: Objective[Any, Any], samples: Samples) -> dict[str, float]:
    """Means over the same examples every time, in the codec's own arithmetic."""
    objective.model.eval()
    values: dict[str, list[float]] = defaultdict(list)
    with seeded(objective.device, objective.settings.seed, VALIDATION) as rng, torch.no_grad():
        for _ in range(VALIDATION_BATCHES):
            batch = objective.placed(objective.batch(samples, rng))
            for name, figure in objective.measure(batch, torch.ones((), device=objective.device)).items():
                values[name] += figure[~figure.isnan()].tolist() if name != "loss" else figure.tolist()
    return {name: float(np.mean(figures)) for name, figures in values.items() if figures}


def _check_output(output: Path, protected: list[Path]) -> None:
    """Now, and not after hours of work."""
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise InputError(f"{output}: cannot write: it must name a file in a folder that exists")
    if not os.access(output.absolute().parent, os.W_OK):
        raise InputError(f"{output}: cannot write: its folder is read-only")
    for path in protected:
        refuse_existing(path)


def _starting_network(settings: Settings, given: nn.Module | None) -> nn.Module:
    if settings.scratch and settings.prior_only:
        network = storage.load_network("cells") if given is None else given
        with seeded(torch.device("cpu"), settings.seed, START):
            network.prior = Prior()
        return network
    if settings.scratch or (settings.paper and given is None):
        with seeded(torch.device("cpu"), settings.seed, START):
            return ShapeModel(PAPER) if settings.paper else storage.KINDS[settings.network]()
    if settings.paper and isinstance(given, ShapeModel) and given.encoder.layout != PAPER:
        raise InputError("these weights' shape network does not have the paper's layers; add --scratch to replace it")
    return storage.load_network(settings.network) if given is None else given


def _split(dataset: datasets.Dataset, settings: Settings, report: Callable[[str], object]) -> tuple[Samples, Samples]:
    training, held_out = dataset.split(settings.validation, settings.seed)
    if dataset.skipped:
        report(f"skipped {len(dataset.skipped):,} unusable file(s); the first is {dataset.skipped[0]}")
    if dataset.test_files:
        report(f"left out {dataset.test_files:,} file(s) of the test split")
    validating = f"{len(held_out):,} held out" if held_out else "the same"
    report(f"training on {len(training):,} cloud(s) or mesh(es), validating on {validating}")
    samples = Samples(training)
    return samples, Samples(held_out) if held_out else samples
