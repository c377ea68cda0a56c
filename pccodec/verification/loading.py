"""Clouds as they are measured and drawn: whole, finite, and in one space with the same unit along each axis."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.packed_splats import unpacked
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import has_position
from pccodec.codecs.ground import ground_units
from pccodec.collection.batch.inputs import source_of
from pccodec.decoder.decoding import decode_source, gathered
from pccodec.errors import InputError, naming
from pccodec.format.file import open_vpc
from pccodec.format.header import ONE, Header, Triple
from pccodec.io import Source
from pccodec.io.signatures import is_vpc
from pccodec.work.tasks import PathLike, work_on


class Loaded(NamedTuple):
    cloud: PointCloud  # its finite points
    size: float | None = None  # and the header, if it was coded; a share of an archive need not be whole bytes
    header: Header | None = None


def is_coded(points: Any) -> bool:
    return (
        is_vpc(points) if isinstance(points, str | os.PathLike) else isinstance(points, bytes | bytearray | memoryview)
    )


def load(
    points: Any, device: object = "auto", weights: PathLike | None = None, columns: Sequence[str] | None = None
) -> Loaded:
    """Anything that `encode` or `decode` takes."""
    label = points if isinstance(points, str | os.PathLike) else "the cloud"
    if not is_coded(points):
        return Loaded(finite_part(source_of(points, columns).read(), label))
    with naming(points):
        cloud = gathered(decode_source(file := open_vpc(points), work_on(device, weights)).source)
    return Loaded(finite_part(cloud, label), file.opened.size, file.header)


def finite_part(cloud: PointCloud, label: object) -> PointCloud:
    if not (finite := has_position(cloud := unpacked(cloud))).any():
        raise InputError(f"{label}: there are no finite points to compare")
    return cloud if finite.all() else cloud[finite]


class Space(NamedTuple):
    """Where distances are taken: a point lies at `(xyz - origin) * units`."""

    origin: Triple = (0.0, 0.0, 0.0)  # for 64-bit integers, whose last digits a double would lose
    units: Triple = ONE  # metres, for a survey in degrees

    @classmethod
    def of(cls, clouds: Sequence[PointCloud]) -> "Space":
        """Any of them may tell, since another format need not keep a coordinate system."""
        wide = next((cloud.xyz for cloud in clouds if _has_wide_integers(cloud.xyz)), np.zeros((1, 3)))
        units = (ground_units(Source.of(cloud), at_most=False) for cloud in clouds)
        return cls(tuple(wide[0].astype(float).tolist()), next((each for each in units if each != ONE), ONE))

    def positions(self, xyz: np.ndarray) -> np.ndarray:
        if not _has_wide_integers(xyz):
            return (xyz - np.array(self.origin)) * self.units
        low = xyz & 0xFFFFFFFF  # each half is exact as a double
        return ((xyz - low) - np.array(self.origin) + low) * self.units

    def holding(self, loaded: Loaded) -> Loaded:
        if self == Space():
            return loaded
        cloud, size, header = loaded
        return Loaded(PointCloud(self.positions(cloud.xyz), cloud.fields), size, header and replace(header, units=ONE))


def _has_wide_integers(xyz: np.ndarray) -> bool:
    return xyz.dtype.kind in "iu" and xyz.itemsize == 8
