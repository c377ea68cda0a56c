"""Recordings whose checksums pass, but whose contents no encoder wrote."""

import threading
from contextlib import suppress

import numpy as np
import pytest

pytest.importorskip("rosbags")
from support.conformance import VERSION_2
from support.forged_recordings import (
    segments_of,
    small_recording,
    use_recording,
    with_payload,
    with_records,
    with_segments,
)

import pccodec
from pccodec import CorruptStreamError, UnsupportedError
from pccodec.collection.bags.records import FilePiece, HollowMessage, Table
from pccodec.format.segments import FRAME, KEY_FRAME

LIMIT = 1 << 20


def released(kind):
    return (VERSION_2 / f"frames/bag-{kind}.vpc").read_bytes()


@pytest.mark.parametrize("kind", ["mcap", "bag", "folder"])
def test_any_changed_byte_gives_a_result_or_an_error_of_ours(kind):
    data, random = small_recording(kind), np.random.default_rng(0)
    use_recording(with_segments(data, segments := segments_of(data)), LIMIT)
    for trial in range(80):
        payload = bytearray(segments[place := trial % len(segments)][1])
        payload[random.integers(len(payload))] ^= 1 << random.integers(8)
        with suppress(pccodec.PccodecError):
            use_recording(with_payload(data, place, bytes(payload)), LIMIT)


@pytest.mark.parametrize(
    ("place", "change", "complaint"),
    [
        (0, {"kind": FRAME}, "does not start with a key frame"),
        (1, {"kind": KEY_FRAME}, "disagrees on whether it is a key frame|invalid|ends early"),
        (1, {"number": 5}, "not numbered in turn"),
        (1, {"amount": 7}, "another count of points"),
    ],
)
def test_labels_must_agree_with_their_frames(place, change, complaint):
    segments = segments_of(small_recording())
    place += next(at for at, (label, _) in enumerate(segments) if label.kind == KEY_FRAME)
    segments[place] = segments[place][0]._replace(**change), segments[place][1]
    with pytest.raises(CorruptStreamError, match=complaint):
        pccodec.verify(with_segments(small_recording(), segments))


def test_an_unknown_kind_of_segment_is_newer_and_a_vast_claim_is_refused():
    first, *rest = sorted(segments_of(small_recording()), key=lambda segment: segment[0].kind)
    with pytest.raises(UnsupportedError, match="newer"):
        pccodec.info(with_segments(small_recording(), [(first[0]._replace(kind=9), b""), first, *rest]))
    with pytest.raises(UnsupportedError, match="max_bytes"):
        pccodec.verify(with_segments(small_recording(), [(first[0]._replace(amount=2**32 - 1), first[1]), *rest]))


def test_each_frame_needs_exactly_one_message():
    def hollow(records):
        return next(record for record in records if isinstance(record, HollowMessage))

    with pytest.raises(CorruptStreamError, match="more hollow messages"):
        pccodec.verify(with_records(released("ros1"), lambda records: [*records, hollow(records)]))
    with pytest.raises(CorruptStreamError, match="has no message"):
        pccodec.verify(with_records(released("ros1"), lambda all: [x for x in all if x is not hollow(all)]))


@pytest.mark.parametrize(
    "change",
    [
        lambda records: [FilePiece("../beside", b"x"), *records],
        lambda records: [*records, Table("t", [["a", "INTEGER); ATTACH 'beside' AS b; --", 0, 0]], [])],
    ],
)
def test_nothing_is_written_outside_the_folder(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pccodec.InputError, match=r"relative path|not a word"):
        pccodec.Archive(with_records(released("folder"), change)).restore("out")
    assert not list(tmp_path.iterdir())


def test_a_bad_frame_leaves_no_threads_behind(monkeypatch):
    """The garbage collector would end them in whichever thread it ran, and there that can deadlock."""
    monkeypatch.setattr("pccodec.work.tasks.cores", lambda: 2)
    data, before = (VERSION_2 / "frames/recorder.vpc").read_bytes(), set(threading.enumerate())
    key_frame = segments_of(data)[0][1]
    with pytest.raises(CorruptStreamError, match="scan stream") as refusal:
        pccodec.verify(with_payload(data, 0, key_frame[:-400] + b"\xff" * 400))
    assert set(threading.enumerate()) <= before, refusal
