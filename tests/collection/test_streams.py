import gc
from contextlib import suppress

import numpy as np
import pytest
from support.clouds import coloured
from support.recordings import drive, same_cloud, with_frame

import pccodec
from pccodec import CorruptStreamError, InputError, OutOfSequenceError, PointCloud, StreamDecoder, StreamEncoder
from pccodec.format.file import reader_of
from pccodec.format.packet import Packet


@pytest.fixture(scope="module")
def sent():
    """Seven frames, of which 0, 3 and 6 are key frames."""
    clouds, sender = drive(7), StreamEncoder(key_every=3, fast=True)
    return clouds, [sender.encode(cloud) for cloud in clouds]


def received(order, sent):
    """For each packet in `order`, True if it gave its own cloud, or else the error's message."""
    receiver, results = StreamDecoder(), []
    for each in order:
        try:
            cloud = receiver.decode(sent[1][each] if isinstance(each, int) else each)
            results.append(same_cloud(cloud, sent[0][each]))
        except CorruptStreamError as error:
            results.append(str(error))
    return results


@pytest.mark.parametrize("fast", [False, True])
def test_a_stream_is_exact_and_smaller_than_its_frames_alone(fast):
    clouds, sender, receiver = drive(4), StreamEncoder(fast=fast), StreamDecoder()
    packets = [sender.encode(cloud) for cloud in clouds]
    assert all(same_cloud(receiver.decode(packet), cloud) for packet, cloud in zip(packets, clouds))
    assert sum(map(len, packets)) < 0.96 * sum(len(pccodec.encode(cloud, fast=fast)) for cloud in clouds)


def test_max_error_holds_in_every_frame():
    sender, receiver = StreamEncoder(max_error=0.01, fast=True), StreamDecoder()
    for cloud in drive(4):
        decoded = receiver.decode(sender.encode(cloud))
        assert np.linalg.norm(decoded.xyz - cloud.xyz, axis=1).max() <= 0.01
        assert all(np.array_equal(decoded.fields[name], values) for name, values in cloud.fields.items())


def test_at_a_rate_every_packet_decodes_alone():
    sender, cloud = StreamEncoder(4), coloured(2000)
    for _ in range(2):
        packet = sender.encode(cloud, time=2**62)
        assert len(StreamDecoder().decode(packet)) == 2000 and len(packet) <= 4 * 2000 / 8 + 32


def test_a_late_joiner_waits_for_a_key_frame(sent):
    first, second, *rest = received([1, 2, 3, 4], sent)
    assert "not seen its key frame" in first and "next key frame" in second and rest == [True, True]


def test_a_lost_packet_costs_the_rest_of_its_group(sent):
    first, after_loss, *rest = received([0, 2, 3, 4, 6], sent)
    assert first is True and "last one decoded was packet 0" in after_loss and rest == [True] * 3


def test_repeated_and_late_packets_are_refused_and_spoil_nothing(sent):
    results = received([0, 0, 1, 1, 3, 2, 0, 5, 4, 5], sent)
    assert [result is True for result in results] == [1, 0, 1, 0, 1, 0, 0, 0, 1, 1]
    assert "repeated or late" in results[1]


def test_another_senders_packet_is_refused_though_its_frames_are_the_same(sent):
    other = StreamEncoder(key_every=3, fast=True)
    foreign = [other.encode(cloud) for cloud in sent[0][:2]]
    first, refusal, then = received([0, foreign[1], 1], sent)
    assert first is then is True and "another stream" in refusal


def test_a_sender_that_starts_again_is_followed(sent):
    receiver = StreamDecoder()
    receiver.decode(sent[1][6])
    assert same_cloud(receiver.decode(StreamEncoder().encode(sent[0][1])), sent[0][1])


def test_damage_is_refused_and_spoils_nothing(sent):
    packet = sent[1][1]
    flipped = [packet[:at] + bytes([packet[at] ^ 4]) + packet[at + 1 :] for at in range(2, len(packet), 97)]
    first, *refusals, last = received([0, *flipped, packet[:-1], packet + b"\0", b"", 1], sent)
    assert first is last is True and all(isinstance(refusal, str) for refusal in refusals)


def test_forged_packets_give_a_cloud_or_an_error(sent):
    random = np.random.default_rng(0)
    for trial in range(120):
        frame = bytearray(Packet.read_by(*reader_of(sent[1][trial % 2])).frame)
        frame[random.integers(48 if trial % 3 else len(frame))] ^= 1 << random.integers(8)
        receiver = StreamDecoder(max_bytes=1 << 20)
        receiver.decode(sent[1][0]) if trial % 2 else None
        with suppress(pccodec.PccodecError):
            assert len(receiver.decode(with_frame(sent[1][trial % 2], bytes(frame)))) < 1 << 20


