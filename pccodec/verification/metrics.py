"""How far one cloud is from another."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.codecs.splats.gaussians import ROTATION, splat_names
from pccodec.errors import positive
from pccodec.spatial.distances import Searchable
from pccodec.verification.field_errors import degrees_turned, field_errors
from pccodec.verification.loading import Loaded, Space
from pccodec.verification.named_clouds import Pair, ReadOptions, name_of, pairs_in
from pccodec.verification.partners import greatest_move, partners
from pccodec.verification.table import Row, as_csv, csv_output, mean_of, problem_of
from pccodec.work.tasks import PathLike

F_SCORE_RADII = 0.05  # the paper's threshold, for objects in the unit sphere
_BLOCK = 1 << 16
_PLANE_SAMPLE, _SAMPLED_FROM = 1 << 17, 1 << 20  # points: normals would take most of the time


@dataclass(frozen=True)
class Matching:
    """Each point's nearest in the other cloud. The clouds are finite float64 [n, 3]."""

    original: np.ndarray
    decoded: np.ndarray

    @cached_property
    def _trees(self) -> list[Searchable]:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(Searchable, [self.original, self.decoded]))

    @cached_property
    def _are_equal(self) -> bool:
        return np.array_equal(self.original, self.decoded)

    @cached_property
    def there(self) -> tuple[np.ndarray, np.ndarray]:
        if self._are_equal:
            return np.zeros(len(self.original)), np.arange(len(self.original))
        return _nearest_of_each(*self._trees)

    @cached_property
    def back(self) -> tuple[np.ndarray, np.ndarray]:
        return self.there if self._are_equal else _nearest_of_each(*reversed(self._trees))

    def point_to_point(self) -> tuple[float, float]:
        """Mean squared distances, from the original and from the decoded cloud."""
        return float(np.mean(self.there[0] ** 2)), float(np.mean(self.back[0] ** 2))

    def point_to_plane(self) -> tuple[float, float]:
        """The same along the original's normals."""
        ours, theirs = (_sample(tree.order) for tree in self._trees)
        pairs = [(ours, self.there[1][ours]), (self.back[1][theirs], theirs)]
        is_needed = np.zeros(len(self.original), bool)
        is_needed[ours] = is_needed[pairs[1][0]] = True
        needed = self._trees[0].order[is_needed[self._trees[0].order]]
        places = np.empty(len(self.original), np.min_scalar_type(len(needed)))
        places[needed] = np.arange(len(needed))
        with ThreadPoolExecutor(2) as pool:
            normals = np.concatenate(list(pool.map(self._trees[0].normals, _blocks(needed))))
        there, back = (np.einsum("ij,ij->i", self.decoded[b] - self.original[a], normals[places[a]]) for a, b in pairs)
        return float(np.mean(there**2)), float(np.mean(back**2))

    def f_score(self, threshold: float) -> float:
        recall, precision = (float(np.mean(distances <= threshold)) for distances, _ in (self.there, self.back))
        return 2 * recall * precision / (recall + precision) if recall else 0.0

    def hausdorff(self) -> float:
        return float(max(self.there[0].max(), self.back[0].max()))


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_BLOCK, len(rows), _BLOCK))


def _nearest_of_each(queries: Searchable, among: Searchable) -> tuple[np.ndarray, np.ndarray]:
    count = len(queries.xyz)
    apart, nearest = np.empty(count), np.empty(count, np.int32 if len(among.xyz) < 1 << 31 else np.int64)

    def find(rows: np.ndarray, xyz: np.ndarray) -> None:
        apart[rows], nearest[rows] = among.nearest(xyz)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(find, _blocks(queries.order), _blocks(queries.in_order)))
    return apart, nearest


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= _SAMPLED_FROM:
        return rows
    # One from each run of rows, at random, since a regular stride could keep step with the tree's leaves.
    places = (np.arange(_PLANE_SAMPLE) + np.random.default_rng(0).random(_PLANE_SAMPLE)) * (len(rows) / _PLANE_SAMPLE)
    return rows.take(places.astype(np.intp), mode="clip")


def psnr(mean_squared_error: float, peak: float) -> float | None:
    """None where it would not be finite: with no error, or no peak."""
    return 10 * math.log10(3 * peak**2 / mean_squared_error) if mean_squared_error and peak else None


