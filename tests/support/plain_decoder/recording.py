"""formats/recording.md: packets, recordings and hollow messages. The caller supplies the frames' points."""

import json
import re
import struct
import zlib
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import zstandard

from .container import Bits, checked, read_cloud, read_tile, signed

DATATYPES = [None, "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"]


def read_head(data, kind):
    """The bits of the head after its kind, and whether the file is segmented."""
    bits = Bits(data)
    assert bits.u(12) == 0xB9C
    bits.version = bits.u(4)
    if segmented := bits.u():
        assert bits.u(7) == 0
        bits.data = checked(data[: bits.u(32) + 4], 4)
    else:
        bits.data = checked(data, 2 if len(data) < 256 else 4)
    assert (bits.u(3), bits.natural(0)) == (3, kind)
    return bits, segmented


def read_header(bits, version):
    cloud = read_cloud(bits, version)
    cloud.version, cloud.weight_set = version, bits.natural(0)
    cloud.tiles = [read_tile(bits, cloud, False) for _ in range(cloud.tile_count)]
    return cloud


def read_frame(data, before, version):
    """A cloud as `read_file` gives it, with its time. `before` is None for a key frame."""
    bits = Bits(data)
    kind = bits.u(2)
    time = signed(bits.large()) if kind == 1 else struct.unpack(">d", bits.u(64).to_bytes(8))[0] if kind else None
    if before and bits.u():
        assert bits.u(-bits.at % 8) == 0 and bits.at == 8 * len(data)
        return SimpleNamespace(**vars(before) | {"time": time, "repeats": True})
    same_metadata, cloud = before and bits.u(), read_header(bits, version)
    assert bool(cloud.follows) == bool(before)
    cloud.before, cloud.time, cloud.repeats = before, time, False
    cloud.fields = before.fields if before else cloud.fields
    present = [[x.mode != "shape", x.prefix > 0, x.overview > 0, *[True] * len(cloud.fields)] for x in cloud.tiles]
    sizes = [[bits.natural(6) if flag else 0 for flag in own] for own in present]
    assert bits.u(-bits.at % 8) == 0
    at = bits.at // 8 + cloud.metadata_size
    cloud.metadata = before.metadata if same_metadata else data[bits.at // 8 : at]
    for tile, own in zip(cloud.tiles, sizes):
        tile.parts = [data[at : (at := at + size)] for size in own]
    assert at == len(data)
    return cloud


def read_packets(packets):
    """Each one's frame and hollow message."""
    frame = digest = None
    for data in packets:
        bits, segmented = read_head(data, 2)
        bits.u(32), bits.natural(8)
        follows = bits.u()
        assert not follows or bits.u(32) == digest
        size, frame_size = bits.natural(0), bits.natural(16) if segmented else None
        start = -(-bits.at // 8)
        if segmented:
            message = size and checked(data[start + 4 : start + 8 + size], 4)
            body = checked(data[-frame_size - 4 :], 4)
        else:
            message, body = bits.data[start : start + size], bits.data[start + size :]
        frame = read_frame(body, frame if follows else None, bits.version)
        digest = zlib.crc32(body, digest if follows else 0)
        yield frame, zstandard.decompress(message) if size else None


def read_recording(data):
    """The frames by their numbers, and the records."""
    bits, _ = read_head(data, 1)
    closed, _, _, _ = bits.u(), bits.natural(2), read_header(bits, bits.version), bits.u()
    at, labels, frames, latest, records, indexes = len(bits.data) + 4, {}, {}, {}, {}, []
    while at + 27 <= len(data) and any(data[at:]):
        kind, track, number, amount, _, size = struct.unpack(">BHIIqI", label := checked(data[at : at + 27], 4))
        if at + 31 + size > len(data):
            break
        payload = checked(data[at + 27 : at + 31 + size], 4)
        if kind < 2:
            frames[number] = latest[track] = read_frame(payload, latest[track] if kind else None, bits.version)
            assert sum(tile.points for tile in frames[number].tiles) == amount
        elif kind in (2, 5):
            own = read_records(zstandard.decompress(payload), 6 if kind == 2 else 8)
            records |= dict(enumerate(own, len(records))) if kind == 2 else {x[0]: x[2:] for x in own}
        elif kind == 4:
            indexes.append(payload)
        elif kind == 7:
            check_pages(zstandard.decompress(payload), indexes, labels)
        labels |= {} if kind in (4, 7) else {at: label}
        last, at = at, at + 31 + size
    if closed:
        assert b"".join(map(zstandard.decompress, indexes)) == b"".join(labels.values()) and data[at:] == last.to_bytes(
            8
        )
    return [frames[number] for number in range(len(frames))], [records[at] for at in range(len(records))]


def check_pages(table, indexes, labels):
    starts = list(labels)
    for index in indexes:
        page = list(struct.iter_unpack(">BHIIqI", zstandard.decompress(index)))
        *row, width = struct.unpack_from(">QIqqIIH", table)
        blocks, numbers = [x for x in page if x[0] == 5 and x[1]], [x[2] for x in page if x[0] < 2]
        times = (
            min((x[4] for x in blocks), default=2**63 - 1),
            max((x[4] + x[2] * 10**6 for x in blocks), default=-(2**63)),
        )
        assert row == [starts[0], len(index), *times, min(numbers, default=2**32 - 1), max(numbers, default=0)]
        assert int.from_bytes(table[38 : 38 + width]) == sum({1 << x[1] for x in blocks})
        table, starts = table[38 + width :], starts[len(page) :]
    assert not table


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


def read_records(block, width):
    """Each is its kind, and then a message's four numbers and data, or another record's array and bytes.

    With a `width` of 8 columns, its position and frame come first.
    """
    n = int.from_bytes(block[:4])
    kinds, channels, steps, delays, increments, sizes, *more = (
        [int.from_bytes(block[start + row : start + 8 * n : n], "little", signed=True) for row in range(n)]
        for start in range(4, 4 + 8 * width * n, 8 * n)
    )
    records, at, time, sequence, more = {}, 4 + 8 * width * n, 0, 0, [list(accumulate(x)) for x in more]
    for place, row in enumerate(sorted(range(n), key=channels.__getitem__)):
        time, sequence, data = time + steps[place], sequence + increments[place], block[at : (at := at + sizes[place])]
        records[row] = [*(column[place] for column in more), kinds[row]]
        if kinds[row] < 2:
            records[row] += [channels[row], *map(wrapped, [time, time + delays[place], sequence]), data]
        else:
            text, _, data = data.partition(b"\n")
            records[row] += [*json.loads(text), data]
    assert at == len(block)
    return [records[row] for row in range(n)]


class Cursor:
    """Over a serialised message."""

    def __init__(self, data, is_cdr):
        self.data, self.is_cdr, self.at = data, is_cdr, 4
        self.order = "big" if is_cdr and not data[1] else "little"

    def number(self, size=4):
        self.at += (-self.at % size if self.is_cdr else 0) + size
        return int.from_bytes(self.data[self.at - size : self.at], self.order)

    def text(self):
        size = self.number()
        self.at += size
        return self.data[self.at - size : self.at - self.is_cdr]


def columns_of(fields, big_endian, step):
    """Each one's name, with its offset, type and count."""
    taken, used = {}, set()
    for name, offset, datatype, count in sorted(fields, key=lambda field: field[0] not in (b"x", b"y", b"z")):
        if not 1 <= datatype <= 11 or name == b"_" or not re.fullmatch(rb"[!-~][ -~]{0,254}", name):
            continue
        dtype = np.dtype("<>"[big_endian] + DATATYPES[datatype])
        own = {name.decode(): (offset, dtype, max(count, 1))}
        if name in (b"rgb", b"rgba") and dtype.itemsize == 4 and count <= 1:
            places = zip(["red", "green", "blue", "alpha"][: len(name)], [2, 1, 0, 3])
            own = {colour: (offset + (3 - at if big_endian else at), np.dtype("u1"), 1) for colour, at in places}
        covered = {at for start, kind, n in own.values() for at in range(start, start + kind.itemsize * n)}
        if max(covered) < step and not covered & used and not own.keys() & taken.keys():
            taken, used = taken | own, used | covered
    return taken, used


def fill(hollow, xyz, values):
    """For a frame that has every column."""
    end = 5 + int.from_bytes(hollow[1:5])
    rest, padding, cursor = hollow[5:end], hollow[end:], Cursor(hollow[5:end], hollow[0] == 1)
    number = cursor.number
    _, _, _, height, width = number(), number(), cursor.text(), number(), number()
    fields = [(cursor.text(), number(), number(1), number()) for _ in range(number())]
    big_endian, step, row_step, size = number(1), number(), number(), number()
    if not (width * step <= row_step and height * row_step <= size):
        row_step = width * step
    (columns, used), count = columns_of(fields, big_endian, step), height * width
    points, values = np.zeros((count, step), np.uint8), dict(zip("xyz", xyz.T)) | values
    for name, (offset, dtype, n) in columns.items() if count else ():
        points[:, offset : offset + dtype.itemsize * n] = values[name].astype(dtype).reshape(count, n).view(np.uint8)
    for run in re.finditer(b"\0+", bytes(at in used for at in range(step))) if count else ():
        stop = 1 + len(run[0]) * (count if padding[0] else 1)
        planes, padding = np.frombuffer(padding[1:stop], np.uint8), padding[stop:]
        points[:, run.start() : run.end()] = planes.reshape(len(run[0]), -1).T
    data, margin = b"", row_step - width * step
    for row in points.reshape(height, -1) if count else ():
        data, padding = data + row.tobytes() + padding[:margin], padding[margin:]
    assert len(data + padding) == size
    if hollow[0] == 2:
        (offset, length), other = struct.unpack_from(">II", rest, cursor.at + 1), rest[cursor.at + 9 :]
        return other[:offset] + (data + padding)[:length] + other[offset:]
    return rest[: cursor.at] + data + padding + rest[cursor.at :]
