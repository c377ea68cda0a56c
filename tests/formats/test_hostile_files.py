"""Valid checksums around hostile content get a one-line refusal, under a cap on memory and processor time."""

import json
import lzma
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.conformance import VERSION_3
from support.small_files import forged, small_file, with_checksum

import pccodec
from pccodec.cloud.metadata import Metadata, Verbatim
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.format.header import Field
from pccodec.format.modes import CellsTile, Frame, Grid, OctreeTile, ScanTile, ShapeTile
from pccodec.format.version1 import ExactTile, GridTile

MILLION = 1 << 20
CELLS = CellsTile(100, Frame())

# Caps are set after a first decode, and on top of what that took, because torch's own needs vary with its build.
CAPPED = """
import contextlib, io, json, resource, sys, time, warnings
from pathlib import Path
import pccodec
from pccodec.cli import run

pccodec.decode(sys.argv[1])
mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30), -1))
warnings.simplefilter("error")
for name in sys.argv[2:]:
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20, -1))
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            command, output = ("decode", "ply") if name.endswith(".vpc") else ("encode", "vpc")
            status = run([command, name, "-o", f"{name}.{output}"])
        except Exception as error:
            status = repr(error)
    print(json.dumps([status, said.getvalue()]), flush=True)
"""


def packed(text):
    return lzma.compress(text, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 22, "preset": 0}])


def ply(format, *lines, data=b"0 0 0\n" * 2):
    xyz = [f"property float {axis}" for axis in "xyz"]
    return "\n".join(["ply", f"format {format} 1.0", lines[0], *xyz, *lines[1:], "end_header\n"]).encode() + data


