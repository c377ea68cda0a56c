"""lanes.md: The tile, and Fields."""

import numpy as np

from ..scan.fields import Columns
from ..scan.tile import read_scan
from .coding import LanesStream, labels, quantities
from .frames import read_depth, read_sources, read_spinning
from .gridded import read_gridded


def read_lanes(geometry, parts, n, dtype, fields, memory):
    models = [read_gridded, read_depth, read_spinning, None, read_sources]
    return read_scan(geometry, parts, n, dtype, fields, memory, models, LanesColumns)


class LanesColumns(Columns):
    Stream = LanesStream

    def empty(self, count):
        self.sources += [np.zeros(self.n, "u1")] * count

    def source(self, dtype):
        before, column = len(self.sources), super().source(dtype)
        del self.sources[before:-1]
        return column

    def runs(self, dtype):
        in_line, column = self.stream.flag(), super().runs(dtype)
        return column[self.around.deal.line.argsort()] if in_line else column

    def labels(self, top):
        deal = self.around.deal
        return labels(self.stream, deal, *([] if deal.lag else [self.around.kind, 3])).clip(0, top)

    def quantities(self, top):
        stream, deal = self.stream, self.around.deal
        guides = [self.traces[stream.number(3)] for _ in range(stream.number(2))]
        guides += [self.around.trace] if self.around.trace and len(guides) < 2 else []
        if has_common := stream.flag():
            common, is_common = stream.integer(), labels(stream, deal).astype("u1") != 0
            deal = deal.having(kind=np.where(is_common, 2, np.minimum(self.around.kind, 1)))
        column, trace = quantities(stream, self.learners(), ("column", self.K), deal, guides, not has_common)
        if has_common:
            column[is_common] = common
        self.traces.insert(0, trace)
        return column.clip(0, top, out=column)
