"""Against ROS 1 itself, where it is installed: Debian's python3-rosbag, -rospy, -rosmaster and -sensor-msgs."""

import os
import pickle
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("rosbags")
from support import ROOT
from support.bags import CLOUD, traffic

import pccodec

DEBIAN = "/usr/lib/python3/dist-packages"
PRELUDE = f"import sys; sys.path.append({DEBIAN!r})\n"  # last, so that this environment's own packages win
pytestmark = pytest.mark.skipif(
    not all(Path(DEBIAN, name).exists() for name in ("rosbag", "rospy", "rosmaster", "sensor_msgs")), reason="no ROS 1"
)
WRITE = """
import genpy, rosbag
from std_msgs.msg import String
with rosbag.Bag("a.bag", "w", chunk_threshold=1 << 22) as bag:
    bag.write("/map", String("map"), genpy.Time(1), connection_header={"topic": "/map", "latching": "1",
        "type": String._type, "md5sum": String._md5sum, "message_definition": String._full_text})
    for time in 1, 5, 2, 3, 4:
        bag.write("/tf", String(str(time) * 500_000), genpy.Time(time))
"""
READ = """
import genpy, rosbag
for name in "b.bag", "clip.bag":
    found = rosbag.Bag(name).read_messages(end_time=genpy.Time(4), return_connection_header=True)
    print(*(x.message.data[0] + "L" * ("latching" in x.connection_header) for x in found))
"""
MASTER = "import rosmaster.master, time; rosmaster.master.Master(int(sys.argv[1])).start(); time.sleep(300)"
SENSOR = """
import pickle, queue, rospy
from sensor_msgs.msg import PointCloud2
rospy.init_node("sensor")
out, got = rospy.Publisher("points", PointCloud2, queue_size=10), queue.Queue()
rospy.Subscriber("points/restored", rospy.AnyMsg, lambda message: got.put(message._buff))
messages = pickle.load(sys.stdin.buffer)
while got.empty():  # until all three links are up, and a key frame has come through
    out.publish(PointCloud2().deserialize(messages[0]))
    rospy.sleep(0.05)
received = []
for message in messages[1:]:
    out.publish(PointCloud2().deserialize(message))
    received.append(next(x for x in iter(lambda: got.get(timeout=60), None) if x[4:] != messages[0][4:]))
pickle.dump(received, sys.stdout.buffer)
"""


def python(code, *arguments):
    return [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]


def test_rosbag_finds_messages_that_were_logged_out_of_order_and_a_clips_latched_one(tmp_path):
    subprocess.run(python(WRITE), cwd=tmp_path, check=True)
    archive = pccodec.Archive(pccodec.encode(tmp_path / "a.bag"))
    archive.restore(tmp_path / "b.bag")
    archive.restore(tmp_path / "clip.bag", start=3 * 10**9)
    assert subprocess.check_output(python(READ), cwd=tmp_path, text=True).splitlines() == ["mL 1 2 3 4", "mL 3 4"]


def test_the_example_relays_a_topic_through_a_real_master(tmp_path):
    messages = [data for topic, kind, _, data in traffic(1) if kind == CLOUD and topic == "/rear"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ros = {"ROS_MASTER_URI": f"http://127.0.0.1:{port}", "ROS_IP": "127.0.0.1", "ROS_HOME": str(tmp_path)}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ROS_")} | ros
    relay = f"import runpy; runpy.run_path({str(ROOT / 'examples/ros1_relay.py')!r}, run_name='__main__')"
    with ExitStack() as nodes:
        for command in python(MASTER, port), python(relay, "compress"), python(relay, "restore"):
            nodes.callback(nodes.enter_context(subprocess.Popen(command, env=environment)).kill)
        said = subprocess.check_output(python(SENSOR), input=pickle.dumps(messages), env=environment, timeout=240)
    received = pickle.loads(said[said.index(b"\x80") :])  # rospy may have printed that it waits for the master
    assert [x[4:] for x in received] == [x[4:] for x in messages[1:]]  # each publisher numbers its messages anew
