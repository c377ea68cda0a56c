"""Invalid files: some are forged, and others are found by changing a byte of a valid one until it has the fault."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from support import conformance, forged_recordings
from support.conformance import VERSION_1, VERSION_2
from support.folders import catalogue_of, with_catalogue
from support.forged_recordings import segments_of, with_payload, with_segments
from support.small_files import forged, unchecked, with_checksum, without_checksum

import pccodec
from pccodec.entropy.bulk.coder import BulkEncoder
from pccodec.format.archive import ArchiveHead, Packed
from pccodec.format.blocks import Block, Cut, Shared, block_bytes
from pccodec.format.file import CodedTile, EncodedFile, open_vpc, reader_of
from pccodec.format.frame import frame_bytes, read_frame
from pccodec.format.header import Field, Header
from pccodec.format.modes import CellsTile, Frame, OctreeTile, ScanTile, ShapeTile
from pccodec.format.packet import Packet
from pccodec.format.recording import RecordingFile

CELLS, SCAN = CellsTile(100, Frame()), partial(forged, ScanTile(), geometry=bytes(12), promise="lossless")
TRIES = 3000


def read(name):
    return next(VERSION_2.glob(f"*/{name}.vpc")).read_bytes()


def refusal(name, data):
    """Empty unless it is of the kind that the name says."""
    try:
        with warnings.catch_warnings(action="error"):
            conformance.use(name, data)
    except pccodec.PccodecError as error:
        kind = pccodec.UnsupportedError if name.startswith("unsupported") else pccodec.CorruptStreamError
        return str(error) if isinstance(error, kind) else ""
    return ""


def changed(data, random):
    """Mostly near the start, where the parameters are."""
    at = int((len(data) + 1) ** random.random()) - 1
    byte = data[at] ^ 1 << random.integers(8) if random.integers(2) else random.integers(256)
    return data[:at] + bytes([byte]) + data[at + 1 :]


def in_head(data, random):
    body, at = bytearray(without_checksum(data)), random.integers(2, 24)
    body[at] ^= random.integers(1, 256)
    return with_checksum(bytes(body))


def in_part(data, random):
    header, parts = open_vpc(data).read_whole().contents()
    at = random.choice([at for at, part in enumerate(parts) if part])
    parts[at] = changed(parts[at], random) + random.bytes(len(parts[at]) * random.integers(2))
    return EncodedFile.of(header, parts).to_bytes()


def in_body(data, random):
    return with_checksum(data[:3] + changed(without_checksum(data)[3:], random))


def in_segment(data, random):
    segments = segments_of(data)
    return with_payload(data, at := random.integers(len(segments)), changed(segments[at][1], random))


def in_packet(data, random):
    parts = list(forged_recordings.packet_parts(data))
    at = random.integers(2)
    parts[at] = changed(parts[at], random)
    return forged_recordings.with_parts(data, *parts)


# A valid file, where it is changed, and the faults that are sought.
SEARCHES = [
    (
        "order-1",
        in_head,
        {"unsupported-mode": "a mode", "unsupported-option": "an option", "unknown-code": "unknown code"},
    ),
    ("order-1", in_head, {"unsupported-weight-set": "bundled weights"}),
    ("lossless", in_head, {"parts-do-not-fill-file": "do not fill", "field-name-not-utf8": "not UTF-8"}),
    ("cells-bare", in_part, {"scaffold-ends-early": "ends before its nodes"}),
    ("octree-repeats", in_part, {"octree-counts-wrong": "do not hold", "octree-cell-outside-grid": "outside its grid"}),
    ("scattered-slab", in_part, {"scattered-too-many-cells": "more cells than"}),
    ("spinning-drifting", in_part, {"frame-pattern-unknown": "pattern that"}),
    ("depth-max-error", in_part, {"depth-level-unknown": "names a level"}),
    ("depth-packed", in_part, {"depth-pixels-miscounted": "wrong number of points"}),
    ("fields", in_part, {"field-mode-unknown": "unknown mode", "field-range-invalid": "range is invalid"}),
    ("fields", in_part, {"label-undefined": "not defined"}),
    ("splats-flat-with-a-label", in_part, {"splat-axes-unknown": "no such order"}),
    ("metadata-values", in_part, {"metadata-damaged": "metadata is damaged"}),
    (
        "archive-shared-metadata",
        in_body,
        {"archive-block-too-short": "do not fit"},
    ),
    ("archive-shared-metadata", in_body, {"archive-verified-count-wrong": "count of points"}),
    ("archive-folder", in_body, {"archive-names-damaged": "names are invalid"}),
    (
        "bag-ros1",
        in_segment,
        {"recording-block-wrong-size": "wrong size", "recording-record-damaged": "record is damaged"},
    ),
    (
        "bag-ros1",
        in_segment,
        {"unsupported-recording-record": "kind of record", "recording-summary-damaged": "summary is"},
    ),
    (
        "bag-ros1",
        in_segment,
        {"recording-block-not-filled": "do not fill it", "recording-summary-wrong": "not describe"},
    ),
    (
        "packet-message-0",
        in_packet,
        {"packet-hollow-malformed": "not well formed", "packet-frame-not-filled": "not fill"},
    ),
    ("packet-message-0", in_packet, {"unsupported-packet-time": "kind of time", "packet-hollow-damaged": "is damaged"}),
    ("packet-message-0", in_packet, {"packet-unsuited": "does not suit"}),
]


def _found():
    for source, change, faults in SEARCHES:
        for name, words in faults.items():
            data, random = read(source), np.random.default_rng(0)
            tried = (change(data, random) for _ in range(TRIES))
            yield name, next((each for each in tried if words in refusal(name, each)), data), words


def _heads():
    cells, segmented = read("cells"), read("segmented")
    yield "wrong-magic", b"ply\n" + cells[4:], "not a .vpc"
    yield "unsupported-version", with_checksum(b"\xb9\xcf" + without_checksum(cells)[2:]), "format version"
    yield "wrong-checksum", cells[:-1] + bytes([cells[-1] ^ 1]), "checksum"
    yield "segment-checksum", segmented[:-1] + bytes([segmented[-1] ^ 1]), "the segment at"
    yield "cut-short", segmented[:-20], "header describes"
    yield "trailing-bytes", segmented + b"\0", "header describes"
    yield "head-ends-early", with_checksum(cells[:5]), "ends early"
    yield "number-too-long", with_checksum(b"\xb9\xc2\x40" + bytes(20)), "too long"
    yield "unsupported-weights", forged(CELLS, weights=7), "needs `weights`"
    yield "unsupported-size", forged(*[replace(CELLS, points=1 << 20)] * 4096), "max_bytes"
    yield "too-many-points-in-tile", forged(replace(CELLS, points=(1 << 20) + 1)), "too many points"
    yield "field-name-twice", forged(CELLS, fields=(Field("a"),) * 2), "one name"
    yield "field-name-not-plain", forged(CELLS, fields=(Field("a\n"),)), "plain text"
    yield "too-many-columns", forged(CELLS, fields=(Field("a", "u1", 4097),)), "too many fields"
    yield "text-too-long", forged(CELLS, fields=(Field("a", "U65537"),)), "too long"
    yield "units-of-singles", SCAN(units=(2.0, 1.0, 1.0)), "units"
    yield "units-out-of-range", forged(CELLS, type="f8", units=(1e7, 1.0, 1.0)), "units"
    yield "lone-file-follows", SCAN(follows=True), "only after"
    yield "lossy-integers", forged(CELLS, type="i4"), "must be floats"
    yield "lossy-tile-breaks-promise", forged(CELLS, promise="lossless"), "tile is lossy"
    yield "lossy-tile-holds-everything", forged(CELLS, holds_everything=True), "tile is lossy"
    yield "overview-too-large", forged(ScanTile(1, overview=2), promise="lossless"), "overview has more"
    yield "frame-out-of-range", forged(replace(CELLS, frame=Frame(1e200, (9, 9, 9)))), "frame is out"
    yield "mirror-too-far", forged(replace(CELLS, frame=Frame(1.0, (1 << 40, 0, 0)), mirrors=4)), "mirror"
    yield "scaffold-too-deep", forged(replace(CELLS, depth=22)), "too deep"
    crowded = forged(replace(CELLS, points=2, depth=5), geometry=b"\xff" * 40)
    yield "scaffold-too-many-cells", crowded, "more cells"
    yield "unsupported-archive-kind", with_checksum(b"\xb9\xc2\x32" + bytes(9)), "kind of container"
    yield "no-voxels", forged(replace(CELLS, lattice=2)), "no voxels"
    yield "too-many-voxels", forged(replace(CELLS, lattice=2, voxels=100)), "more latents or voxels"
    yield "too-many-latents", forged(replace(CELLS, prefix=6)), "more latents or voxels"
    yield "shape-too-large", forged(ShapeTile(8193)), "too many"
    yield "shape-field-varies", forged(ShapeTile(9), fields=(Field("a"),), parts=(b"\3\0\1",)), "varies"
    yield "shape-stream-ends-early", forged(ShapeTile(9, quality=7, prefix=256)), "ends before"
    yield "octree-in-no-bytes", forged(OctreeTile(1000), promise="lossless"), "stream"
    overview = BulkEncoder()
    for _ in range(4):  # reals of eight bytes that are NaN
        overview.number(9, 8)
        overview.bits(np.array([64]), np.array([2**64 - 1], np.uint64))
    tile = CodedTile(ScanTile(1, overview=1), bytes(12), overview=overview.finish() + bytes(8))
    yield "preview-not-finite", EncodedFile(Header(promise="lossless"), b"", [tile]).to_bytes(), "not finite"
    yield "field-text-not-utf8", forged(CELLS, fields=(Field("a", "U1"),), parts=(b"\0\xff",)), "UTF-8"
    nan = np.full(3, np.nan, "<f4").tobytes()
    yield "lossy-field-on-nan", forged(ScanTile(), geometry=nan, fields=(Field("a"),), parts=(b"\3\0\1",)), "not finite"
    header, parts = open_vpc(read("splats")).read_whole().contents()
    yield "splat-bytes-in-wrong-part", EncodedFile.of(header, [*parts[:5], b"\1", *parts[6:]]).to_bytes(), "wrong part"


def _lossy_fields():
    """Their parts are as in version 1."""
    for name, words in {
        "field-in-wrong-part": "wrong part",
        "field-range-missing": "missing",
        "field-wrong-length": "wrong length",
    }.items():
        file = open_vpc(VERSION_1 / f"invalid/{name}.vpc")
        yield name, forged(CELLS, fields=file.header.fields, parts=file.tile(0).fields), words


@unchecked()
def _archive(shared, *clouds):
    head = ArchiveHead(shared, sum(cloud.points for cloud in clouds), (len(clouds),))
    return b"".join(Packed(head, b"", [block_bytes(shared, Block(list(clouds), b""))]).pieces())


def _archives():
    cloud, exact = open_vpc(SCAN()).read_whole(), Header(promise="lossless")
    yield "archive-shared-head-has-tiles", _archive(Shared(replace(exact, tiles=(ScanTile(),))), cloud), "has tiles"
    yield "archive-shapes-not-lossy", _archive(Shared(exact, usual_points=9, cuts=(Cut(0, 0),)), cloud), "lossy floats"
    yield "archive-cloud-breaks-promise", _archive(Shared(exact), open_vpc(read("cells")).read_whole()), "promise"
    folder = read("archive-folder-max-error")
    for name, more in {"name-unsafe": b'"folders":["../a"]', "group-too-long": b'"groups":[[0,9]]'}.items():
        yield f"archive-{name}", with_catalogue(folder, catalogue_of(folder)[:-1] + b"," + more + b"}"), "catalogue"


def _recordings():
    data = read("bag-ros1")
    first, second, *rest = segments = segments_of(data)
    yield "recording-cut-short", data[:-30], "its index"
    unclosed = read("recorder-unclosed-zeros")
    yield "recording-label-damaged", unclosed[:-40] + b"\1" * 40, "the label at"
    yield "recording-wrong-checksum", data[:60] + bytes([data[60] ^ 1]) + data[61:], "checksum"
    for name, (own, words) in {
        "recording-no-key-frame": ([(second[0]._replace(number=0), second[1]), *rest], "does not start with a key"),
        "recording-frame-missing": ([first, *rest], "more hollow messages"),
        "recording-frames-misnumbered": ([first, (second[0]._replace(number=5), second[1]), *rest], "in turn"),
        "recording-frames-out-of-order": (
            [(first[0]._replace(number=1), first[1]), (second[0]._replace(number=0), second[1]), *rest],
            "out of order",
        ),
        "recording-points-miscounted": ([(first[0]._replace(amount=7), first[1]), second, *rest], "count of points"),
        "recording-no-summary": (segments[:-1], "one summary"),
        "recording-frame-without-topic": ([(x._replace(track=9), y) for x, y in segments[:2]] + rest, "no topic"),
        "unsupported-recording-segment": ([(first[0]._replace(kind=9), b""), *segments], "kind of segment"),
    }.items():
        yield name, with_segments(data, own), words
    head = RecordingFile.read_by(*reader_of(data)).head
    for name, (changes, words) in {
        "recording-bag-not-closed": ({"closed": False}, "not closed"),
        "recording-records-without-bag": ({"bag": ""}, "only a bag"),
        "recording-head-has-fields": ({"header": replace(head.header, fields=(Field("a"),))}, "describes a cloud"),
    }.items():
        with unchecked():
            forgery = with_segments(data, segments, **changes)
        yield name, forgery, words
    lossy = read("recorder-max-error")
    yield "recording-breaks-promise", with_segments(lossy, segments_of(lossy), header=head.header), "promise"


def _packets():
    first, second = (Packet.read_by(*reader_of(read(f"packet-message-{number}"))) for number in range(2))
    yield "packet-message-damaged", first._replace(message=first.message[:-1]).to_bytes(), "message is damaged"

    @unchecked()
    def with_header(packet, before, **changes):
        frame = read_frame(packet.frame, 2, before)
        frame = frame._replace(file=replace(frame.file, header=replace(frame.file.header, **changes)))
        return packet._replace(frame=frame_bytes(frame, before)).to_bytes()

    yield "packet-key-frame-follows", with_header(first, None, follows=True), "disagrees"
    yield "packet-following-other-type", with_header(second, read_frame(first.frame, 2, None).file, type="f8"), "types"


def invalid():
    for group in (_heads, _lossy_fields, _archives, _recordings, _packets, _found):
        yield from group()
