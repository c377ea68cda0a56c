import os
import struct
import subprocess
import sys
from io import BytesIO

import laspy
import lazrs
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from support.files import restored, rewritten

from pccodec import io
from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError

SCALES, OFFSETS = [0.01, 0.01, 0.00025], [500_000.5, 7_000_000, -3]


def survey(path, version="1.4", point_format=7):
    """A file in which every bit of every point is random."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets, header.file_source_id = SCALES, OFFSETS, 17
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("Pulse width", "i2", scales=np.array([0.1]), offsets=np.array([5.0])),
            laspy.ExtraBytesParams("normal", "3f4"),
        ]
    )
    header.vlrs += [laspy.VLR("LASF_Projection", 2112, "WKT", b"PROJCS[]\0"), laspy.VLR("vendor", 9, "", b"\1")]
    points = laspy.PackedPointRecord.zeros(40, header.point_format)
    points.array.view(np.uint8)[:] = np.random.default_rng(0).integers(0, 256, points.array.nbytes)
    for name in "XYZ":
        points.array[name] >>= 8
    las = laspy.LasData(header, points)
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("vendor", 10, "large", bytes(70_000))])
    with np.errstate(invalid="ignore"):
        las.write(path)
    return laspy.read(path)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.1", 0), ("1.2", 3), ("1.3", 5), ("1.4", 1), ("1.4", 8)])
def test_points_header_and_records_survive(tmp_path, suffix, version, point_format):
    original = survey(tmp_path / "in.las", version, point_format)
    cloud = io.read(tmp_path / "in.las")
    assert np.array_equal(cloud.xyz, np.stack([original.X, original.Y, original.Z], 1) * SCALES + OFFSETS)
    assert np.array_equal(cloud.metadata.grid, [SCALES, OFFSETS])
    assert np.array_equal(cloud.fields["Pulse width"], original["Pulse width"])
    out = tmp_path / f"out{suffix}"
    assert io.write(out, PointCloud(cloud.xyz, cloud.fields, unpack_metadata(pack_metadata(cloud.metadata)))) == []
    assert laspy.read(out).points.array.tobytes() == original.points.array.tobytes()
    assert io.read(out).metadata.for_changed_points() == cloud.metadata.for_changed_points()
    if suffix == ".las":
        assert out.read_bytes() == (tmp_path / "in.las").read_bytes()


def test_moved_points_keep_the_grid_and_crs_where_they_fit(tmp_path):
    survey(tmp_path / "in.laz")
    cloud = io.read(tmp_path / "in.laz")
    fields, metadata = {"red": cloud.fields["red"]}, cloud.metadata.essential()
    notes = io.write(tmp_path / "near.las", PointCloud(cloud.xyz + 0.003, fields, metadata))
    assert notes == ["coordinates rounded to the LAS grid, by up to 0.003"]
    near = laspy.read(tmp_path / "near.las")
    assert (near.header.scales.tolist(), near.header.offsets.tolist()) == (SCALES, OFFSETS)
    assert [record.user_id for record in near.vlrs] == ["LASF_Projection"]
    assert np.array_equal(near.red, fields["red"])
    io.write(tmp_path / "far.las", PointCloud(cloud.xyz + 1e9, fields, metadata))
    np.testing.assert_allclose(io.read(tmp_path / "far.las").xyz, cloud.xyz + 1e9, rtol=0, atol=1e-4)
    assert io.write(tmp_path / "out.ply", cloud[:1])[-1] == "coordinate system left out (kept in .las)"


def test_a_new_file_is_laid_out_for_all_its_chunks(tmp_path):
    fields = {
        "classification": [2, 6],
        "intensity": [1.0, 0.25],
        "return_number": [1, 99],
        "seen": [True, False],
        "sh": np.arange(8.0).reshape(2, 4),
    }
    cloud = PointCloud([[512345, 7027198, 1], [513345.678, 7027198.37, -2]], fields)
    with (tmp_path / "out.laz").open("wb") as file:
        notes = io.write_chunks(file, ".laz", cloud[:0], 2, io.Source.of(cloud).chunks(1))
    assert notes == ["'intensity' written as intensity_extra", "'return_number' written as return_number_extra"]
    las = laspy.read(tmp_path / "out.laz")
    assert las.header.scales.tolist() == [0.001] * 3
    np.testing.assert_allclose(las.xyz, cloud.xyz, rtol=0, atol=1e-8)
    names = ["classification", "intensity_extra", "return_number_extra", "seen", "sh_3"]
    assert [list(las[name]) for name in names] == [[2, 6], [1, 0.25], [1, 99], [1, 0], [3, 7]]


@pytest.mark.parametrize(
    ("cloud", "message"),
    [(PointCloud([[np.nan, 0, 0]]), "not finite"), (PointCloud([[0, 0, 0]], {"n" * 33: [1]}), "32 bytes")],
)
def test_what_las_cannot_hold_is_refused(tmp_path, cloud, message):
    with pytest.raises(InputError, match=message):
        io.write(tmp_path / "out.las", cloud)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("place", [96, 247], ids=["start", "points"])
def test_counts_larger_than_the_file_are_refused(tmp_path, suffix, place):
    path = tmp_path / f"in{suffix}"
    survey(path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, place, 4_000_000_000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="header"):
        io.read(path)


@pytest.mark.parametrize("point_format", [6, 7, 8, 9, 10])
def test_a_laz_layer_larger_than_its_chunk_is_refused(tmp_path, point_format):
    path = tmp_path / "in.laz"
    header = survey(path, point_format=point_format).header
    assert len(io.read(path)) == 40
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, header.offset_to_point_data + 8 + header.point_format.size + 4, 4_000_000_000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="a chunk of points"):
        io.read(path)


def patched(path, *edits):
    data = bytearray(path.read_bytes())
    for code, place, *values in edits:
        struct.pack_into(code, data, place, *values)
    path.write_bytes(data)
    return bytes(data)


ODDITIES = {
    "no date": [("<2H", 90, 0, 0)],
    "loose bounds and no returns": [("<2d", 179, 9e9, -9e9), ("<15Q", 255, *[0] * 15)],
    "only a legacy count": [("<I", 107, 40), ("<Q", 247, 0)],
    "too many records": [("<I", 100, 4_000_000_000), ("<I", 243, 9)],
}


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_odd_headers_come_back_byte_for_byte(tmp_path, suffix, oddity):
    survey(path := tmp_path / f"in{suffix}")
    data = patched(path, *ODDITIES[oddity])
    assert rewritten(path) == data
    assert len(io.read(path)) == 40


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_changed_points_get_a_true_header(tmp_path, suffix):
    survey(path := tmp_path / f"in{suffix}")
    cloud = restored(path)
    cloud.xyz[-1] += 1e5
    cloud.fields["return_number"][:] = 2
    assert io.write(path, cloud) == []
    las = laspy.read(path)
    assert (las.header.maxs.tolist(), las.header.number_of_points_by_return[1]) == (las.xyz.max(0).tolist(), 40)
    assert las.evlrs[0].record_data == bytes(70_000)


def test_laz_that_cannot_be_rebuilt_keeps_its_header_and_says_so(tmp_path):
    start = survey(path := tmp_path / "in.laz", "1.2", 3).header.offset_to_point_data
    (table,) = struct.unpack_from("<q", path.read_bytes(), start)
    data = patched(path, ("<2d", 179, 9e9, -9e9), ("B", table - 1, 1))  # padding that a decoder ignores
    assert io.write(tmp_path / "out.laz", restored(path))[0].startswith("every record and header field is kept")
    assert (tmp_path / "out.laz").read_bytes()[:start] == data[:start]
    assert laspy.read(tmp_path / "out.laz").points.array.tobytes() == laspy.read(path).points.array.tobytes()


@pytest.mark.parametrize("count", [0, 30])
@pytest.mark.parametrize(("suffix", "point_format"), [(".las", 1), (".laz", 7), (".laz", 1)])
def test_uncounted_points_are_read_or_refused(tmp_path, suffix, point_format, count):
    survey(path := tmp_path / f"in{suffix}", point_format=point_format)
    data = patched(path, ("<I", 107, 0), ("<Q", 247, count))
    if (suffix, point_format) == (".laz", 1):  # whose chunks do not count their points
        with pytest.raises(InputError, match=f"{count} points of"):
            io.read(path)
    else:
        assert len(io.read(path)) == 40
        assert rewritten(path) == data


def recompressed(path, counts, compressor=None):
    """The LAZ file with chunks of these sizes and a COPC record, or else by the old pointwise compressor."""
    las, data = laspy.read(path), bytearray(path.read_bytes())
    start, at = las.header.offset_to_point_data, data.index(b"laszip encoded") + 52
    if compressor:
        struct.pack_into("<H", data, at, compressor)
        return bytes(data[:start] + data[start + 8 : struct.unpack_from("<q", data, start)[0]])
    struct.pack_into("<I", data, at + 12, 0xFFFFFFFF)
    file = BytesIO()
    file.write(data[:start].replace(b"vendor", b"copc\0\0"))
    writer = lazrs.LasZipCompressor(file, lazrs.LazVlr(bytes(data[at:start])))
    writer.compress_chunks([part.tobytes() for part in np.split(las.points.array, np.cumsum(counts))])
    writer.done()
    return file.getvalue()


def test_pointwise_laz_comes_back(tmp_path):
    original = survey(path := tmp_path / "in.laz", "1.2", 3)
    data = recompressed(path, [], compressor=1)
    assert rewritten(path, data) == data
    assert np.array_equal(io.read(path).xyz, original.xyz)


def test_chunks_of_any_size_come_back_and_an_index_only_with_them(tmp_path):
    survey(path := tmp_path / "in.laz", "1.2", 3)
    data = recompressed(path, [7, 1, 20])
    assert rewritten(path, data) == data
    cloud = restored(path)
    cloud.xyz[0] += 1
    assert io.write(path, cloud) == ["no longer COPC: its index was left out"]
    assert b"copc" not in path.read_bytes()
    np.testing.assert_allclose(laspy.read(path).xyz, cloud.xyz, rtol=0, atol=1e-6)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_waveforms_stay_where_the_header_points(tmp_path, suffix):
    survey(path := tmp_path / "in.las", "1.3", 4)
    waveforms = struct.pack("<2x16sHQ32s", b"LASF_Spec", 65535, 5, b"") + b"waves"
    data = patched(path, ("<H", 6, 2), ("<Q", 227, path.stat().st_size)) + waveforms
    assert rewritten(path, data) == data
    io.write(out := tmp_path / f"out{suffix}", restored(path)[::2])
    assert out.read_bytes()[struct.unpack_from("<Q", out.read_bytes(), 227)[0] :] == waveforms
    cloud = restored(path)
    assert io.write(out, PointCloud(cloud.xyz, cloud.fields, cloud.metadata.essential())) == ["waveforms left out"]
    assert out.read_bytes()[6] == 0


@pytest.mark.parametrize(("version", "point_format"), [("1.3", 4), ("1.4", 9), ("1.4", 10)])
def test_wave_packets_survive_compression(tmp_path, version, point_format):
    original = survey(tmp_path / "in.las", version, point_format)
    io.write(tmp_path / "out.laz", io.read(tmp_path / "in.las"))
    for backend in (laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip):
        assert (
            laspy.read(tmp_path / "out.laz", laz_backend=backend).points.array.tobytes()
            == original.points.array.tobytes()
        )


@pytest.mark.parametrize("second", [b"LASF_Spec", b"another"])
def test_extra_bytes_in_several_records_or_none(tmp_path, second):
    survey(path := tmp_path / "in.las", "1.2", 3)
    data = bytearray(path.read_bytes())
    at = data.index(b"LASF_Spec") + 52
    struct.pack_into("<H", data, at - 34, 192)
    data[at + 192 : at + 192] = struct.pack("<2x16sHH32s", second, 4, 192, b"")
    struct.pack_into("<II", data, 96, struct.unpack_from("<I", data, 96)[0] + 54, data[100] + 1)
    assert rewritten(path, data) == data
    cloud = io.read(path)
    assert list(cloud.fields)[-1] == ("normal" if second == b"LASF_Spec" else "ExtraBytes")
    del cloud.fields["Pulse width"]
    io.write(path, cloud)
    assert laspy.read(path).point_format.num_extra_bytes == 12


@pytest.mark.parametrize(("true", "given"), [(".las", ".laz"), (".laz", ".las")])
def test_a_file_under_the_other_suffix_comes_back(tmp_path, true, given):
    survey(tmp_path / f"a{true}")
    data = (tmp_path / f"a{true}").read_bytes()
    assert rewritten(tmp_path / f"a{given}", data) == data


def test_integers_that_float64_would_merge_are_refused(tmp_path):
    survey(tmp_path / "a.las")
    data = bytearray((tmp_path / "a.las").read_bytes())
    struct.pack_into("<d", data, 139, 1e-10)
    (tmp_path / "a.las").write_bytes(data)
    with pytest.raises(InputError, match="finer than float64"):
        io.read(tmp_path / "a.las")


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 7)])
def test_bytes_outside_any_record_outlast_a_change_of_the_points(tmp_path, suffix, version, point_format):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.extra_vlr_bytes = b"before"
    laspy.LasData(header, laspy.PackedPointRecord.zeros(9, header.point_format)).write(path := tmp_path / f"a{suffix}")
    data = path.read_bytes() + b"\xff after"
    assert rewritten(path, data) == data
    cloud = restored(path)
    for name in ("b.las", "b.laz", "b.copc.laz"):
        io.write(out := tmp_path / name, cloud[1:])
        assert out.read_bytes().endswith(b"\xff after") and len(laspy.read(out)) == 8
        assert io.read(out).metadata.las_records == cloud.metadata.las_records
    assert [record.data for record in cloud.metadata.las_records] == [b"before", b"\xff after"]


@pytest.mark.parametrize("point_format", [6, 8, 10])
def test_las_1_5_as_laszip_writes_it(tmp_path, point_format):
    las = survey(tmp_path / "a.las", "1.5", point_format)
    las.gps_time = 1000 + np.arange(40.0)
    las.write(path := tmp_path / "a.laz", laz_backend=laspy.LazBackend.Laszip)
    assert rewritten(path) == path.read_bytes()
    io.write(part := tmp_path / "part.laz", io.read(path)[:10])
    again = laspy.read(part, laz_backend=laspy.LazBackend.Laszip)
    assert again.points.array.tobytes() == las.points.array[:10].tobytes()
    assert struct.unpack_from("<2d", part.read_bytes(), 375) == (1009, 1000)


FORKED = """
import os, signal, sys, laspy
laspy.read(sys.argv[1], laz_backend=laspy.LazBackend.LazrsParallel)
if not os.fork():
    signal.alarm(60)
    import pccodec
    pccodec.write(sys.argv[1], pccodec.read(sys.argv[1]))
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a fork before the import")
def test_laz_is_read_and_written_after_a_fork(tmp_path):
    io.write(tmp_path / "a.laz", PointCloud(np.zeros((110_000, 3))))
    subprocess.run([sys.executable, "-c", FORKED, tmp_path / "a.laz"], check=True)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_pipes_carry_it_both_ways(tmp_path, suffix):
    survey(path := tmp_path / f"a{suffix}", "1.2", 3)
    source = io.open_stream(BytesIO(path.read_bytes()))
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        io.write_chunks(pipe, suffix, source.template, source.count, source.chunks(7))
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == path.read_bytes()
