"""What each group of fields is for, which sets its claim on a budget and how right it must be."""

import re
from enum import IntEnum

import numpy as np

from pccodec.codecs.fields.groups import Group, Kind

_VISUAL = re.compile(
    r"intensit|reflect|remission|infrared|ambient|signal|^(n(ear_)?ir|red|green|blue|alpha|gr[ae]y|i)$"
)
_CLASS = re.compile(r"class|label|categor|segment|instance|semantic|^(cls|seg)$")
_RETURNS = re.compile(r"return_?(num|id|index)|num\w*returns|return_?count")


class Role(IntEnum):
    """In the order of coding: what one leaves of its share goes to those after it."""

    CLASS = 0  # what a point is. These are coded together.
    RECORD = 1  # every other label: returns, flags, flight line, scan angle. So are these.
    MEASURE = 2  # a number that people compute with
    VISUAL = 3  # colour, intensity and normals, which are still of use when blurred


def role_of(group: Group, rows: np.ndarray) -> Role:
    name = group.names[0].lower()
    if group.kind is not Kind.OTHER or (_VISUAL.search(name) and group.dtype.kind in "iuf"):
        return Role.VISUAL
    if group.holds_labels(rows) or (name.startswith("scan_angle") and group.dtype.kind in "iu"):
        return Role.CLASS if _CLASS.search(name) else Role.RECORD
    return Role.MEASURE


def weight_of(role: Role, group: Group) -> float:
    """A claim on the budget. Labels that are coded together have one between them."""
    if role is Role.VISUAL:
        return 6 if group.is_colour else 2 if group.kind is Kind.NORMAL else 3
    return {Role.CLASS: 12, Role.RECORD: 2, Role.MEASURE: min(group.columns, 6)}[role]


def counts_returns(name: str) -> bool:
    """A return's number means nothing without their count, so the two stay or go as one."""
    return bool(_RETURNS.search(name.lower()))
