"""Released recordings and packets decode as they did, and their specification is enough to read them."""

import pytest

pytest.importorskip("rosbags")
from support import bags
from support.conformance import assert_same_arrays, digest
from support.plain_decoder import cloud_arrays
from support.plain_decoder import recording as plain
from support.recording_conformance import FOLDER, check, expectations
from support.recordings import drive

import pccodec
from pccodec.collection.bags import encoding
from pccodec.format import pages

EXPECTED = {line["files"][0]: line for line in expectations()}


def test_every_file_has_a_record():
    assert {name for line in EXPECTED.values() for name in line["files"]} == {x.name for x in FOLDER.glob("*.vpc")}
    assert len(EXPECTED) > 12


@pytest.mark.parametrize("name", EXPECTED)
def test_valid_files_decode_as_recorded(name):
    check(EXPECTED[name])


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("archive")])
def test_the_specification_gives_the_same_frames_and_messages(name):
    files = [(FOLDER / own).read_bytes() for own in EXPECTED[name]["files"]]
    if name.startswith("packet"):
        frames, hollows = zip(*plain.read_packets(files))
        records, clouds = [[1, x] for x in hollows if x], list(map(pccodec.StreamDecoder().decode, files))
    else:
        (frames, records), clouds = plain.read_recording(files[0]), list(pccodec.Archive(files[0]))
    for frame, cloud in zip(frames, clouds, strict=True):
        if frame.tiles and not frame.repeats:
            assert_same_arrays(cloud_arrays(frame), cloud)
        assert (sum(tile.points for tile in frame.tiles), frame.time) == (len(cloud), cloud.metadata.values.get("time"))
        assert [field[0] for field in frame.fields] == list(cloud.fields)
    if name != "bag-rate.vpc":  # whose frames lack columns
        messages = [
            plain.fill(x[-1], (c := clouds.pop(0)).xyz, c.fields) if x[0] else x[-1] for x in records if x[0] < 2
        ]
        assert list(map(digest, messages)) == EXPECTED[name].get("messages", [])
    for ours, theirs in zip(records, EXPECTED[name].get("records", [])):
        assert ours[1:-1] == theirs[1 : len(ours) - 1]


def test_the_specification_gives_a_new_bags_messages(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "WINDOW_BYTES", 500)
    monkeypatch.setattr(pages, "PAGE_LABELS", 3)
    messages = [
        *bags.traffic(frames=2, columns=8),
        ("/livox", bags.LIVOX, bags.START, bags.livox_message(drive(1)[0][:9])),
    ]
    data = pccodec.encode(bags.write_mcap(tmp_path / "a.mcap", messages))
    (frames, records), clouds = plain.read_recording(data), list(pccodec.Archive(data))
    assert [sum(tile.points for tile in frame.tiles) for frame in frames] == list(map(len, clouds))
    found = [
        (x[2], plain.fill(x[-1], (c := clouds.pop(0)).xyz, c.fields) if x[0] else x[-1]) for x in records if x[0] < 2
    ]
    assert found == [message[2:] for message in messages]