BINARY, FACES = "binary_little_endian", "property list uint int vertex_indices"
# Each file, and words of its refusal.
HOSTILE = {
    "4 billion points in a tile.vpc": (forged(replace(CELLS, points=4_000_000_000)), "too many points"),
    "4 billion points in tiles.vpc": (forged(*[replace(CELLS, points=MILLION)] * 4096), "--max-bytes"),
    "a billion tiles.vpc": (with_checksum(bytes.fromhex("b9c1 0060 0000 003f ffff ff")), "ends early"),
    "absurd depth.vpc": (forged(replace(CELLS, depth=10**9)), "too deep"),
    "a scaffold in no bytes.vpc": (forged(replace(CELLS, points=MILLION, depth=21)), "octree"),
    "a full scaffold.vpc": (forged(replace(CELLS, points=MILLION, depth=21), geometry=b"\xff" * 7), "stream"),
    "an exact tile in no bytes.vpc": (forged(ExactTile(MILLION), promise="lossless", version=1), "ends before"),
    "a scan in no bytes.vpc": (forged(ScanTile(MILLION), promise="lossless"), "no pulses"),
    "an octree in no bytes.vpc": (forged(OctreeTile(MILLION), promise="lossless"), "stream"),
    "a billion latents.vpc": (forged(replace(CELLS, prefix=10**9)), "more latents"),
    "more voxels than cells hold.vpc": (forged(replace(CELLS, lattice=2, voxels=100)), "voxels"),
    "a shape of a million points.vpc": (forged(ShapeTile(MILLION)), "too many"),
    "a newline in a name.vpc": (forged(CELLS, fields=(Field("a\nelement face 9"),)), "plain text"),
    "an escape in a name.vpc": (forged(CELLS, fields=(Field("\x1b[2J"),)), "plain text"),
    "a billion columns.vpc": (forged(CELLS, fields=(Field("a", "f8", 10**9),)), "too many fields"),
    "terabytes of text.vpc": (forged(CELLS, fields=(Field("a", "U65536", 4096),)), "--max-bytes"),
    "a newline in a comment.vpc": (forged(CELLS, metadata=packed(b'{"comments":["comment\\nx"]}\n')), "metadata"),
    "nested metadata.vpc": (forged(CELLS, metadata=packed(b"[" * MILLION + b"\n")), "metadata"),
    "millions of empty lists.vpc": (forged(CELLS, metadata=packed(b"[" + b"[]," * 20 * MILLION + b"0]\n")), "metadata"),
    "a type that is an expression.vpc": (
        forged(CELLS, metadata=packed(b'{"values":{"a":{"array":[",u2",[0],0]}}}\n')),
        "a value's type",
    ),
    "a count that is true.vpc": (forged(CELLS, metadata=packed(b'{"elements":[["face",true,[]]]}\n')), "metadata"),
    "4 billion vertices.ply": (ply(BINARY, "element vertex 4000000000"), "4,000,000,000"),
    "4 billion lines.ply": (ply("ascii", "element vertex 4000000000"), "4,000,000,000"),
    "4 billion faces.ply": (ply(BINARY, "element vertex 1", "element face 4000000000", FACES), "4,000,000,000"),
    "a face with 4 billion corners.ply": (ply(BINARY, "element vertex 0", "element face 1", FACES), "face"),
    "a negative count.ply": (ply(BINARY, "element vertex -1"), "not valid"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the caps need Linux")
    folder = tmp_path_factory.mktemp("hostile")
    (folder / "valid.vpc").write_bytes(small_file("cells"))
    for name, (data, _) in HOSTILE.items():
        (folder / name).write_bytes(data)
    command = [sys.executable, "-c", CAPPED, "valid.vpc", *HOSTILE]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), f"after {result.stdout.count(chr(10))} files"
    assert len(list(folder.iterdir())) == 1 + len(HOSTILE), "nothing is written"
    return dict(zip(HOSTILE, map(json.loads, result.stdout.splitlines())))


@pytest.mark.parametrize("name", HOSTILE)
def test_it_is_refused_in_one_line(outcomes, name):
    status, said = outcomes[name]
    assert status == 1 and said.startswith(f"pccodec: {name}: ") and said.count("\n") == 1
    assert HOSTILE[name][1] in said.removeprefix(f"pccodec: {name}: ")


@pytest.mark.filterwarnings("error")
def test_steps_that_overflow_give_the_largest_finite_points():
    data = forged(GridTile(grid=Grid((1.7e308,) * 3)), geometry=b"\x01" * 24, version=1)
    assert (pccodec.decode(data).xyz == np.finfo(np.float32).max).all()


def test_metadata_that_could_not_be_read_back_is_not_written():
    with pytest.raises(pccodec.InputError, match="comments"):
        pack_metadata(Metadata(("comment " + "a" * 9 * MILLION,)))


@pytest.mark.parametrize(
    ("name", "suffix", "old", "new"),
    [
        ("original-stations-ptx", "ptx", b'[0,"2"]', b'"two"'),
        ("original-stations-ptx", "ptx", b'{"between"', b'{"head":[],"between"'),
        ("metadata-e57-spherical", "e57", b'["string","pye57', b'["strong","pye57'),
    ],
)
def test_a_writer_refuses_a_forged_record_of_the_original(name, suffix, old, new, tmp_path):
    cloud = pccodec.decode(VERSION_3 / f"valid/{name}.vpc")
    e57, (format, parts) = cloud.metadata.e57, cloud.metadata.verbatim
    e57, parts = (tuple(blob.replace(old, new) for blob in blobs) for blobs in (e57, parts))
    cloud.metadata = replace(cloud.metadata, e57=e57, verbatim=Verbatim(format, parts))
    with pytest.raises(pccodec.InputError):
        pccodec.write(tmp_path / f"a.{suffix}", cloud)


def test_a_name_that_is_not_utf_8_is_refused_by_npz(tmp_path):
    with pytest.raises(pccodec.InputError, match="UTF-8"):
        pccodec.write(tmp_path / "a.npz", pccodec.PointCloud(np.eye(3), metadata=Metadata(values={"\udc80": 1})))


def test_only_a_full_verify_sees_through_valid_checksums():
    data, _ = HOSTILE["a billion latents.vpc"]
    pccodec.verify(data, quick=True)
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.verify(data)


def test_the_limit_on_size_can_be_moved():
    data = forged(CELLS)
    assert len(pccodec.decode(data, max_bytes=1200)) == 100
    with pytest.raises(pccodec.UnsupportedError, match="`max_bytes`"):
        pccodec.decode(data, max_bytes=1199)
