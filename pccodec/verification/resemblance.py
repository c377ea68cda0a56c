"""The promise of a rate. It bounds no error, so this tells that the file is a coarse copy of this very original."""

from collections.abc import Iterator

import numpy as np

from pccodec.cloud.points import PointCloud, concatenate, is_finite
from pccodec.codecs.fields.groups import Fields, Group, Kind, find_groups
from pccodec.codecs.fingerprint import fingerprints
from pccodec.codecs.splats.gaussians import gaussians_of, splat_names
from pccodec.encoder.fields.labels import row_keys
from pccodec.encoder.fields.roles import Role, role_of
from pccodec.errors import MismatchError
from pccodec.format.header import TILE_POINTS, Header
from pccodec.io import Source
from pccodec.spatial.distances import nearest
from pccodec.verification.field_errors import gather_like

_SAMPLE = 1 << 14
_SIDES = 2  # a point comes back in or beside its cell
_RADII = 0.1  # for tiles that have no cells
# However coarse a field is, the original's values rise as its own do: with a slope near 1, or near 0 if they are
# unrelated. It must be below the least by this many standard errors.
_LEAST_SLOPE, _SURENESS = 0.15, 5
_FAINT = 1 / 16  # of the original's range: a field that varies less may show only rare values that the sample lacks
_COARSEST_STEP = 1.0  # of a splat's log scale, and of its colour


def check_resemblance(original: Source, decoded: Source, header: Header) -> float:
    """Returns the median distance to the other cloud, in the worse direction. It holds a tile at a time."""
    stride, names = decoded.count // _SAMPLE + 1, list(decoded.template.fields)

    def finite(source: Source) -> Iterator[PointCloud]:
        for chunk in source.chunks(TILE_POINTS):
            cloud = PointCloud(chunk.xyz * header.units, {name: chunk.fields[name] for name in names})
            if (rows := is_finite(cloud.xyz)).any():
                yield cloud if rows.all() else cloud[rows]

    counts, samples, extremes = [], [], []

    def surveyed(cloud: PointCloud) -> PointCloud:
        counts.append(len(cloud))
        samples.append(_every(stride, cloud))
        extremes.append(_extremes(cloud))
        return cloud

    found = fingerprints(map(surveyed, finite(original)), names)
    if sum(counts) != decoded.count:
        raise MismatchError(f"it has {decoded.count:,} points, and the original {sum(counts):,} finite ones")
    if not counts:
        return 0.0
    for what, expected, own in zip(("points", "fields"), header.fingerprints, found):
        if own != expected:
            raise MismatchError(f"it was made from other {what} than the original's")
    ours = concatenate(samples)
    there, samples = np.full(len(ours), np.inf), []
    for cloud in finite(decoded):
        there = np.minimum(there, nearest(ours.xyz, cloud.xyz)[0])
        samples.append(_every(stride, cloud))
    back, beside, is_clear = _nearest_in(theirs := concatenate(samples), finite(original))
    typical = float(max(np.median(there), np.median(back)))
    sides = [frame.side for tile in header.tiles if (frame := getattr(tile, "frame", None))]
    rounding = 4 * float(np.spacing(np.abs(ours.xyz).max().astype(decoded.template.xyz.dtype)))
    if typical > (_SIDES * max(sides) if sides else _RADII * float(np.ptp(ours.xyz, axis=0).max())) + rounding:
        raise MismatchError(f"its points lie {typical:.3g} from the original's, further than its rate explains")
    if splat_names(theirs.fields) and header.tiles[0].mode == "splats":
        _check_splats(ours.fields, theirs.fields)
    elif is_clear.any():
        _check_fields(beside[is_clear].fields, theirs[is_clear].fields, concatenate(extremes).fields)
    return typical


def _every(stride: int, cloud: PointCloud) -> PointCloud:
    return cloud[np.arange(0, len(cloud), stride)]


