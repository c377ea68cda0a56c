"""Tiles' placements, checksums and findings; the metadata's new keys; and archives of members."""

import os
from unittest.mock import patch

import laspy
import numpy as np
import pyarrow as pa
import pye57
from pyarrow import parquet
from support.clouds import assorted, blob, coloured, shaded, voxels
from support.conformance_makers import flipped, made, scan, with_tile, zeroed
from support.folders import put
from support.patching import small_tiles
from support.recasts import with_repeats
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.codecs import checksums
from pccodec.collection.archive import writing
from pccodec.encoder import levels
from pccodec.format import envelope, members
from pccodec.format.file import FIELDS, GEOMETRY, OVERVIEW, open_vpc
from pccodec.format.findings import Finding
from pccodec.format.opening import open_either
from pccodec.io.e57 import tree

XYZ = "".join(f"property float {axis}\n" for axis in "xyz")
TURNED = "2\n2\n5 6 7\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 6 7 1\n"
ROUNDED = "1\n4\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n0.866025 0.5 0 0\n-0.5 0.866025 0 0\n0 0 1 0\n512345.6 7027198.3 0 1\n"
PTX_ROWS = "1.250 0.000 -0.500 0.310\n0 0 0 0.5\n1.250 0.125 -0.500 0.500\n1.375 0.125 0.250 0.720\n"
TEXTS = {
    "stations.ptx": TURNED + PTX_ROWS + ROUNDED + PTX_ROWS,
    "long.csv": "x,y,z,range\n" + "".join(f"{n}.5,{n * n}.25,-1.{n:018},1.{n % 2:018}\n" for n in range(9)),
    "wrapped.ply": f"ply\nformat ascii 1.0\nelement vertex 3\n{XYZ}property uchar red\nend_header\n"
    + "".join(f"{n}.25 -1.5 0\n{n}\n" for n in range(3)),
}


def _tiles():
    box, preview = {"box": [636_990, 0, 637_010, 9e6]}, {"bpp": 0.1}
    flight = survey(1000)
    flight = PointCloud(flight.xyz, {name: flight.fields[name] for name in ("gps_time", "classification")})
    shuffled = flight[np.arange(1000) * 7 % 1000]
    with small_tiles(512), patch.object(envelope, "SEGMENTED_FROM", 0):
        with patch.object(levels.Sampler, "__init__", _with_a_large_share(levels.Sampler.__init__)):
            coarse = {"resolution": 5}, {"resolution": 90}, preview
            yield "placed-groups", pccodec.encode(shuffled, fast=True), box, {"box": [0, 0, 1, 1]}, *coarse
        yield "placed-scans", scan(shuffled[:400], max_error=0.1), box | {"fields": []}
        yield "placed-recipes", scan(with_repeats(shuffled[:200], 1), fast=True), box
        yield "placed-any-order", pccodec.encode(shuffled[:400], any_order=True, fast=True), box
    with small_tiles(200), patch.object(envelope, "SEGMENTED_FROM", 0):
        yield "overviews", pccodec.encode(voxels(6), fast=True), preview
    with patch.object(checksums, "_WORTH_ONE_EACH", 0):
        yield "checksum-for-each-field", pccodec.encode(coloured(40)), {"fields": ["green"]}
    yield "findings-unknown", with_tile(pccodec.encode(blob(9)), findings=(Finding(0, 64), Finding(99, 1 << 40)))
    yield "octree", pccodec.encode(shaded(voxels(7)), any_order=True)
    yield "empty", pccodec.encode(coloured(3)[:0])


def _with_a_large_share(start):
    return lambda self, count, share, units: start(self, count, max(share, 1 / 8), units)


def _packed_splats(random):
    groups = ("x y z", "scale_x scale_y scale_z")
    ends = [f"{end}_{name}" for names in groups for end in ("min", "max") for name in names.split()]
    words = ("position", "rotation", "scale", "color")
    lines = ["ply", "format binary_little_endian 1.0", "element chunk 2", *(f"property float {x}" for x in ends)]
    lines += ["element vertex 260", *(f"property uint packed_{word}" for word in words), "end_header\n"]
    ranges = np.repeat([[0.1, 1.7, -5, -3], [10, 12.3, -4, -2]], 3, 1).astype("<f4")
    return (
        "\n".join(lines).encode()
        + ranges.tobytes()
        + (random.integers(0, 4, (260, 4)) * 0x12345679).astype("<u4").tobytes()
    )


