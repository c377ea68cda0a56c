"""What the pipeline asks of every mode. Encoding is not here, since each mode's encoder has choices of its own."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Generic, NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.latents import UntruncatedTile
from pccodec.codecs.overview import decode_overview
from pccodec.format.file import CodedTile, Mode
from pccodec.models import Networks

if TYPE_CHECKING:
    from pccodec.codecs.scan.memory import FrameMemory


class DecodedTile(NamedTuple):
    xyz: np.ndarray
    fields: dict[str, np.ndarray]  # those that the mode codes
    positions: np.ndarray | None = None  # the points as integers, if the mode has them, to code lossy fields over


class TileCodec(ABC, Generic[Mode]):
    """By default a mode has no latents, and is previewed from its overview."""

    @abstractmethod
    def decode(self, coded: CodedTile[Mode], template: PointCloud, networks: Networks) -> DecodedTile:
        """`template` has no points. It gives the type of the coordinates, and the fields that the mode codes."""

    def fields_needed(self, tile: Mode, wanted: Collection[int]) -> Collection[int]:
        """The places of the exact fields to decode, so as to have the wanted ones. Any other's part may be empty."""
        return range(max(wanted, default=-1) + 1)

    def own_fields(self, templates: Mapping[str, np.ndarray]) -> list[str]:
        """Those that `decode` gives even at a rate. The others are lossy fields over its points."""
        return []

    def remembering(self, memory: "FrameMemory") -> "TileCodec[Mode]":
        """For a frame of a stream. Only some modes use what the frame before left."""
        return self

    def preview_points(self, tile: Mode, bpp: float) -> int:
        """How many points a preview at this rate has; 0 if the tile has no coarse form."""
        return tile.overview

    def preview(self, coded: CodedTile[Mode], points: int, networks: Networks) -> np.ndarray:
        """[points, 3] doubles, from a small part of the tile's bits."""
        return decode_overview(coded.overview, points)

    def untruncated(self, coded: CodedTile[Mode], networks: Networks) -> UntruncatedTile[Mode]:
        """The tile with its latents read, so that it can be truncated to any prefix of them."""
        return UntruncatedTile(coded)
