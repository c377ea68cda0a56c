"""Each type of message that holds a cloud, and what options may and may not take from it."""

import numpy as np
import pytest

pytest.importorskip("rosbags")
from mcap.writer import Writer
from support import bags
from support.bags import CLOUD, LIVOX, START, STORES, livox_message, message_of, messages_in, points_in, records_of
from support.recordings import drive

import pccodec
from pccodec import Archive, MismatchError, StreamDecoder, StreamEncoder
from pccodec.collection.recording import hollow

AXES = [("x", 0, 7, 1), ("y", 4, 7, 1), ("z", 8, 7, 1), ("ring", 12, 6, 1)]
NO_COLUMNS = {
    "a name that is not ASCII": [("température", 16, 6, 1)],
    "two packed colours": [("rgb", 16, 7, 1), ("rgba", 20, 6, 1)],
    "a colour over its channels": [("b", 16, 2, 1), ("g", 17, 2, 1), ("r", 18, 2, 1), ("rgba", 16, 6, 1)],
    "an unknown type": [("new", 16, 77, 1)],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def round_trip(path, **options):
    """The messages' data, and how many were coded as clouds."""
    data = pccodec.encode(path, **({} if "bpp" in options else {"fast": True}) | options)
    Archive(data).restore(target := f"out{path.suffix}", overwrite=True)
    pccodec.verify(data, against=path)
    return [message[3] for message in messages_in(target)], pccodec.info(data)["frames"]


def noisy(more):
    data = np.random.default_rng(0).integers(1, 255, (60, 24), np.uint8)
    data[:, :12] = np.random.default_rng(0).random((60, 3), np.float32).view(np.uint8)
    message = message_of(data.view([("all", "u1", 24)])[:, 0], fields=AXES + more)
    return data, bags.write_mcap("in.mcap", [("/p", CLOUD, START, message)])


@pytest.mark.parametrize("options", [{"any_order": True}, {"drop": ["ring"]}])
@pytest.mark.parametrize("case", NO_COLUMNS)
def test_fields_that_are_no_columns_are_kept(case, options):
    data, path = noisy(NO_COLUMNS[case])
    message = STORES[2].deserialize_cdr(round_trip(path, **options)[0][0], CLOUD)
    data[:, 12:16] *= "drop" not in options
    assert [x.name for x in message.fields] == [x[0] for x in AXES[: 4 - ("drop" in options)] + NO_COLUMNS[case]]
    assert sorted(map(bytes, message.data.reshape(60, 24))) == sorted(map(bytes, data))


@pytest.mark.parametrize(
    ("name", "fault", "complaint"),
    [
        ("_with_only", lambda own: lambda fields, *x, **y: own(fields[:-1], *x, **y), "lacks some"),
        ("_with_only", lambda own: lambda *x, **_: own(*x, keeps_padding=False), "bytes of no column"),
    ],
)
def test_verify_finds_what_an_encoder_erased_unasked(name, fault, complaint, monkeypatch):
    _, path = noisy(NO_COLUMNS["a name that is not ASCII"])
    monkeypatch.setattr(hollow, name, fault(getattr(hollow, name)))
    with pytest.raises(MismatchError, match=complaint):
        pccodec.verify(pccodec.encode(path, drop=["ring"], fast=True), against=path)


def test_a_rate_names_the_fields_that_it_cannot_carry():
    with pytest.warns(pccodec.FieldsLeftOutWarning, match="température"):
        round_trip(noisy(NO_COLUMNS["a name that is not ASCII"])[1], bpp=60, drop=["ring"])


@pytest.mark.parametrize("declared", [0, 3])
def test_a_rewritten_message_has_the_padding_that_it_had(declared):
    plain = message_of(records_of(drive(1)[0]))
    padded = plain[:3] + bytes([declared]) + plain[4:] + bytes(3)
    restored = StreamDecoder().decode_message(StreamEncoder(drop=["t"], fast=True).encode_message(padded))
    assert len(padded) % 4 == len(restored) % 4 == 0 and restored[3] == declared
    assert "t" not in points_in(restored[:-3])[1].dtype.names


@pytest.mark.parametrize("ros", [1, 2])
def test_livox_messages_are_clouds_and_come_back_byte_for_byte(ros):
    clouds = [cloud[:count] for cloud, count in zip(drive(5), (900, 901, 902, 1, 0))]
    given = [livox_message(x, ros, time=START + at, little_endian=at != 1) for at, x in enumerate(clouds)]
    given += [given[0][:-9], given[0] + bytes(8)]  # which are not Livox's, whatever their topic says
    messages = [("/livox", LIVOX, START + at, data) for at, data in enumerate(given)]
    path = bags.write_ros1("in.bag", messages) if ros == 1 else bags.write_mcap("in.mcap", messages)
    assert round_trip(path) == (given, 5)
    frame = Archive(pccodec.encode(path, fast=True))[1]
    assert np.array_equal(frame.xyz, clouds[1].xyz) and frame.metadata["time"] == START + 1
    assert list(frame.fields) == ["offset_time", "reflectivity", "tag", "line"]
    packet = StreamEncoder(fast=True).encode_message(given[0], ros=ros, type=LIVOX)
    assert StreamDecoder().decode_message(packet) == given[0] and len(packet) < len(given[0]) / 3


@pytest.mark.parametrize("ros", [1, 2])
def test_livox_messages_stay_valid_under_loss(ros):
    cloud = drive(1, blanks="nan")[0][:500]
    path = bags.write_mcap("in.mcap", [("/livox", LIVOX, START, livox_message(cloud, ros))], ros)
    (data,), _ = round_trip(path, max_error=0.01, any_order=True, drop=["tag"])
    message = (STORES[1].deserialize_ros1 if ros == 1 else STORES[2].deserialize_cdr)(data, LIVOX)
    finite = np.flatnonzero(np.isfinite(cloud.xyz).all(1))
    assert message.point_num == len(message.points) == len(finite) < 500 and message.timebase == START
    later = livox_message(cloud, ros).replace(START.to_bytes(8, "little"), bytes(8))
    recording = pccodec.encode(path, max_error=0.01, any_order=True, fast=True)
    with pytest.raises(MismatchError, match="more than its points"):
        pccodec.verify(recording, against=bags.write_mcap("other.mcap", [("/livox", LIVOX, START, later)], ros))
    assert sorted((x.offset_time, x.tag) for x in message.points) == [(40 * at, 0) for at in finite]


def test_foxglove_messages_are_clouds_and_stay_valid_under_loss():
    kind = pytest.importorskip("foxglove_schemas_protobuf.PointCloud_pb2").PointCloud
    points = records_of(drive(1)[0], padding=7)
    codes = {code: 1 + at for at, code in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])}
    fields = [{"name": x, "offset": at, "type": codes[own.str[1:]]} for x, (own, at) in points.dtype.fields.items()]
    rest = {"timestamp": {"seconds": 5, "nanos": 6}, "pose": {"position": {"x": 2}}, "point_stride": points.itemsize}
    given = [kind(fields=fields, data=x.tobytes(), **rest).SerializeToString() for x in (points, points[:0])]
    given += [given[0][:-1], kind(fields=fields).SerializeToString()]
    with (path := bags.Path("in.mcap")).open("wb") as file:
        (writer := Writer(file)).start()
        channel = writer.register_channel("/p", "protobuf", writer.register_schema(kind.DESCRIPTOR.full_name, "", b""))
        for at, data in enumerate(given):
            writer.add_message(channel, at, data, at)
        writer.finish()
    assert round_trip(path) == (given, 2)
    assert Archive(pccodec.encode(path, fast=True))[0].metadata["time"] == 5 * 10**9 + 6
    lossy = kind.FromString(round_trip(path, max_error=0.01, drop=["t"])[0][0])
    assert [x.name for x in lossy.fields] == [x for x in points.dtype.names if x != "t"] and lossy.pose.position.x == 2
    assert np.abs(bags.xyz_of(np.frombuffer(lossy.data, points.dtype)) - bags.xyz_of(points)).max() <= 0.01
