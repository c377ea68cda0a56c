"""What is wanted of a file: a box, some fields, a resolution or a preview."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pccodec.cloud.field_patterns import chosen_fields
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import blanked, invalid_states
from pccodec.codecs.ground import ground_units
from pccodec.codecs.placement import overlaps
from pccodec.errors import InputError, positive
from pccodec.format.header import Header, Tile
from pccodec.io import Source


@dataclass(frozen=True)
class Selection:
    box: Sequence[float] | None = None
    bpp: float | None = None
    salvage: bool = False
    max_bytes: int | None = None  # that the decoded points may take
    fields: Sequence[str] | None = None  # names or wildcards
    resolution: float | None = None

    def __post_init__(self) -> None:
        for name in ("bpp", "max_bytes", "resolution"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))
        if self.box is not None:
            _check_box(self.box)
        if self.fields is not None:
            object.__setattr__(self, "fields", _checked_names(self.fields))
        if self.bpp and (self.resolution or self.fields):
            raise InputError("`bpp` gives a preview without fields; for real points with theirs, use only `resolution`")

    @property
    def drops_points(self) -> bool:
        """Such that only decoding tells how many are left."""
        return self.box is not None or self.resolution is not None

    @property
    def is_partial(self) -> bool:
        return self.drops_points or self.fields is not None

    @cached_property
    def corners(self) -> np.ndarray:
        corners = np.array(self.box, np.float64).reshape(2, -1)
        return corners if corners.shape[1] == 3 else np.c_[corners, [-np.inf, np.inf]]  # a rectangle on the map

    def names_among(self, names: Sequence[str]) -> list[str]:
        """The fields that are wanted, in the file's order. The coordinates always come, and may be named too."""
        if self.fields is None:
            return [] if self.bpp else list(names)
        return chosen_fields(names, [x for x in self.fields if x in names or x.lower() not in ("x", "y", "z")], None)

    def template_from(self, cloud: PointCloud) -> PointCloud:
        """The types, the fields and the metadata of what is wanted of this cloud."""
        names, metadata = self.names_among(list(cloud.fields)), cloud.metadata
        if self.drops_points or self.bpp:
            metadata = metadata.for_moved_points()
        elif len(names) < len(cloud.fields):
            metadata = metadata.for_changed_points()
        return _part(cloud, slice(0), names, metadata)

    def forgiving(self, template: PointCloud) -> "Selection":
        """With room for rounding, so that a point whose decimal digits lie on the box's face is inside it."""
        if self.box is None:
            return self
        dtype, grid = template.xyz.dtype, template.metadata.grid
        rounding = np.finfo(dtype).eps * (2 if dtype.itemsize == 8 else 0.5) if dtype.kind == "f" else 0.0
        margin = np.nan_to_num(np.abs(self.corners)) * rounding + (0 if grid is None else np.abs(grid[0]) / 1000)
        return replace(self, box=(self.corners + margin * [[-1], [1]]).ravel().tolist())

    def touches(self, tile: Tile, header: Header) -> bool:
        if self.box is None or tile.bounds is None:
            return True
        low, high = np.divide(tile.bounds, header.units)
        if not ((low <= self.corners[1]).all() and (high >= self.corners[0]).all()):
            return False
        # A footprint is of the points before they moved. Twice the bound leaves room for the units' rounding too.
        reach = 2 * header.max_error * (header.promise == "error") * np.array([[-1], [1]])
        footprint = tile.placement.footprint
        return not footprint or overlaps(footprint, tile.bounds, self.corners * header.units + reach)

    def rows_inside(self, xyz: np.ndarray) -> np.ndarray | None:
        """None if there is no box."""
        if self.box is None:
            return None
        low, high = self.corners
        rows = np.flatnonzero((xyz[:, 0] >= low[0]) & (xyz[:, 0] <= high[0]))
        for axis in (1, 2):
            values = xyz[rows, axis]
            rows = rows[(values >= low[axis]) & (values <= high[axis])]
        return rows

    def thinned(self, clouds: Iterable[PointCloud]) -> Iterator[PointCloud]:
        """The first valid point of each cube whose side is the resolution."""
        if self.resolution is None:
            yield from clouds
            return
        from pccodec.spatial.thinning import Thinning  # imports numba

        thinning = None
        for cloud in filter(len, clouds):
            thinning = thinning or Thinning(self.resolution / np.array(ground_units(Source.of(cloud), at_most=False)))
            yield cloud.rows(thinning.rows(blanked(cloud).xyz), cloud.metadata)

    def applied_to(self, source: Source) -> Source:
        """For points that are decoded already. If it `drops_points`, the count is only a limit."""
        template, selection = self.template_from(source.template), self.forgiving(source.template)

        def chunks(size: int) -> Iterator[PointCloud]:
            clouds = source.chunks(size)
            return self.thinned(picked(cloud, selection.rows_inside(cloud.xyz), template) for cloud in clouds)

        return Source(source.count, template, chunks)


EVERYTHING = Selection()


def picked(cloud: PointCloud, rows: np.ndarray | None, template: PointCloud) -> PointCloud:
    """These rows, or all, with the template's fields and metadata."""
    if rows is None and cloud.fields.keys() == template.fields.keys():
        cloud.metadata = template.metadata  # in place, since an E57 file's cloud holds more than its arrays
        return cloud
    if not template.fields.keys() >= set(invalid_states(cloud)):
        cloud = blanked(cloud)
    return _part(cloud, slice(None) if rows is None else rows, template.fields, template.metadata)


def _part(cloud: PointCloud, rows: slice | np.ndarray, names: Iterable[str], metadata: Metadata) -> PointCloud:
    return PointCloud(cloud.xyz[rows], {name: cloud.fields[name][rows] for name in names}, metadata)


def _check_box(box: object) -> None:
    forms = "x0,y0,z0,x1,y1,z1 or x0,y0,x1,y1"
    try:
        values = np.array(box, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"`box` must be the numbers {forms}, not {' '.join(repr(box).split()):.80}") from error
    if len(values) not in (4, 6):
        raise InputError(f"`box` must be {forms}, not {len(values)} number{'s' * (len(values) != 1)}")
    for axis, low, high in zip("xyz", *values.reshape(2, -1)):
        if not low <= high:
            raise InputError(
                f"`box` must be {forms}, with the lower corner first; its {axis} runs from {low} to {high}"
            )


def _checked_names(fields: object) -> tuple[str, ...]:
    names = (fields,) if isinstance(fields, str) or not isinstance(fields, Iterable) else tuple(fields)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"`fields` must be names, as in ['intensity', 'classification'], not {fields!r:.80}")
    return tuple(map(str, names))
