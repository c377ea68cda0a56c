"""The model of a tile whose rows come from one or more sensors, each of which may have been moved."""

from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from pccodec.codecs.scan.frames import depth, spinning
from pccodec.codecs.scan.frames.calibration import MOST_BEAMS
from pccodec.codecs.scan.frames.placement import code_placement
from pccodec.codecs.scan.gridded import model as gridded
from pccodec.codecs.scan.lists import code_choice
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Fit, Geometry, Setup
from pccodec.entropy.serial.contexts import pack
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled

MOST_SOURCES = 8
GRIDDED, DEPTH, SPINNING = range(3)  # a source's model, numbered as a tile's is
LONGEST_RUN = 1 << 12  # that a label's context tells from a longer one


@final
@dataclass(frozen=True)
class SensorSource:
    model: int
    roll: int  # its x, y and z are the cloud's axes `roll`, `roll + 1` and `roll + 2`, modulo 3
    fit: Any
    memory: FrameMemory  # from `memory_of`, with what its search kept


@final
@dataclass(kw_only=True)
class SourcesFit(Fit):
    sources: list[SensorSource]
    label: np.ndarray  # uint8: each row's source


def memory_of(memory: FrameMemory, number: int) -> FrameMemory:
    """Each source follows the one that had its number in the frame before."""
    earlier = memory.recall("sources") or []
    return earlier[number].next_frame() if number < len(earlier) else FrameMemory()


def code(coder: SerialCoder, setup: Setup, given: SourcesFit | None) -> Geometry:
    count = code_choice(coder, MOST_SOURCES - 1, given and len(given.sources) - 1) + 1
    label = given.label if given else np.zeros(setup.count, np.uint8)
    if count > 1:
        coder.reserve(setup.count)
        _code_labels(coder.state, setup.memory.counts("source labels", setup.count), (count - 1).bit_length(), label)
        coder.check()
    parts, rows = code_sources(coder, setup, given, count, label, (gridded.code, depth.code, spinning.code))
    return parts[0] if count == 1 else _merged(parts, rows, label)


def code_sources(
    coder: SerialCoder, setup: Setup, given: SourcesFit | None, count: int, label: np.ndarray, models: tuple[Any, ...]
) -> tuple[list[Any], list[np.ndarray]]:
    """Each source's geometry and rows. `models` have the code of each model, by its number."""
    rows = [np.flatnonzero(label == number) for number in range(count)]
    if sum(map(len, rows)) < setup.count or not all(map(len, rows)):
        raise CorruptStreamError("a tile's rows and its sources do not match")
    parts, memories, earlier_rows = [], [], setup.memory.recall("source rows") or []
    for number, own in enumerate(rows):
        source = given.sources[number] if given else None
        memories.append(source.memory if source else memory_of(setup.memory, number))
        part = _code_source(coder, replace(setup, count=len(own), memory=memories[-1]), source, models)
        if part.past is not None and number < len(earlier_rows):  # if it is new, they are all -1
            part.past = np.append(earlier_rows[number], -1).astype(np.int32).take(part.past)
        parts.append(part)
    setup.memory.keep("sources", memories)
    setup.memory.keep("source rows", rows)
    return parts, rows


def _code_source(coder: SerialCoder, setup: Setup, source: SensorSource | None, models: tuple[Any, ...]) -> Geometry:
    model, roll = code_choice(coder, SPINNING, source and source.model), code_choice(coder, 2, source and source.roll)
    fit = source.fit if source else None
    if model == GRIDDED:
        part = models[model](coder, setup, fit)
    else:
        placement = code_placement(coder, fit and fit.placement)
        part = models[model](coder, setup, fit, placement)
    return replace(part, xyz=np.roll(part.xyz, roll, 1)) if roll else part


def _merged(parts: list[Geometry], rows: list[np.ndarray], label: np.ndarray) -> Geometry:
    def merge(columns: list[np.ndarray | None], missing: int = 0) -> np.ndarray:
        present = [(own, column) for own, column in zip(rows, columns) if column is not None]
        types = {column.dtype for _, column in present}
        whole = np.full((len(label), *present[0][1].shape[1:]), missing, types.pop() if len(types) == 1 else np.float64)
        for own, column in present:
            whole[own] = column
        return whole

    def by_place(lists: list[list[np.ndarray]]) -> list[np.ndarray]:
        return [merge([*(each[k] if k < len(each) else None for each in lists)]) for k in range(max(map(len, lists)))]

    # Only a sensor's keys and measures are kept. Its first key, a beam or a column, tells the sensors apart too.
    sensors = [part if part.name in ("spinning", "depth") else replace(part, keys=[], measures=[]) for part in parts]
    keys = by_place([part.keys for part in sensors])
    keys = [*(first + label * np.int32(MOST_BEAMS) for first in keys[:1]), *keys[1:], label]
    return Geometry(
        merge([part.xyz for part in parts]),
        merge([own.astype(np.int32).take(part.near, mode="clip") for own, part in zip(rows, parts)]),
        merge([part.kind.astype(np.uint8) for part in parts]),
        merge([part.hints.astype(np.float32) for part in parts]),
        keys,
        by_place([part.measures for part in sensors]),
        merge([part.past for part in parts], -1) if any(part.past is not None for part in parts) else None,
        parts[0].name,
    )


@compiled
def _code_labels(coder: Any, counts: Any, width: int, label: np.ndarray) -> None:
    """Each row's source, predicted from the last rows' and from how long the run of one source has lasted."""
    recent = run = run_before = 0  # `recent` has three bits for each of the last twelve rows
    for row in range(len(label)):
        last = recent & 7
        by_run, by_runs = pack(run, (last, 8)), pack(run, (run_before, LONGEST_RUN + 1), (last, 8))
        now = code_symbol(coder, counts, last, width, label[row], by_run, by_runs, recent & 511, recent) & 7
        run, run_before = (min(run + 1, LONGEST_RUN), run_before) if now == last else (0, run)
        label[row], recent = now, (recent * 8 + now) & (1 << 36) - 1