def test_sensors_fields_and_sizes_may_change_midway(tile_points):
    tile_points(5000)
    a, b = drive(3), drive(2, driver="polar", beams=8)
    bare, empty = PointCloud(a[0].xyz.astype("f8")), a[0][:0]
    large = PointCloud(np.tile(a[0].xyz, (4, 1)), {name: np.tile(x, 4) for name, x in a[0].fields.items()})
    sender, receiver = StreamEncoder(fast=True), StreamDecoder()
    for cloud in [a[0], b[0], b[1], a[1], empty, empty, a[2], a[2][::-1], large, large, a[1], bare, coloured(50), a[0]]:
        assert same_cloud(receiver.decode(sender.encode(cloud)), cloud)


def test_a_field_to_drop_may_go_missing_but_not_be_misspelt():
    cloud, sender = drive(1)[0], StreamEncoder(drop=["ring"], fast=True)
    for each in cloud, PointCloud(cloud.xyz):
        assert "ring" not in StreamDecoder().decode(sender.encode(each)).fields
    with pytest.raises(InputError, match="no field 'intensty'"):
        StreamEncoder(drop=["intensty"]).encode(cloud)


def test_arrays_may_be_used_again_on_both_sides():
    clouds, sender, receiver = drive(3, dropouts=0, blanks="zeros"), StreamEncoder(fast=True), StreamDecoder()
    buffer = clouds[0][np.arange(len(clouds[0]))]
    for cloud in [clouds[0], clouds[1], clouds[1], clouds[1], clouds[2]]:
        for ours, theirs in zip([buffer.xyz, *buffer.fields.values()], [cloud.xyz, *cloud.fields.values()]):
            ours[...] = theirs
        decoded = receiver.decode(sender.encode(buffer))
        assert np.array_equal(decoded.xyz, cloud.xyz) and same_cloud(decoded, buffer)
        for values in decoded.xyz, *decoded.fields.values():
            values[...] = 0


def test_a_repeated_cloud_costs_a_few_bytes_and_values_come_back():
    cloud, sender, receiver = drive(1)[0], StreamEncoder(), StreamDecoder()
    for number, time in enumerate([1_700_000_000_123_456_789, -0.0, 0.25, np.float32(2), np.float32(2), "noon"]):
        packet = sender.encode(cloud, time=time, pose=np.eye(4))
        assert receiver.decode(packet).metadata.values == {"time": time, "pose": np.eye(4)}
        assert (len(packet) < 32) == (number in (1, 2, 4))


def test_a_key_frame_can_be_asked_for_and_a_bad_cloud_is_not_counted():
    clouds, sender, receiver = drive(3), StreamEncoder(fast=True), StreamDecoder()
    receiver.decode(sender.encode(clouds[0]))
    with pytest.raises(InputError, match="shape"):
        sender.encode(np.zeros((4, 5)))
    assert same_cloud(receiver.decode(bytearray(sender.encode(clouds[1]))), clouds[1])
    assert same_cloud(StreamDecoder().decode(sender.encode(clouds[2], key_frame=True)), clouds[2])


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}])
@pytest.mark.parametrize("driver", ["lookup", "polar"])
def test_a_later_key_frame_needs_no_search_and_still_decodes_alone(driver, options, monkeypatch):
    clouds, sender = drive(3, driver, columns=256), StreamEncoder(key_every=1, fast=True, **options)
    first = sender.encode(clouds[0])
    monkeypatch.setattr("pccodec.encoder.scan.frames.frame.calibrate", None)
    for cloud in clouds[1:]:
        packet = sender.encode(cloud)
        error = np.linalg.norm(StreamDecoder().decode(packet).xyz - cloud.xyz, axis=1).max()
        assert error <= options.get("max_error", 0) and len(packet) < 1.1 * len(first)


def test_a_frames_arrays_are_freed_without_a_garbage_collection(sent):
    sender, receiver = StreamEncoder(fast=True), StreamDecoder()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for cloud in sent[0][:3]:
            receiver.decode(sender.encode(cloud))
        gc.collect()
        assert not [x for x in gc.garbage if type(x).__module__.startswith("pccodec")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_packets_and_files_are_told_apart(sent):
    with pytest.raises(InputError, match="single cloud"):
        StreamDecoder().decode(pccodec.encode(sent[0][0]))
    with pytest.raises(InputError, match="StreamDecoder"):
        pccodec.decode(sent[1][1])
    with pytest.raises(InputError, match="bytes of a packet"):
        StreamDecoder().decode("packet.vpc")
    with pytest.raises(InputError, match="key_every"):
        StreamEncoder(key_every=0)
    assert issubclass(OutOfSequenceError, CorruptStreamError)
