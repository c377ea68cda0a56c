"""Serialised messages through a stream, and the examples' nodes with a stand-in for rclpy."""

import runpy
import sys
from array import array
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rosbags")
from support import ROOT
from support.bags import CLOUD, points_in, traffic, xyz_of
from support.recordings import drive

from pccodec import InputError, StreamDecoder, StreamEncoder


def clouds(ros=2, **options):
    return [data for _, kind, _, data in traffic(ros, **options) if kind == CLOUD]


@pytest.mark.parametrize("ros", [1, 2])
def test_messages_come_back_byte_for_byte(ros):
    sender, receiver = StreamEncoder(fast=True), StreamDecoder()
    for message in clouds(ros, frames=2):
        packet = sender.encode_message(message, ros=ros)
        assert receiver.decode_message(array("B", packet)) == message and len(packet) < len(message) / 4


def test_a_lossy_message_is_valid_and_its_packet_is_also_a_cloud():
    message = clouds(frames=1)[1]
    packet = StreamEncoder(max_error=0.01, drop=["t"], fast=True).encode_message(message)
    ours, theirs = points_in(message)[1], points_in(StreamDecoder().decode_message(packet))[1]
    assert np.nanmax(np.linalg.norm(xyz_of(ours) - xyz_of(theirs), axis=1)) <= 0.01 and "t" not in theirs.dtype.names
    assert np.array_equal(StreamDecoder().decode(packet).xyz, xyz_of(theirs), equal_nan=True)


def test_what_is_no_message_is_refused():
    with pytest.raises(InputError, match="PointCloud2"):
        StreamEncoder().encode_message(clouds(frames=1)[0][:50])
    with pytest.raises(InputError, match="no field 'rnge'"):
        StreamEncoder(keep=["rnge"]).encode_message(clouds(frames=1)[0])
    with pytest.raises(InputError, match="no message"):
        StreamDecoder().decode_message(StreamEncoder(fast=True).encode(drive(1)[0]))


def test_the_examples_relay_a_topic_and_outlive_a_lost_packet(monkeypatch):
    callbacks, published, warnings = {}, defaultdict(list), []

    class Node:
        def __init__(self, name):
            self.get_logger = lambda: SimpleNamespace(warning=warnings.append)

        def create_publisher(self, kind, topic, qos):
            return SimpleNamespace(publish=published[topic].append)

        def create_subscription(self, kind, topic, callback, qos, raw=False):
            callbacks[topic, raw] = callback

    modules = {
        "rclpy": {"init": lambda: None, "spin": lambda node: None},
        "rclpy.node": {"Node": Node},
        "rclpy.qos": {"qos_profile_sensor_data": 5},
        "sensor_msgs.msg": {"PointCloud2": SimpleNamespace},
        "std_msgs.msg": {"UInt8MultiArray": SimpleNamespace},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    for name in "publisher", "subscriber":
        runpy.run_path(str(ROOT / f"examples/ros2_{name}.py"), run_name="__main__")
    messages = clouds(frames=12, columns=32)[::2]
    for message in messages:
        callbacks["points", True](message)
    del published["points/pccodec"][7]
    for packet in published["points/pccodec"]:
        callbacks["points/pccodec", False](packet)
    assert published["points/restored"] == messages[:7] + messages[10:] and len(warnings) == 2
