"""Telling the user of the fields that a rate could not carry."""

import warnings
from collections.abc import Iterable

from pccodec.errors import FieldsLeftOutWarning
from pccodec.format.header import Header

_REASON = "left out as untrue at this rate"


def left_out_notes(asked: Header, carried: Header) -> list[str]:
    names = [field.name for field in asked.fields if field not in carried.fields]
    return [f"{', '.join(names)} {_REASON}"] if names else []


def names_fields(note: str) -> bool:
    return _REASON in note


def warn_of_fields(notes: Iterable[str]) -> None:
    """For the library's front door, which has no summary line."""
    if own := list(filter(names_fields, dict.fromkeys(notes))):
        advice = "raise `bpp`, use `max_error`, or choose the fields with `keep` or `drop`"
        warnings.warn(f"{'; '.join(own)}; {advice}", FieldsLeftOutWarning, stacklevel=3)