def _metadata(folder):
    random, xyz = np.random.default_rng(0), blob(12).astype("f4")
    for name, content in (TEXTS | {"splats.ply": _packed_splats(random)}).items():
        put(folder / name, content)
    for name in ("trailer.ply", "trailer.pcd", "trailer.npy"):
        pccodec.write(path := folder / name, xyz)
        put(path, path.read_bytes() + b"signed by the surveyor\n")
    rows = np.zeros(12, [*((axis, "f4") for axis in "xyz"), ("t", "M8[us]"), ("tag", "S3")])
    (rows["x"], rows["y"], rows["z"]), rows["t"], rows["tag"] = xyz.T, np.arange(12) * 1000, b"ab"
    put(folder / "times.npy", rows)
    las = laspy.create(point_format=3, file_version="1.2")
    las.header.extra_vlr_bytes, las.xyz = b"before", xyz
    las.write(path := folder / "outside.las")
    put(path, path.read_bytes() + b"\xff after")
    for path in sorted(folder.iterdir()):
        yield f"original-{path.name.replace('.', '-')}", pccodec.encode(path)
    yield "metadata-long-numbers", pccodec.encode(folder / "long.csv", max_error=0.01)
    yield "metadata-trailer", pccodec.encode(folder / "trailer.ply", max_error=0.01)

    kinds = pa.DictionaryArray.from_arrays(pa.array([1, None, 0] * 4, pa.int8()), ["car", "bus"])
    table = pa.table({**dict(zip("xyz", xyz.T)), "kind": kinds, "views": [[1], [], None] * 4})
    parquet.write_table(table, folder / "a.parquet")
    yield "metadata-arrow", pccodec.encode(folder / "a.parquet")

    prototype = {f"spherical{name}": ["float", 1.0, -9.0, 9.0, False] for name in ("Range", "Azimuth", "Elevation")}
    record = {"pointCount": ["integer", 0, 0, 12], "cartesianBounds/xMinimum": ["float", 0.0, -9.0, 9.0, False]}
    nodes = {"points": ["table", prototype, 0, None], "groups": ["table", record, 1, [0, 1]]}
    angles = 3 * blob(12).T
    angles[1, :2] = np.nan, 1e30
    with pye57.E57(str(folder / "a.e57"), "w") as file:
        tree.fill(file.image_file, file.data3d, [["structure", nodes]], (np.int64(12).tobytes(), bytes(8)))
        tree.write_rows(file.image_file, file.data3d[0]["points"], prototype, iter([dict(zip(prototype, angles))]))
    yield "metadata-e57-spherical", pccodec.encode(folder / "a.e57")


def _folder(folder):
    """With every kind of member and flag, but for pools, frames and shards."""
    put(folder / "coded/a.npy", np.arange(60, dtype="f4").reshape(20, 3) ** 2 % 17)
    pccodec.write(folder / "coded/text.ply", coloured(30), ascii=True)
    put(folder / "stored.xyz", "1 2  3\n4.0   5 6.00\n")
    put(folder / "stored.bin", np.arange(5, dtype="f4"))
    put(folder / "notes/é.md", "Some words, which take several pieces. " * 9)
    put(folder / "nothing", "")
    put(folder / "inner.vpc.old", pccodec.encode_archive({"inner": np.eye(3)}))
    (folder / "empty").mkdir()
    (folder / "latest").symlink_to("coded/a.npy")
    for number, path in enumerate(sorted(path for path in folder.rglob("*") if not path.is_symlink())):
        path.chmod(0o750 if path.is_dir() else [0o644, 0o600, 0o755][number % 3])
        os.utime(path, (0, 10**9 + number))
    return folder


def _archives(scratch):
    folder, columns = _folder(scratch / "folder"), ["x", "y", "z", "a", "b"]
    yield "archive-folder-attributes", pccodec.encode_archive(folder, exclude="*.bin")
    yield "archive-folder-max-error", pccodec.encode_archive(folder, max_error=0.1, exclude="*.bin")
    put(scratch / "named/stored.bin", np.arange(5, dtype="f4"))
    put(scratch / "named/stored.xyz", "1 2  3 4 5\n4.0   5 6.00 7 8\n")
    yield "archive-folder-columns", pccodec.encode_archive(scratch / "named", columns=columns)
    with patch.object(members, "LONGEST_PIECE", 100), patch.object(writing, "SEGMENT_BYTES", 100):
        yield "archive-folder-pieces", pccodec.encode_archive(folder, exclude="*.bin")
    yield "archive-named", pccodec.encode_archive(assorted(), fast=True)
    yield "archive-unnamed", pccodec.encode_archive([coloured(70), coloured(80), blob(9)], tolerance={"red": 2})
    apart = {f"{n}": (blob(200, n) + 3 * n).astype("f4") for n in range(3)}
    yield "archive-bounds", pccodec.encode_archive(apart, fast=True), {"box": [2, 2, 3, 3]}


def valid(scratch):
    yield from _tiles()
    (scratch / "files").mkdir()
    yield from _metadata(scratch / "files")
    yield from _archives(scratch)


def damaged(_):
    file = open_vpc(data := made("placed-groups"))
    for name, (tile, part) in {"geometry": (1, GEOMETRY), "field": (1, FIELDS + 1), "overview": (0, OVERVIEW)}.items():
        yield f"placed-{name}", flipped(data, file.opened.spans[file.part_numbers(tile)[part]].start)
    data = made("archive-named")
    first, second, *_ = (x.segments[0] for x in open_either(data).members)
    yield "archive-flipped-bits", flipped(data, 5, first.start + 3, second.end - 20, len(data) - 13)
    yield "archive-head-lost", zeroed(data, 0)
    yield "archive-member-lost", zeroed(data, second.end - 20)
    yield "archive-label-lost", zeroed(data, second.start + 4, 16)
    yield "archive-cut-short", data[: second.end + 40]
    yield "archive-bytes-missing", data[: first.end - 30] + data[first.end - 10 :]
    first = open_either(data := made("archive-unnamed")).members[0].segments[0]
    yield "archive-unnamed-member-lost", zeroed(data, first.end - 20)
    data = made("archive-folder-pieces")
    pieces = next(x.segments for x in open_either(data).clouds if x.segments[1:])
    yield "archive-piece-lost", zeroed(data, pieces[1].end - 12)
