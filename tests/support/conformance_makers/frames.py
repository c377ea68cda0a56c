"""Files that hold frames: recordings, bags, packets and groups in archives. Also shards."""

import sqlite3
import struct
from contextlib import closing
from dataclasses import replace
from itertools import chain, cycle
from unittest.mock import patch

import numpy as np
from mcap.writer import Writer
from support import bags, polar_scanners
from support.clouds import along_a_path, blob, shaded, walk
from support.conformance_makers import flipped, made, zeroed
from support.conformance_makers.scans import as_polar, several_sensors, small_tripod, smoothed
from support.folders import put
from support.forged_recordings import paged_recording, small_recording, small_traffic
from support.recasts import path, with_repeats
from support.recordings import drive, standing
from support.scanners import depth_image
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.collection.bags import encoding
from pccodec.encoder.exact_tile import ExactEncoder
from pccodec.format import pages
from pccodec.format.opening import open_either
from pccodec.format.segments import BLOCK, DEFINITIONS, FRAME, KEY_FRAME


def recorded(scratch, clouds, **options):
    with pccodec.Recorder(file := scratch / "a.vpc", overwrite=True, **options) as recorder:
        for at, cloud in enumerate(clouds):
            recorder.add(cloud, time=[100.25, -3, None][at % 3])
    return file.read_bytes()


def in_modes(*speeds):
    """The frames take these values of `fast` in turn."""
    encode, turns = ExactEncoder.encode, cycle(speeds)

    def changed(self, cloud):
        return encode(self._replace(options=replace(self.options, fast=next(turns))), cloud)

    return patch.object(ExactEncoder, "encode", changed)


def _recorders(scratch):
    images = [shaded(depth_image(width=36, height=28, seed=seed).reshape(28, 36, 3)) for seed in range(3)]
    for name, clouds in {
        "firings": standing("polar", beams=8, by_ring=False, dual=True),
        "rings": standing("lookup", 2, beams=8, blanks="zeros"),
        "depth": images[:2],
        "depth-packed": [shaded(depth_image(width=36, height=28, blanks=None, seed=seed)) for seed in range(2)],
        "surveys": [survey(300, seed=seed) for seed in range(2)],
        "many-columns": [along_a_path(features=walk(70, seed, 34).astype("i2")) for seed in range(2)],
    }.items():
        yield f"recorder-lanes-{name}", recorded(scratch, clouds, fast=True)
    with in_modes(False, True, False, True):
        yield "recorder-both-modes", recorded(scratch, standing("polar", 4, beams=8, by_ring=False))
        yield "recorder-both-modes-depth", recorded(scratch, images)
    with smoothed():
        yield "recorder-smoothed", recorded(scratch, drive(2, beams=8, fields=False), max_error=0.1)
    repeated = [with_repeats(shaded(path(140, seed).astype("f8"))) for seed in range(2)]
    yield "recorder-recipes", recorded(scratch, repeated)
    for name, clouds in {
        "vectors": [polar_scanners.solid_state(14, 30, seed=seed) for seed in range(2)],
        "tables": [polar_scanners.mirrored(60, dual=True, seed=seed) for seed in range(2)],
        "blanks": [small_tripod(missing=0.2, blank=np.nan, seed=0) * scale for scale in (1, 1)],
    }.items():
        few, model = as_polar(resembles=name != "vectors")
        with few, model:
            clouds = [shaded(xyz) for xyz in clouds]
            clouds[1].fields["intensity"] += 1
            yield f"recorder-polar-{name}", recorded(scratch, clouds)
    merged = [several_sensors("f4", seed, (2, 0, 1)) for seed in range(2)]
    wide = [shaded(depth_image(width=112, height=80, seed=seed)) for seed in range(2)]
    yield "large-recorder-lanes-depth", recorded(scratch, wide, fast=True, keep=["label"])
    yield "large-recorder-sources", recorded(scratch, merged)
    yield "large-recorder-lanes-sources", recorded(scratch, merged, fast=True)
    with patch.object(pages, "PAGE_LABELS", 2):
        yield "recorder-pages", recorded(scratch, drive(5, beams=4, columns=16), fast=True, key_every=2)


