"""From a source of points and a request to a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pccodec.cloud.field_patterns import chosen_fields, matching_patterns
from pccodec.cloud.metadata import Metadata
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.packed_splats import unpacked
from pccodec.cloud.points import PointCloud
from pccodec.cloud.scans import SCAN, as_stored, blanked, invalid_states, stored_xyz
from pccodec.codecs.fingerprint import fingerprints
from pccodec.codecs.ground import FINEST_ERROR, ground_units
from pccodec.codecs.splats.gaussians import splat_names
from pccodec.encoder.left_out import Caution, left_out_notes
from pccodec.encoder.strays import with_strays_merged
from pccodec.encoder.tiles import describe_fields
from pccodec.encoder.tiling import fits_in_memory, regions, spooled
from pccodec.encoder.tolerance import changed_columns, checked_tolerances, las_scalings, snapped, tolerances_of
from pccodec.errors import InputError, positive, require_installed
from pccodec.format.file import EncodedFile
from pccodec.format.header import LONGEST_TEXT, MOST_COLUMNS, ONE, TILE_POINTS, Header
from pccodec.io import Source
from pccodec.models import Networks
from pccodec.work.tasks import Work

_LARGEST = 1e100  # squared distances must not overflow
_NOTES_SHARE = 0.05  # of a budget, that comments and the like may take


@dataclass(frozen=True)
class Request:
    bpp: float | None = None
    max_error: float | None = None
    lossless: bool = False
    any_order: bool = False
    geometry_only: bool = False
    keep: Sequence[str] | None = None
    field_share: float = 0.5
    fast: bool = False
    drop: Sequence[str] | None = None
    tolerance: Mapping[str, float] | None = None
    best: bool = False

    def __post_init__(self) -> None:
        if (self.bpp is not None) + (self.max_error is not None) + bool(self.lossless) > 1:
            raise InputError("choose one of `bpp`, `max_error` and `lossless`")
        for name in ("bpp", "max_error"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive(name, getattr(self, name)))
        for name in ("keep", "drop"):
            if isinstance(getattr(self, name), Iterator):  # the first cloud would use it up
                object.__setattr__(self, name, list(getattr(self, name)))
        if self.tolerance is not None:
            object.__setattr__(self, "tolerance", checked_tolerances(self.tolerance))
        if self.tolerance and (self.bpp or self.lossless):
            raise InputError(
                "`tolerance` goes with `max_error`, or alone for exact points; not with `bpp` or `lossless`"
            )
        if self.best and self.fast:
            raise InputError("choose one of `best` and `fast`")
        if self.fast and self.bpp:
            raise InputError("`fast` is for `lossless` and `max_error`; `bpp` needs the networks")
        if self.bpp:
            require_installed("`bpp`", "torch", "constriction")
        if self.geometry_only and self.keep:
            raise InputError("choose one of `geometry_only` and `keep`")
        if not positive("field_share", self.field_share) < 1:
            raise InputError(f"`field_share` must be below 1, not {self.field_share}")

    def for_fields(self, names: Sequence[str]) -> "Request":
        """For one of several clouds: without the patterns that mean only the others' fields."""
        keep, drop = (None if own is None else matching_patterns(names, own) for own in (self.keep, self.drop))
        kept, bounds = [] if self.geometry_only else chosen_fields(names, keep, drop), self.tolerance or {}
        tolerance = {pattern: bounds[pattern] for pattern in matching_patterns(kept, bounds)}
        return replace(self, keep=keep, drop=drop, tolerance=tolerance or None)

    @property
    def keeps_everything(self) -> bool:
        return replace(self, lossless=False, field_share=Request.field_share) == self.for_everything()

    def for_everything(self) -> "Request":
        """For a cloud that must stay as it is: lossless, with the same effort."""
        return Request(fast=self.fast, best=self.best)

    @property
    def promise(self) -> str:
        return "rate" if self.bpp else "error" if self.max_error else "lossless"


class Encoded(NamedTuple):
    file: EncodedFile
    notes: list[str]  # what was left out


