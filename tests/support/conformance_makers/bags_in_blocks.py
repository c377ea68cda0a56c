"""What version 3 adds to bags: blocks, pages, other types of cloud, and a folder's names. `valid` is as in `frames`."""

import sqlite3
from contextlib import closing
from unittest.mock import patch

from support import bags
from support.forged_recordings import paged_recording, segments_of, small_traffic, with_segments
from support.recordings import drive

import pccodec
from pccodec.format import pages
from pccodec.format.segments import BLOCK, DEFINITIONS


def valid(scratch):
    yield "bag-pages", paged_recording()
    livox = [("/livox", bags.LIVOX, 9 + at, bags.livox_message(x[:50], 1)) for at, x in enumerate(drive(2))]
    yield "bag-livox", pccodec.encode(bags.write_ros1(scratch / "livox.bag", livox), drop=["tag"])
    folder = bags.write_ros2(scratch / "names", small_traffic())
    (folder / "empty").mkdir()
    (folder / "latest").symlink_to("names.db3")
    with closing(sqlite3.connect(folder / "names.db3")) as database:
        database.execute("CREATE VIEW few AS SELECT 7")
    yield "bag-folder-names", pccodec.encode(folder)


def invalid():
    data = paged_recording()
    segments = segments_of(data)
    first, second = [at for at, (label, _) in enumerate(segments) if label.kind == BLOCK and label.track][:2]
    (label, payload), (other, _) = segments[first], segments[second]

    def with_first(*own):
        return with_segments(data, [*segments[:first], *own, *segments[first + 1 :]])

    yield "recording-block-mistimed", with_first((label._replace(time=label.time + 1), payload)), "its label says"
    yield "recording-block-mistracked", with_first((label._replace(track=other.track), payload)), "another connection"
    yield "recording-block-missing", with_first(), "in turn"
    renamed = [(x, own.replace(b"/tf_static", b"/tf_stolen") if x.kind == DEFINITIONS else own) for x, own in segments]
    yield "recording-definitions-wrong", with_segments(data, renamed), "definitions are not"
    with patch.object(pages.Reach, "of", lambda _: pages.Reach(0, 0, 0, 0, 0)):
        mispaged = paged_recording.__wrapped__()
    yield "recording-page-misdescribed", mispaged, "its table says"
