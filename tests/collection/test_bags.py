import json
import re
import shutil
import sqlite3
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rosbags")
from support import bags
from support.bags import CLOUD, START, message_of, messages_in, odd_messages, points_in, records_of, traffic, xyz_of
from support.recordings import drive, same_cloud

import pccodec
from pccodec import Archive, InputError, MismatchError, UnsupportedError
from pccodec.cli import run
from pccodec.collection.bags import encoding, ros1_files
from pccodec.collection.recording import groups

WRITERS = {
    "zstd.mcap": lambda path: bags.write_mcap(path, traffic()),
    "lz4-ros1.mcap": lambda path: bags.write_mcap(path, traffic(1), 1, "LZ4"),
    "unchunked.mcap": lambda path: bags.write_mcap(path, traffic(), 2, "NONE", use_chunking=False),
    "plain.bag": lambda path: bags.write_ros1(path, traffic(1)),
    "bz2.bag": lambda path: bags.write_ros1(path, traffic(1), "BZ2"),
    "lz4.bag": lambda path: bags.write_ros1(path, traffic(1), "LZ4"),
    "sqlite": lambda path: bags.write_ros2(path, traffic()),
    "mcap": lambda path: bags.write_ros2(path, traffic(), "MCAP"),
    "packed-files": lambda path: bags.write_ros2(path, traffic(), compression="FILE"),
    "packed-messages": lambda path: bags.write_ros2(path, traffic(), compression="MESSAGE"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The path of an MCAP file, and its recording in groups of two."""
    path = bags.write_mcap(tmp_path_factory.mktemp("bag") / "drive.mcap", traffic())
    return path, pccodec.encode_archive(path, key_every=2, fast=True)


def through_mcap(messages, **options):
    """The messages as they come back, and the recording."""
    data = pccodec.encode(
        bags.write_mcap("in.mcap", messages), **({} if "bpp" in options else {"fast": True}) | options
    )
    Archive(data).restore("out.mcap")
    pccodec.verify(data, against="in.mcap")
    return messages_in("out.mcap"), data


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_bag_comes_back_with_each_message_byte_for_byte(name, capsys):
    original = WRITERS[name](Path(name))
    assert run(["encode", name, "--fast", "-o", "a.vpc"]) == 0
    assert run(["decode", "a.vpc"]) == run(["verify", "a.vpc", "--against", name]) == 0
    assert "12 messages byte for byte" in capsys.readouterr().out
    restored = Path("a").with_suffix(original.suffix)
    assert messages_in(restored) == traffic(1 if "ros1" in name or ".bag" in name else 2)
    assert pccodec.info("a.vpc")["frames"] == 8
    if original.suffix == ".mcap":
        assert bags.mcap_contents(restored) == bags.mcap_contents(original)
    if original.is_dir():
        assert (restored / "metadata.yaml").read_bytes() == (original / "metadata.yaml").read_bytes()


def test_a_split_bag_keeps_its_files_tables_and_whatever_lies_with_them():
    first, second = (bags.write_ros2(name, part) for name, part in [("a", traffic()[:5]), ("b", traffic()[5:])])
    shutil.move(second / "b.db3", first / "a_1.db3")
    listing = (first / "metadata.yaml").read_text()
    assert listing.count("  - a.db3\n") == 1
    (first / "metadata.yaml").write_text(listing.replace("  - a.db3\n", "  - a.db3\n  - a_1.db3\n"))
    (first / "notes").mkdir()
    (first / "notes/route.txt").write_bytes(b"left\xff")
    Archive(pccodec.encode(first, fast=True)).restore("out")
    assert (Path("out/notes/route.txt")).read_bytes() == b"left\xff"
    for name in "a.db3", "a_1.db3":
        with closing(sqlite3.connect(first / name)) as ours, closing(sqlite3.connect(f"out/{name}")) as theirs:
            for table in "schema", "metadata", "topics", "message_definitions", "messages":
                query = f"SELECT * FROM {table}"
                assert ours.execute(query).fetchall() == theirs.execute(query).fetchall()


def test_messages_keep_their_order_when_their_times_do_not():
    bags.write_mcap("in.mcap", traffic()[::-1])
    Archive(pccodec.encode("in.mcap", fast=True)).restore("out.mcap")
    assert bags.mcap_contents("out.mcap") == bags.mcap_contents("in.mcap")


@pytest.mark.parametrize(
    ("source", "target"),
    [("plain.bag", "a.mcap"), ("lz4-ros1.mcap", "a.bag"), ("sqlite", "a.mcap"), ("mcap", "a.db3"), ("zstd.mcap", "a/")],
)
def test_a_bag_can_come_back_as_another_kind(source, target):
    original = WRITERS[source](Path(source))
    Archive(pccodec.encode(original, fast=True)).restore(target)
    assert messages_in(target) == messages_in(original)


def test_odd_clouds_come_back_byte_for_byte_and_broken_ones_too():
    clouds, others = odd_messages()
    messages = [("/points", CLOUD, START + at, data) for at, data in enumerate(clouds + others)]
    restored, data = through_mcap(messages)
    assert restored == messages and pccodec.info(data)["frames"] == len(clouds)


@pytest.mark.parametrize(
    "options", [{"max_error": 0.02}, {"max_error": 0.02, "any_order": True}, {"geometry_only": True}]
)
def test_odd_clouds_keep_a_lossy_promise(options):
    clouds, others = odd_messages()
    restored, _ = through_mcap([("/points", CLOUD, START + at, x) for at, x in enumerate(clouds + others)], **options)
    assert [message[3] for message in restored[len(clouds) :]] == others
    for message in restored[:7]:
        points_in(message[3])


def test_under_max_error_only_the_coordinates_change():
    for original, restored in zip(traffic(), through_mcap(traffic(), max_error=0.01)[0], strict=True):
        assert original[:3] == restored[:3] and (original[3] == restored[3]) == (original[1] != CLOUD)
        if original[1] == CLOUD:
            (message, ours), (_, theirs) = points_in(original[3]), points_in(restored[3])
            assert np.array_equal(np.isnan(xyz_of(ours)), np.isnan(xyz_of(theirs)))
            assert np.nanmax(np.linalg.norm(xyz_of(ours) - xyz_of(theirs), axis=1)) <= 0.01
            mended = np.frombuffer(bytearray(restored[3]), np.uint8)
            start = original[3].index(ours.tobytes()[:12])
            mended[start : start + ours.nbytes].reshape(len(ours), -1)[:, :12] = message.data.reshape(len(ours), -1)[
                :, :12
            ]
            assert mended.tobytes() == original[3]


def test_a_dropped_field_leaves_the_message_and_the_others_stay():
    restored, _ = through_mcap(traffic(frames=1), drop=["range"])
    ours, theirs = points_in(traffic(frames=1)[2][3])[1], points_in(restored[2][3])[1]
    assert theirs.dtype.names == ("x", "y", "z", "ring", "t")
    assert all(ours[name].tobytes() == theirs[name].tobytes() for name in theirs.dtype.names)
    with pytest.raises(InputError, match="no field 'rnge'"):
        pccodec.encode("in.mcap", drop=["rnge"], fast=True)


@pytest.mark.filterwarnings("ignore::pccodec.FieldsLeftOutWarning")
def test_at_a_rate_messages_stay_valid_and_a_few_points_do_not_stop_the_bag():
    few = ("/radar", CLOUD, START + 9, message_of(records_of(drive(1)[0][:3])))
    restored, data = through_mcap([*traffic(frames=1), few], bpp=4)
    for original, message in zip(traffic(frames=1)[::2], restored[:3:2]):
        finite = np.isfinite(xyz_of(points_in(original[3])[1])).all(1)
        assert len(points_in(message[3])[1]) == finite.sum()
    assert all(8 * topic["bytes"] <= 4 * topic["points"] + 64 for topic in pccodec.info(data)["topics"][:3])
    assert xyz_of(points_in(restored[3][3])[1]).tolist() == drive(1)[0].xyz[:3].tolist()


def test_info_lists_topics_frames_and_times(recorded, capsys):
    Path("a.vpc").write_bytes(recorded[1])
    assert run(["info", "a.vpc"]) == 0
    assert all(x in capsys.readouterr().out for x in ["4 messages, 1700000000.000000006 to 1700000000.300000006"])
    assert run(["info", "a.vpc", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    listed = [(x["name"], x["messages"], x["frames"]) for x in facts["topics"]]
    assert listed == [("/front/points", 4, 4), ("/status", 4, 0), ("/rear", 4, 4)]
    assert (facts["key_frames"], facts["start"], facts["end"]) == (4, START + 5, START + 3 * 10**8 + 7)


def test_a_topic_becomes_a_folder_of_clouds(recorded, capsys):
    Path("a.vpc").write_bytes(recorded[1])
    assert run(["decode", "a.vpc", "--topic", "/front/points", "-o", "frames/", "--format", "pcd"]) == 0
    files = sorted(Path("frames").iterdir())
    assert files[1].name == "000001_1700000000.100000000.pcd"
    assert all(same_cloud(pccodec.read(file), cloud) for file, cloud in zip(files, drive(4, columns=64), strict=True))
    assert run(["decode", "a.vpc", "--topic", "front/points", "--cloud", "3", "-o", "one.ply"]) == 0
    assert same_cloud(pccodec.read("one.ply"), drive(4, columns=64)[3])
    assert run(["decode", "a.vpc", "--topic", "/status", "-o", "none/"]) == 1
    assert "/status has no clouds; those with clouds are: /front/points, /rear" in capsys.readouterr().err


def test_one_frame_decodes_only_its_group_and_frames_in_turn_only_once(recorded, monkeypatch):
    decode, calls = groups.decode_frame, []
    monkeypatch.setattr(groups, "decode_frame", lambda *arguments: calls.append(1) or decode(*arguments))
    rear = Archive(recorded[1], topic="/rear")
    assert rear[3].metadata["time"] == START + 3 * 10**8 and rear[3].metadata.image_size == (64, 8)
    assert len(calls) == 4 and len([rear[at] for at in range(4)]) == 4 and len(calls) == 8
    assert Archive(recorded[1]).names[5] == "rear/000002_1700000000.200000000"


def test_groups_go_to_an_executor_and_the_bytes_are_the_same(recorded):
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    with Counting(2) as pool:
        assert pccodec.encode_archive(recorded[0], key_every=2, fast=True, executor=pool) == recorded[1]
        assert pool.tasks == 5  # four groups and a window of blocks
        Archive(recorded[1], executor=pool).restore("a.mcap")
        assert pool.tasks == 9 and messages_in("a.mcap") == traffic()


def test_memory_does_not_grow_with_the_bags_length(monkeypatch):
    monkeypatch.setattr(encoding, "WINDOW_BYTES", 1 << 16)
    random, cloud = np.random.default_rng(0), traffic(frames=1)[0]

    def peak(count):
        noise = (("/camera", bags.TEXT, START, random.bytes(1 << 16)) for _ in range(count))
        bags.write_mcap("in.mcap", (message for each in noise for message in (each, cloud)), compression="NONE")
        tracemalloc.start()
        assert run(["encode", "in.mcap", "--fast", "-f", "-j1"]) == run(["decode", "in.vpc", "-f", "-j1"]) == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # which imports what is needed
    assert peak(120) - peak(30) < 90 * (1 << 16) / 4


@pytest.mark.parametrize("name", ["zstd.mcap", "unchunked.mcap", "lz4.bag", "sqlite"])
def test_a_bag_that_is_cut_short_is_refused_and_nothing_is_written(name, capsys):
    path = WRITERS[name](Path(name))
    file = next(path.glob("*.db3")) if path.is_dir() else path
    whole = file.read_bytes()
    for size in 0, 30, len(whole) // 2, len(whole) - 9000 if name in ("sqlite", "lz4.bag") else -1:
        file.write_bytes(whole[:size])
        assert run(["encode", name, "--fast", "-o", "a.vpc"]) == 1
        assert capsys.readouterr().err.count("\n") == 1 and list(Path().iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda x: x[:-1], "only 11 messages"),
        (lambda x: [*x, x[1]], "more than 12 messages"),
        (lambda x: [*x[:4], (*x[4][:2], 9, x[4][3]), *x[5:]], "message 4, on /status .* another topic, type or time"),
        (lambda x: [*x[:3], (*x[3][:3], x[0][3]), *x[4:]], "message 3, on /front/points .* its bytes differ"),
    ],
)
def test_verify_finds_a_bag_that_differs(recorded, change, complaint):
    with pytest.raises(MismatchError, match=complaint):
        pccodec.verify(recorded[1], against=bags.write_mcap("other.mcap", change(traffic())))


def test_verify_finds_an_attachment_and_a_point_that_differ():
    data = pccodec.encode(bags.write_mcap("a.mcap", traffic(frames=1), enable_crcs=False), max_error=0.01, fast=True)
    assert pccodec.verify(data, against="a.mcap") == "1 message byte for byte, 2 clouds within 0.01"
    Path("b.mcap").write_bytes(re.sub(rb"(?s)beams: 16(..)....", rb"beams: 32\1\0\0\0\0", Path("a.mcap").read_bytes()))
    with pytest.raises(MismatchError, match=r"attachment 'calibration\.yaml'"):
        pccodec.verify(data, against="b.mcap")
    moved = records_of(drive(1, columns=64)[0])
    moved["z"][17] += 0.03
    messages = [("/front/points", CLOUD, START + 5, message_of(moved)), *traffic(frames=1)[1:]]
    with pytest.raises(MismatchError, match=r"point 17 is further than 0\.01"):
        pccodec.verify(data, against=bags.write_mcap("c.mcap", messages))


def test_nothing_is_overwritten_and_wrong_targets_are_named(recorded, capsys):
    Path("a.vpc").write_bytes(recorded[1])
    Path("a.mcap").write_bytes(b"mine")
    refusals = {
        (): "already exists",
        ("-o", "a.ply"): "choose a --topic",
        ("-o", "a.bag"): "a ROS 1 bag cannot hold",
        ("-o", "-"): "pipe",
        ("--topic", "/rear", "-o", "b.ply"): "must be an .mcap",
    }
    for words, complaint in refusals.items():
        assert run(["decode", "a.vpc", *words]) == 1 and complaint in capsys.readouterr().err
    assert sorted(x.name for x in Path().iterdir()) == ["a.mcap", "a.vpc"] and Path("a.mcap").read_bytes() == b"mine"
    with pytest.raises(InputError, match="replace the input"):
        pccodec.encode_archive("a.mcap", output="a.mcap")


def test_an_unclosed_bag_and_a_folder_of_bags_are_explained(capsys):
    whole = WRITERS["plain.bag"](Path("a.bag")).read_bytes()
    at = whole.index(b"index_pos=") + len(b"index_pos=")
    Path("b.bag.active").write_bytes(whole[:at] + bytes(8) + whole[at + 8 : -9000])
    assert run(["encode", "b.bag.active"]) == 1 and "rosbag reindex" in capsys.readouterr().err
    assert run(["encode", ".", "-o", "all.vpc"]) == 0 and "encoded one by one: a.bag" in capsys.readouterr().err


def test_several_bags_each_get_a_file():
    sources = [str(WRITERS[name](Path(name))) for name in ("plain.bag", "sqlite")]
    assert run(["encode", *sources, "--fast", "-o", "out/"]) == 0
    assert [pccodec.info(f"out/{name}.vpc")["bag"] for name in ("plain", "sqlite")] == ["bag", "folder"]


def test_a_folder_of_bags_is_encoded_verified_and_restored_bag_by_bag(cli):
    Path("in/day").mkdir(parents=True)
    bags.write_mcap("in/a.mcap", traffic(frames=1))
    bags.write_ros2("in/day/b", traffic(frames=2))
    assert "2 written" in cli("encode in -o coded/ --fast")[1]
    assert cli("verify coded --against in")[0] == cli("decode coded -o out/")[0] == 0
    assert all(messages_in(f"out/{name}") == messages_in(f"in/{name}") for name in ("a.mcap", "day/b"))
    assert cli("decode coded -o out/")[0] == 1


def test_without_the_extra_frames_still_open_and_the_error_names_it(recorded, monkeypatch):
    monkeypatch.delitem(sys.modules, "pccodec.collection.bags.mcap_files")
    monkeypatch.setitem(sys.modules, "mcap", None)
    assert len(Archive(recorded[1])[0]) > 900
    with pytest.raises(UnsupportedError, match=r"pccodec\[ros\]"):
        pccodec.encode(recorded[0])


def test_a_folder_keeps_its_links_empty_folders_modes_and_times():
    path = WRITERS["sqlite"](Path("in"))
    for name in "elsewhere", "in/empty":
        Path(name).mkdir()
    Path("elsewhere/lidar.yaml").write_text("pose: 1")
    (path / "calibration").symlink_to("../elsewhere")
    (path / "latest").symlink_to("in.db3")
    (path / "play.sh").touch(0o750)
    Archive(data := pccodec.encode(path, fast=True)).restore("far/out")
    out = Path("far/out")
    assert (out / "calibration/lidar.yaml").read_text() == "pose: 1" and (out / "latest").readlink() == Path("in.db3")
    for name in "empty", "play.sh", "in.db3":
        ours, theirs = (out / name).stat(), (path / name).stat()
        assert (ours.st_mode, ours.st_mtime_ns) == (theirs.st_mode, theirs.st_mtime_ns)
    pccodec.verify(data, against=path)
    (path / "more").mkdir()
    (path / "play.sh").chmod(0o640)
    with pytest.raises(MismatchError, match=r"more is not in the recording, play\.sh differs in whether"):
        pccodec.verify(data, against=path)


def test_an_sqlite_bag_keeps_its_views_and_gets_standard_definitions_as_mcap():
    path = WRITERS["sqlite"](Path("in")) / "in.db3"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE schema; CREATE VIEW few AS SELECT 7")
    archive = Archive(pccodec.encode(path, fast=True))
    assert archive.restore("a.db3") == archive.restore("a.mcap") == []
    with closing(sqlite3.connect("a.db3")) as database:
        assert database.execute("SELECT * FROM few").fetchall() == [(7,)]
    schema = bags.mcap_contents("a.mcap")[0][0][0]
    assert schema.encoding == "ros2msg" and b"MSG: sensor_msgs/PointField" in schema.data


def test_an_attachments_checksum_is_checked_and_a_private_record_is_kept():
    whole = bags.write_mcap("a.mcap", traffic(frames=1), use_chunking=False).read_bytes()
    Path("b.mcap").write_bytes(whole.replace(b"beams: 16", b"beams: 32"))
    with pytest.raises(InputError, match=r"calibration\.yaml' fails its checksum"):
        pccodec.encode("b.mcap", fast=True)
    private, start = b"\x80" + (4).to_bytes(8, "little") + b"mine", 17 + int.from_bytes(whole[9:17], "little")
    Path("c.mcap").write_bytes(whole[:start] + private + whole[start:])
    Archive(pccodec.encode("c.mcap", fast=True)).restore("out.mcap")
    assert private in Path("out.mcap").read_bytes() and messages_in("out.mcap") == traffic(frames=1)


@pytest.mark.parametrize("fault", ["a message", "the index"])
def test_verify_finds_what_the_writer_leaves_out(fault, monkeypatch):
    data, write = pccodec.encode(WRITERS["plain.bag"](Path("a.bag")), fast=True), ros1_files.write
    if fault == "a message":
        monkeypatch.setattr(ros1_files, "write", lambda path, part, records: write(path, part, list(records)[:-1]))
    else:
        monkeypatch.setattr(ros1_files, "sorted", lambda entries: entries[:1] * len(entries), raising=False)
    with pytest.raises(MismatchError, match="more than 11" if fault == "a message" else "index does not list"):
        pccodec.verify(data, against="a.bag")
