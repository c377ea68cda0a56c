"""What `decode --salvage` saves of a damaged recording."""

from pathlib import Path

import pytest

pytest.importorskip("rosbags")
from support import bags
from support.bags import messages_in, traffic
from support.conformance import VERSION_2
from support.recordings import drive, same_cloud

import pccodec
from pccodec.collection.bags import encoding
from pccodec.format.file import reader_of
from pccodec.format.recording import RecordingFile
from pccodec.format.recording_salvage import salvaged_recording
from pccodec.format.segments import BLOCK, KEY_FRAME, RECORDS

MESSAGES = traffic(frames=6, columns=16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "WINDOW_BYTES", 6000)
        path = bags.write_mcap(tmp_path_factory.mktemp("bag") / "a.mcap", MESSAGES)
        return pccodec.encode_archive(path, key_every=2, fast=True)


@pytest.fixture
def salvage(cli):
    def run(data, target="out.mcap", more=""):
        Path("a.vpc").write_bytes(data)
        status, said = cli(f"decode a.vpc --salvage -f -o {target} {more}")
        assert status == 3, said
        return said

    return run


def segments(data, kind):
    return RecordingFile.read_by(*reader_of(data)).of_kind(kind)


def blotted(data, start, size=8):
    return data[:start] + b"\xaa" * size + data[start + size :]


@pytest.mark.parametrize("name", [None, "bag-ros1", "recorder-depth-fast"])
def test_one_flipped_bit_anywhere_loses_nothing(name, recorded):
    data = (VERSION_2 / f"frames/{name}.vpc").read_bytes() if name else recorded
    whole, number = RecordingFile.read_by(*reader_of(data)), int.from_bytes(data)
    for bit in [*range(0, 8 * len(data), len(data) // 7), *range(8 * len(data) - 130, 8 * len(data))]:
        file = salvaged_recording(*reader_of((number ^ 1 << bit).to_bytes(len(data))))
        assert file.damage.notes and not file.damage.loses_segments and file.head == whole.head
        assert list(map(file.payload, file.segments)) == list(map(whole.payload, whole.segments))


def test_without_its_index_a_bag_is_whole_and_an_undamaged_one_exits_with_0(recorded, salvage, cli):
    assert "only its index is lost" in salvage(recorded[:-10]) and messages_in("out.mcap") == MESSAGES
    Path("b.vpc").write_bytes(recorded)
    assert cli("decode b.vpc --salvage")[0] == 0 and bags.mcap_contents("b.mcap") == bags.mcap_contents("out.mcap")


def test_a_bag_that_is_cut_short_keeps_every_frame_before_the_cut(recorded, salvage):
    cut = segments(recorded, KEY_FRAME)[3].end + 40
    assert "its end is cut off" in salvage(recorded[:cut])
    saved = messages_in("out.mcap")
    assert [x for x in MESSAGES if x in saved] == saved and [x[1] for x in saved].count(bags.CLOUD) == 7
    salvage(recorded[:cut], "frames/", "--topic /rear")
    assert len(list(Path("frames").iterdir())) == 3


def test_damage_loses_only_what_it_touches_and_names_it(recorded, salvage):
    blocks = segments(recorded, BLOCK)
    said = salvage(blotted(recorded, segments(recorded, KEY_FRAME)[2].start + 3))
    assert "messages lost: 2 of 6 on /front/points" in said
    assert messages_in("out.mcap") == [x for at, x in enumerate(MESSAGES) if at not in (6, 9)]
    status = next(x for x in blocks if x.label.track == 2)
    assert "on /status; the damaged blocks of messages were logged from" in salvage(blotted(recorded, status.end - 12))
    assert next(x for x in MESSAGES if x not in messages_in("out.mcap")) == MESSAGES[1]
    salvage(blotted(recorded, 0, blocks[0].end))  # the head, and the channels where the bag defined them
    assert messages_in("out.mcap") == MESSAGES


def test_a_zeroed_head_or_a_copy_that_started_anew_loses_nothing(recorded, salvage):
    for data in bytes(12) + recorded[12:], recorded[: len(recorded) // 2] + recorded:
        salvage(data)
        assert messages_in("out.mcap") == MESSAGES


def test_frames_whose_messages_are_lost_become_files(salvage):
    data = (VERSION_2 / "frames/bag-mcap.vpc").read_bytes()
    assert "6 frames whose messages are lost" in salvage(data[: segments(data, RECORDS)[0].start + 50])
    assert len(list(Path("out_frames").rglob("*.ply"))) == 6 and messages_in("out.mcap") == []


def test_a_folder_keeps_its_intact_files_and_gets_a_true_description(salvage, monkeypatch):
    monkeypatch.setattr(encoding, "WINDOW_BYTES", 200)
    path = bags.write_ros2("in", MESSAGES)
    for name in "ab":
        (path / f"{name}.txt").write_text(name * 300)
    data = pccodec.encode_archive(path, key_every=2, fast=True)
    data = blotted(blotted(data, segments(data, BLOCK)[0].end - 12), segments(data, KEY_FRAME)[0].end - 12)
    salvage(data, "out/")
    assert len(messages_in("out")) == 16 and Path("out/b.txt").read_text() == "b" * 300
    assert not Path("out/a.txt").exists()


def test_a_recorders_frames_keep_their_numbers(salvage):
    with pccodec.Recorder("r.vpc", key_every=2, fast=True) as recorder:
        for cloud in (clouds := drive(7, columns=16)):
            recorder.add(cloud)
    keys = segments(data := Path("r.vpc").read_bytes(), KEY_FRAME)
    assert "frames lost: 2 to 3, 6, any from 7 on" in salvage(
        blotted(data, keys[1].end - 12)[: keys[3].end - 1], "out/"
    )
    assert [x.stem for x in sorted(Path("out").iterdir())] == ["000000", "000001", "000004", "000005"]
    assert same_cloud(pccodec.read("out/000005.ply"), clouds[5])
