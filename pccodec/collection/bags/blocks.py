"""Consecutive records as one segment, sorted by channel so that the compressor sees like beside like."""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, cast, get_origin

import numpy as np
import zstandard

from pccodec.collection.bags import records
from pccodec.collection.bags.records import LARGEST_RECORD, HollowMessage, Message, Record
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require, require_known
from pccodec.format.stored import decompress

MOST_RECORDS, BLOCK_BYTES = 1 << 16, 1 << 23  # a block ends when it reaches either
_KINDS: tuple[Any, ...] = (
    Message, HollowMessage, records.Part, records.Schema, records.Channel,
    records.Attachment, records.Properties, records.Table, records.FilePiece,
)  # fmt: skip
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_COLUMNS = 6  # the kind, a message's four numbers, and the size
_LONGEST_JSON = 1 << 24  # parsed, it can take over 20 times as much
_LARGEST_BLOCK = LARGEST_RECORD + 8 * BLOCK_BYTES

Row = tuple[int, int, int, int, int, bytes]


def row_of(record: Record) -> Row:
    if isinstance(record, Message):
        return _CODES[type(record)], *record
    *described, data = record if record._fields[-1] == "data" else (*record, b"")
    text = json.dumps(described, separators=(",", ":")).encode()
    if len(text) > _LONGEST_JSON:
        raise InputError(f"its {type(record).__name__.lower()} record has more than {_LONGEST_JSON:,} bytes of text")
    return _CODES[type(record)], 0, 0, 0, 0, b"\n".join([text, cast(bytes, data)])


def pack_block(rows: Sequence[Row], fast: bool) -> tuple[bytes, int]:
    """The block, and the bytes that it unpacks to."""
    table = np.array([(*row[:-1], len(row[-1])) for row in rows], "<i8").T.copy()
    order = np.argsort(table[1], kind="stable")
    table[3] -= table[2]
    table[2:] = table[2:, order]
    table[[2, 4]] = np.diff(table[[2, 4]], prepend=0)
    planes = table.view(np.uint8).reshape(_COLUMNS, -1, 8).transpose(0, 2, 1)
    plain = b"".join([len(rows).to_bytes(4), planes.tobytes(), *(rows[at][-1] for at in order.tolist())])
    return zstandard.compress(plain, 3 if fast else 9), len(plain)


def unpack_block(data: bytes, size: int) -> list[Record]:
    plain = decompress(data, min(size, _LARGEST_BLOCK), "a block of records")
    count = int.from_bytes(plain[:4])
    start = 4 + 8 * _COLUMNS * count
    require(0 < count <= MOST_RECORDS and start <= len(plain) == size, "a block of records has the wrong size")
    planes = np.frombuffer(plain, np.uint8, start - 4, 4).reshape(_COLUMNS, 8, count)
    table = planes.transpose(0, 2, 1).copy().view("<i8")[..., 0]
    order = np.argsort(table[1], kind="stable")
    ends = list(accumulate(table[5].tolist(), initial=start))
    require(table[5].min() >= 0 and ends[-1] == size, "a block's records do not fill it")
    table[[2, 4]] = table[[2, 4]].cumsum(1)
    table[3] += table[2]
    table[:2] = table[:2, order]
    ordered = [_record(*row, plain[low:high]) for row, (low, high) in zip(table[:5].T.tolist(), pairwise(ends))]
    return [ordered[at] for at in np.argsort(order).tolist()]


def _record(code: int, *row: Any) -> Record:
    require_known(0 <= code < len(_KINDS), "a kind of record")
    kind = _KINDS[code]
    if issubclass(kind, Message):
        return kind(*row)
    text, _, data = row[-1].partition(b"\n")
    require(len(text) <= _LONGEST_JSON, "a record has too much text")
    try:
        record = kind(*json.loads(text), *([data] if kind._fields[-1] == "data" else []))
    except (ValueError, TypeError, RecursionError) as error:
        raise CorruptStreamError(f"a record is damaged: {error}") from error
    for value, expected in zip(record, kind.__annotations__.values()):
        require(type(value) is (get_origin(expected) or expected), "a record has a value of the wrong type")
        require(not isinstance(value, dict) or all(type(x) is str for x in value.values()), "a value is not text")
    return record
