"""ROS 1. On the robot, `ros1_relay.py compress` turns /points into packets on /points/pccodec.

At the other end, `ros1_relay.py restore` turns those back into PointCloud2 messages on /points/restored.
"""

import sys

import rospy
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

import pccodec


def compress() -> None:
    encoder = pccodec.StreamEncoder(fast=True)  # add max_error=0.01 for smaller packets
    packets = rospy.Publisher("points/pccodec", UInt8MultiArray, queue_size=10)

    def send(message: rospy.AnyMsg) -> None:
        try:
            packets.publish(data=encoder.encode_message(message._buff, ros=1))  # where AnyMsg keeps the bytes
        except pccodec.InputError as error:
            rospy.logwarn(str(error))

    rospy.Subscriber("points", rospy.AnyMsg, send, queue_size=10, buff_size=1 << 24)


def restore() -> None:
    decoder, clouds = pccodec.StreamDecoder(), rospy.Publisher("points/restored", PointCloud2, queue_size=10)

    def receive(packet: UInt8MultiArray) -> None:
        try:
            clouds.publish(PointCloud2().deserialize(decoder.decode_message(packet.data)))
        except pccodec.PccodecError as error:  # after a lost packet, decoding resumes at the next key frame
            rospy.logwarn(str(error))

    rospy.Subscriber("points/pccodec", UInt8MultiArray, receive, queue_size=10, buff_size=1 << 24)


if __name__ == "__main__":
    role = rospy.myargv(sys.argv)[1]
    rospy.init_node(f"pccodec_{role}")
    {"compress": compress, "restore": restore}[role]()
    rospy.spin()
