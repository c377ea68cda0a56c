"""One second of IMU from bags of several lengths, against ROS 1's own reader: Debian's python3-rosbag."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import report

import pccodec

sys.path.append("/usr/lib/python3/dist-packages")
import genpy
import rosbag
from sensor_msgs.msg import Imu, PointCloud2, PointField

IMU_RATE, LIDAR_RATE, PASSES = 200, 10, 5
FIRST = 1_700_000_000  # seconds
DATATYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]


def message_of(cloud):
    rows = np.rec.fromarrays([*cloud.xyz.T, *cloud.fields.values()], names=[*"xyz", *cloud.fields])
    fields = [PointField(x, at, 1 + DATATYPES.index(kind.str[1:]), 1) for x, (kind, at) in rows.dtype.fields.items()]
    return PointCloud2(None, 1, len(rows), fields, False, rows.itemsize, rows.nbytes, rows.tobytes(), False)


def write_bag(path, clouds, seconds):
    random, imu = np.random.default_rng(0), Imu()
    with rosbag.Bag(path, "w") as bag:
        for tick in range(seconds * IMU_RATE):
            imu.header.stamp = now = genpy.Time(FIRST, tick * 10**9 // IMU_RATE)
            imu.linear_acceleration.x, imu.angular_velocity.z = random.normal(size=2)
            bag.write("/imu", imu, now)
            if not tick % (IMU_RATE // LIDAR_RATE):
                bag.write("/points", clouds[tick * LIDAR_RATE // IMU_RATE % len(clouds)], now)


def timed(function):
    seconds = []
    for _ in range(PASSES):
        began = time.process_time()
        result = function()
        seconds.append(time.process_time() - began)
    return result, f"{1000 * min(seconds):.1f}"


def row(clouds, seconds):
    with tempfile.TemporaryDirectory() as folder:
        bag, coded, middle = Path(folder, "a.bag"), Path(folder, "a.vpc"), FIRST + seconds // 2
        write_bag(str(bag), clouds, seconds)
        pccodec.encode_archive(bag, output=coded, fast=True)

        def ours():
            return [x.data for x in pccodec.Archive(coded).messages("/imu", middle * 10**9, (middle + 1) * 10**9)]

        def theirs():
            with rosbag.Bag(str(bag)) as opened:
                found = opened.read_messages("/imu", genpy.Time(middle), genpy.Time(middle, 10**9 - 1), raw=True)
                return [x.message[1] for x in found]

        (found, our_time), (expected, their_time) = timed(ours), timed(theirs)
        if found != expected or len(found) != IMU_RATE:
            raise SystemExit("the messages differ")
        return [seconds, *(f"{path.stat().st_size / 1e6:,.0f}" for path in (bag, coded)), our_time, their_time]


def main():
    parser = report.parser(__doc__)
    parser.add_argument("run", type=Path, help="a folder of a sensor's frames, which each bag repeats")
    parser.add_argument("--seconds", type=int, nargs="+", default=[30, 90])
    options = parser.parse_args()
    clouds = [message_of(pccodec.read(path)) for path in sorted(options.run.iterdir())]
    header = ["Seconds", "Bag, MB", ".vpc, MB", "pccodec, ms", "rosbag, ms"]
    report.publish(
        options, "benchmarks.md", "bag-queries", report.table(header, (row(clouds, x) for x in options.seconds))
    )


if __name__ == "__main__":
    main()
