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
_MEASURED = re.compile(
    r"intensit|reflect|remission|amplitude|angle|time|range|distance|depth|height|curvature|opacity"
    r"|temperature|infrared|ambient|signal|^(nir|near_?ir|red|green|blue|alpha|gr[ae]y|t|n[xyz])$|^normal"
)
_NAMED_LABEL = re.compile(r"class|label|categor|segment|instance|semantic|flag|return|(^|_)(id|ring|index|type)s?$")
_FEW_VALUES = 16  # floats with no more than these are labels, whatever their name


class Role(IntEnum):
    """In the order of coding: what one leaves of its share goes to those after it."""

    CLASS = 0  # what a point is. These are coded together.
    RECORD = 1  # every other label: returns, flags, flight line, scan angle. So are these.
    MEASURE = 2  # a number that people compute with
    VISUAL = 3  # colour, intensity and normals, which are still of use when blurred


def holds_labels(group: Group, rows: np.ndarray) -> bool:
    """Whether a value between two that occur would be meaningless."""
    name = group.names[0].lower()
    if group.kind is not Kind.OTHER:
        return False
    if group.dtype.kind not in "iuf":
        return True
    if group.dtype.kind in "iu":
        return bool(_NAMED_LABEL.search(name) or not _MEASURED.search(name))
    finite = rows[np.isfinite(rows)]
    if np.array_equal(finite, np.rint(finite)):
        return bool(_NAMED_LABEL.search(name) or not _MEASURED.search(name))
    few = min(_FEW_VALUES, len(finite) // 4)
    return len(np.unique(finite[:1000])) <= few and len(np.unique(finite)) <= few


def role_of(group: Group, rows: np.ndarray) -> Role:
    name = group.names[0].lower()
    if group.kind is not Kind.OTHER or (_VISUAL.search(name) and group.dtype.kind in "iuf"):
        return Role.VISUAL
    if holds_labels(group, rows) or (name.startswith("scan_angle") and group.dtype.kind in "iu"):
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
