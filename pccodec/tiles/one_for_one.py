"""Tiles whose points all come back, exactly or within an error: as a scan or as an octree, whichever is smaller."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.container.file import CodedTile
from pccodec.models import Networks
from pccodec.tiles.frame import Box
from pccodec.tiles.modes import ScanTile
from pccodec.tiles.octree.codec import encode_octree
from pccodec.tiles.overview import encode_overview
from pccodec.tiles.scan.codec import CodedScan, encode_scan
from pccodec.tiles.scan.memory import Memory
from pccodec.tiles.scan.model import Options

_WORTH_THE_NETWORK = 0.985  # of a scan's bytes: an octree decodes several times as slowly, so it must gain this
_FIELDS_HOPE = 0.2  # of their bytes in a scan, that fields may save along the Morton curve
_UNSTRUCTURED = ("lines", "scattered", "stored")  # scan models that found no scanner


class ExactEncoder(NamedTuple):
    networks: Networks
    options: Options
    overviews: bool = False
    memory: Memory | None = None  # of a stream, whose tiles are all scans

    @np.errstate(all="ignore")  # NaN, overflow and wrapping are all expected
    def encode(self, cloud: PointCloud) -> CodedTile[Any]:
        scan = encode_scan(cloud.xyz, cloud.fields, replace(self.options, memory=self.memory or Memory()))
        coded: CodedTile[Any] = CodedTile(ScanTile(len(cloud)), scan.geometry, fields=tuple(scan.parts))
        xyz = scan.xyz
        if self.memory:
            self.memory.keep("model", scan.model)  # an archive asks, to tell a sensor's frames from other clouds
        if self._octree_may_win(scan, cloud):
            most = _WORTH_THE_NETWORK * scan.size
            most_geometry = most - (1 - _FIELDS_HOPE) * (scan.size - len(scan.geometry))
            coded, xyz = encode_octree(cloud, self.options, self.networks, most, most_geometry) or (coded, xyz)
        cells, overview = encode_overview(xyz, sum(map(len, coded.parts))) if self.overviews else (0, b"")
        tile = replace(coded.tile, overview=cells, bounds=Box.of_points(xyz).bounds)
        return coded._replace(tile=tile, overview=overview)

    def _octree_may_win(self, scan: CodedScan, cloud: PointCloud) -> bool:
        """Where a scanner's structure was found, only on a coarse grid with no order to restore."""
        if self.options.fast or self.memory:
            return False
        if scan.model == "survey":
            return not (self.options.keep_order and any("time" in name.lower() for name in cloud.fields))
        return scan.model in _UNSTRUCTURED or bool(self.options.max_error and not self.options.keep_order)
