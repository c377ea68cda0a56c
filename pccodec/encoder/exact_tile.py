"""Tiles whose points all come back, exactly or within an error: as a scan, or as an octree where that pays."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.checksums import with_checksums
from pccodec.codecs.frame import Box
from pccodec.codecs.scan.gridded.model import GriddedFit
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options
from pccodec.encoder.listed import encode_listed
from pccodec.encoder.octree.encoding import Limits, encode_octree
from pccodec.encoder.overview import encode_overview
from pccodec.encoder.scan.encoding import CodedScan, encode_scan
from pccodec.errors import is_installed
from pccodec.format.file import CodedTile
from pccodec.format.modes import LanesTile, ScanTile
from pccodec.models import Networks

_WORTH_THE_NETWORK = 0.02  # of a scan's bytes: an octree is several times as slow, so it must promise this
# With no option it must also save this; and more on a small, sparse cloud, which it decodes ten times as slowly.
_WORTH_IT_BY_DEFAULT, _WORTH_IT_IF_SMALL, _SMALL = 0.03, 0.08, 1 << 12
_FIELDS_HOPE = 0.2  # of their bytes in a scan, that fields may save along the Morton curve
_HEAD_START = 128  # bytes that the network saves on a small cloud, by having nothing to learn


class ExactEncoder(NamedTuple):
    networks: Networks
    options: Options
    overviews: bool = False
    memory: FrameMemory | None = None  # of a stream, whose tiles are all scans

    @np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
    def encode(self, cloud: PointCloud) -> CodedTile[Any]:
        if self.memory or self.overviews or (listed := encode_listed(cloud, self.options)) is None:
            return self._searched(cloud)
        tried = [listed] if self.options.keep_order else [self._searched(cloud), listed]
        return min(tried, key=lambda coded: sum(map(len, coded.parts)))

    def _searched(self, cloud: PointCloud) -> CodedTile[Any]:
        scan = encode_scan(cloud.xyz, cloud.fields, replace(self.options, memory=self.memory or FrameMemory()))
        needs = () if self.memory else scan.needs  # the next frame needs whatever this one learned
        tile: Any = LanesTile(len(cloud), needs) if self.options.fast else ScanTile(len(cloud))
        tile = replace(tile, findings=scan.fit.findings if scan.fit else ())
        coded: CodedTile[Any] = CodedTile(tile, scan.geometry, fields=tuple(scan.parts))
        xyz, order = scan.xyz, scan.order
        if self._octree_may_win(scan):
            most = (1 - (self._needed_by_default(scan) or _WORTH_THE_NETWORK / 2)) * scan.size
            # Node counts foretell an octree's size too poorly to rule it out against another octree.
            is_foreseeable = scan.model != "scattered"
            limits = Limits(most, most - (1 - _FIELDS_HOPE) * (scan.size - len(scan.geometry)), is_foreseeable)
            known = partial(_known_fields, scan)
            coded, xyz, order = encode_octree(cloud, self.options, self.networks, limits, known) or (coded, xyz, order)
        cells, overview = encode_overview(xyz, sum(map(len, coded.parts))) if self.overviews else (0, b"")
        tile = replace(coded.tile, overview=cells, bounds=Box.of_points(xyz).bounds)
        fields = [values if order is None else values.take(order, 0) for values in cloud.fields.values()]
        return with_checksums(coded._replace(tile=tile, overview=overview), xyz, fields)

    def _needed_by_default(self, scan: CodedScan) -> float:
        """0 if a bound or any order was asked for."""
        if self.options.max_error or not self.options.keep_order:
            return 0.0
        return _WORTH_IT_IF_SMALL if len(scan.xyz) <= min(_SMALL, len(scan.geometry) / 3) else _WORTH_IT_BY_DEFAULT

    def _octree_may_win(self, scan: CodedScan) -> bool:
        """Against a sensor's frame, it can only on a coarse grid with no order to restore."""
        if self.options.fast or self.memory or not is_installed("constriction"):
            return False
        if not isinstance(scan.fit, GriddedFit):
            return bool(scan.fit and self.options.max_error and not self.options.keep_order)
        worth = self._needed_by_default(scan) or _WORTH_THE_NETWORK
        return max(scan.fit.octree_gain, 0) * len(scan.xyz) / 8 + _HEAD_START > worth * scan.size


def _known_fields(scan: CodedScan, order: np.ndarray, cells: np.ndarray) -> list[bytes] | None:
    """Scattered points are mostly in the octree's order, and their fields then have the same streams."""
    fit = scan.fit
    if scan.model != "scattered" or not isinstance(fit, GriddedFit) or fit.order is None or fit.blank is not None:
        return None
    same = np.array_equal(fit.order, order) and np.array_equal([axis.indices for axis in fit.axes], cells)
    return scan.parts if same else None
