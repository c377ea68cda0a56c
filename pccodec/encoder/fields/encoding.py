"""Shares a budget among the fields, and finds those that it cannot carry truthfully."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pccodec.codecs.fields.groups import Fields, Group, find_groups
from pccodec.codecs.fields.literals import longest
from pccodec.codecs.fields.tree import RahtTree
from pccodec.encoder.fields.jobs import GroupJob, VaryingGroup, constant_part
from pccodec.encoder.fields.labels import row_keys
from pccodec.encoder.fields.roles import Role, counts_returns
from pccodec.encoder.fields.truth import Tally
from pccodec.errors import InputError

_STRETCH = 2  # times its share, that a field may take where a tile proves harder than forecast
_UTMOST = 0.9  # of what is left, that classes and required fields may take in order to be true
_HOPELESS = 2  # labels that fail in a row, after which the costlier ones are not tried


class CodedFields(NamedTuple):
    parts: tuple[bytes, ...]  # one for each field. A group's bytes are all in its first field's part.
    tallies: dict[str, Tally]  # of the fields that vary
    decoded: dict[str, np.ndarray]


def smallest_size(fields: Fields) -> int:
    """A budget that `encode_fields` meets for these fields, and for any choice of their rows."""
    return sum(1 + longest(group.gather(fields)) for group in find_groups(fields))


def varying(fields: Fields) -> list[str]:
    return [name for group in find_groups(fields) if _varies(group.gather(fields)) for name in group.names]


def _varies(rows: np.ndarray) -> bool:
    return rows[:1].tobytes() != rows[-1:].tobytes() or rows[1:].tobytes() != rows[:-1].tobytes()


def constant_parts(fields: Fields, coded: Mapping[Group, bytes] | None = None) -> tuple[bytes, ...]:
    """The parts of fields that are constant, or else are among the groups already `coded`."""
    first_row, order = {name: values[:1] for name, values in fields.items()}, list(fields)
    parts = {
        min(group.names, key=order.index): (coded or {}).get(group) or constant_part(group.gather(first_row))
        for group in find_groups(fields)
    }
    return tuple(parts.get(name, b"") for name in fields)


def encode_fields(tree: RahtTree, fields: Fields, budget: int, required: Collection[str] = ()) -> CodedFields:
    """Every field, truthfully or not, in `budget` bytes."""
    jobs, spare = _jobs(tree, fields, budget)
    if spare < 0:
        raise InputError(f"these fields need at least {budget - spare} bytes, not {budget}")
    for index, job in enumerate(jobs):
        spare -= _spend(job, _share(jobs[index:], spare), spare, required, _STRETCH)
    for job in sorted(jobs, key=lambda job: -job.weight):
        if spare > max(2, budget // 64) and not job.is_exact:
            spare -= job.grow(spare)
    coded = {member.group: part for job in jobs for member, part in zip(job.members, job.parts)}
    tallies = {
        name: tally for job in jobs for member, tally in zip(job.members, job.tallies) for name in member.group.names
    }
    decoded = dict(fields)
    for job in jobs:
        for member, rows in zip(job.members, job.decoded):
            decoded |= member.group.scatter(tree.unsort(rows), fields)
    # An array can hold any byte for true, and a stream cannot.
    decoded |= {name: values.view(np.uint8) != 0 for name, values in decoded.items() if values.dtype == bool}
    return CodedFields(constant_parts(fields, coded), tallies, decoded)


def unaffordable(tree: RahtTree, fields: Fields, budget: int, required: Collection[str]) -> list[str]:
    """The fields to leave out, so that the others are true in `budget` bytes. Each is tried at its share."""
    (jobs, spare), names = _jobs(tree, fields, budget), []
    for index, job in enumerate(jobs):
        if job.role is Role.VISUAL:
            break
        share, best, failures = _share(jobs[index:], spare), None, 0
        for unit in _units(job.members, required):
            members = [member for member in job.members if member in unit or (best and member in best.members)]
            if failures < _HOPELESS:
                _spend(trial := GroupJob(members, tree), share, spare, required, 1)
            if failures < _HOPELESS and (trial.is_true or _is_required(unit, required)):
                best, failures = trial, 0
            else:
                names += [name for member in unit for name in member.group.names]
                failures += 1
        spare += job.size - (best.size if best else 0)
    return names


def _jobs(tree: RahtTree, fields: Fields, budget: int) -> tuple[list[GroupJob], int]:
    """In the order of coding, and what their constants leave of the budget."""
    members = []
    for group in find_groups(fields):
        if _varies(rows := group.gather(fields)):
            members.append(VaryingGroup(group, rows.take(tree.order, 0)))
        else:
            budget -= len(constant_part(rows[:1]))
    sets = [[member for member in members if member.role is role] for role in (Role.CLASS, Role.RECORD)]
    sets += [[member] for member in members if member.role >= Role.MEASURE]
    jobs = [GroupJob(own, tree) for own in sets if own]
    # Those likeliest to become exact go first, so that what they leave goes to the rest.
    jobs.sort(key=lambda job: (job.role, not job.holds_labels, job.raw_size / job.weight))
    return jobs, budget - sum(job.size for job in jobs)


def _share(jobs: Sequence[GroupJob], spare: int) -> int:
    """The first job's: by weight, or all that the others could not use."""
    by_weight = int(spare * (jobs[0].weight / sum(job.weight for job in jobs)))
    return max(by_weight, spare - sum(job.raw_size for job in jobs[1:]))


def _spend(job: GroupJob, share: int, spare: int, required: Collection[str], stretch: int) -> int:
    """The job's share, and then more if it is not yet true. Returns the bytes taken."""
    taken = job.grow(share)
    comes_first = job.role is Role.CLASS or _is_required(job.members, required)
    most = int(min(_UTMOST * spare, spare if comes_first else stretch * share))
    while share < most and not job.is_true:
        share = min(2 * share + 8, most)
        taken += job.grow(share - taken)
    return taken


def _is_required(members: Sequence[VaryingGroup], required: Collection[str]) -> bool:
    return any(name in required for member in members for name in member.group.names)


def _units(members: Sequence[VaryingGroup], required: Collection[str]) -> list[list[VaryingGroup]]:
    """What stays or goes as one, in the order of trying: what is required, the returns, then the cheapest."""
    returns = [member for member in members if counts_returns(member.group.names[0])]
    others = sorted((member for member in members if member not in returns), key=_changes)
    units = [returns] * bool(returns) + [[member] for member in others]
    return sorted(units, key=lambda unit: not _is_required(unit, required))


def _changes(member: VaryingGroup) -> int:
    """Between rows that follow each other in the tree's order, which are mostly near each other."""
    keys = row_keys(member.rows)
    return int(np.count_nonzero(keys[1:] != keys[:-1]))
