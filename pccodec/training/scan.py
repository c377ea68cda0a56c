"""Train the networks that scan tiles start from.

They go on learning as they code, so the best start is the one from which any cloud is learned soonest. Each step codes
one cloud and moves the start a part of the way to where its networks ended, which is the method known as Reptile.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from pccodec import io
from pccodec.cloud.points import PointCloud
from pccodec.codecs.scan.memory import TRAINED_PARTS, FrameMemory, Weights, starting_net
from pccodec.codecs.scan.model import Options
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.errors import InputError
from pccodec.io.atomic import refuse_existing, replacing

STEPS = 700
MOST_ROWS, SURVEY_ROWS = 320_000, 40_000  # a larger cloud, or a LAS file, is cut to a window of this many
BOUNDS = (0.0, 0.0, 0.0, 0.005, 0.02)  # metres
SHUFFLED_SHARE = 0.2  # of the exact steps lose their order, as the clouds do that no scanner model suits
FOLLOWING_SHARE = 0.6  # of the steps on a frame that has one before it
FIRST_SHARE, LAST_SHARE = 1.0, 0.1  # of the way that a step goes
DECAY = 0.02  # large weights suit the training sensors no better, and other sensors worse
FULL_WEIGHT = 10_000  # values from which a network has learned enough to count in full

Report = Callable[[str], object]


def train(data: Path, output: Path, steps: int | None, seed: int, overwrite: bool, report: Report) -> None:
    """Clouds of one folder, in the order of their names, are taken for consecutive frames."""
    found = sorted(data.rglob("*")) if data.is_dir() else [data]
    paths = [path for path in found if path.suffix.lower() in io.READ_SUFFIXES]
    if not paths:
        raise InputError(f"{data}: nothing to train on")
    if not overwrite:
        refuse_existing(output)
    weights = fit_weights([(path.parent, io.read(path)) for path in paths], steps or STEPS, seed, report)
    with replacing(output, overwrite=overwrite) as file:
        file.write(save({name: stored(values) for name, values in weights.items()}))
    report(f"{output}: {len(weights) // len(TRAINED_PARTS)} networks from {len(paths)} clouds")


def stored(values: np.ndarray) -> np.ndarray:
    """As float16, with no denormal that a processor might flush."""
    return np.where(np.abs(values) < 2.0**-14, 0, values.clip(-1e4, 1e4)).astype(np.float16)


def fit_weights(clouds: list[tuple[Path, PointCloud]], steps: int, seed: int, report: Report) -> Weights:
    random = np.random.default_rng(seed)
    weights: Weights = {}
    left: dict[tuple[int, float], dict] = {}  # by each frame, at each bound, for the next
    places = _endless_order(len(clouds), random)
    for step in range(steps):
        (folder, cloud), bound = clouds[place := next(places)], float(random.choice(BOUNDS))
        follows = place > 0 and clouds[place - 1][0] == folder and random.random() < FOLLOWING_SHARE
        memory = FrameMemory(left.get((place - 1, bound)) if follows else None, weights)
        bits, model = _code(cloud, bound, memory, random)
        if model in ("spinning", "depth"):
            left[place, bound] = {name: kept for name, kept in memory.kept.items() if name not in memory.roles}
        _move(weights, memory, FIRST_SHARE * (LAST_SHARE / FIRST_SHARE) ** (step / steps))
        report(f"step {step + 1} of {steps}: {model}, {bits:.2f} bpp")
    return weights


def _endless_order(count: int, random: np.random.Generator) -> Iterator[int]:
    while True:
        yield from random.permutation(count).tolist()


def _code(cloud: PointCloud, bound: float, memory: FrameMemory, random: np.random.Generator) -> tuple[float, str]:
    """Bits a point, and the model that was chosen."""
    rows: slice | np.ndarray = slice(None)
    if len(cloud) > MOST_ROWS or cloud.metadata.grid is not None:
        start = random.integers(max(len(cloud) - SURVEY_ROWS, 0) + 1)
        rows = slice(start, start + SURVEY_ROWS)
    xyz, fields = cloud.xyz[rows], {name: values[rows] for name, values in cloud.fields.items()}
    step, is_shuffled = 1.15 * bound, not bound and random.random() < SHUFFLED_SHARE
    if is_shuffled:
        rows = random.permutation(np.flatnonzero(np.isfinite(xyz).all(1))[:SURVEY_ROWS])
        xyz = xyz[rows]
        fields = {name: values[rows] for name, values in fields.items() if not re.search("time|return", name)}
    options = Options(max_error=bound, steps=(step, step, step) if bound else None, memory=memory)
    coded = encode_scan(xyz, {} if bound else fields, options)
    return 8 * coded.size / len(xyz), coded.model


def _move(weights: Weights, memory: FrameMemory, share: float) -> None:
    for role in set(memory.roles.values()):
        nets = np.concatenate([memory.kept[name] for name, its_role in memory.roles.items() if its_role == role])
        start, trust = starting_net(role, weights)[0], np.minimum(nets["coded"] / FULL_WEIGHT, 1)
        for part in TRAINED_PARTS if trust.any() else ():
            change = np.tensordot(trust, nets[part] - start[part], 1) / max(trust.sum(), 1)
            change -= DECAY * (part != "bias") * min(trust.sum(), 1) * start[part]
            weights[f"{role}.{part}"] = (start[part] + share * change).astype(np.float32)
