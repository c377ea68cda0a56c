"""An octree against a scan on a part of a large tile. On all of it, a narrow loss shows only at the last level."""

from dataclasses import replace

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.scan.memory import FrameMemory
from pccodec.codecs.scan.model import Options
from pccodec.encoder.octree.encoding import Limits, encode_octree
from pccodec.encoder.scan.encoding import encode_scan
from pccodec.models import Networks

_FEWEST_POINTS = 1 << 18  # in an eighth of fewer, the octree's network has too little to learn from
_SHARE, _PATCHES = 1 / 8, 3  # several patches, since one may be all roof or all forest


def loses_pilot(cloud: PointCloud, options: Options, networks: Networks) -> bool:
    """The patches' edges cut the scan's lines, so a doubt goes to the octree."""
    if len(cloud) < _FEWEST_POINTS:
        return False
    chosen, each = np.zeros(len(cloud), bool), int(_SHARE * len(cloud) / _PATCHES)
    for centre in cloud.xyz[len(cloud) // (2 * _PATCHES) :: len(cloud) // _PATCHES].astype(np.float64):
        offsets = cloud.xyz - centre
        chosen[np.einsum("ij,ij->i", offsets, offsets).argpartition(each)[:each]] = True
    part, options = cloud[chosen], replace(options, memory=FrameMemory(), width=0)
    size = encode_scan(part.xyz, part.fields, options).size
    return encode_octree(part, options, networks, Limits(size, np.inf, False), lambda *_: None) is None
