"""Messages and bags as other libraries write and read them, so that pccodec is never checked against itself."""

from pathlib import Path

import numpy as np
from mcap.reader import NonSeekingReader, make_reader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.recordings import drive

from pccodec import PointCloud

STORES = {1: get_typestore(Stores.ROS1_NOETIC), 2: get_typestore(Stores.ROS2_HUMBLE)}
CLOUD, TEXT = "sensor_msgs/msg/PointCloud2", "std_msgs/msg/String"
LIVOX = "livox_ros_driver2/msg/CustomMsg"
for store in STORES.values():
    for name, text in {
        "CustomPoint": "uint32 offset_time;float32 x;float32 y;float32 z;uint8 reflectivity;uint8 tag;uint8 line",
        "CustomMsg": "std_msgs/Header header;uint64 timebase;uint32 point_num;uint8 lidar_id;uint8[3] rsvd;"
        "CustomPoint[] points",
    }.items():
        store.register(get_types_from_msg(text.replace(";", "\n"), f"livox_ros_driver2/msg/{name}"))
LATCHED = """- {history: 3, depth: 0, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, liveliness: 1,
   lifespan: {sec: 0, nsec: 0}, liveliness_lease_duration: {sec: 0, nsec: 0}, avoid_ros_namespace_conventions: false}"""
DATATYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
START = 1_700_000_000 * 10**9


def records_of(cloud, order="<", padding=0):
    """As PCL lays points out, with gaps. They hold `padding`, or noise if that is None."""
    columns = dict(zip("xyz", cloud.xyz.T)) | cloud.fields
    offsets = [*(axis * cloud.xyz.itemsize for axis in range(3)), *range(24, 24 + 8 * len(cloud.fields), 8)]
    formats = [order + values.dtype.str[1:] for values in columns.values()]
    dtype = np.dtype({"names": list(columns), "formats": formats, "offsets": offsets, "itemsize": offsets[-1] + 8})
    size = len(cloud) * dtype.itemsize
    fill = np.random.default_rng(0).bytes(size) if padding is None else bytes([padding]) * size
    records = np.frombuffer(bytearray(fill), dtype)
    for name, values in columns.items():
        records[name] = values
    return records


def message_of(records, ros=2, *, time=START, height=1, row_padding=b"", little_endian_cdr=True, **changes):
    """A serialised PointCloud2. `changes` replace its attributes; `fields` are then tuples."""
    types, dtype = STORES[ros].types, records.dtype
    rows = records.view(np.uint8).reshape(height, -1) if len(records) else []
    described = [
        (name, offset, 1 + DATATYPES.index(kind.base.str[1:]), int(np.prod(kind.shape)))
        for name, (kind, offset) in dtype.fields.items()
    ]
    stamp = types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
    values = {
        "header": types["std_msgs/msg/Header"](*[7] * (ros == 1), stamp, "lidar"),
        "height": height,
        "width": len(records) // height,
        "fields": [types["sensor_msgs/msg/PointField"](*field) for field in changes.pop("fields", described)],
        "is_bigendian": dtype[0].byteorder == ">",
        "point_step": dtype.itemsize,
        "row_step": records.nbytes // height + len(row_padding),
        "data": np.frombuffer(b"".join(row.tobytes() + row_padding for row in rows), np.uint8),
        "is_dense": False,
    }
    return serialised(types[CLOUD](**values | changes), ros, little_endian_cdr)


