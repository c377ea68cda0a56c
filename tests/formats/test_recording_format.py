"""Released recordings and packets decode as they did, and their specification is enough to read them."""

import pytest

pytest.importorskip("rosbags")
from support.conformance import assert_same_arrays, digest
from support.plain_decoder import cloud_arrays
from support.plain_decoder import recording as plain
from support.recording_conformance import FOLDER, check, expectations

import pccodec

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