def _foxglove(scratch):
    def sized(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    fields = (sized(5, sized(1, x.encode()) + struct.pack("<BIBB", 21, 4 * at, 24, 7)) for at, x in enumerate("xyz"))
    start = sized(1, b"\x08\x09") + sized(2, b"lidar") + struct.pack("<BI", 37, 12) + b"".join(fields)
    with (file := scratch / "foxglove.mcap").open("wb") as opened:
        (writer := Writer(opened)).start()
        channel = writer.register_channel(
            "/p", "protobuf", writer.register_schema("foxglove.PointCloud", "protobuf", b"")
        )
        writer.add_message(channel, 9, start + sized(6, blob(10).astype("<f4").tobytes()), 9)
        writer.finish()
    return file


def _bags(scratch):
    yield "bag-pages", paged_recording()
    with patch.object(encoding, "WINDOW_BYTES", 500):
        mcap = bags.write_mcap(scratch / "a.mcap", bags.traffic(frames=4, columns=8))
        yield "bag-blocks", pccodec.encode_archive(mcap, key_every=2, fast=True)
    yield "bag-dropped-field", pccodec.encode(mcap, max_error=0.02, any_order=True, drop=["t"])
    yield "bag-no-fields", pccodec.encode(mcap, geometry_only=True, fast=True)
    late = [("/p", bags.CLOUD, 2**62 * (at % 2) + 9 + at, x) for at, x in enumerate(chain(*bags.odd_messages()))]
    yield "bag-odd-messages", pccodec.encode(bags.write_mcap(scratch / "c.mcap", late), fast=True)
    yield "bag-ros1", small_recording("bag")
    livox = [("/livox", bags.LIVOX, 9 + at, bags.livox_message(x[:50], 1)) for at, x in enumerate(drive(2))]
    yield "bag-livox", pccodec.encode(file := bags.write_ros1(scratch / "livox.bag", livox))
    yield "bag-livox-dropped-field", pccodec.encode(file, drop=["tag"])
    yield "bag-foxglove", pccodec.encode(_foxglove(scratch))
    whole = bags.write_mcap(scratch / "d.mcap", small_traffic(), use_chunking=False).read_bytes()
    start = 17 + int.from_bytes(whole[9:17], "little")
    put(scratch / "d.mcap", whole[:start] + struct.pack("<BQ", 0x80, 4) + b"mine" + whole[start:])
    yield "bag-private-record", pccodec.encode(scratch / "d.mcap", fast=True)
    folder = bags.write_ros2(scratch / "names", small_traffic())
    (folder / "empty").mkdir()
    (folder / "latest").symlink_to("names.db3")
    with closing(sqlite3.connect(folder / "names.db3")) as database:
        database.execute("CREATE VIEW few AS SELECT 7")
    yield "bag-folder", pccodec.encode(folder)


def _shards(scratch):
    """The last replaces a cloud and a file."""
    source, options = scratch / "source", {"output": scratch / "shards", "shard_size": 1500, "fast": True}
    for number in range(3):
        put(source / f"clouds/{number}.ply", PointCloud(blob(60, number).astype("f4")))
    put(source / "notes.md", "some words")
    pccodec.encode_archive(source, **options)
    put(source / "clouds/1.ply", PointCloud(blob(9)))
    put(source / "notes.md", "other words")
    pccodec.encode_archive(source, **options)
    return [file.read_bytes() for file in sorted(options["output"].iterdir())]


def frames(scratch):
    yield from _recorders(scratch)
    yield from _bags(scratch)
    yield "archive-groups", pccodec.encode_archive(drive(5, fields=False), key_every=3, fast=True)
    yield "archive-shards", _shards(scratch)
    sender = pccodec.StreamEncoder(key_every=2, fast=True)
    yield "packet", [sender.encode(cloud, time=at) for at, cloud in enumerate(drive(3, beams=8, columns=80))]
    sender = pccodec.StreamEncoder(fast=True)
    yield "packet-message", [sender.encode_message(message[3]) for message in bags.traffic(frames=2)[::3]]


def damaged(_):
    def first(*kinds):
        return next(x for x in open_either(data).segments if x.label.kind in kinds and x.label.track < 2)

    data = made("recorder-pages")
    yield "recording-flipped-bits", flipped(data, 8, first(KEY_FRAME).start + 3, first(FRAME).end - 9)
    yield "recording-key-frame-lost", zeroed(data, first(KEY_FRAME).end - 20)
    yield "recording-head-lost", zeroed(data, 0)
    data = made("bag-blocks")
    messages = [x for x in open_either(data).segments if x.label.kind == BLOCK and x.label.track]
    yield "recording-bag-block-lost", zeroed(data, messages[0].end - 20)
    yield "recording-bag-label-lost", zeroed(data, first(FRAME).start + 4, 16)
    yield "recording-bag-cut-short", data[: first(DEFINITIONS).start - 30]
    data = made("archive-groups")
    yield "archive-frame-lost", zeroed(data, open_either(data).clouds[1].segments[0].end - 20)
