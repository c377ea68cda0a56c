"""The promises under which every point comes back: equal, or within a distance, with exact fields."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud, is_finite
from pccodec.decoder.decoding import in_chunks
from pccodec.encoder.tolerance import beyond_tolerance
from pccodec.errors import MismatchError
from pccodec.format.header import ONE, TILE_POINTS, Header
from pccodec.io import Source
from pccodec.verification.pairing import Bound, Keyed, distances, pair_within, row_hashes

_BARE = Metadata()
_ROWS_AT_ONCE = 1 << 16


def comparable(original: Source, decoded: Source, *, exact_xyz: bool) -> Iterator[PointCloud]:
    """The original's chunks with the decoded cloud's fields and types, less the non-finite points that it lacks."""
    template, dropped = decoded.template, decoded.count < original.count
    for chunk in original.chunks(TILE_POINTS):
        xyz = _as_type(chunk.xyz, template.xyz.dtype, "coordinates") if exact_xyz else chunk.xyz
        fields = {name: _as_type(chunk.fields[name], like.dtype, name) for name, like in template.fields.items()}
        cloud = PointCloud(xyz, fields)
        yield cloud.rows(is_finite(xyz), _BARE) if dropped else cloud


def _as_type(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    if values.dtype == dtype:
        return values
    if (values.dtype.kind == "U") == (dtype.kind == "U"):
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            if ((cast == values) & (cast.astype(values.dtype) == values) | (cast != cast) & (values != values)).all():
                return cast
    raise MismatchError(f"the original's {what} ({values.dtype}) has values that the file's ({dtype}) cannot hold")


def check_in_order(original: Iterable[PointCloud], decoded: Source, header: Header) -> float:
    """Returns the greatest distance. It holds a tile of each at a time."""
    worst, start = 0.0, 0
    streams = (in_chunks(clouds, _ROWS_AT_ONCE) for clouds in (original, decoded.chunks(TILE_POINTS)))
    for ours, theirs in zip_longest(*streams, fillvalue=decoded.template):
        if len(ours) != len(theirs):
            more = "fewer" if len(theirs) < len(ours) else "more"
            raise MismatchError(f"it has {more} points than the original has finite ones")
        for name, values in ours.fields.items():
            if bound := header.tolerances.get(name):
                beyond = beyond_tolerance(name, values, theirs.fields[name], bound)
                _refuse_any(beyond, start, f"has a {name} that is further than {bound:g} from the original's")
            else:
                _refuse_any(_differ(values, theirs.fields[name]), start, f"has another {name}")
        if header.promise == "lossless":
            _refuse_any(_differ(ours.xyz, theirs.xyz), start, "has other coordinates")
        else:
            apart = _apart(ours.xyz, theirs.xyz, header)
            _refuse_any(apart > header.max_error, start, f"is further than {header.max_error:g} from the original's")
            worst = max(worst, float(apart.max()))
        start += len(ours)
    return worst


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By their bits, so that a NaN equals itself and the two zeros differ."""
    if first.dtype.kind == "f":
        first, second = (values.view(f"u{values.itemsize}") for values in (first, second))
    return (first != second).reshape(len(first), -1).any(1)


def _apart(first: np.ndarray, second: np.ndarray, header: Header) -> np.ndarray:
    """A point with no position must come back as one with none."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart = distances(np.subtract(first, second, dtype=np.float64) * header.units, np.zeros(3))
    ours, theirs = is_finite(first), is_finite(second)
    return np.where(ours & theirs, apart, np.where(ours == theirs, 0, np.inf))


def _refuse_any(wrong: np.ndarray, start: int, what: str) -> None:
    if wrong.any():
        raise MismatchError(f"point {start + int(wrong.argmax()):,} {what}")


def check_any_order(original: Iterable[PointCloud], decoded: Source) -> None:
    """That the records are the same but for their order: the sums of their hashes are then equal."""

    def total(clouds: Iterable[PointCloud]) -> tuple[int, int]:
        sums = [(len(x), int(row_hashes(_arrays(x, decoded.template), len(x)).sum())) for x in clouds]
        return sum(count for count, _ in sums), sum(hashed for _, hashed in sums) % (1 << 64)

    if total(original) != total(decoded.chunks(TILE_POINTS)):
        raise MismatchError("its points are not the original's, in any order")


def _arrays(cloud: PointCloud, template: PointCloud) -> list[np.ndarray]:
    return [cloud.xyz, *(cloud.fields[name].astype(like.dtype, copy=False) for name, like in template.fields.items())]


def check_by_pairing(original: Iterable[PointCloud], decoded: Source, header: Header) -> float:
    """Returns the greatest distance. It holds both clouds' coordinates, and a hash of each point's exact fields."""
    ours, theirs = (keyed(x, decoded.template, header) for x in (original, decoded.chunks(TILE_POINTS)))
    if len(ours.keys) != len(theirs.keys):
        raise MismatchError(f"it has {len(theirs.keys):,} finite points, and the original {len(ours.keys):,}")
    if (partners := pair_within(ours, theirs, Bound(header.max_error, header.tolerances))) is None:
        within = f"within {header.max_error:g}" if header.promise == "error" else "at the same places"
        raise MismatchError(f"its points cannot be paired with the original's {within}, and with the same fields")
    return float(distances(ours.xyz, theirs.xyz[partners]).max(initial=0))


def keyed(clouds: Iterable[PointCloud], template: PointCloud, header: Header) -> Keyed:
    """Coordinates that must be exact are part of the key, and the points then all lie at the origin."""
    parts = []
    for cloud in chain([template], clouds):
        if header.promise == "error":
            cloud = cloud.rows(is_finite(cloud.xyz), _BARE)
        xyz, *fields = _arrays(cloud, template)
        exact = [values for name, values in zip(template.fields, fields) if name not in header.tolerances]
        if header.promise != "error":
            xyz, exact = np.zeros((len(cloud), 3), np.int8), [xyz, *exact]
        loose = (cloud.fields[name] for name in header.tolerances)
        parts.append((xyz if header.units == ONE else xyz * header.units, row_hashes(exact, len(cloud)), *loose))
    xyz, keys, *arrays = map(np.concatenate, zip(*parts))
    return Keyed(xyz, keys, dict(zip(header.tolerances, arrays)))
