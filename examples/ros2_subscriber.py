"""At the other end: turn the packets of ros2_publisher.py back into PointCloud2 messages on /points/restored."""

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

import pccodec


class Decompressor(Node):
    def __init__(self) -> None:
        super().__init__("pccodec_decompressor")
        self._decoder = pccodec.StreamDecoder()
        self._clouds = self.create_publisher(PointCloud2, "points/restored", 10)
        self.create_subscription(UInt8MultiArray, "points/pccodec", self._decompress, 10)

    def _decompress(self, packet: UInt8MultiArray) -> None:
        try:
            serialised = self._decoder.decode_message(packet.data)
        except pccodec.PccodecError as error:  # after a lost packet, decoding resumes at the next key frame
            self.get_logger().warning(str(error))
        else:
            self._clouds.publish(serialised)


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Decompressor())
