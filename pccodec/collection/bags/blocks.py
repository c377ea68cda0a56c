"""Records as one segment: their numbers in columns, then their data, so that the compressor sees like beside like."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast, get_origin

import numpy as np
import zstandard

from pccodec.collection.bags import records
from pccodec.collection.bags.records import LARGEST_RECORD, HollowMessage, Message, Record
from pccodec.errors import CorruptStreamError, InputError
from pccodec.format.bits import require, require_known
from pccodec.format.stored import decompress

MOST_RECORDS = 1 << 16
_KINDS: tuple[Any, ...] = (
    Message, HollowMessage, records.Part, records.Schema, records.Channel,
    records.Attachment, records.Properties, records.Table, records.FilePiece, records.PrivateRecord, records.FolderName,
)  # fmt: skip
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_KIND, _CHANNEL, _LOG_TIME, _PUBLISH_TIME, _SEQUENCE, _SIZE, _POSITION, _FRAME = range(8)  # the columns
_LONGEST_JSON = 1 << 24  # parsed, it can take over 20 times as much
_LARGEST_BLOCK = LARGEST_RECORD + (1 << 26)


class Row(NamedTuple):
    numbers: tuple[int, ...]  # one for each column
    data: bytes


def row_of(record: Record, *place: int) -> Row:
    """`place` is its position in the bag and its frame, for the blocks that have those columns."""
    if isinstance(record, Message):
        return Row((_CODES[type(record)], *record[:-1], len(record.data), *place), record.data)
    *described, data = record if record._fields[-1] == "data" else (*record, b"")
    text = json.dumps(described, separators=(",", ":")).encode()
    if len(text) > _LONGEST_JSON:
        raise InputError(f"its {type(record).__name__.lower()} record has more than {_LONGEST_JSON:,} bytes of text")
    data = b"\n".join([text, cast(bytes, data)])
    return Row((_CODES[type(record)], 0, 0, 0, 0, len(data), *place), data)


def _rising(table: np.ndarray) -> list[int]:
    """The columns that are stored as differences."""
    return [_LOG_TIME, _SEQUENCE, *range(_POSITION, len(table))]


def pack_block(rows: Sequence[Row], fast: bool) -> tuple[bytes, int]:
    """The block, and the bytes that it unpacks to."""
    table = np.array([row.numbers for row in rows], "<i8").T.copy()
    order = np.argsort(table[_CHANNEL], kind="stable")
    table[_PUBLISH_TIME] -= table[_LOG_TIME]
    table[_LOG_TIME:] = table[_LOG_TIME:, order]
    table[_rising(table)] = np.diff(table[_rising(table)], prepend=0)
    planes = table.view(np.uint8).reshape(len(table), -1, 8).transpose(0, 2, 1)
    plain = b"".join([len(rows).to_bytes(4), planes.tobytes(), *(rows[at].data for at in order.tolist())])
    # Salvage may mend a segment by its CRC, which then no longer vouches for it.
    return zstandard.ZstdCompressor(3 if fast else 9, write_checksum=True).compress(plain), len(plain)


def unpack_block(data: bytes, size: int) -> list[Record]:
    return _unpacked(data, size, _SIZE + 1)[0]


def unpack_placed(data: bytes, size: int) -> tuple[list[Record], list[int], list[int]]:
    """With their positions in the bag, and their frames."""
    found, (positions, frames) = _unpacked(data, size, _FRAME + 1)
    return found, positions, frames


def _unpacked(data: bytes, size: int, columns: int) -> tuple[list[Record], list[list[int]]]:
    plain = decompress(data, min(size, _LARGEST_BLOCK), "a block of records")
    count = int.from_bytes(plain[:4])
    start = 4 + 8 * columns * count
    require(0 < count <= MOST_RECORDS and start <= len(plain) == size, "a block of records has the wrong size")
    planes = np.frombuffer(plain, np.uint8, start - 4, 4).reshape(columns, 8, count)
    table = planes.transpose(0, 2, 1).copy().view("<i8")[..., 0]
    ends = list(accumulate(table[_SIZE].tolist(), initial=start))
    require(table[_SIZE].min() >= 0 and ends[-1] == size, "a block's records do not fill it")
    table[_rising(table)] = table[_rising(table)].cumsum(1)
    table[_PUBLISH_TIME] += table[_LOG_TIME]
    places = np.argsort(np.argsort(table[_CHANNEL], kind="stable"))
    table[_LOG_TIME:] = table[_LOG_TIME:, places]
    rows = zip(*table[_CHANNEL:_SIZE].tolist(), [plain[ends[at] : ends[at + 1]] for at in places.tolist()])
    found = map(_record, table[_KIND].tolist(), rows) if table[_KIND].any() else map(Message._make, rows)
    return list(found), table[_POSITION:].tolist()


def _record(code: int, row: tuple[Any, ...]) -> Record:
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
