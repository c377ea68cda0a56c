"""Decide what becomes of each cloud and file that is given for an archive."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pccodec.cloud.field_patterns import chosen_fields, matched
from pccodec.collection.archive.companions import find_companions
from pccodec.collection.archive.examining import Examined, examine
from pccodec.collection.archive.lookalikes import doubtful_tables
from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import Listing, has_suffix, is_hidden, some_of
from pccodec.collection.recording import KEY_EVERY
from pccodec.encoder.encoding import Request
from pccodec.errors import InputError
from pccodec.format.names import numbered
from pccodec.io import column_names
from pccodec.work.tasks import Work


class Member(NamedTuple):
    name: str
    input: Input
    request: Request
    found: Examined = Examined()


@dataclass(frozen=True)
class ArchivePlan:
    members: Sequence[Member]
    has_names: bool
    is_exact: bool = False  # every file comes back byte for byte
    stored: Mapping[str, str] = field(default_factory=dict)  # paths by name, with those of the stored clouds
    folders: Sequence[str] = ()
    columns: Sequence[str] = ()
    notes: Sequence[str] = ()
    key_every: int = KEY_EVERY


def plan_clouds(clouds: Any, request: Request, names: bool, columns: Sequence[str] | None) -> ArchivePlan:
    """Of a mapping from names to clouds, or a sequence of clouds."""
    is_named = isinstance(clouds, Mapping)
    if is_named and names:
        numbered(clouds, plain=True)
    pairs = clouds.items() if is_named else ((f"cloud {index}", cloud) for index, cloud in enumerate(clouds))
    inputs = {name: Input.of(cloud, str(name), columns) for name, cloud in pairs}
    if not inputs:
        raise InputError("an archive needs at least one cloud")
    if request.keep or request.drop or request.tolerance:
        inputs = {name: each._replace(fields=list(each.open().template.fields)) for name, each in inputs.items()}
        _check_patterns(request, inputs.values())
    return ArchivePlan([Member(name, each, each.suited(request)) for name, each in inputs.items()], is_named and names)


def _check_patterns(request: Request, inputs: Iterable[Input]) -> None:
    """A pattern must mean a field of some cloud, not of each."""
    every_field = list(dict.fromkeys(name for each in inputs for name in each.fields or ()))
    if not request.geometry_only:
        matched(chosen_fields(every_field, request.keep, request.drop), list(request.tolerance or ()))


def plan_files(
    listing: Listing, request: Request, names: bool, columns: Sequence[str] | None, work: Work
) -> ArchivePlan:
    if not listing.files:
        raise InputError("there is no file to put in an archive")
    if columns is not None:
        columns = column_names(columns)  # refused here, or it would make every file look unreadable
    numbered([*listing.files, *listing.folders])
    candidates = {
        name: Input(work.path_for_tasks(path), path, columns)
        for name, path in listing.files.items()
        if has_suffix(name) and not is_hidden(name)
    }
    is_exact = names and request.keeps_everything
    tasks = [(name, input.cloud, columns, is_exact) for name, input in candidates.items()]
    work = work.side_by_side(usual_points(list(candidates.values())))
    found = dict(zip(candidates, work.map("examining", examine, tasks, len(tasks))))
    if not request.keeps_everything:
        shapes = {name: (each.points, len(each.fields)) for name, each in found.items() if not each.why_no_cloud}
        found |= {name: found[name]._replace(must_be_stored=True) for name in doubtful_tables(shapes)}
    clouds = {name: each for name, each in found.items() if not each.why_no_cloud}
    coded = {name: each for name, each in clouds.items() if not each.must_be_stored}
    stored = {name: path for name, path in listing.files.items() if name not in coded}
    requests = _keeping_order(coded, stored, request)
    inputs = {name: candidates[name]._replace(fields=each.fields) for name, each in clouds.items()}
    if coded:
        _check_patterns(request, inputs.values())
    members = [Member(name, x, x.suited(requests.get(name, request)), clouds[name]) for name, x in inputs.items()]
    notes = _notes(found, list(requests), list(stored)) + listing.notes
    return ArchivePlan(members, names and bool(members), is_exact, stored, listing.folders, columns or (), notes)


def _keeping_order(clouds: Mapping[str, Examined], others: Mapping[str, str], request: Request) -> dict[str, Request]:
    """Milder requests for the clouds whose points are referred to by their places."""
    has_gaps = {
        name
        for name, each in clouds.items()
        if request.max_error and each.finite_points < each.points and not each.is_image
    }
    at_risk = {
        name: each.points for name, each in clouds.items() if request.bpp or request.any_order or name in has_gaps
    }
    companions = find_companions(at_risk, others, in_doubt=not request.bpp)
    if request.bpp and companions:
        cloud, companion = next(iter(companions.items()))
        raise InputError(
            f"{companion} refers to the points of {cloud} by place, and would not match those that `bpp` gives back;"
            " use `max_error`, which keeps their order, or leave such files out with `exclude`"
        )
    in_order = replace(request, any_order=False)
    requests = {name: in_order for name, each in clouds.items() if request.any_order and each.indexes_points}
    return requests | {name: replace(in_order, max_error=None) if name in has_gaps else in_order for name in companions}


def _notes(found: Mapping[str, Examined], in_order: Sequence[str], stored: Sequence[str]) -> list[str]:
    strangers = [name for name, each in found.items() if each.why_no_cloud]
    explained = [f"{name} ({found[name].why_no_cloud})" for name in strangers[:3]] + strangers[3:]
    lists = {
        "not clouds, so stored as they are": explained,
        "clouds stored as they are": [name for name, each in found.items() if each.must_be_stored],
        "bags stored as they are, and smaller if encoded one by one": [
            x for x in stored if has_suffix(x, BAG_SUFFIXES)
        ],
        "every point kept in its place, for labels or faces": in_order,
    }
    return [f"{title}: {some_of(names)}" for title, names in lists.items() if names]
