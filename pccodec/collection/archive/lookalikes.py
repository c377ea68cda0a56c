"""Tell clouds from the other tables that share their suffixes: poses, calibrations, logs, grids and pictures.

Doubt counts against a file. One that is wrongly stored costs some bytes; one that is wrongly moved is spoiled.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.io import Source, open_cloud, suffix_of

_TEXT = (".txt", ".csv", ".tsv", ".asc")
_TABLES = (*_TEXT, ".xyz", ".npy", ".npz", ".bin")  # nothing in these formats says that they hold points
_SAMPLE_POINTS, _SAMPLE_BYTES = 1 << 14, 1 << 20
_LARGEST_NPZ = 1 << 29
_WIDEST = 24  # columns with no names
_MINOR_ROWS, _MINOR_SHARE = 1024, 0.01
# Words that mark a file wherever they are in its name, or at the end of its folder's.
_TELLING = re.compile(
    r"poses?|calib(ration)?s?|traj(ectory|ectories)?|(in|ex)trinsics?|imu|oxts|gcps?|lidarseg|b?boxes|bboxs?|detections"
    "|(way|check|key|tie)points|landmarks|joints|cent(er|re|roid)s|embed(dings?|s)?"
)
# Those that must be all of its name or its folder's.
_WHOLE = re.compile(
    r"labels?|times?|timestamps?|odom(etry)?|gps|gnss|transforms?|panoptic|segments?|instances?|triangles|indices"
    "|features?|weights|control(_?points)?|groundtruth|annos?|route|path|cameras|readme|licen[cs]e"
)
# Those that end either name, and mark a table that is too narrow to hold them beside coordinates.
_ATTRIBUTE = re.compile(r"normals?|colou?rs?|rgba?|(scene)?flow|velocit(y|ies)|feat(ure)?s|labels|im(g|age)s?")
_IMPLIED = re.compile(r"column_\d+|intensity|ring|red|green|blue|n[xyz]")  # what readers call columns with no names
_ORIENTATION = re.compile(r"(.*[._])?(q_?w|yaw|roll|kappa)|.*(orientation|rotation|quaternion)[._]w")


class NotACloudError(InputError):
    pass


def open_if_cloud(name: str, path: str, columns: Sequence[str] | None) -> Source:
    """Raises `NotACloudError`, or the reader's error, with the reason. `name` is its path in the folder."""
    suffix = suffix_of(path)
    if not suffix.endswith(_TABLES):
        return open_cloud(path, columns=columns)
    stem, folder = (re.findall("[a-z]+", step.lower()) for step in (PurePosixPath(name).stem, _folder_of(name)))
    if any(map(_TELLING.fullmatch, stem + folder[-1:])) or any(_WHOLE.fullmatch("_".join(x)) for x in (stem, folder)):
        raise NotACloudError("its name is not a cloud's")
    if suffix in _TEXT:
        _check_start_of_text(Path(path), columns)
    if suffix == ".npz" and Path(path).stat().st_size > _LARGEST_NPZ:
        raise NotACloudError("it would have to be read whole to tell")
    source = open_cloud(path, columns=columns)
    if not source.template.fields and any(map(_ATTRIBUTE.fullmatch, stem[-1:] + folder[-1:])):
        raise NotACloudError("its name is not a cloud's")
    _check_values(source, suffix)
    return source


def doubtful_tables(shapes: Mapping[str, tuple[int, int]]) -> list[str]:
    """Among a folder's clouds, given each one's counts of points and fields, those that no lossy option may move.

    A short table may well be control points, boxes or a matrix, the more so beside larger clouds of another kind,
    and costs little to keep exactly.
    """
    kinds = {name: (suffix_of(name), fields) for name, (_, fields) in shapes.items()}
    totals = Counter[tuple[str, int]]()
    for name, kind in kinds.items():
        totals[kind] += shapes[name][0]
    main_kind = max(totals, key=totals.__getitem__, default=None)
    largest = max((shapes[name][0] for name, kind in kinds.items() if kind == main_kind), default=0)
    allowance, found = max(2 * _MINOR_ROWS, _MINOR_SHARE * totals.total()), []
    for name in sorted((name for name in shapes if kinds[name][0] in _TABLES), key=shapes.__getitem__):
        if 0 < (rows := shapes[name][0]) < (64 if kinds[name][0] in _TEXT else 17):
            found.append(name)
        elif kinds[name] != main_kind and 0 < rows <= min(_MINOR_ROWS, largest / 4, allowance):
            found.append(name)
            allowance -= rows
    return found


def _folder_of(name: str) -> str:
    return PurePosixPath(name).parent.name


