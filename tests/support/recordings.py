"""Consecutive frames."""

from support.scanners import spinning

from pccodec.format.file import reader_of
from pccodec.format.packet import Packet


def drive(count, driver="lookup", **options):
    options = {"beams": 16, "columns": 128} | options
    return [spinning(driver, seed=number, place=0.01 * number, **options) for number in range(count)]


def same_cloud(a, b):
    def contents(cloud):
        return [(name, x.dtype, x.shape, x.tobytes()) for name, x in [("", cloud.xyz), *cloud.fields.items()]]

    return contents(a) == contents(b) and a.metadata.image_size == b.metadata.image_size


def with_frame(packet, frame):
    """With a checksum that passes."""
    return Packet.read_by(*reader_of(packet))._replace(frame=frame).to_bytes()
