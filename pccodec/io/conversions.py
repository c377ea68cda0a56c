"""Names, colours and types that other tools take. No value is lost, and a format's own files are left as they are."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from pccodec.cloud.columns import Columns, cast_if_exact
from pccodec.cloud.points import PointCloud
from pccodec.io.names import translations
from pccodec.io.outgoing import Outgoing

COLOURS = ("red", "green", "blue")
_EXTRA = "_extra"
_DEEP = "_16bit"  # red_16bit has the exact value where red has its upper byte


def with_usual_names(points: Outgoing, format: str) -> Outgoing:
    if _has_upper_case_axes(points.template):
        axes = tuple(axis._replace(name=name) for axis, name in zip(points.metadata.axes, "xyz"))
        metadata = replace(points.metadata, axes=axes)
        points = points.mapped(lambda cloud: PointCloud(cloud.xyz, cloud.fields, metadata))
    renamed = translations(points.template.fields, format)
    if not renamed:
        return points
    points.notes.append(f"{', '.join(renamed)} written as {', '.join(renamed.values())}")
    return points.with_fields(lambda fields: {renamed.get(name, name): values for name, values in fields.items()})


def _has_upper_case_axes(cloud: PointCloud) -> bool:
    return any(axis.name in ("X", "Y", "Z") for axis in cloud.metadata.axes)


def _has_colour(fields: Columns, dtype: type = np.number, suffix: str = "") -> bool:
    channels = [fields.get(name + suffix) for name in COLOURS]
    return all(values is not None and np.issubdtype(values.dtype, dtype) and values.ndim == 1 for values in channels)


def _has_wide_colour(fields: Columns) -> bool:
    return _has_colour(fields) and not _has_colour(fields, np.uint8)


def would_convert(template: PointCloud, format: str) -> bool:
    """Whether `with_usual_names` or `with_8_bit_colour` might change the cloud."""
    fields = template.fields
    return bool(translations(fields, format)) or _has_upper_case_axes(template) or _has_wide_colour(fields)


def _colour_bits(points: Outgoing) -> int | None:
    """8 or 16, if the colour is whole numbers that fit. Floats that never pass 1 are shares of full brightness."""
    fields, top = points.template.fields, 0
    if _has_colour(fields, np.uint8):
        return 8
    for chunk in points.preview():
        channels = [cast_if_exact(chunk.fields[name], np.dtype(np.uint16)) for name in COLOURS]
        if any(values is None for values in channels):
            return None
        top = max(top, *(int(chunk.fields[name].max()) for name in COLOURS))
        if top > 255 and _has_colour(fields, np.uint16):
            break
    return 16 if top > 255 else 8 if top > 1 or _has_colour(fields, np.integer) else None


def with_8_bit_colour(points: Outgoing) -> Outgoing:
    """Viewers show only bytes. Many LAS files hold 0 to 255 in their 16 bits, and those need nothing more."""
    fields = points.template.fields
    if not _has_wide_colour(fields) or any(name + _DEEP in fields for name in COLOURS):
        return points
    if not (bits := _colour_bits(points)):
        return points
    if bits == 16:
        points.notes.append(f"colour written in 8 bits, and exactly as {', '.join(name + _DEEP for name in COLOURS)}")

    def convert(fields: Columns) -> Columns:
        exact = {name: fields[name].astype(np.uint16, copy=False) for name in COLOURS}
        shown = {name: (values >> bits - 8).astype(np.uint8) for name, values in exact.items()}
        return fields | shown | {name + _DEEP: values for name, values in exact.items() if bits == 16}

    return points.with_fields(convert)


def with_16_bit_colour(points: Outgoing) -> Outgoing:
    """As the LAS specification asks, 8-bit values are multiplied by 256."""
    fields = points.template.fields
    if _has_colour(fields, np.uint16) or not _has_colour(fields):
        return points
    if _has_colour(fields, np.uint8) and _has_colour(fields, np.uint16, _DEEP):
        pairs = ((chunk.fields[name], chunk.fields[name + _DEEP]) for chunk in points.preview() for name in COLOURS)
        if all(np.array_equal(shown, deep >> 8) for shown, deep in pairs):
            return points.with_fields(_deep_colour_restored)
    if (bits := _colour_bits(points)) is None and _has_shares_of_colour(points):
        points.notes.append(f"colour written in 16 bits, and exactly as {', '.join(x + _EXTRA for x in COLOURS)}")
        return points.with_fields(_shares_in_16_bits)
    if bits != 8:
        return points
    points.notes.append("8-bit colour multiplied by 256")
    return points.with_fields(lambda fields: fields | {name: fields[name].astype(np.uint16) << 8 for name in COLOURS})


def _has_shares_of_colour(points: Outgoing) -> bool:
    """From 0 to 1, as Open3D holds it."""
    if any(name + _EXTRA in points.template.fields for name in COLOURS):
        return False
    channels = (chunk.fields[name] for chunk in points.preview() for name in COLOURS)
    return all(((values >= 0) & (values <= 1)).all() for values in channels)


def _shares_in_16_bits(fields: Columns) -> Columns:
    shown = {name: np.rint(fields[name].astype(np.float64) * 65535).astype(np.uint16) for name in COLOURS}
    return fields | shown | {name + _EXTRA: fields[name] for name in COLOURS}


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
