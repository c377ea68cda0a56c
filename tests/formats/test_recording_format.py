"""Released recordings and packets decode as they did, and their specification is enough to read them."""

import pytest

pytest.importorskip("rosbags")
from support.conformance import CONFORMANCE, assert_same_arrays, digest, label
from support.plain_decoder import cloud_arrays
from support.plain_decoder import recording as plain
from support.recording_conformance import EXPECTED, check

import pccodec

BAGS = [path for path in EXPECTED if path.name.startswith("bag")]
LACK_COLUMNS = ("bag-rate.vpc", "bag-no-fields.vpc", "bag-livox-dropped-field.vpc")


def test_every_file_has_a_record():
    recorded = {path.with_name(name) for path, line in EXPECTED.items() for name in line["files"]}
    assert recorded == set(CONFORMANCE.glob("v*/frames/*.vpc")) and len(EXPECTED) > 12


@pytest.mark.parametrize("path", EXPECTED, ids=label)
def test_valid_files_decode_as_recorded(path):
    check(path)


@pytest.mark.parametrize("path", BAGS, ids=label)
def test_each_span_of_time_has_the_recorded_messages(path):
    archive = pccodec.Archive(path)
    messages = list(archive.messages())
    assert sorted(digest(message.data) for message in messages) == sorted(EXPECTED[path]["messages"])
    for topic, time, *_ in messages:
        wanted = [message for message in messages if message[:2] == (topic, time)]
        assert list(archive.messages(topic, time, time + 1)) == wanted


@pytest.mark.parametrize("path", [x for x in EXPECTED if not x.name.startswith("archive")], ids=label)
def test_the_specification_gives_the_same_frames_and_messages(path):
    files = [path.with_name(name).read_bytes() for name in EXPECTED[path]["files"]]
    if path.name.startswith("packet"):
        frames, hollows = zip(*plain.read_packets(files))
        records, clouds = [[1, x] for x in hollows if x], list(map(pccodec.StreamDecoder().decode, files))
    else:
        (frames, records), clouds = plain.read_recording(files[0]), list(pccodec.Archive(files[0]))
    for frame, cloud in zip(frames, clouds, strict=True):
        if frame.tiles and not frame.repeats:
            assert_same_arrays(cloud_arrays(frame), cloud)
        assert (sum(tile.points for tile in frame.tiles), frame.time) == (len(cloud), cloud.metadata.values.get("time"))
        assert [field[0] for field in frame.fields] == list(cloud.fields)
    if path.name not in LACK_COLUMNS:
        messages = [
            plain.fill(x[-1], (c := clouds.pop(0)).xyz, c.fields) if x[0] else x[-1] for x in records if x[0] < 2
        ]
        assert list(map(digest, messages)) == EXPECTED[path].get("messages", [])
    for ours, theirs in zip(records, EXPECTED[path].get("records", [])):
        assert ours[1:-1] == theirs[1 : len(ours) - 1]
