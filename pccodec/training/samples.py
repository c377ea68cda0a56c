"""Random training samples from a set of clouds and meshes: crops of scans, crops of solid voxels, whole objects."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree

from pccodec.models.shape import POINTS
from pccodec.spatial import morton
from pccodec.training import augment
from pccodec.training.meshes import Mesh

LARGEST_OBJECT = 10_000  # points; a larger cloud is a scan
_SURFACES, _SURFACE_POINTS = 24, 200_000  # how many meshes stand in for scans and for solids, and how finely
T = TypeVar("T")


class Item(NamedTuple):
    group: str  # groups are drawn equally often, whatever their sizes
    shape: np.ndarray | Mesh


class TrainingScan:
    def __init__(self, xyz: np.ndarray) -> None:
        shuffled = np.random.default_rng(0).permutation(xyz)  # so that any prefix is a thinned copy
        self.planes = np.ascontiguousarray(shuffled.T, np.float32)
        extent = np.ptp(np.quantile(shuffled[:4096], [0.02, 0.98], axis=0), axis=0)
        self.upright = bool(extent[2] < 0.45 * extent[:2].min())

    @cached_property
    def _gaps(self) -> np.ndarray:
        """From some points to their nearest neighbours and their sixth nearest: [2, some]."""
        xyz = self.planes.T
        return cKDTree(xyz, balanced_tree=False).query(xyz[:1024], [2, 7])[0].T

    @cached_property
    def swept(self) -> bool:
        """Dense in the middle and sparse far out, as a spinning sensor sees the ground."""
        reach = np.hypot(*self.planes[:2, :1024])
        near = reach < np.median(reach)
        if not (self.upright and near.any()):
            return False
        return bool(np.median(self._gaps[1, ~near]) > 1.7 * np.median(self._gaps[1, near]))

    @cached_property
    def solid(self) -> bool:
        """Voxels that make a surface without holes."""
        return bool((self.planes % 1 == 0).all() and self._gaps.min() >= 1 and np.median(self._gaps[1]) < 1.5)

    def crop(self, points: int, rng: Generator, share: float = 1) -> np.ndarray:
        """Up to this many neighbouring points, from a copy thinned to `share`."""
        planes = self.planes[:, : max(points, int(share * self.planes.shape[1]))]
        if planes.shape[1] <= points:
            return planes.T
        centre = planes[:, rng.integers(planes.shape[1])]
        if self.swept and rng.random() < 0.85:  # a sector keeps the mix of near and far
            distance = -(centre[:2] @ planes[:2]) / (np.sqrt(planes[0] ** 2 + planes[1] ** 2) + 1e-20)
        else:
            distance = np.square(planes - centre[:, None]).sum(0)
        return planes[:, distance.argpartition(points)[:points]].T


class Samples:
    def __init__(self, items: Sequence[Item]) -> None:
        self._meshes = [item.shape for item in items if isinstance(item.shape, Mesh)]
        self._scans: dict[str, list[TrainingScan]] = defaultdict(list)
        self._objects: dict[str, list[np.ndarray | Mesh]] = defaultdict(list)
        for group, shape in items:
            if isinstance(shape, Mesh) or len(shape) <= LARGEST_OBJECT:
                self._objects[group].append(shape)
            else:
                self._scans[group].append(TrainingScan(shape))

    def kind(self, rng: Generator, **odds: float) -> str:
        """One of "scan", "solid" and "object", by these odds among the kinds that the data can give."""
        sources = {"scan": self._scans or self._meshes, "solid": self._solids or self._meshes, "object": self._objects}
        chances = np.array([odds[kind] * bool(source) for kind, source in sources.items()])
        return str(rng.choice(list(sources), p=chances / chances.sum()))

    @cached_property
    def _solids(self) -> list[TrainingScan]:
        return [scan for group in self._scans.values() for scan in group if scan.solid]

    @cached_property
    def _surfaces(self) -> list[tuple[TrainingScan, TrainingScan]]:
        """The most detailed meshes, each as a scan and as a solid."""
        rng = np.random.default_rng(0)
        detailed = sorted(self._meshes, key=lambda mesh: -len(mesh.triangles))[: 3 * _SURFACES]
        return [_scanned(detailed[i], rng) for i in rng.permutation(len(detailed))[:_SURFACES]]

    def prepare(self) -> None:
        """Work out now what each worker process would otherwise work out for itself."""
        _ = self._solids, self._surfaces, [scan.swept for group in self._scans.values() for scan in group]

    def scan(self, points: int, rng: Generator, share: float | None = None) -> np.ndarray:
        """A crop of a copy that is thinned to `share`: by default, sometimes and at random."""
        if self._meshes and (not self._scans or rng.random() < 0.08):
            scan = _one_of(self._surfaces, rng)[0]
        else:
            scan = _one_of(_one_of(list(self._scans.values()), rng), rng)
        xyz = scan.crop(points, rng, share or (0.1 ** rng.random() if rng.random() < 0.2 else 1))
        if scan.upright and rng.random() < 0.9:
            return xyz @ augment.heading(rng)
        return xyz @ (augment.cube_symmetry(rng, upright=0.5) if rng.random() < 0.5 else augment.any_rotation(rng))

    def solid(self, points: int, rng: Generator) -> np.ndarray:
        """Integer coordinates from about 0."""
        if self._meshes and (not self._solids or rng.random() < 0.25):
            solid = _one_of(self._surfaces, rng)[1]
        else:
            solid = _one_of(self._solids, rng)
        voxels = solid.crop(points, rng) @ augment.cube_symmetry(rng, upright=0.5)
        return voxels - voxels.min(0) + rng.integers(4, size=3)

    def object(self, rng: Generator, tumble: float) -> np.ndarray:
        """`POINTS` points in the unit sphere. A share `tumble` is turned freely."""
        xyz = self._plain_object(rng)
        if rng.random() < 0.2:
            xyz = augment.graft(xyz, self._plain_object(rng), rng)
        xyz = xyz * rng.lognormal(0, 0.15, 3)
        if rng.random() < 0.4:
            xyz = augment.warp(xyz, rng.uniform(0, 0.05), 1.5, rng)
        turn = augment.any_rotation(rng) if rng.random() < tumble else augment.cube_symmetry(rng, upright=0.75)
        return augment.unit_sphere(xyz @ turn)

    def _plain_object(self, rng: Generator) -> np.ndarray:
        if not self._objects:
            return augment.unit_sphere(resample(self.scan(8 * POINTS, rng), rng))
        shape = _one_of(_one_of(list(self._objects.values()), rng), rng)
        return augment.unit_sphere(shape.sample(POINTS, rng) if isinstance(shape, Mesh) else resample(shape, rng))


def _one_of(choices: Sequence[T], rng: Generator) -> T:
    return choices[int(rng.integers(len(choices)))]


def _scanned(mesh: Mesh, rng: Generator) -> tuple[TrainingScan, TrainingScan]:
    size = np.ptp(mesh.vertices, axis=0).max()
    area = mesh.areas().sum() / size**2
    xyz = augment.warp(mesh.sample(_SURFACE_POINTS, rng) / size, 0.02, 4, rng)
    xyz = augment.warp(xyz, rng.uniform(0, 0.004), 20, rng) @ augment.any_rotation(rng)
    voxel = np.sqrt(area / _SURFACE_POINTS * rng.uniform(20, 50))
    voxels = morton.deinterleave(np.unique(morton.interleave((xyz - xyz.min(0)) / voxel)))
    count = rng.choice([20_000, 50_000, 100_000])
    noise = rng.normal(size=(count, 3)) * np.sqrt(area / count) * rng.choice([0, 0, 0.05, 0.2])
    return TrainingScan(xyz[:count] + noise), TrainingScan(voxels)


def resample(xyz: np.ndarray, rng: Generator) -> np.ndarray:
    """`POINTS` points: a subset, or points scattered between near neighbours."""
    if len(xyz) >= POINTS:
        return xyz[rng.permutation(len(xyz))[:POINTS]]
    own = np.arange(POINTS) % len(xyz)
    near = cKDTree(xyz).query(xyz, 5)[1][own[:, None], rng.integers(1, 5, (POINTS, 2))]
    return xyz[own] + ((xyz[near] - xyz[own, None]) * rng.uniform(0, 0.4, (POINTS, 2, 1))).sum(1)


def in_cells(xyz: np.ndarray, points_a_cell: float, rng: Generator) -> np.ndarray:
    """Scale and shift a cloud so that unit cells hold about this many points."""
    depth = 18
    xyz = xyz - xyz.min(0)
    xyz = xyz / (xyz.max() or 1)
    keys = np.sort(morton.interleave(xyz * (2**depth - 1)))
    parted = depth - (np.frexp(keys[1:] ^ keys[:-1])[1] - 1) // 3  # the level at which two neighbours part
    log_cells = np.log(1 + np.bincount(parted, minlength=depth + 2)[: depth + 1].cumsum())
    wanted = min(np.log(len(xyz) / points_a_cell), log_cells[-1] - 0.02)
    return xyz * 2 ** np.interp(wanted, log_cells, np.arange(depth + 1)) + rng.random(3)
