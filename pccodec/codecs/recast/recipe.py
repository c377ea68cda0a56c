"""A recipe's stream: the rows that repeat, each array's steps, and the patches that make every step exact."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.codec import DecodedTile, TileCodec
from pccodec.codecs.recast.steps import Step, code_step, predict
from pccodec.codecs.scan.columns.column import code_patches
from pccodec.codecs.scan.columns.ordinals import bits_of, from_ordinals, ordinals
from pccodec.codecs.scan.lists import code_choice, code_flag, code_list, code_rows
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError
from pccodec.format.file import CodedTile
from pccodec.format.header import MOST_COLUMNS
from pccodec.models import Networks

_MOST_STEPS = 4
_DENSE = 1 / 8  # of the values: with more patches than this, listing them all is the cheaper

Steps = Mapping[int, Sequence[Step]]  # the outermost first, for the points (0) and for each field (from 1) that has any


def code_repeats(coder: SerialCoder, count: int, back: np.ndarray | None) -> np.ndarray | None:
    """For each row, how far back the row is that it repeats, or 0. As runs, since scanners repeat whole firings."""
    starts = code_rows(coder, count, None if back is None else np.flatnonzero(np.diff(back, prepend=0)))
    if not len(starts):
        return None
    distances = code_list(coder, len(starts), None if back is None else back[starts])
    back = np.repeat(np.append(0, distances), np.diff(starts, prepend=0, append=count))
    if ((back < 0) | (back > np.arange(count))).any():
        raise CorruptStreamError("a row repeats one that is not before it")
    return back


def inner_rows(back: np.ndarray) -> np.ndarray:
    """Each row's place among those that repeat no other."""
    source = np.arange(len(back)) - back
    while back[source].any():
        source = source[source]
    return (np.cumsum(back == 0) - 1)[source]


def code_steps(coder: SerialCoder, given: Steps | None) -> Steps:
    steps = {}
    for place in code_rows(coder, MOST_COLUMNS + 1, None if given is None else np.array(list(given))).tolist():
        count = code_choice(coder, _MOST_STEPS - 1, given and len(given[place]) - 1) + 1
        steps[place] = [code_step(coder, 1 if place else 3, given[place][k] if given else None) for k in range(count)]
    return steps


def code_outer(
    coder: SerialCoder, step: Step, inner: np.ndarray, dtype: np.dtype, outer: np.ndarray | None
) -> np.ndarray:
    """An [n, k] array from the one inside it."""
    columns = np.ascontiguousarray(predict(step, inner, dtype).T)
    for axis, near in enumerate(columns):
        wanted = None if outer is None else np.ascontiguousarray(outer[:, axis])
        if not code_flag(coder, wanted is not None and np.mean(bits_of(near) != bits_of(wanted)) > _DENSE):
            code_patches(coder, near, wanted)
            continue
        # A small float has small last places, and so a large residual: alike ones go together.
        order = np.argsort(bits_of(near) >> max(8 * near.itemsize - 12, 0), kind="stable")
        expected = ordinals(near[order])
        residuals = code_list(coder, len(near), None if wanted is None else ordinals(wanted[order]) - expected)
        near[order] = from_ordinals(expected + residuals, dtype)
    return np.ascontiguousarray(columns.T)


class RecastCodec(TileCodec[Any]):
    """Any exact mode, with a recipe at the end of its geometry."""

    def __init__(self, inner: TileCodec[Any]) -> None:
        self._inner = inner

    def remembering(self, memory: FrameMemory) -> "RecastCodec":
        return RecastCodec(self._inner.remembering(memory))

    def fields_needed(self, tile: Any, wanted: Collection[int]) -> Collection[int]:
        return self._inner.fields_needed(tile, wanted)

    @np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
    def decode(self, coded: CodedTile[Any], template: PointCloud, networks: Networks) -> DecodedTile:
        if (split := len(coded.geometry) - coded.tile.recipe) < 0:
            raise CorruptStreamError("a tile's recipe is longer than its geometry")
        coder, templates = SerialCoder.decoder(coded.geometry[split:]), [template.xyz, *template.fields.values()]
        back, all_steps = code_repeats(coder, coded.tile.points, None), code_steps(coder, None)
        steps = {place: own for place, own in all_steps.items() if place < len(templates)}  # fields may be left out
        if any(templates[place].dtype.kind not in "fiu" for place in steps):
            raise CorruptStreamError("a tile's recipe has steps for a field that holds no numbers")
        xyz, *fields = (each.astype(steps[k][-1].dtype) if k in steps else each for k, each in enumerate(templates))
        count = coded.tile.points if back is None else int(np.count_nonzero(back == 0))
        inner = coded._replace(tile=replace(coded.tile, points=count, recipe=0), geometry=coded.geometry[:split])
        decoded = self._inner.decode(inner, PointCloud(xyz, dict(zip(template.fields, fields))), networks)
        arrays = [decoded.xyz, *decoded.fields.values()]
        for place, own in steps.items():
            values = arrays[place].reshape(-1, 1 if place else 3)
            for step, dtype in reversed(list(zip(own, [templates[place].dtype, *(each.dtype for each in own)]))):
                values = code_outer(coder, step, values, dtype, None)
            arrays[place] = values.reshape(arrays[place].shape)
        if len(steps) == len(all_steps):
            coder.finish()
        if back is not None:
            rows = inner_rows(back)
            arrays = [each.take(rows, 0) for each in arrays]
        return DecodedTile(arrays[0], dict(zip(template.fields, arrays[1:])))
