"""Find and read training data: any folder of clouds and meshes, ShapeNetPart and ModelNet40 among them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pccodec import io
from pccodec.errors import InputError, UnsupportedError
from pccodec.training.augment import unit_sphere
from pccodec.training.meshes import Mesh, from_polygons, parse_obj, parse_off
from pccodec.training.samples import Item

FEWEST_POINTS = 16
_MESH_PARSERS = {".off": parse_off, ".obj": parse_obj}
_HDF5 = (".h5", ".hdf5")
# An .npz file in a training folder is usually a stack of objects, not one cloud.
SUFFIXES = (*(suffix for suffix in io.READ_SUFFIXES if suffix != ".npz"), *_MESH_PARSERS, *_HDF5)
# The lists of names that come with the two sets, which share a suffix with their clouds.
_INDEX = re.compile(
    r"(.*_(files|hdf5_file_list|categories)|(.*_)?shape_names|modelnet\d+_(train|test)|filelist|synsetoffset2category)"
    r"\.txt"
)
_TEST_PACK = re.compile(r"(.*_)?test\d*\.(h5|hdf5)")


class Dataset(NamedTuple):
    items: list[Item]
    skipped: list[str]  # why, for each file that could not be used
    test_files: int  # how many were left out because their set keeps them for testing

    def split(self, share: float, seed: int) -> tuple[list[Item], list[Item]]:
        """Items to train on and to validate on. The second list is empty if none can be spared."""
        order = np.random.default_rng(seed).permutation(len(self.items))
        held = min(int(np.ceil(share * len(order))), len(order) - 1)
        return [self.items[i] for i in order[held:]], [self.items[i] for i in order[:held]]


def load(data: Path, *, quiet: bool = True) -> Dataset:
    """`data` is a folder, searched to any depth, or one file."""
    if not data.exists():
        raise InputError(f"{data}: no such file or folder")
    paths, test_files = _training_files(data) if data.is_dir() else ([data], 0)
    items, skipped = [], []
    for path in tqdm(paths, "reading", unit="file", leave=False, delay=1, disable=quiet or None):
        try:
            items += [Item(str(path.parent), shape) for shape in _usable_shapes(path)]
        except InputError as error:
            skipped.append(str(error))
    if not items:
        raise InputError(
            f"{data}: nothing to train on: {skipped[0] if skipped else 'no ' + ', '.join(SUFFIXES) + ' files'}"
        )
    return Dataset(items, skipped, test_files)


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        again = real in seen  # a link may lead back to a folder above
        seen.add(real)
        folders[:] = [] if again else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if not again and not name.startswith("."))


def _training_files(folder: Path) -> tuple[list[Path], int]:
    everything = list(_walk(folder))
    listed = {name for path in everything for name in _test_names(path)}

    def for_testing(path: Path) -> bool:
        in_test_folder = "test" in path.relative_to(folder).parts
        return in_test_folder or path.stem in listed or bool(_TEST_PACK.fullmatch(path.name))

    shapes = [path for path in everything if path.suffix.lower() in SUFFIXES and not _INDEX.fullmatch(path.name)]
    kept = [path for path in shapes if not for_testing(path)]
    if shapes and not kept:
        raise InputError(f"{folder}: holds only a test split; to train on that, name its own folder or file")
    return kept, len(shapes) - len(kept)


def _test_names(path: Path) -> list[str]:
    try:
        if path.name == "shuffled_test_file_list.json":
            return [Path(entry).name for entry in json.loads(path.read_text())]
        return path.read_text().split() if path.name == "modelnet40_test.txt" else []
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as a list of test shapes: {error}") from error


def _usable_shapes(path: Path) -> list[np.ndarray | Mesh]:
    try:
        shapes = [shape for shape in map(_centred, _read(path)) if shape is not None]
    except InputError:
        raise
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from error
    if not shapes:
        raise InputError(f"{path}: has no surface, and its points are all equal or fewer than {FEWEST_POINTS}")
    return shapes


def _read(path: Path) -> list[np.ndarray | Mesh]:
    suffix = path.suffix.lower()
    if suffix in _HDF5:
        return list(_read_hdf5(path))
    if suffix in _MESH_PARSERS:
        return [_MESH_PARSERS[suffix](path.read_text("utf-8-sig", "replace"))]
    cloud = io.read(path)
    for element in cloud.metadata.elements:
        for column in element.properties:
            if element.name == "face" and column.name.startswith("vertex_ind") and column.lengths is not None:
                return [from_polygons(cloud.xyz, column.values, column.lengths)]
    return [cloud.xyz]


def _read_hdf5(path: Path) -> np.ndarray:
    try:
        import h5py
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"{path}: HDF5 files need h5py: pip install 'pccodec[train]'") from error
    with h5py.File(path) as file:
        clouds = np.asarray(file.get("data"))
    if clouds.ndim != 3 or clouds.shape[2] < 3:
        raise ValueError("it has no 'data' of shape [clouds, points, 3]")
    return clouds[..., :3]


def _centred(shape: np.ndarray | Mesh) -> np.ndarray | Mesh | None:
    """Near the origin, so that float32 is enough even for a survey. None if there is nothing to learn from."""
    if isinstance(shape, Mesh):
        vertices = shape.vertices.astype(np.float64)
        if len(shape.triangles) and np.isfinite(vertices).all():
            mesh = Mesh(unit_sphere(vertices), shape.triangles)
            if mesh.areas().any():
                return mesh
        shape = vertices
    xyz = shape[np.isfinite(shape).all(1)].astype(np.float64)
    if len(xyz) < FEWEST_POINTS or not np.ptp(xyz, axis=0).any():
        return None
    return (xyz - np.quantile(xyz, 0.5, axis=0, method="lower")).astype(np.float32)  # integers stay integers
