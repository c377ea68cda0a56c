"""The encoder's choice of an order for the points, and of the way to code their coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.frames.rays import Rays
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way, code_cells
from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.gridded.pulses import Pulses
from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options, Points
from pccodec.codecs.scan.order import inverse_of
from pccodec.encoder.scan.columns.describing import describe_short
from pccodec.encoder.scan.frames.bundles import find_rays
from pccodec.encoder.scan.gridded.coordinates import blank_rows, describe_axes
from pccodec.encoder.scan.gridded.layouts import blind_bits, find_lags, find_scales, sorted_along_curve, with_weights
from pccodec.encoder.scan.gridded.pulse_search import find_echoes, find_time, fit_pulses, time_order, with_channels
from pccodec.encoder.scan.order_search import choose_line
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.findings import Finding, Found

_STRETCHES, _STRETCH = 4, 1024  # a trial codes this many stretches of this many rows
_FEW = 32  # rows, which no way can learn from
# What the networks may gain for one way over the other, as a factor. Only they foresee a survey's next line.
_MOST_SURVEY_GAIN, _MOST_LINES_GAIN = 2, 1.15
# Where counts find a surface, the learned octree finds this share more; but it saves at most this share of their bits.
_OCTREE_FINDS, _OCTREE_SAVES = 0.6, 0.35
_WOVEN = 0.1  # of sampled rows whose next in time is not their next in the file. Flight lines out of order give a few.
_NETWORKS_SAVE = 6  # bits a point, at most, of what a trial without them takes
_FINDINGS = {way: (Finding(Found[way.name]),) for way in (Way.SURVEY, Way.LINES, Way.RAYS)}


@dataclass(frozen=True)
class _Candidate:
    bits: float  # a point, by a trial
    layout: GriddedLayout
    order: np.ndarray | None = None
    octree_gain: float = -np.inf
    sample: tuple[np.ndarray, GriddedLayout] | None = None  # that was tried without the networks


def fit(points: Points, options: Options) -> GriddedFit:
    xyz, fields, blank = points.xyz, points.fields, blank_rows(points.xyz, not options.max_error)
    if blank is not None:
        filled = np.flatnonzero(~blank)
        xyz, fields = xyz[filled], {name: values[filled] for name, values in fields.items()}
    axes = describe_axes(xyz, options, tables=not options.fast)
    rays = find_rays(xyz, fields, axes, np.arange(len(xyz)) if blank is None else filled)
    best = _Search(axes, fields, options).best(rays)
    order = best.order
    if order is not None:
        axes = [axis.take(order) for axis in axes]
        if blank is not None:
            order = np.concatenate([filled[order], np.flatnonzero(blank)])
    blank_axes = [] if blank is None else list(map(describe_short, split(points.xyz[blank])))
    blank = blank if blank is None or order is None else blank[order]
    width = options.width if order is None else 0
    return GriddedFit(
        order=order,
        blank=blank,
        blank_axes=blank_axes,
        axes=axes,
        layout=best.layout
        if options.fast
        else with_weights(best.layout, [x.mapping.top for x in axes], np.stack([x.indices for x in axes]), False),
        width=width,
        octree_gain=best.octree_gain,
        findings=_FINDINGS.get(best.layout.way, ()),
    )


class _Search:
    def __init__(self, axes: list[Column], fields: dict[str, np.ndarray], options: Options) -> None:
        self._cells, self._fields, self._options = np.stack([axis.indices for axis in axes]), fields, options
        self._count, self._tops = self._cells.shape[1], [axis.mapping.top for axis in axes]
        self._time, self._echoes = find_time(fields), find_echoes(fields, self._count)
        height = axes[2].mapping
        self._step = abs(height.grid.step * height.stride) if height.grid else 0.01
        starts = np.arange(1, 2 * _STRETCHES, 2) * self._count // (2 * _STRETCHES) - _STRETCH // 2
        few = self._count <= _STRETCHES * _STRETCH
        self._rows = np.arange(self._count) if few else (starts[:, None] + np.arange(_STRETCH)).ravel()

    def best(self, rays: Rays | None) -> _Candidate:
        if self._count < _FEW or not any(self._tops):
            return _Candidate(0, GriddedLayout(Way.LINES))
        if self._time is None and not rays and self._is_shuffled():
            return self._or_scattered(_Candidate(np.inf, GriddedLayout(Way.LINES)))
        backwards = 0.0 if self._time is None else float(np.mean(np.diff(self._time.indices[self._rows]) < 0))
        candidates = self._in_order(None, backwards < 0.1, unrivalled=not rays)
        if self._time is not None and (backwards > (0.1 if self._options.fast else 0.004) or self._is_woven()):
            candidates += self._in_order(time_order(self._time, self._echoes), True)
        if rays:
            sample = self._cells[:, self._rows], GriddedLayout(Way.RAYS, rays=rays.take(self._rows))
            bits = self._trial(*sample) + self._time_bits(self._rows)
            candidates.append(_Candidate(bits, GriddedLayout(Way.RAYS, rays=rays), sample=sample))
        best = min(candidates, key=lambda each: each.bits)
        if best.bits > np.log2(self._count) * (self._options.keep_order and self._options.fast):
            best = self._or_scattered(best)
        return self._completed(best)

    @cached_property
    def _lags(self) -> tuple[int, int]:
        return find_lags(self._cells, self._options.width)

    def _is_shuffled(self) -> bool:
        """Whether points are no nearer to those before them than to any others."""
        rows = self._rows[self._rows >= self._lags[0]]
        others = rows - self._lags[0], np.random.default_rng(0).integers(self._count, size=len(rows))
        near, far = (magnitude_bits(self._cells[:, rows] - self._cells[:, each]) for each in others)
        return near > far - 0.1

    def _is_woven(self) -> bool:
        """Whether stretches that are each in time order share their times, as the nodes of a COPC file do."""
        if self._time is None or (self._options.fast and self._options.keep_order):
            return False
        rows = np.arange(0, self._count, self._count // _STRETCH + 1)
        ranks = self._time.indices[rows].argsort(kind="stable")
        return bool(np.mean(np.diff(ranks) != 1) > _WOVEN)

    def _in_order(self, order: np.ndarray | None, timed: bool, unrivalled: bool = False) -> list[_Candidate]:
        rows = self._rows if order is None else order[self._rows]
        echoes = with_channels(self._echoes, self._fields, self._cells, rows)
        time = self._time.take(rows) if self._time and timed else None
        pulses, cells = fit_pulses(echoes[rows], time), self._cells[:, rows]
        whole = Pulses(echoes, pulses.clock)
        survey = GriddedLayout(Way.SURVEY, whole, scales=find_scales(self._cells, self._step))
        if self._options.fast and unrivalled and timed and (time or np.any(pulses.echoes != 0x11)):
            return [_Candidate(0, survey)]
        rest = self._order_bits(order) + self._time_bits(rows)
        lags = self._lags if order is None else find_lags(cells, self._options.width)
        sample = cells, replace(survey, pulses=pulses)
        bits = self._trial(*sample)
        lines = GriddedLayout(Way.LINES, whole if time else None, lags=lags)
        lines_bits = self._trial(cells, lines)
        found = [
            _Candidate(bits + rest, survey, order, sample=sample),
            _Candidate(lines_bits + rest, lines, order, sample=(cells, lines)),
        ]
        is_close = bits / _MOST_SURVEY_GAIN < lines_bits < bits * (1 if time else _MOST_LINES_GAIN)
        return [self._with_networks(each) for each in found] if is_close else found

    def _with_networks(self, candidate: _Candidate) -> _Candidate:
        if candidate.sample is None or self._options.fast:
            return candidate
        saved = self._trial(*candidate.sample) - self._trial(*candidate.sample, fast=False)
        return replace(candidate, bits=candidate.bits - saved, sample=None)

    def _or_scattered(self, best: _Candidate) -> _Candidate:
        order, layout = sorted_along_curve(self._cells, self._tops), GriddedLayout(Way.SCATTERED)
        rest = self._order_bits(order) + self._time_bits(order[self._rows])
        if rest > best.bits:
            return best
        cells = self._cells[:, order[self._rows]]
        bits = self._trial(cells, layout)
        found = max(blind_bits(cells, self._tops) - bits, 0)
        gain = min(_OCTREE_FINDS * found, _OCTREE_SAVES * bits)
        if bits + rest - gain < best.bits < bits + rest + _NETWORKS_SAVE:
            best = self._with_networks(best)
        if bits + rest < best.bits:
            return _Candidate(bits + rest, layout, order, gain)
        return replace(best, octree_gain=best.bits - (bits + rest - gain))

    def _trial(self, cells: np.ndarray, layout: GriddedLayout, fast: bool = True) -> float:
        if self._options.fast:
            from pccodec.encoder.lanes import trial_bits

            return trial_bits(self._tops, cells, layout) / cells.shape[1]
        coder, cells = SerialCoder.encoder(0, fast), np.ascontiguousarray(cells)
        code_cells(coder, FrameMemory(), self._tops, cells, with_weights(layout, self._tops, cells, fast))
        return coder.bits / cells.shape[1]

    def _order_bits(self, order: np.ndarray | None) -> float:
        return (
            0.0
            if order is None or not self._options.keep_order
            else choose_line(self._cells, inverse_of(order), in_file_order=True)[1]
        )

    def _time_bits(self, rows: np.ndarray) -> float:
        """Roughly: a wait is often like one of those before it, and a time is often near one of those before it."""
        if self._time is None:
            return 0.0
        times = self._time.indices[rows]
        waits = np.diff(times)
        if self._options.fast and np.mean(waits < 0) > 0.1:  # the lanes have no mixture of predictors for such times
            from pccodec.encoder.lanes import column_bits

            return column_bits(times) / len(times)
        apart = [waits[4:] - waits[4 - lag : -lag] for lag in (1, 2)] + [
            times[5:] - times[5 - lag : -lag] for lag in (1, 2, 3)
        ]
        least = np.abs(apart).min(0)
        return magnitude_bits(least) + 3 * float(np.mean(least > 0))

    def _completed(self, best: _Candidate) -> _Candidate:
        """With the pulses of all the rows, in their order."""
        if (pulses := best.layout.pulses) is None:
            return best
        rows = slice(None) if best.order is None else best.order
        time = self._time.take(rows) if self._time and pulses.clock else None
        return replace(best, layout=replace(best.layout, pulses=fit_pulses(pulses.echoes[rows], time)))
