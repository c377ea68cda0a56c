"""The encoder's choice of an order for the points, and of the way to code their coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pccodec.codecs.scan.columns.arrays import split
from pccodec.codecs.scan.columns.column import Column
from pccodec.codecs.scan.frames.rays import Rays
from pccodec.codecs.scan.gridded.layout import GriddedLayout, Way
from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.gridded.pulses import Pulses
from pccodec.codecs.scan.lists import magnitude_bits
from pccodec.codecs.scan.model import Options, Points
from pccodec.codecs.scan.order import inverse_of
from pccodec.encoder.choices import decided
from pccodec.encoder.scan.columns.describing import describe_short, with_table
from pccodec.encoder.scan.frames.bundles import find_rays
from pccodec.encoder.scan.gridded.coordinates import blank_rows, describe_axes, with_finer_cells
from pccodec.encoder.scan.gridded.layouts import blind_bits, find_lags, find_scales, sorted_along_curve, with_weights
from pccodec.encoder.scan.gridded.pulse_search import (
    find_echoes,
    find_time,
    fit_pulses,
    is_interleaved,
    time_order,
    with_channels,
)
from pccodec.encoder.scan.gridded.trials import MOSTLY_FORWARDS, LayoutTrial, field_bits, lanes_field_bits, trial_rows
from pccodec.encoder.scan.order_search import choose_line
from pccodec.format.findings import Finding, Found

_FEW = 32  # rows, which no way can learn from
# What the networks may gain for one way over the other, as a factor. Only they foresee a survey's next line.
_MOST_SURVEY_GAIN, _MOST_LINES_GAIN = 2, 1.15
# Where counts find a surface, the learned octree finds this share more; but it saves at most this share of their bits.
_OCTREE_FINDS, _OCTREE_SAVES = 0.6, 0.35
_LEARNING_BITS = 0.4  # a point, that counts cost in a trial and not in a whole tile
_CLEAR_LEAD = 1.2  # times a timed survey's bits, that plain lines then take
_NETWORKS_SAVE = 6  # bits a point, at most, of what a trial without them takes
_SAMPLING_ERROR = 0.1  # bits
# The estimates for two orders may be this far apart, and still be the wrong way round. Times are the least sure.
_CLOSE, _CLOSE_IF_TIMED = 1.1, 1.35
_LARGE_TABLE = 1 / 16  # entries a point, from which a table may cost more than it saves: its ranks warp the shape
_FINDINGS = {way: (Finding(Found[way.name]),) for way in (Way.SURVEY, Way.LINES, Way.RAYS)}


@dataclass(frozen=True)
class _Candidate:
    bits: float  # a point, roughly: the cells', the order's and the fields'
    layout: GriddedLayout
    trial: LayoutTrial
    order: np.ndarray | None = None
    octree_gain: float = -np.inf
    with_networks: bool = False
    is_clear: bool = False  # a survey that follows its scan lines so well that no order in space need be tried


def fit(points: Points, options: Options) -> GriddedFit:
    xyz, fields, blank = points.xyz, points.fields, blank_rows(points.xyz, not options.max_error)
    filled = np.arange(len(xyz)) if blank is None else np.flatnonzero(~blank)
    if blank is not None:
        xyz, fields = xyz[filled], {name: values[filled] for name, values in fields.items()}
    plain = describe_axes(xyz, options, tables=False)
    choices = [plain if options.fast else list(map(with_table, plain))]
    tables = [axis.mapping.top for axis in choices[0] if axis.mapping.table]
    if tables and not decided("tables", True):
        choices = [plain]
    elif max(tables, default=0) > _LARGE_TABLE * len(xyz):
        choices.append(plain)
    finer = plain if options.fast else list(map(with_finer_cells, plain))
    if any(new is not old for new, old in zip(finer, plain)):
        choices.append(finer)
    empty = None if blank is None else points.xyz[blank.argmax()]
    found = [
        _Search(axes, fields, options).finalists(find_rays(Points(xyz, fields), axes, filled, empty, options.fast))
        for axes in choices
    ]
    if len(found) > 1:
        found.sort(key=lambda each: each[0].bits + each[0].trial.mapping_bits())
    best, *rivals = (_as_fit(each, points, blank, options) for each in found[decided("axes", 0, range(len(found)))])
    return replace(best, rivals=tuple(rivals))


def _as_fit(best: _Candidate, points: Points, blank: np.ndarray | None, options: Options) -> GriddedFit:
    order, axes = best.order, best.trial.axes
    if order is not None:
        axes = [axis.take(order) for axis in axes]
        if blank is not None:
            order = np.concatenate([np.flatnonzero(~blank)[order], np.flatnonzero(blank)])
    tops = [axis.mapping.top for axis in axes]
    return GriddedFit(
        order=order,
        blank=blank if blank is None or order is None else blank[order],
        blank_axes=[] if blank is None else list(map(describe_short, split(points.xyz[blank]))),
        axes=axes,
        layout=best.layout
        if options.fast
        else with_weights(best.layout, tops, np.stack([x.indices for x in axes]), False),
        width=options.width if order is None else 0,
        octree_gain=best.octree_gain,
        findings=_FINDINGS.get(best.layout.way, ()),
    )


def octree_bits(xyz: np.ndarray, options: Options) -> float:
    """A hopeful estimate of the learned octree's bits a point, without loading it."""
    found = _Search(describe_axes(xyz[np.isfinite(xyz).all(1)], options), {}, options).scattered()
    return found.bits - found.octree_gain