def _check_start_of_text(path: Path, columns: Sequence[str] | None) -> None:
    """Text is parsed whole, so a long log must be known from its first lines."""
    with path.open("rb") as file:
        start, is_long = file.read(_SAMPLE_BYTES), bool(file.read(1))
    if re.match(rb"\W*(ncols|nrows|north:)\s", start, re.IGNORECASE):
        raise NotACloudError("it is a raster grid")
    if is_long:
        with TemporaryDirectory() as folder:
            sample = Path(folder, path.name)
            sample.write_bytes(start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1] or start)
            try:
                source = open_cloud(sample, columns=columns)
            except InputError as error:
                raise InputError(str(error).removeprefix(f"{sample}: ")) from error
            _check_values(source, suffix_of(path))


def _check_values(source: Source, suffix: str) -> None:
    sample = next(iter(source.chunks(_SAMPLE_POINTS)), source.template)
    with np.errstate(all="ignore"):
        if kind := _other_kind(sample, source, suffix):
            raise NotACloudError(f"it looks like {kind}")


def _other_kind(sample: PointCloud, source: Source, suffix: str) -> str | None:
    xyz, image = sample.xyz, source.template.metadata.image_size
    unnamed = [values for name, values in sample.fields.items() if _IMPLIED.fullmatch(name)]
    table = np.column_stack([xyz, *(values for values in unnamed if values.dtype.kind != "U")]).astype(np.float64)
    is_array = suffix in (".npy", ".npz")
    if suffix == ".xyz" or not source.count:
        return None if suffix != ".npz" and suffix not in _TEXT else "an empty table"
    if suffix.endswith(".bin") and not _are_measurements(xyz):
        return "other binary data"
    if any(_ORIENTATION.fullmatch(name.lower()) for name in sample.fields) or _holds_rotations(table):
        return "poses"
    if image and (min(image) <= 4 or _are_colours(xyz) or table.shape[1] > _WIDEST):
        return "a picture or a stack of matrices"
    is_unnamed = len(unnamed) == len(sample.fields)
    if table.shape[1] > _WIDEST or (is_unnamed and (source.count <= table.shape[1] or _has_like_columns(table))):
        return "a matrix"
    if is_array and xyz.dtype.kind in "iu" and source.count > 256 and _are_indices(source):
        return "faces"
    if len(xyz) >= 16 and (_is_clock(table[:, 0]) or (source.count == len(xyz) and _is_path(table[:, :3]))):
        return "a log or a trajectory"
    return None


def _are_measurements(xyz: np.ndarray) -> bool:
    """Integers, text and compressed bytes, read as floats, are mostly tiny or huge."""
    size = np.abs(xyz[np.isfinite(xyz) & (xyz != 0)])
    return not size.size or bool(np.mean((size > 1e-20) & (size < 1e9)) > 0.98)


def _are_colours(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(values.any() and ((values >= 0) & (values <= 1)).all())


def _has_like_columns(table: np.ndarray) -> bool:
    """As a raster's or an embedding's are. A wide cloud's columns are quantities of different sizes."""
    spreads = table.std(0)
    return table.shape[1] >= 8 and bool(max(np.ptp(spreads), np.ptp(table.mean(0)) / 2) < spreads.min() / 2)


def _holds_rotations(table: np.ndarray) -> bool:
    """Each row ends in a 3 x 4 or 4 x 4 matrix whose first rows are a rotation's, or holds a unit quaternion."""
    width = table.shape[1]
    if width in (12, 13, 16, 17):
        rotations = table[:, width % 4 :].reshape(len(table), -1, 4)[:, :3, :3]
        return bool(np.allclose(rotations @ rotations.mT, np.eye(3), atol=1e-2))
    last_four = table[:, -4:]
    is_normal = np.allclose(np.linalg.norm(last_four[:, 1:], axis=1), 1, atol=1e-3) and not last_four[:, 0].any()
    return width in (4, 7, 8) and np.allclose(np.linalg.norm(last_four, axis=1), 1, atol=1e-3) and not is_normal


def _are_indices(source: Source) -> bool:
    """A mesh's triangles use nearly every number from 0 to about half their count. Voxels use far fewer."""
    used = np.zeros(3 * source.count + 1, bool)
    for chunk in source.chunks(1 << 20):
        if chunk.xyz.min() < 0 or chunk.xyz.max() >= len(used):
            return False
        used[chunk.xyz] = True
    last = int(np.flatnonzero(used)[-1])
    return last > source.count / 4 and bool(used[:last].mean() > 0.99)


def _is_clock(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.5) > 0.9)


def _is_path(xyz: np.ndarray) -> bool:
    """One line of short steps with no jumps. A scan, or a grid, leaps from the end of each line to the next."""
    steps = np.linalg.norm(np.diff(xyz, axis=0), axis=1)
    radius = np.linalg.norm(xyz.std(0))
    return bool(steps.max() < min(6 * steps.mean(), radius))
