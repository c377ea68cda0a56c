"""`pccodec train`."""

import sys
from pathlib import Path
from typing import Any

import click

from pccodec.errors import require_installed
from pccodec.training.settings import LOSSES, NETWORKS, PAPER_A, PAPER_B, PRESETS, Limit, Settings

_PATH = click.Path(path_type=Path)
_DEFAULT_MINUTES = 10


@click.command(context_settings={"show_default": True})
@click.argument("network", type=click.Choice([*NETWORKS, "scan"]))
@click.argument("data", type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, metavar="WEIGHTS", help="The weights file to write.")
@click.option("--minutes", type=float, help=f"Stop after this long in all.  [default: {_DEFAULT_MINUTES}]")
@click.option("--steps", type=int, help="Stop after this many steps in all; unlike --minutes, repeatable.")
@click.option("--weights", type=_PATH, help="Start from this file, not the bundled weights; keep its other networks.")
@click.option("--scratch", is_flag=True, help="Start from random weights.")
@click.option("--analysis-only", is_flag=True, help="cells: train only the part that an encoder alone runs.")
@click.option("--prior-only", is_flag=True, help="cells: train only the latents' entropy model, which is quick.")
@click.option("--resume", is_flag=True, help="Go on from WEIGHTS.checkpoint. Give the same options as before.")
@click.option("--checkpoint-minutes", type=click.FloatRange(0), default=5.0, help="Save and validate this often.")
@click.option("--validation", default=Settings.validation, help="The share of the clouds that is held out.")
@click.option("--seed", default=Settings.seed, help="Decides the split, the examples and any random start.")
@click.option("--preset", type=click.Choice(PRESETS), default=Settings.preset, help="paper: its layers and Adam.")
@click.option("--loss", type=click.Choice(LOSSES), default=Settings.loss, help="emd: earth mover's, for shape.")
@click.option("-a", "--entropy-a", default=PAPER_A, help="a in the entropy weights a e^(-b i).")
@click.option("-b", "--entropy-b", default=PAPER_B, help="b in the same; 0 weights all latents alike.")
@click.option("--random-prefixes/--whole-latents", default=True, help="Whether examples are cut to random lengths.")
@click.option("--batch", type=int, help="Examples a step.  [default: shape 16, cells 8, scaffold 4]")
@click.option("--reuse", default=Settings.reuse, help="Train on each batch this often, where a GPU outruns the cores.")
@click.option("--learning-rate", type=float, help="The peak rate.  [default: by network and start]")
@click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
@click.option("--workers", type=click.IntRange(0), help="Processes that draw examples.  [default: by device]")
@click.option("-f", "--force", is_flag=True, help="Overwrite WEIGHTS and its checkpoint.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors.")
def train(
    data: Path,
    output: Path,
    minutes: float | None,
    steps: int | None,
    weights: Path | None,
    resume: bool,
    checkpoint_minutes: float,
    device: str,
    workers: int | None,
    force: bool,
    quiet: bool,
    **choices: Any,
) -> None:
    """Train a network on DATA, a folder of clouds or meshes.

    cells and scaffold code scans; shape codes small objects at the lowest rates. Use the result with
    --weights on encode and decode. scan remakes the networks that exact coding starts from, which are part of the
    format; it takes only --steps and --seed.
    """
    if choices["network"] == "scan":
        from pccodec.training import scan

        scan.train(
            data, output, steps, choices["seed"], force, lambda line: None if quiet else click.echo(line, err=True)
        )
        return
    settings = Settings(**choices)
    limit = Limit(_DEFAULT_MINUTES if minutes is None and steps is None else minutes, steps)

    require_installed("training", "torch")
    from tqdm import tqdm

    from pccodec.training import loop

    def report(line: str) -> None:
        if not quiet:
            tqdm.write(line, sys.stderr)

    progress, before, after = loop.train(
        data,
        output,
        settings,
        limit,
        weights=weights,
        device=device,
        workers=workers,
        resume=resume,
        overwrite=force,
        checkpoint_minutes=checkpoint_minutes,
        quiet=quiet,
        report=report,
    )
    verdict = ", which is worse than at the start" if after["loss"] > before["loss"] else ""
    report(
        f"{output}: {progress.steps:,} steps in {progress.seconds / 60:.1f} min, "
        f"validation loss {before['loss']:.4f} -> {after['loss']:.4f}{verdict}"
    )
