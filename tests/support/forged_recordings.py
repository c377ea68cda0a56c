"""Packets and recordings with contents of a test's choosing, under checksums that pass."""

import io
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from support import bags
from support.recordings import drive

import pccodec
from pccodec.collection.bags import blocks
from pccodec.format.file import reader_of
from pccodec.format.packet import Packet
from pccodec.format.recording import RecordingFile
from pccodec.format.segments import RECORDS, SUMMARY, SegmentWriter
from pccodec.format.stored import compress, decompress


def small_traffic(ros=2):
    """A group of two frames with noise for padding, and a line of text."""
    clouds = [bags.message_of(bags.records_of(x[:6], padding=None), ros) for x in drive(2)]
    return [*(("/p", bags.CLOUD, 5 + at, data) for at, data in enumerate(clouds)), ("/s", bags.TEXT, 9, b"text")]


@cache
def small_recording(kind="mcap"):
    write = {"mcap": bags.write_mcap, "folder": bags.write_ros2, "bag": bags.write_ros1}[kind]
    with TemporaryDirectory() as folder:
        path = write(Path(folder, "a" if kind == "folder" else f"a.{kind}"), small_traffic(1 if kind == "bag" else 2))
        return pccodec.encode(path, fast=True)


def segments_of(data):
    """Each one's label, and its payload before any compression."""
    file = RecordingFile.read_by(*reader_of(data))
    found = [(segment.label, file.payload(segment)) for segment in file.segments]
    return [(x, decompress(own, 1 << 30, "it") if x.kind in (RECORDS, SUMMARY) else own) for x, own in found]


def with_segments(data, segments, **changes):
    """`changes` are to the head."""
    out, head = io.BytesIO(), RecordingFile.read_by(*reader_of(data)).head._replace(**changes)
    writer = SegmentWriter(out.write, out.write(head.to_bytes()))
    for label, payload in segments:
        label = label._replace(amount=len(payload)) if label.kind == RECORDS else label
        writer.add(label, compress(payload) if label.kind in (RECORDS, SUMMARY) else payload)
    writer.finish()
    return out.getvalue()


def with_payload(data, place, payload):
    return with_segments(data, [(x, payload if at == place else own) for at, (x, own) in enumerate(segments_of(data))])


def with_records(data, change):
    """`change` gets the records of its first block. The writer's limits are lifted."""
    place, plain = next((at, own) for at, (label, own) in enumerate(segments_of(data)) if label.kind == RECORDS)
    with patch.object(blocks, "_LONGEST_JSON", 1 << 30):
        rows = list(map(blocks.row_of, change(blocks.unpack_block(compress(plain), len(plain)))))
    return with_payload(data, place, decompress(*blocks.pack_block(rows, fast=True), "it"))


def use_recording(data, max_bytes):
    """In every way that a user can. Nothing may appear but the output."""
    facts = pccodec.info(data, names=True)
    pccodec.verify(data, max_bytes=max_bytes)
    archive = pccodec.Archive(data, max_bytes=max_bytes)
    assert sum(map(len, archive)) == facts["points"]
    name = "out" if facts["bag"] in (None, "folder") else f"out.{facts['bag']}"
    with TemporaryDirectory() as folder:
        archive.restore(Path(folder, name))
        assert {path.name for path in Path(folder).iterdir()} <= {name}
        archive.restore(Path(folder, "other.mcap")) if facts["bag"] else None


def packet_parts(packet):
    opened = Packet.read_by(*reader_of(packet))
    return opened.frame, decompress(opened.message, 1 << 30, "it") if opened.message else b""


def with_parts(packet, frame, hollow):
    return Packet.read_by(*reader_of(packet))._replace(frame=frame, message=hollow and compress(hollow)).to_bytes()
