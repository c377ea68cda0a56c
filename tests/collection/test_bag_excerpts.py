"""Some topics and times of a recorded bag."""

import io
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rosbags")
from support import bags
from support.bags import CLOUD, START, TEXT, messages_in, traffic
from support.conformance import VERSION_2

import pccodec
from pccodec import Archive, InputError
from pccodec.collection.bags import encoding
from pccodec.collection.recording import groups
from pccodec.format import pages

TENTH = 10**8


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(archive, *arguments, **options):
    return [(x.topic, x.schema.name, x.time, x.data) for x in archive.messages(*arguments, **options)]


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """Its messages, and a recording with many windows and pages. Some messages are latched, and one is late."""
    early = [("/tf_static", b"a"), ("/map", b"old"), ("/tf_static", b"b"), ("/map", b"new"), ("/once", b"gone")]
    messages = [*((topic, TEXT, START + at, data) for at, (topic, data) in enumerate(early)), *traffic(frames=8)]
    messages.insert(20, ("/status", TEXT, START + TENTH + 50, b"late"))
    path = bags.write_mcap(tmp_path_factory.mktemp("bag") / "a.mcap", messages, latched=["/map"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "WINDOW_BYTES", 2000)
        patch.setattr(pages, "PAGE_LABELS", 4)
        data = pccodec.encode_archive(path, key_every=2, fast=True)
    pccodec.verify(data, against=path)
    return sorted(messages, key=lambda message: message[2]), data


@pytest.mark.parametrize("version", [2, 3])
def test_messages_come_in_order_of_time_within_their_bounds(version, drive):
    messages, data = drive if version == 3 else (traffic(frames=3), VERSION_2 / "frames/bag-mcap.vpc")
    archive, (start, end) = Archive(data), (START + TENTH + 6, START + 2 * TENTH + 7)
    found = listed(archive)
    assert [x[:3] for x in found] == [x[:3] for x in messages] and (version == 2 or found == messages)
    assert listed(archive, start=start, end=end) == [x for x in found if start <= x[2] < end]
    assert listed(archive, ["status", "/rear"], start) == [x for x in found if x[2] >= start and "front" not in x[0]]
    assert listed(Archive(data, topic="/rear")) == [x for x in found if x[0] == "/rear"]
    first = next(archive.messages("/status"))
    assert (first.encoding, first.schema.data, first.publish_time) == ("cdr", b"string data\n", first.time - 3)


def test_a_topic_that_is_no_cloud_decodes_none(drive, monkeypatch):
    monkeypatch.setattr(groups, "decode_frame", None)
    assert len(listed(Archive(drive[1]), "/status")) == 9


def test_what_is_read_does_not_grow_with_the_bags_length(monkeypatch):
    monkeypatch.setattr(encoding, "WINDOW_BYTES", 1 << 12)
    monkeypatch.setattr(pages, "PAGE_LABELS", 32)

    class Counting(io.BytesIO):
        def read(self, size):
            reads.append(size)
            return super().read(size)

    def cost(seconds):
        random, reads[:] = np.random.default_rng(0), []
        sizes = {"/imu": 20, "/camera": 1000}
        logged = [(x, TEXT, at * TENTH + 3, random.bytes(sizes[x])) for at in range(10 * seconds) for x in sizes]
        archive = Archive(Counting(pccodec.encode(bags.write_mcap("a.mcap", logged))))
        assert listed(archive, "/imu", 50 * TENTH, 60 * TENTH) == logged[100:120:2]
        return len(reads), sum(reads)

    reads = []
    (few, small), (many, large) = cost(10), cost(160)
    assert many <= few + 2 and large < 1.5 * small  # it may straddle a page and a block


@pytest.mark.parametrize("target", ["clip.mcap", "clip.db3", "clip/"])
def test_a_clip_opens_with_latched_messages_and_static_transforms(target, drive, cli):
    Path("a.vpc").write_bytes(drive[1])
    said = cli(f"decode a.vpc --start 0.3 --end 0.5 -o {target}")[1]
    assert "9 messages" in said and "bpp" not in said  # the whole file's bytes over a clip's points are no rate
    opening = [
        (x, TEXT, START + 3 * TENTH, y) for x, y in [("/tf_static", b"a"), ("/tf_static", b"b"), ("/map", b"new")]
    ]
    assert messages_in(target) == opening + [x for x in drive[0] if 3 * TENTH <= x[2] - START < 5 * TENTH]


def test_a_clip_takes_topics_and_log_times_and_one_topic_of_clouds_can_be_files(drive, cli):
    Path("a.vpc").write_bytes(drive[1])
    assert cli("decode a.vpc --topic /rear --topic status --start 1700000000.7 -o a.mcap")[0] == 0
    assert [x[0] for x in messages_in("a.mcap")] == ["/tf_static", "/tf_static", "/status", "/rear"]
    assert cli("decode a.vpc --topic /rear --start 0.1 --end 0.3 -o frames/")[0] == 0
    assert sorted(x.name[:6] for x in Path("frames").iterdir()) == ["000001", "000002"]


@pytest.mark.parametrize(("name", "target"), [("bag-ros1", "a.bag"), ("bag-folder", "a/"), ("bag-folder", "a.mcap")])
def test_version_2_gives_clips_too(name, target):
    Archive(VERSION_2 / f"frames/{name}.vpc").restore(target, start=6)
    assert [x[:3] for x in messages_in(target)] == [("/p", CLOUD, 6), ("/s", TEXT, 9)]


def test_bad_times_and_topics_are_named_in_one_line(drive, cli):
    Path("a.vpc").write_bytes(drive[1])
    for words, complaint in {
        "--topic /imu": "no topic '/imu'; the topics are: /tf_static",
        "--start 0.5 --end 0.2": "is after --end",
        "--start 90": "leave nothing of it",
        "--end nan": "not a number of seconds",
        "--start soon": "not a number of seconds",
    }.items():
        status, said = cli(f"decode a.vpc -o a.mcap {words}")
        assert status and complaint in said and said.count("\n") <= 1 and not Path("a.mcap").exists()
    for options in {"start": 1.5}, {"end": "9"}, {"end": float("inf")}, {"topics": 3}, {"topics": "/imu"}:
        with pytest.raises(InputError, match=r"nanoseconds|topic"):
            Archive("a.vpc").messages(**options)
    with pytest.raises(InputError, match="for bags"):
        Archive(VERSION_2 / "frames/recorder.vpc").messages()


def test_a_recorders_frames_are_chosen_by_time_too(cli):
    with pccodec.Recorder("r.vpc", fast=True) as recorder:
        for at in range(4):
            recorder.add(np.eye(3) * at, time=100 + at)
    assert cli("decode r.vpc --start 1 --end 3 -o out/")[0] == 0
    assert [pccodec.read(x).xyz[0, 0] for x in sorted(Path("out").iterdir())] == [1, 2]


def test_a_clip_never_takes_the_whole_bags_name(cli, drive):
    Path("a.vpc").write_bytes(drive[1])
    status, said = cli("decode a.vpc --start 0.2 -f")
    assert status == 1 and "name the clip with -o" in said and not Path("a.mcap").exists()
