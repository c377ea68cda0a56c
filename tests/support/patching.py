"""Large clouds at a small scale."""

import sys
from contextlib import contextmanager


def _set_tile_points(points):
    for name, module in list(sys.modules.items()):
        if name.startswith("pccodec.") and "TILE_POINTS" in vars(module):
            module.TILE_POINTS = points


@contextmanager
def small_tiles(points):
    """Sets TILE_POINTS in every module that holds a copy. Those first imported meanwhile are restored too."""
    from pccodec.format.header import TILE_POINTS

    _set_tile_points(points)
    try:
        yield
    finally:
        _set_tile_points(TILE_POINTS)