class Chosen(NamedTuple):
    """What is to be coded of a cloud."""

    source: Source  # the fields asked for, and the coordinates as tiles hold them. It has no metadata.
    header: Header
    metadata: Metadata  # the original's


def encode_source(original: Source, request: Request, work: Work) -> Encoded:
    source, header, metadata = chosen = choose(original, request, work.networks)
    if request.bpp:
        encode = _encode_splats if splat_names(source.template.fields) else _encode_at_rate
        return encode(chosen, request.bpp, request, work)
    from pccodec.encoder.one_for_one import encode_one_for_one  # slow to import, and a rate may not need it

    if request.any_order and metadata.indexes_points:
        names = ", ".join(metadata.indexing_elements)
        raise InputError(f"`any_order` would scramble what refers to the points by their order: {names}")
    file = encode_one_for_one(source, EncodedFile(header), metadata, request.fast, request.best, work)
    kept = replace(metadata, axes=metadata.for_moved_points().axes) if request.max_error else metadata
    if request.max_error or request.any_order or header.tolerances or header.fields_left_out:
        kept = kept.for_changed_points(changed_columns(original.template, header))
    return Encoded(replace(file, metadata=pack_metadata(kept)), _notes(source.count - file.points, metadata, kept))


def _encode_at_rate(chosen: Chosen, bpp: float, request: Request, work: Work) -> Encoded:
    from pccodec.encoder.budgeted import encode_within  # imports torch, which the other promises may not need

    source = spooled(chosen.source) if fits_in_memory(chosen.source) else chosen.source
    merged = with_strays_merged(source, bpp * (1 - request.field_share * bool(chosen.header.fields)))
    pieces = regions(merged or source, keep_non_finite=False)
    head, notes = lossy_head(chosen, sum(piece.points for piece in pieces), bpp)
    file = encode_within(pieces, head, bpp, request.field_share, _required(chosen, request), work, request.best)
    file = _fingerprinted(file, source.chunks(TILE_POINTS) if merged else (piece.load() for piece in pieces))
    notes += left_out_notes(head.header, file.header)
    return Encoded(file, [*notes, "far strays merged to fit the rate"] if merged else notes)


def _encode_splats(chosen: Chosen, bpp: float, request: Request, work: Work) -> Encoded:
    from pccodec.encoder.splats.budget import encode_splat_file  # imports numba

    pieces = regions(chosen.source, keep_non_finite=False, islands=False)
    head, notes = lossy_head(chosen, sum(piece.points for piece in pieces), bpp)
    file, own = encode_splat_file(pieces, head, bpp, request.field_share, _required(chosen, request), work)
    file = _fingerprinted(file, (piece.load() for piece in pieces))
    notes += [Caution("`best` has nothing to optimise in Gaussian splats at a rate")] * request.best
    return Encoded(file, notes + own + left_out_notes(head.header, file.header))


def _fingerprinted(file: EncodedFile, original: Iterable[PointCloud]) -> EncodedFile:
    """If room was kept for that."""
    if not file.header.fingerprints:
        return file
    found = fingerprints(original, [field.name for field in file.header.fields])
    return replace(file, header=replace(file.header, fingerprints=found))


def _required(chosen: Chosen, request: Request) -> list[str]:
    return list(chosen.source.template.fields) if request.keep is not None else []


def lossy_head(chosen: Chosen, finite: int, bpp: float) -> Encoded:
    """All of a file at a rate but its tiles, which will hold the `finite` points."""
    kept = _affordable(chosen.metadata.for_moved_points(), bpp * finite / 8)
    notes = _notes(chosen.source.count - finite, chosen.metadata, kept)
    return Encoded(EncodedFile(chosen.header, pack_metadata(kept)), notes)


