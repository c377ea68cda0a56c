"""Tables may hold points, or weights, poses or scores. Nothing is guessed from their values."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pccodec.cloud.points import is_finite
from pccodec.encoder.left_out import Caution
from pccodec.errors import InputError
from pccodec.format.header import TILE_POINTS
from pccodec.io import READ_SUFFIXES, Source, open_cloud, suffix_of
from pccodec.io.npy.file import read_header
from pccodec.io.text.table import find_table

_TEXT = (".txt", ".csv", ".tsv", ".asc", ".xyz", ".pts")
ARROW_SUFFIXES = (".parquet", ".feather", ".arrow")
_ONLY_CLOUDS = (".ply", ".las", ".laz", ".pcd", ".e57", ".ptx")  # listed, so that a new format is safe by default
TABLE_SUFFIXES = tuple(suffix for suffix in READ_SUFFIXES if suffix not in _ONLY_CLOUDS)
KEPT_EXACTLY = Caution("kept exactly, unless `clouds` names them, as nothing shows these tables to be clouds")
_NO_CLOUD = re.compile(
    r"poses?|traj(ectory|ectories)?|odom(etry)?|groundtruth|route|path|imu|gps|gnss|calib(ration)?s?|gcps?|cameras"
    "|b?boxes|detections|(way|check|key|tie|control)points|landmarks|joints|cent(er|re|roid)s"
)
_ORIENTATION = re.compile(r"(.*[._])?(q_?w|yaw|roll|kappa)|.*(orientation|rotation|quaternion)[._]w")
_HEAD_BYTES = 1 << 16  # of text, in which its columns are named
_LONG_TEXT, _LARGEST_NPZ = 1 << 24, 1 << 29  # bytes. Both are read whole, which a log or a model must not cost.
# Of its width. A calibration fits a plane, a cone or a sphere, as of a grid, a spiral or a table of rays' directions,
# but no scene is one.
_THIN = 1e-3
_SAMPLE = 1024  # points


class NotACloudError(InputError):
    pass


def open_table(path: str, columns: Sequence[str] | None) -> Source:
    """Raises `NotACloudError` with the reason."""
    try:
        if (suffix := suffix_of(path)) in _TEXT and Path(path).stat().st_size > _LONG_TEXT:
            with TemporaryDirectory() as folder:
                Path(sample := f"{folder}/its start{suffix}").write_bytes(b"".join(_first_lines(path)))
                open_cloud(sample, columns=columns)
        if suffix == ".npz" and Path(path).stat().st_size > _LARGEST_NPZ:
            raise InputError("it would have to be read whole to tell")
        return open_cloud(path, columns=columns)
    except InputError as error:
        raise NotACloudError(str(error).partition(f"{suffix[-4:]}: ")[2] or str(error)) from error


def _first_lines(path: str) -> list[bytes]:
    with Path(path).open("rb") as file:
        lines = file.read(_HEAD_BYTES).splitlines(keepends=True)
        return lines[:-1] if file.read(1) else lines


def says_it_is_no_cloud(path: str, source: Source) -> bool:
    """Poses and landmarks have an x, a y and a z too. Their file's name or a column of their orientation tells."""
    words = re.findall("[a-z]+", Path(path).stem.lower()) + re.findall("[a-z]+", Path(path).parent.name.lower())[-1:]
    names = [name.lower() for name in source.template.fields]
    return any(map(_NO_CLOUD.fullmatch, words)) or any(map(_ORIENTATION.fullmatch, names))


def names_its_axes(path: str, source: Source) -> bool:
    """Whether the file itself calls three columns x, y and z."""
    suffix = suffix_of(path)
    if suffix == ".npy":
        with Path(path).open("rb", buffering=0) as file:
            return bool(read_header(file).dtype.names)
    if suffix == ".npz":
        return bool(re.fullmatch(r"npz (apart|records .*|matrix xyz)", source.template.metadata.origin))
    if suffix in ARROW_SUFFIXES:  # whose reader also takes a box's centre or a latitude
        return all(re.fullmatch(r"((xyz|points?)\.)?[xyz]", x.name.lower()) for x in source.template.metadata.axes)
    if suffix not in _TEXT:
        return False
    lines = [line.decode("utf-8-sig", "replace") for line in _first_lines(path)]
    try:
        table = find_table(lines)
    except InputError:
        return False
    names = [re.findall("[a-z]*", table.names[at].lower().lstrip("#/ "))[0] for at in table.axes if table.names]
    return names == list("xyz") and "x" in "".join(lines[: table.first_row]).lower()  # pandas' 0, 1, 2 are no names


def scanner_fits(source: Source) -> bool:
    """Whether its points lie on the rays of a spinning LiDAR or a depth camera."""
    from pccodec.encoder.scan.encoding import is_frame  # imports numba

    xyz = next(iter(source.chunks(TILE_POINTS)), source.template).xyz
    xyz = xyz[is_finite(xyz)]
    with np.errstate(all="ignore"):
        if xyz.dtype.kind != "f" or not xyz.any() or not is_frame(xyz, surely=True):
            return False
        sample = xyz[xyz.any(1)][:: len(xyz) // _SAMPLE + 1].astype(np.float64)
        spreads, ranges = np.linalg.eigvalsh(np.cov(sample.T)), np.linalg.norm(sample, axis=1)
        is_cone_or_sphere = min((sample[:, 2] / ranges).std(), (ranges / ranges.mean()).std()) <= _THIN
    return bool(spreads[0] > _THIN**2 * spreads[-1] and not is_cone_or_sphere)
