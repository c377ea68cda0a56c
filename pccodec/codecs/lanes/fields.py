"""A lanes tile's fields: the scan mode's methods, with labels and quantities coded in lanes.

Every column leaves one source, whether or not it was decoded, so a field needs only those that it refers to.
"""

from typing import Any

import numpy as np

from pccodec.codecs.lanes.labels import code_labels, dominant_value
from pccodec.codecs.lanes.layout import BLANK, PADDING, DealtGeometry
from pccodec.codecs.lanes.quantities import MOST_GUIDES, code_quantities
from pccodec.codecs.scan.columns.arrays import column_count, join
from pccodec.codecs.scan.fields.codec import code_column
from pccodec.codecs.scan.fields.coding import ColumnCoder, ColumnPlan
from pccodec.codecs.scan.lists import code_choice, code_flag, code_integer
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.entropy.lanes.streams import LanesCoder
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.errors import CorruptStreamError

MOST_OFFERED = 4  # of the latest quantities, that may guide the next


class DealtColumns(ColumnCoder):
    def __init__(self, points: DealtGeometry, memory: FrameMemory) -> None:
        super().__init__(points, memory)
        self.geometry = points
        self._traces: list[Any]  # of the latest quantities, the newest first: "value", "trace" and "field"
        self._field = 0

    def code_field(self, coder: LanesCoder | None, template: np.ndarray, given: list[np.ndarray]) -> list[np.ndarray]:
        """Its columns, of which the decoder is given none. With no coder there are none, and the field is zero."""
        dtype, columns = template.dtype.newbyteorder("="), []
        for number in range(column_count(template)):
            before = len(self.sources)
            if coder is None:
                self.sources.append(np.broadcast_to(np.uint8(0), self.count))
            else:
                columns.append(code_column(coder, self, dtype, given[number] if given else None))
                self.sources.keep_last(before)
        self._field += 1
        return columns

    def _code_runs(self, coder: SerialCoder, dtype: np.dtype, plan: ColumnPlan | None) -> np.ndarray:
        """They may run along the lanes' line, as a beam's elevation does. The plan's `source` is then 1."""
        in_line, runs = code_flag(coder, plan and plan.source), super()._code_runs(coder, dtype, plan)
        if plan or not in_line:
            return runs
        values = np.empty_like(runs)
        values[self.geometry.lanes.order] = runs
        return values

    def _code_labels(self, coder: SerialCoder, top: int, indices: np.ndarray | None) -> np.ndarray:
        assert isinstance(coder, LanesCoder)
        lanes, guide = self.geometry.lanes, () if self.geometry.lanes.lag else (self.geometry.kind, PADDING)
        labels = code_labels(coder, lanes, indices, np.int64, *guide)
        return labels.clip(0, top, out=labels) if indices is None else indices

    def _code_quantities(self, coder: SerialCoder, top: int, plan: ColumnPlan | None) -> np.ndarray:
        assert isinstance(coder, LanesCoder)
        given = plan and plan.column and plan.column.indices
        count = code_choice(coder, MOST_GUIDES, plan and len(plan.partners))
        partners = [code_choice(coder, MOST_OFFERED - 1, plan and plan.partners[k]) for k in range(count)]
        if max(partners, default=-1) >= len(self._traces):
            raise CorruptStreamError("a field is guided by one that does not come before it")
        guides = [self._traces[partner]["trace"] for partner in partners]
        guides += [self.geometry.trace] if self.geometry.trace and count < MOST_GUIDES else []
        lanes, common = self.geometry.lanes, None if given is None else dominant_value(given)
        if has_common := code_flag(coder, common is not None):
            common = code_integer(coder, common)
            is_common = (
                code_labels(coder, lanes, None if given is None else (given == common).view(np.uint8), np.uint8) != 0
            )
            lanes = lanes.with_kinds(np.where(is_common, np.uint8(BLANK), np.minimum(self.geometry.kind, 1)))
        values, trace = code_quantities(
            coder, self._memory(), self._name(), lanes, given, guides=guides, blanks=not has_common
        )
        if has_common and given is None:
            values[is_common] = common
        self._traces = [{"value": values, "trace": trace, "field": self._field}, *self._traces][:MOST_OFFERED]
        return values.clip(0, top, out=values) if given is None else values


@np.errstate(all="ignore")
def decode_fields(
    points: DealtGeometry, parts: list[bytes], templates: dict[str, np.ndarray], memory: FrameMemory
) -> dict[str, np.ndarray]:
    columns, fields = DealtColumns(points, memory), {}
    for (name, template), part in zip(templates.items(), parts):
        coder = LanesCoder.decoder(part) if len(part) else None
        fields[name] = join(columns.code_field(coder, template, []), columns.count, template)
        if coder:
            coder.finish()
    return fields
