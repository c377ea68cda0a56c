"""Names, colours and types that other tools take. No value is lost, and a format's own files are left as they are."""

from collections.abc import Iterable, Mapping

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.io.columns import Columns, cast_if_exact
from pccodec.io.names import translations
from pccodec.io.outgoing import Outgoing

COLOURS = ("red", "green", "blue")
_DEEP = "_16bit"  # red_16bit has the exact value where red has its upper byte


def with_usual_names(points: Outgoing, format: str) -> Outgoing:
    renamed = translations(points.template.fields, format)
    if not renamed:
        return points
    points.notes.append(f"{', '.join(renamed)} written as {', '.join(renamed.values())}")
    return points.with_fields(lambda fields: {renamed.get(name, name): values for name, values in fields.items()})


def _has_colour(fields: Columns, dtype: type, suffix: str = "") -> bool:
    channels = [fields.get(name + suffix) for name in COLOURS]
    return all(values is not None and values.dtype == dtype and values.ndim == 1 for values in channels)


def would_convert(template: PointCloud, format: str) -> bool:
    """Whether `with_usual_names` or `with_8_bit_colour` would change the cloud."""
    return bool(translations(template.fields, format)) or _has_colour(template.fields, np.uint16)


def with_8_bit_colour(points: Outgoing) -> Outgoing:
    """Viewers show only bytes. Many LAS files hold 0 to 255 in their 16 bits, and those need nothing more."""
    fields = points.template.fields
    if not _has_colour(fields, np.uint16) or any(name + _DEEP in fields for name in COLOURS):
        return points
    is_deep = any(chunk.fields[name].max() > 255 for chunk in points.preview() for name in COLOURS)
    if is_deep:
        points.notes.append(f"colour written in 8 bits, and exactly as {', '.join(name + _DEEP for name in COLOURS)}")

    def convert(fields: Columns) -> Columns:
        shown = {name: (fields[name] >> 8 * is_deep).astype(np.uint8) for name in COLOURS}
        return fields | shown | {name + _DEEP: fields[name] for name in COLOURS if is_deep}

    return points.with_fields(convert)


def with_16_bit_colour(points: Outgoing) -> Outgoing:
    """As the LAS specification asks, 8-bit values are multiplied by 256."""
    fields = points.template.fields
    if _has_colour(fields, np.uint16) or not all(name in fields and fields[name].ndim == 1 for name in COLOURS):
        return points
    if _has_colour(fields, np.uint8) and _has_colour(fields, np.uint16, _DEEP):
        pairs = ((chunk.fields[name], chunk.fields[name + _DEEP]) for chunk in points.preview() for name in COLOURS)
        if all(np.array_equal(shown, deep >> 8) for shown, deep in pairs):
            return points.with_fields(_deep_colour_restored)
    channels = (chunk.fields[name] for chunk in points.preview() for name in COLOURS)
    if not _has_colour(fields, np.uint8) and any(cast_if_exact(v, np.dtype(np.uint8)) is None for v in channels):
        return points
    points.notes.append("8-bit colour multiplied by 256")
    return points.with_fields(lambda fields: fields | {name: fields[name].astype(np.uint16) << 8 for name in COLOURS})


def _deep_colour_restored(fields: Columns) -> Columns:
    deep = {name + _DEEP: name for name in COLOURS}
    return {deep.get(name, name): values for name, values in fields.items() if name not in COLOURS}


def first_exact_types(candidates: Mapping[str, Iterable[str]], chunks: Iterable[Columns]) -> dict[str, str]:
    """For each column, the first of its candidate types that holds all its values, if there is one."""
    left = {name: list(codes) for name, codes in candidates.items()}
    for columns in chunks if left else ():
        for name, codes in left.items():
            codes[:] = [code for code in codes if cast_if_exact(columns[name], np.dtype(code)) is not None]
        if not any(left.values()):
            break
    return {name: codes[0] for name, codes in left.items() if codes}


def in_types(columns: Columns, types: Mapping[str, str]) -> Columns:
    return columns | {name: columns[name].astype(code) for name, code in types.items()}
