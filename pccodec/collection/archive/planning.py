"""What is asked of each cloud and file that is given for an archive."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pccodec.cloud.field_patterns import chosen_fields, matched
from pccodec.collection.archive.companions import find_companions
from pccodec.collection.archive.examining import Candidate, is_cloud, opened
from pccodec.collection.archive.tables import TABLE_SUFFIXES
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import Listing, has_suffix, is_hidden, matches
from pccodec.encoder.encoding import Request
from pccodec.errors import InputError, is_out_of_memory
from pccodec.format.names import numbered
from pccodec.format.wording import some_of
from pccodec.io import COPC_SUFFIX, column_names, suffix_of
from pccodec.work.tasks import Work

# Tables whose suffix has under this share of the bytes, as poses beside frames have, are stored and not indexed.
_MINOR_SHARE = 0.01


class ArchiveOptions(NamedTuple):
    request: Request
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    clouds: Sequence[str] = ()  # patterns for the tables that are clouds
    names: bool = True
    key_every: int | None = None  # None: frames are independent, unless groups pay
    shard_size: int | None = None


@dataclass(frozen=True)
class ArchivePlan:
    candidates: Sequence[Candidate]
    options: ArchiveOptions
    listing: Listing = field(default_factory=Listing)
    notes: Sequence[str] = ()


def plan_clouds(clouds: Any, options: ArchiveOptions) -> ArchivePlan:
    """Of a mapping from names to clouds, or a sequence of clouds."""
    options = options._replace(names=options.names and isinstance(clouds, Mapping))
    if options.names:
        numbered(clouds, plain=True)
    pairs = clouds.items() if isinstance(clouds, Mapping) else ((f"cloud {at}", x) for at, x in enumerate(clouds))
    candidates = [Candidate(name, Input.of(x, str(name), options.columns), options.request) for name, x in pairs]
    if not candidates:
        raise InputError("an archive needs at least one cloud")
    _check_patterns(options.request, (candidate.input for candidate in candidates))
    return ArchivePlan(candidates, options)


def _check_patterns(request: Request, inputs: Iterable[Input]) -> None:
    """A pattern must mean a field of some cloud, not of each. The first cloud mostly settles it."""
    fields: dict[str, None] = {}
    refusal = None
    for input in inputs if (request.keep or request.drop or request.tolerance) and not request.geometry_only else ():
        try:
            fields |= dict.fromkeys(input.open().template.fields)
        except Exception:  # it will be stored, or refused in its turn
            continue
        try:
            matched(chosen_fields(list(fields), request.keep, request.drop), list(request.tolerance or ()))
            return
        except InputError as error:
            refusal = error
    if refusal:
        raise refusal


def plan_files(listing: Listing, options: ArchiveOptions, work: Work) -> ArchivePlan:
    if not listing.files:
        raise InputError(f"{some_of(listing.sources)}: there is no file to put in an archive")
    numbered(listing.entries)
    candidates, notes = keeping_order(candidates_in(listing.files, options, work), listing.files, options.request, work)
    refuse_unused(options.clouds, [candidate.name for candidate in candidates])
    _check_patterns(options.request, (candidate.input for candidate in candidates))
    return ArchivePlan(candidates, options, listing, notes)


def refuse_unused(patterns: Sequence[str], names: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(matches(name, [pattern]) for name in names):
            raise InputError(f"`clouds`: {pattern!r} names no file that could be a cloud")


def candidates_in(files: Mapping[str, str], options: ArchiveOptions, work: Work) -> list[Candidate]:
    """Those of a folder's files that may be clouds, each with what may be done to it."""
    request = options.request
    # Refused here, or it would make every file look unreadable.
    columns = None if options.columns is None else column_names(options.columns)
    paths = {name: path for name, path in files.items() if has_suffix(name) and not is_hidden(name)}
    suffixes, totals = {name: suffix_of(name) for name in paths}, Counter[str]()
    for name, path in paths.items():
        totals[suffixes[name]] += Path(path).stat().st_size
    # A table that is kept exactly needs its name, and has no share in a rate.
    may_be_exact = not options.clouds and not request.bpp and (options.names or request.keeps_everything)
    return [
        Candidate(
            name,
            Input(work.path_for_tasks(path), path, columns),
            request,
            is_file=True,
            is_vouched=not has_suffix(name, TABLE_SUFFIXES) or matches(name, options.clouds),
            may_show_itself=not options.clouds,
            may_be_exact=may_be_exact and totals[suffixes[name]] >= _MINOR_SHARE * totals.total(),
        )
        for name, path in paths.items()
    ]


def keeping_order(
    candidates: list[Candidate], files: Mapping[str, str], request: Request, work: Work
) -> tuple[list[Candidate], list[str]]:
    """With milder requests for the clouds whose points other files refer to by their places; and notes."""
    is_sorted_anew = not request.keeps_everything and any(suffix_of(each.name) == COPC_SUFFIX for each in candidates)
    if not (request.bpp or request.any_order or is_sorted_anew):
        return candidates, []
    work = work.side_by_side(usual_points([candidate.input for candidate in candidates]))
    counts = work.map("examining", _movable_points, ((candidate,) for candidate in candidates), len(candidates))
    clouds = {candidate.name: count for candidate, count in zip(candidates, counts) if count is not None}
    others = {name: path for name, path in files.items() if name not in clouds}
    companions = find_companions(clouds, others, in_doubt=not request.bpp)
    if request.bpp and companions:
        cloud, companion = next(iter(companions.items()))
        raise InputError(
            f"{companion} refers to the points of {cloud} by place, and would not match those that `bpp` gives back;"
            " use `max_error`, which keeps their order, or leave such files out with `exclude`"
        )
    candidates = [
        each._replace(
            is_vouched=each.name in clouds or each.is_vouched,
            request=in_order(request, each.name) if each.name in companions else request,
        )
        for each in candidates
    ]
    notes = [f"every point kept in its place, for labels or faces: {some_of(sorted(companions))}"]
    return candidates, notes * bool(companions)


def in_order(request: Request, name: str) -> Request:
    """A COPC file keeps its order only with its own octree, and that only with its own points."""
    return request.for_everything() if suffix_of(name) == COPC_SUFFIX else replace(request, any_order=False)


def _movable_points(candidate: Candidate) -> int | None:
    """None if no lossy option may move it."""
    try:
        source = opened(candidate.input)
        return source.count if is_cloud(candidate, source) else None
    except Exception as error:  # it will be stored
        if is_out_of_memory(error):
            raise
        return None
