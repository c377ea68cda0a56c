"""The notes that matter enough for the library, which has no summary line, to give them as warnings."""

import os
import warnings
from collections.abc import Iterable

from pccodec.errors import FieldsLeftOutWarning
from pccodec.format.header import Header


class FieldsNote(str):
    """It names fields that a rate could not carry."""


class Caution(str):
    """It says that a file was not stored, or that an option was not applied."""


def left_out_notes(asked: Header, carried: Header) -> list[str]:
    names = [field.name for field in asked.fields if field not in carried.fields]
    return [FieldsNote(f"{', '.join(names)} left out as untrue at this rate")] if names else []


def warn_of(notes: Iterable[str], source: object = None) -> None:
    """A caution names the `source`, if that is a path."""
    notes = list(dict.fromkeys(notes))
    if own := [note for note in notes if isinstance(note, FieldsNote)]:
        advice = "raise `bpp`, use `max_error`, or choose the fields with `keep` or `drop`"
        warnings.warn(f"{'; '.join(own)}; {advice}", FieldsLeftOutWarning, stacklevel=3)
    for note in notes:
        if isinstance(note, Caution):
            warnings.warn(f"{source}: {note}" if isinstance(source, str | os.PathLike) else note, stacklevel=3)