def _extremes(cloud: PointCloud) -> PointCloud:
    """The rows with each field's least and greatest finite number."""
    rows = [0]
    for values in cloud.fields.values():
        if values.size and values.dtype.kind in "iuf":
            finite = np.flatnonzero(np.isfinite(flat := values.ravel()))
            rows += [finite[end(flat[finite])] // values[0].size for end in (np.argmin, np.argmax) if len(finite)]
    return cloud[np.array(rows)]


def _nearest_in(queries: PointCloud, pieces: Iterator[PointCloud]) -> tuple[np.ndarray, PointCloud, np.ndarray]:
    """Each query's distance to the nearest point of any piece, that point, and whether no other is as near."""
    least, is_clear, rows = np.full(len(queries), np.inf), np.ones(len(queries), bool), np.arange(len(queries))
    best = queries[:0]
    for cloud in pieces:
        distances, found = (x.reshape(len(queries), -1) for x in nearest(queries.xyz, cloud.xyz, 2))
        is_nearer = distances[:, 0] < least
        best = (
            concatenate([best, cloud[found[:, 0]]])[rows + len(best) * is_nearer] if len(best) else cloud[found[:, 0]]
        )
        is_clear = np.where(is_nearer, distances[:, 0] < distances[:, -1], is_clear)
        least = np.minimum(least, distances[:, 0])
    return least, best, is_clear


@np.errstate(all="ignore")
def _check_fields(original: Fields, decoded: Fields, extremes: Fields) -> None:
    """Each decoded row is beside the original's at its place, which is the one that the encoder coded."""
    for group in find_groups(decoded):
        is_text = {fields[name].dtype.kind == "U" for name in group.names for fields in (original, decoded)}
        if len(is_text) > 1 or not _follows(group, *(gather_like(group, x) for x in (original, decoded, extremes))):
            raise MismatchError(f"its {', '.join(group.names)} would not decode to anything like the original's")


def _follows(group: Group, original: np.ndarray, decoded: np.ndarray, extremes: np.ndarray) -> bool:
    if not decoded.nbytes:
        return True
    if role_of(group, decoded) < Role.MEASURE:  # labels have no size, so take whether each is the commonest
        labels, counts = np.unique(keys := row_keys(decoded), return_counts=True)
        commonest = labels[counts.argmax()]
        return _rises_with(row_keys(original.astype(decoded.dtype)) == commonest, keys == commonest, 1)
    if not (finite := np.isfinite(original) & np.isfinite(decoded)).any():
        return True
    both = np.concatenate([extremes[np.isfinite(extremes)], original[finite]]).astype(np.float64)
    low, high = (-1, 1) if group.kind is Kind.NORMAL else (both.min(), both.max())
    margin = max(high - low, _FAINT * abs(high))  # a tolerance may have moved the values before they met a rate
    is_near = low - margin <= np.median(decoded[finite].astype(np.float64)) <= high + margin
    return is_near and all(
        _rises_with(x[own], y[own], high - low) for x, y, own in zip(original.T, decoded.T, finite.T)
    )


def _rises_with(original: np.ndarray, decoded: np.ndarray, span: float) -> bool:
    if len(decoded) < 2:
        return True
    original, decoded = (x - x.mean() for x in (original.astype(np.float64), decoded.astype(np.float64)))
    slope, error = original @ decoded / (decoded @ decoded), np.sqrt(original.var() / (decoded @ decoded))
    return not (decoded.std() > _FAINT * span and slope + _SURENESS * error < _LEAST_SLOPE and original.any())


def _check_splats(original: Fields, decoded: Fields) -> None:
    """Coarse splats overlap too much to be paired by their centres, so only their typical values are compared."""
    ours, theirs = (np.c_[x.scales.max(1), x.colour[:, :3]] for x in map(gaussians_of, (original, decoded)))
    low, high = np.quantile(ours, [0.25, 0.75], axis=0)
    if ((middle := np.median(theirs, 0)) < low - _COARSEST_STEP).any() or (middle > high + _COARSEST_STEP).any():
        raise MismatchError("its splats have other sizes or colours than the original's")
