"""Packets and recordings with contents of a test's choosing, under checksums that pass."""

import io
import warnings
import zlib
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from support import bags
from support.recordings import drive

import pccodec
from pccodec.collection.bags import blocks
from pccodec.format import pages
from pccodec.format.file import reader_of
from pccodec.format.mending import Mender
from pccodec.format.packet import Packet
from pccodec.format.recording import RecordingFile
from pccodec.format.segments import BLOCK, DEFINITIONS, RECORDS, SUMMARY, SegmentWriter, found_segments
from pccodec.format.stored import compress, decompress

BLOCKS = RECORDS, BLOCK, DEFINITIONS
PACKED = *BLOCKS, SUMMARY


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
    return [(x, decompress(own, 1 << 30, "it") if x.kind in PACKED else own) for x, own in found]


def with_segments(data, segments, **changes):
    """`changes` are to the head."""
    out, head = io.BytesIO(), RecordingFile.read_by(*reader_of(data)).head._replace(**changes)
    writer = SegmentWriter(out.write, out.write(head.to_bytes()))
    for label, payload in segments:
        label = label._replace(amount=len(payload)) if label.kind in BLOCKS else label
        writer.add(label, compress(payload) if label.kind in PACKED else payload)
    writer.finish()
    return out.getvalue()


def with_payload(data, place, payload):
    return with_segments(data, [(x, payload if at == place else own) for at, (x, own) in enumerate(segments_of(data))])


def with_records(data, change):
    """`change` gets the records of a version 2 file's first block. The writer's limits are lifted."""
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
        if facts["bag"]:
            archive.restore(Path(folder, "other.mcap"))
            archive.restore(Path(folder, "clip.mcap"), start=6)
            assert len(list(archive.messages())) == sum(topic["messages"] for topic in facts["topics"])


@cache
def paged_recording():
    """Of the newest version, with every type of cloud that CDR has."""
    messages = [
        *small_traffic(),
        ("/tf_static", bags.TEXT, 4, b"a"),
        ("/l", bags.LIVOX, 7, bags.livox_message(drive(1)[0][:3])),
    ]
    with TemporaryDirectory() as folder, patch.object(pages, "PAGE_LABELS", 2):
        return pccodec.encode(bags.write_mcap(Path(folder, "a.mcap"), messages, latched=["/s"]), fast=True)


def with_checksums(data, like):
    """Any bytes, with true checksums wherever the recording `like` has one."""
    data = bytearray(data[: len(like)].ljust(len(like), b"\0"))
    start = RecordingFile.read_by(*reader_of(like)).opened.spans[0].start
    found = [segment for segment, _ in found_segments(Mender(*reader_of(like)), start)]
    for begin, end in pairwise([0, start, *(end for x in found for end in (x.start + 27, x.end))]):
        data[end - 4 : end] = zlib.crc32(data[begin : end - 4]).to_bytes(4)
    return bytes(data)


def salvage_recording(data, max_bytes):
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        archive = pccodec.Archive(data, max_bytes=max_bytes, salvage=True)
        with suppress(pccodec.InputError):
            archive.restore(f"{folder}/out/")
        archive.restore(f"{folder}/out.mcap")


def packet_parts(packet):
    opened = Packet.read_by(*reader_of(packet))
    return opened.frame, decompress(opened.message, 1 << 30, "it") if opened.message else b""


def with_parts(packet, frame, hollow):
    return Packet.read_by(*reader_of(packet))._replace(frame=frame, message=hollow and compress(hollow)).to_bytes()