class _Search:
    def __init__(self, axes: list[Column], fields: dict[str, np.ndarray], options: Options) -> None:
        self._axes, self._fields, self._options = axes, fields, options
        self._cells, self._tops = np.stack([axis.indices for axis in axes]), [axis.mapping.top for axis in axes]
        self._count, self._rows = self._cells.shape[1], trial_rows(self._cells.shape[1])
        self._time, self._echoes = find_time(fields), find_echoes(fields, self._count)
        self._tried: dict[tuple[Way, bool], _Candidate] = {}  # by way, and whether the rows move
        height = axes[2].mapping
        self._step = abs(height.grid.step * height.stride) if height.grid else 0.01

    def finalists(self, rays: Rays | None) -> list[_Candidate]:
        """The best; and then the file's own order, if a looser promise might otherwise give a larger tile."""
        if self._count < _FEW or not any(self._tops):
            return [
                _Candidate(0, GriddedLayout(Way.LINES), LayoutTrial(self._axes, self._rows, GriddedLayout(Way.LINES)))
            ]
        found = self._likeliest(rays)
        guess = found[0].layout.way, found[0].order is not None
        if (way := decided("way", guess, [*self._tried, (Way.SCATTERED, True)])) != guess:
            found = [self._tried.get(way) or self.scattered()]
        return list(map(self._completed, found))

    def _likeliest(self, rays: Rays | None) -> list[_Candidate]:
        if self._time is None and not rays and self._is_shuffled():
            return [self.scattered()]
        timed = self._time is None or np.mean(np.diff(self._time.indices[self._rows]) >= 0) > MOSTLY_FORWARDS
        is_hasty = timed and self._options.fast and self._options.keep_order
        by_time = None
        if self._time and not is_hasty and decided("by time", is_interleaved(self._time)):
            by_time = time_order(self._time, self._echoes)
        orders = [self._in_order(None, bool(timed), rays, is_unrivalled=by_time is None)]
        if by_time is not None:
            orders.append(self._in_order(by_time, True, None, is_unrivalled=False))
        elif orders[0].is_clear:
            return orders
        orders = [
            replace(each, bits=each.bits + self._order_bits(each.order) + self._field_bits(each.trial.rows))
            for each in orders
        ]
        least = min(each.bits for each in orders)
        if orders[0].is_clear or (self._options.fast and least <= np.log2(self._count) * self._options.keep_order):
            return [min(orders, key=lambda each: each.bits)]
        scattered = self.scattered()
        hoped = scattered.bits - scattered.octree_gain
        if hoped < least < scattered.bits + _NETWORKS_SAVE:
            orders = list(map(self._with_networks, orders))
        best = min([*orders, scattered], key=lambda each: each.bits)
        is_close = orders[0].bits < (_CLOSE_IF_TIMED if self._time else _CLOSE) * best.bits
        is_close |= bool(rays and self._fields)  # which follow the firings
        found = [best, orders[0]] if is_close and best is not orders[0] and not self._options.keep_order else [best]
        return [replace(each, octree_gain=each.bits - hoped) for each in found]

    @cached_property
    def _curve(self) -> np.ndarray:
        return sorted_along_curve(self._cells, self._tops)

    @cached_property
    def _fields_along_curve(self) -> np.ndarray:
        return field_bits(self._fields, self._time, self._curve[self._rows])

    @cached_property
    def _lags(self) -> tuple[int, int]:
        return find_lags(self._cells, self._options.width)

    def _is_shuffled(self) -> bool:
        """Whether points are no nearer to those before them than to any others."""
        rows = self._rows[self._rows >= self._lags[0]]
        others = rows - self._lags[0], np.random.default_rng(0).integers(self._count, size=len(rows))
        near, far = (magnitude_bits(self._cells[:, rows] - self._cells[:, each]) for each in others)
        return near > far - _SAMPLING_ERROR

    def _in_order(self, order: np.ndarray | None, timed: bool, rays: Rays | None, is_unrivalled: bool) -> _Candidate:
        """Its bits are only the cells'."""
        rows = self._rows if order is None else order[self._rows]
        echoes = with_channels(self._echoes, self._fields, self._cells, rows)
        time = self._time.take(rows) if self._time and timed else None
        pulses = fit_pulses(echoes[rows], time)
        whole = Pulses(echoes, pulses.clock)
        is_sure = (
            self._options.fast and is_unrivalled and not rays and timed and (time or np.any(pulses.echoes != 0x11))
        )

        def tried(layout: GriddedLayout) -> _Candidate:
            sampled = replace(layout, pulses=layout.pulses and pulses, rays=layout.rays and layout.rays.take(rows))
            trial = LayoutTrial(self._axes, rows, sampled, self._options.fast)
            candidate = _Candidate(trial.plain_bits, layout, trial, order)
            self._tried[layout.way, order is not None] = candidate
            return candidate

        layout = GriddedLayout(Way.SURVEY, whole, scales=find_scales(self._cells, self._step))
        if is_sure:
            return _Candidate(0, layout, LayoutTrial(self._axes, rows, layout), is_clear=True)
        survey = tried(layout)
        lags = self._lags if order is None else find_lags(self._cells[:, rows], self._options.width)
        found = [survey, tried(GriddedLayout(Way.LINES, whole if time else None, lags=lags))]
        lead = found[1].bits / max(survey.bits, 1e-9)
        if 1 / _MOST_SURVEY_GAIN < lead < (1 if time else _MOST_LINES_GAIN):
            found = list(map(self._with_networks, found))
        found += [tried(GriddedLayout(Way.RAYS, rays=rays))] if rays else []
        best = min(found, key=lambda each: each.bits)
        is_clear = best is survey and bool(time) and lead > _CLEAR_LEAD and self._options.keep_order
        return replace(best, is_clear=is_clear and not self._options.fast)

    def _with_networks(self, candidate: _Candidate) -> _Candidate:
        if candidate.with_networks or self._options.fast:
            return candidate
        saved = candidate.trial.plain_bits - candidate.trial.cell_bits(networks=True)
        return replace(candidate, bits=candidate.bits - saved, with_networks=True)

    def scattered(self) -> _Candidate:
        order, layout = self._curve, GriddedLayout(Way.SCATTERED)
        trial, order_bits = (
            LayoutTrial(self._axes, order[self._rows], layout, self._options.fast),
            self._order_bits(order),
        )
        bits = trial.plain_bits
        found = 0.0 if self._options.fast else max(blind_bits(trial.cells, self._tops) - bits, 0)
        bits -= 0 if self._options.fast else min(_LEARNING_BITS * (1 - len(self._rows) / self._count), bits / 3)
        gain = min(_OCTREE_FINDS * found, _OCTREE_SAVES * bits)
        return _Candidate(bits + order_bits + self._field_bits(trial.rows), layout, trial, order, gain)

    def _order_bits(self, order: np.ndarray | None) -> float:
        if order is None or not self._options.keep_order:
            return 0.0
        return choose_line(self._cells, inverse_of(order), in_file_order=True)[1]

    def _field_bits(self, rows: np.ndarray) -> float:
        if self._options.fast:
            return lanes_field_bits({} if self._options.keep_order else self._fields, self._time, rows)
        # In any order, a field may be predicted from its neighbours in space instead.
        return float(np.minimum(field_bits(self._fields, self._time, rows), self._fields_along_curve).sum())

    def _completed(self, best: _Candidate) -> _Candidate:
        """With the pulses of all the rows, in their order."""
        if (pulses := best.layout.pulses) is None:
            return best
        rows = slice(None) if best.order is None else best.order
        time = self._time.take(rows) if self._time and pulses.clock else None
        return replace(best, layout=replace(best.layout, pulses=fit_pulses(pulses.echoes[rows], time)))