def compare(
    original: Any,
    other: Any,
    *,
    peak: float | None = None,
    columns: Sequence[str] | None = None,
    exclude: str | Iterable[str] = (),
    csv: PathLike | None = None,
    device: object = "auto",
    weights: PathLike | None = None,
) -> dict[str, Any]:
    """Rate and errors, ready for JSON. Either cloud is anything that `encode` or `decode` takes.

    PSNRs are relative to `peak`, by default the longest side of the original's bounding box.
    For two folders, archives or mappings, it gives `clouds`, with a row for each name, and their `mean`. The row of a
    cloud that has no partner or cannot be read has only a `problem`. `csv` is a path to write the table to.
    """
    options = ReadOptions(device, weights, columns, exclude)
    with csv_output(csv, [original, other]) as table:
        if (pairs := pairs_in(original, other, options)) is None:
            facts = measure(options.load(original), options.load(other), peak)
            rows = [{"name": name_of(original), **facts}]
        else:
            rows = list(measure_each(pairs, peak))
        mean = mean_of(rows)
        if table:
            table.write(as_csv(rows, [mean]))
    return facts if pairs is None else {"clouds": rows, "mean": mean}


def measure_each(pairs: Iterable[Pair], peak: float | None) -> Iterator[Row]:
    peak = None if peak is None else positive("peak", peak)
    for name, original, other, problem in pairs:
        try:
            row = measure(original(), other(), peak) if original and other else {"problem": problem}
        except Exception as error:
            row = {"problem": problem_of(error)}
        yield {"name": name, **row}


def measure(original: Loaded, other: Loaded, peak: float | None = None) -> dict[str, Any]:
    original, other = map(Space.of([original.cloud, other.cloud]).holding, (original, other))
    first, second, size = original.cloud, other.cloud, other.size
    matching = Matching(*(np.ascontiguousarray(cloud.xyz, np.float64) for cloud in (first, second)))
    axes = matching.original.T
    peak = max(float(np.ptp(axis)) for axis in axes) if peak is None else positive("peak", peak)
    threshold = F_SCORE_RADII * math.sqrt(np.max(sum((axis - axis.mean()) ** 2 for axis in axes)))
    squared = matching.point_to_point()
    facts = {
        "points": len(first),
        "decoded_points": len(second),
        "bytes": size,
        "bpp": size and 8 * size / len(first),
        "chamfer": sum(squared),
        "f_score": matching.f_score(threshold),
        "f_score_threshold": threshold,
        "d1_psnr": psnr(max(squared), peak),
        "d2_psnr": psnr(max(matching.point_to_plane()), peak) if any(squared) else None,
        "peak": peak,
        "hausdorff": matching.hausdorff(),
    }
    rows = partners(first, second, other.header or original.header, matching.hausdorff(), sum(squared))
    neighbours = matching.there[1], matching.back[1]
    del matching  # with its trees
    if rows is None:
        return facts | {"paired": False, "greatest_move": None} | _field_errors(first, second, *neighbours)
    second = second.rows(rows, Metadata())
    return facts | {"paired": True, "greatest_move": greatest_move(first, second)} | _paired_errors(first, second)


def _paired_errors(first: PointCloud, second: PointCloud) -> dict[str, object]:
    if all(np.array_equal(values, second.fields.get(name, values)) for name, values in first.fields.items()):
        some = slice(None, None, len(first) // _BLOCK + 1)  # enough to tell which measures are the zero ones
        first, second = first.rows(some, Metadata()), second.rows(some, Metadata())
    same = np.arange(len(first))
    return _field_errors(first, second, same, same)


def _field_errors(first: PointCloud, second: PointCloud, there: np.ndarray, back: np.ndarray) -> dict[str, Any]:
    errors: dict[str, Any] = field_errors(first.xyz, first.fields, second.xyz, second.fields, (there, back))
    if splat_names(first.fields) and splat_names(second.fields):
        ours, theirs = (np.stack([cloud.fields[name] for name in ROTATION], 1) for cloud in (first, second))
        degrees = max(degrees_turned(ours, theirs[there]), degrees_turned(ours[back], theirs))
        errors["fields"] |= {name: {"degrees": degrees} for name in ROTATION}
    return errors
