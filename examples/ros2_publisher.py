"""On the robot: compress /points, and publish the packets on /points/pccodec for ros2_subscriber.py."""

from array import array

import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

import pccodec


class Compressor(Node):
    def __init__(self) -> None:
        super().__init__("pccodec_compressor")
        self._encoder = pccodec.StreamEncoder(fast=True)  # add max_error=0.01 for smaller packets
        self._packets = self.create_publisher(UInt8MultiArray, "points/pccodec", 10)
        self.create_subscription(PointCloud2, "points", self._compress, qos_profile_sensor_data, raw=True)

    def _compress(self, serialised: bytes) -> None:
        try:
            packet = self._encoder.encode_message(serialised)
        except pccodec.InputError as error:
            self.get_logger().warning(str(error))
        else:
            self._packets.publish(UInt8MultiArray(data=array("B", packet)))


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Compressor())
