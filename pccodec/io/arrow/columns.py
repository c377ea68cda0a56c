"""Between an Arrow column and a cloud's fields. A struct's members are `NAME.MEMBER`, and nulls are `NAME.null`."""

import numpy as np
import pyarrow as pa
from pyarrow import compute, types

from pccodec.cloud.columns import NULL_SUFFIX, Columns, cast_if_exact, check_distinct, is_mostly_padding
from pccodec.format.header import LONGEST_TEXT, MOST_COLUMNS


def _number_type(type: pa.DataType) -> np.dtype | None:
    """Times are their integers."""
    if types.is_boolean(type):
        return np.dtype(bool)
    if types.is_integer(type) or types.is_floating(type) or (types.is_temporal(type) and type.bit_width <= 64):
        kind = "f" if types.is_floating(type) else "u" if types.is_unsigned_integer(type) else "i"
        return np.dtype(f"{kind}{type.bit_width // 8}")
    return None


def _is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def _is_list(type: pa.DataType) -> bool:
    return types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type)


def fields_of(name: str, array: pa.Array) -> Columns | None:
    """None if no fields can hold the column."""
    if types.is_dictionary(array.type):
        return None if array.dictionary.null_count else fields_of(name, array.dictionary_decode())
    nulls = {name + NULL_SUFFIX: array.is_null().to_numpy(zero_copy_only=False)} if array.null_count else {}
    if types.is_struct(array.type):
        members = [fields_of(f"{name}.{member.name}", array.field(at)) for at, member in enumerate(array.type)]
        pairs = [pair for fields in members for pair in (fields or {}).items()]
        check_distinct([*(name for name, _ in pairs), *nulls])
        return dict(pairs) | nulls if members and all(members) else None
    values = _text(array) if _is_text(array.type) else _rows(array) if _is_list(array.type) else _numbers(array)
    return None if values is None else {name: values} | nulls


def _numbers(array: pa.Array) -> np.ndarray | None:
    """A null is NaN, or else 0."""
    if (dtype := _number_type(array.type)) is None:
        return None
    if dtype.kind == "b":
        return array.fill_null(False).to_numpy(zero_copy_only=False)
    bits = np.dtype(f"u{dtype.itemsize}")
    blank = np.array(np.nan if dtype.kind == "f" else 0, dtype).view(bits).item()
    return array.view(pa.from_numpy_dtype(bits)).fill_null(blank).to_numpy().view(dtype)


def _text(array: pa.Array) -> np.ndarray | None:
    coded = array.cast(pa.large_string()).fill_null("").dictionary_encode()
    words, places = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    lengths = np.array(list(map(len, words)), np.int64)[places]
    is_too_wide = lengths.max(initial=0) > LONGEST_TEXT or is_mostly_padding(lengths)
    return None if is_too_wide or any(word.endswith("\0") for word in words) else np.array(words, str)[places]


def _rows(array: pa.Array) -> np.ndarray | None:
    """Lists of numbers, if all have one length."""
    items = array.flatten()
    if array.null_count or items.null_count or not 0 < len(items) <= MOST_COLUMNS * len(array):
        return None
    is_even = (array.value_lengths().to_numpy() == len(items) / len(array)).all()
    return None if not is_even or (values := _numbers(items)) is None else values.reshape(len(array), -1)


def array_of(name: str, like: pa.Array | None, fields: Columns, own_names: list[str]) -> pa.Array | None:
    """The inverse of `fields_of`, which takes what it uses out of `fields`. None if they lack the column.

    `like` has the original's type, which is kept if it holds the values. `own_names` are columns, and so no masks.
    """
    mask_name, mask = name + NULL_SUFFIX, None
    if mask_name in fields and mask_name not in own_names and fields[mask_name].dtype == bool:
        mask = fields.pop(mask_name)
    if like is not None and types.is_struct(like.type) and name not in fields:
        names = [f"{name}.{member.name}" for member in like.type]
        arrays = [array_of(path, like.field(at), fields, names) for at, path in enumerate(names)]
        members = {member.with_type(x.type): x for member, x in zip(like.type, arrays) if x is not None}
        nulls = None if mask is None else pa.array(mask)
        return pa.StructArray.from_arrays(members.values(), fields=members.keys(), mask=nulls) if members else None
    return _array(fields.pop(name), mask, like) if name in fields else None


def _array(values: np.ndarray, mask: np.ndarray | None, like: pa.Array | None) -> pa.Array:
    type = pa.null() if like is None else like.type
    if values.ndim == 2:
        items = _array(values.ravel(), None, pa.nulls(0, type.value_type) if _is_list(type) else None)
        rows = pa.FixedSizeListArray.from_arrays(items, values.shape[1], mask=None if mask is None else pa.array(mask))
        fits = _is_list(type) and type.value_type == items.type
        return rows.cast(type) if fits and getattr(type, "list_size", values.shape[1]) == values.shape[1] else rows
    if like is not None and types.is_dictionary(type):
        plain = _array(values, mask, like.dictionary)
        places = compute.index_in(plain, like.dictionary) if plain.type == type.value_type else None
        if places is None or places.null_count > plain.null_count:
            return plain
        return pa.DictionaryArray.from_arrays(places.cast(type.index_type), like.dictionary, ordered=type.ordered)
    if values.dtype.kind == "U":
        return pa.array(values.tolist(), type if _is_text(type) else pa.string(), mask=mask)
    if (dtype := _number_type(type)) is not None:
        cast = cast_if_exact(values if mask is None else np.where(mask, values.dtype.type(0), values), dtype)
        if cast is not None:
            return pa.array(cast, mask=mask).view(type)
    return pa.array(values, mask=mask)