def choose(source: Source, request: Request, networks: Networks) -> Chosen:
    if request.bpp or request.tolerance or request.keep or request.drop or request.geometry_only:
        source = source.mapped(unpacked)
    names = [] if request.geometry_only else chosen_fields(list(source.template.fields), request.keep, request.drop)
    if request.bpp or not set(invalid_states(source.template)) <= set(names):
        source = source.mapped(blanked)
    lossy = request.promise != "lossless"
    units = ground_units(source, at_most=not request.bpp) if lossy else ONE
    if units != ONE and (request.max_error or 1) < FINEST_ERROR:
        raise InputError(f"`max_error` is in metres for a survey in degrees; below {FINEST_ERROR:g}, use `lossless`")
    tolerances = tolerances_of({name: source.template.fields[name] for name in names}, request.tolerance or {})
    scalings = las_scalings(source.template.metadata) if tolerances else {}

    metadata = source.template.metadata
    can_place = len(metadata.scans) <= 1 or (SCAN in names and not tolerances.get(SCAN))
    unplaced = not lossy and can_place and source.template.stored is not None
    if unplaced:
        metadata = as_stored(metadata)

    def to_code(cloud: PointCloud) -> PointCloud:
        xyz = _as_floats(cloud.xyz) if lossy else stored_xyz(cloud) if unplaced else cloud.xyz
        if xyz is None:
            raise InputError("a chunk's points have changed since they were read; make a new PointCloud of them")
        fields = {
            name: snapped(name, cloud.fields[name], tolerances.get(name, 0), scalings.get(name)) for name in names
        }
        return PointCloud(xyz if units == ONE else xyz * units, fields)

    def chunks(size: int) -> Iterator[PointCloud]:
        return map(to_code, source.chunks(size))

    fields = describe_fields(template := to_code(source.template))
    if sum(field.columns or 1 for field in fields) > MOST_COLUMNS:
        raise InputError(f"a point can have at most {MOST_COLUMNS:,} values in its fields")
    if any(field.type[0] == "U" and int(field.type[1:]) > LONGEST_TEXT for field in fields):
        raise InputError(f"a text field's values can have at most {LONGEST_TEXT:,} characters")
    header = Header(
        promise=request.promise,
        type=template.xyz.dtype.str[1:],
        ordered=request.promise != "rate" and not request.any_order,
        max_error=request.max_error or 1.0,
        weights=networks.fingerprint,
        fields=tuple(field._replace(tolerance=tolerances.get(field.name, 0.0)) for field in fields),
        weight_set=networks.weight_set,
        units=units,
        fields_left_out=not request.bpp and len(names) < len(source.template.fields),
    )
    return Chosen(Source(source.count, template, chunks), header, metadata)


def _as_floats(xyz: np.ndarray) -> np.ndarray:
    floats = xyz.astype(np.result_type(xyz.dtype, np.float32), copy=False)
    if xyz.itemsize == 8:
        limit, size = _LARGEST if xyz.dtype.kind == "f" else 2.0**53, np.abs(floats)
        if ((size >= limit) & (size < np.inf)).any():
            raise InputError(f"coordinates of {limit:.3g} or more can be coded only with `lossless`")
    return floats


def _affordable(metadata: Metadata, budget: float) -> Metadata:
    """A coordinate system is kept at any price; comments and the like only where they are cheap."""
    essential = metadata.essential()
    extra = len(pack_metadata(metadata)) - len(pack_metadata(essential))
    return metadata if extra <= _NOTES_SHARE * budget else essential


def _notes(non_finite: int, metadata: Metadata, kept: Metadata) -> list[str]:
    names = [element.name for element in metadata.elements if element.count and element not in kept.elements]
    lost = [f"{non_finite:,} non-finite point{'s' * (non_finite > 1)}"] if non_finite else []
    lost += ["faces" if name == "face" else f"element {name}" for name in names]
    lost += [name for name in metadata.indexing_values if name not in kept]
    for attribute, name in (
        ("comments",) * 2,
        ("las_records", "LAS records"),
        ("image_size", "image layout"),
        ("scan_grids", "scans' grids"),
        ("arrow", "the table's schema"),
        ("viewpoint",) * 2,
        ("trailer", "the bytes after the points"),
        ("e57", "scans' poses, descriptions and images"),
    ):
        if getattr(metadata, attribute) != getattr(kept, attribute):
            lost.append(name)
    return [f"{', '.join(lost)} left out"] if lost else []