def serialised(message, ros, little_endian=True):
    if ros == 1:
        return bytes(STORES[1].serialize_ros1(message, message.__msgtype__))
    return bytes(STORES[2].serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def points_in(data, ros=2):
    """The message, and its points as a structured array, read as `sensor_msgs_py` reads them."""
    message = (STORES[1].deserialize_ros1 if ros == 1 else STORES[2].deserialize_cdr)(data, CLOUD)
    assert len(message.data) == message.height * message.row_step >= message.height * message.width * message.point_step
    dtype = {
        "names": [field.name for field in message.fields],
        "formats": ["<>"[message.is_bigendian] + DATATYPES[field.datatype - 1] for field in message.fields],
        "offsets": [field.offset for field in message.fields],
        "itemsize": message.point_step,
    }
    rows = message.data.reshape(message.height, message.row_step)[:, : message.width * message.point_step]
    return message, np.frombuffer(rows.tobytes(), dtype)


def xyz_of(points):
    return np.stack([points[axis] for axis in "xyz"], 1).astype(np.float64)


def traffic(ros=2, frames=4, columns=64):
    """Topic, type, time and bytes: a bare LiDAR, an organised one with NaN and padding, and some text."""
    rear = drive(frames, "polar", beams=8, columns=columns, blanks="nan")
    messages = []
    for number, (front, back) in enumerate(zip(drive(frames, columns=columns), rear)):
        time = START + number * 10**8
        messages += [
            ("/front/points", CLOUD, time + 5, message_of(records_of(front), ros, time=time)),
            ("/status", TEXT, time + 6, serialised(STORES[ros].types[TEXT](f"frame {number}"), ros)),
            ("/rear", CLOUD, time + 7, message_of(records_of(back, padding=0x3F), ros, time=time, height=8)),
        ]
    return messages


def odd_messages():
    """Those that hold clouds, and those that do not."""
    cloud = drive(1, columns=8, blanks="nan")[0]
    plain, axes = records_of(cloud), [("x", 0, 7, 1), ("y", 4, 7, 1), ("z", 8, 7, 1)]
    every_type = {code: (np.arange(len(cloud)) % 100).astype(code) for code in DATATYPES}
    colour = {"rgb": np.arange(len(cloud), dtype="u4").view("f4"), "rgba": np.full(len(cloud), 0xFF7FC001, "u4")}
    clouds = [
        message_of(records_of(cloud, ">"), little_endian_cdr=False),
        message_of(records_of(cloud, padding=None), height=16, row_padding=b"\1\2\3"),
        message_of(plain[:0]),
        message_of(plain[:1]),
        message_of(records_of(PointCloud(cloud.xyz.astype("f8"), every_type))),
        message_of(records_of(PointCloud(np.nan_to_num(cloud.xyz * 100).astype("i2")))),
        message_of(records_of(PointCloud(cloud.xyz, colour))),
        message_of(plain, fields=[*axes, ("pair", 24, 4, 2), ("_", 12, 2, 4), ("none", 32, 6, 0), ("é", 40, 6, 1)]),
        message_of(plain, fields=[("over", 2, 6, 1), *axes, ("x", 24, 4, 1), ("far", 999, 7, 1), ("new", 32, 77, 1)]),
        message_of(plain, row_step=0) + b"\0\0\0",
        message_of(plain, width=len(plain) - 3),
    ]
    others = [
        message_of(plain, fields=axes[:2]),
        message_of(plain[:0], fields=[], point_step=0),
        message_of(plain, width=len(plain) + 1),
        message_of(plain)[:-40],
        b"",
    ]
    return clouds, others


def livox_message(cloud, ros=2, *, time=START, little_endian=True):
    """A serialised CustomMsg."""
    types, stamp = STORES[ros].types, STORES[ros].types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
    point = types[LIVOX.replace("Msg", "Point")]
    points = [point(at * 40, *xyz, at % 200, 16, at % 6) for at, xyz in enumerate(cloud.xyz.tolist())]
    header = types["std_msgs/msg/Header"](*[7] * (ros == 1), stamp, "livox_frame"[: 5 + len(cloud) % 7])
    return serialised(types[LIVOX](header, time, len(points), 3, np.arange(3, dtype="u1"), points), ros, little_endian)


def write_mcap(path, messages, ros=2, compression="ZSTD", latched=(), **options):
    with Path(path).open("wb") as file:
        writer, channels = McapWriter(file, 1 << 15, compression=CompressionType[compression], **options), {}
        writer.start(f"ros{ros}", "tests")
        writer.add_metadata("vehicle", {"name": "Zoë"})
        for number, (topic, kind, time, data) in enumerate(messages):
            if topic not in channels:
                text = STORES[ros].generate_msgdef(kind, ros_version=ros)[0].encode()
                schema = writer.register_schema(kind.replace("/msg/", "/") if ros == 1 else kind, f"ros{ros}msg", text)
                said = {"k": topic} | ({"offered_qos_profiles": LATCHED} if topic in latched else {})
                channels[topic] = writer.register_channel(topic, "ros1" if ros == 1 else "cdr", schema, said)
            writer.add_message(channels[topic], time, data, time - 3, number)
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"beams: 16\n\xff")
        writer.finish()
    return Path(path)


def _write_all(writer, messages, ros):
    with writer:
        kinds = dict.fromkeys(message[:2] for message in messages)
        connections = {topic: writer.add_connection(topic, kind, typestore=STORES[ros]) for topic, kind in kinds}
        for topic, _, time, data in messages:
            writer.write(connections[topic], time, data)


def write_ros1(path, messages, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 1 << 15
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    _write_all(writer, messages, 1)
    return Path(path)


def write_ros2(path, messages, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    _write_all(writer, messages, 2)
    return Path(path)


def messages_in(path):
    """As `traffic` gives them, through the bag's indexes."""
    if Path(path).suffix == ".mcap":
        with Path(path).open("rb") as file:
            found = list(make_reader(file, validate_crcs=True).iter_messages())
        return [(y.topic, x.name.replace("/msg/", "/").replace("/", "/msg/"), z.log_time, z.data) for x, y, z in found]
    with (rosbag1 if Path(path).suffix == ".bag" else rosbag2).Reader(path) as reader:
        return [(own.topic, own.msgtype, time, bytes(data)) for own, time, data in reader.messages()]


def mcap_contents(path):
    """Everything that it says, in file order."""

    def read(what, **options):
        with Path(path).open("rb") as file:
            return list(getattr(NonSeekingReader(file), f"iter_{what}")(**options))

    return read("messages", log_time_order=False), read("attachments"), read("metadata")
