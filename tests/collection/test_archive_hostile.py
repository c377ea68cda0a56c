"""Damaged archives, and forged ones with valid checksums. Also the specification's example."""

import json
import re
import zlib
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from support import ROOT
from support.conformance import VERSION_2
from support.folders import catalogue_of, small_folder_archive, with_catalogue
from support.small_files import with_checksum

import pccodec
from pccodec import Archive, CorruptStreamError, InputError, PccodecError, PointCloud, UnsupportedError
from pccodec.cli import run
from pccodec.format import envelope
from pccodec.format.archive import ArchiveHead, Packed
from pccodec.format.blocks import Block, Cut, Shared, block_bytes
from pccodec.format.file import CodedTile, EncodedFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.modes import CellsTile
from pccodec.format.names import pack_names
from pccodec.format.opening import open_either

HOSTILE = ["../../x", "a/../../x", "/tmp/x", "a//b", "", ".", "a/", "a/..", "a\0", "x" * 4097]
NOT_PLAIN = ["..\\x", "C:x", "a/.. /x", "a\x1b[2J", "x" * 1025]
USUAL = Shared(usual_points=2048, cuts=(Cut(0, 0), Cut(1, 20)), all_usual=True)


def seal_archive(shared, names, blocks):
    points = sum(cloud.points for block in blocks for cloud in block.clouds)
    head = ArchiveHead(shared, points, tuple(len(block.clouds) for block in blocks))
    return b"".join(Packed(head, names, [block_bytes(shared, block) for block in blocks]).pieces())


def small_archive():
    xyz = np.arange(15, dtype="f4").reshape(5, 3)
    return pccodec.encode_archive({"a": PointCloud(xyz, {"red": np.arange(5, dtype="u1")}), "b": xyz[:2]})


def released_folder():
    return (VERSION_2 / "valid/archive-folder-max-error.vpc").read_bytes()


def shape_archive():
    return seal_archive(USUAL, b"", [Block([USUAL.usual(cut) for cut in (*USUAL.cuts, Cut(0, 0))], b"\x80")])


def with_names(text, count):
    cloud = open_vpc(pccodec.encode(np.eye(3))).read_whole()
    return seal_archive(
        Shared(cloud.header), zlib.compress(text.replace(b"\n", b"\0"), 9, -15), [Block([cloud] * count, b"")]
    )


def flips(data):
    return (data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for at in range(len(data)) for bit in range(8))


def segmented(make):
    """The same archive of blocks, with a checksum for each part."""
    with patch.object(envelope, "SEGMENTED_FROM", 1):
        data = with_catalogue(own := make(), catalogue_of(own)) if make is released_folder else make()
    assert open_either(data).opened.segmented
    return data


@pytest.mark.parametrize("make", [small_archive, shape_archive, partial(segmented, shape_archive)])
def test_every_truncation_and_bit_flip_is_refused(make):
    data = make()
    assert len(list(Archive(data))) > 1
    for damaged in [*(data[:size] for size in range(len(data))), data + b"\0", *flips(data)]:
        for read in pccodec.verify, lambda data: list(Archive(data)):
            with pytest.raises((CorruptStreamError, UnsupportedError)):
                read(damaged)


@pytest.mark.parametrize("make", [small_folder_archive, released_folder, partial(segmented, released_folder)])
def test_no_damaged_byte_of_a_folders_archive_is_restored(tmp_path, make):
    data = make()
    for damaged in [*(data[:size] for size in range(len(data))), *islice(flips(data), 0, None, 7)]:
        with pytest.raises((CorruptStreamError, UnsupportedError)):
            Archive(damaged).restore(tmp_path / "out")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "forged",
    [
        {"files": [["../b.xyz", 20, False], ["a.md", 4, False]], "clouds": []},
        {"files": [["b.xyz", 25, False], ["a.md", -1, False]]},
        {"files": [["b.xyz", 20, False], ["b.xyz", 4, False]]},
        {"files": [["b.xyz", 20, False], ["a.npy", 4, False]]},
        {"files": [["b.xyz", 20, False]]},
        {"files": 3},
        {"folders": ["/tmp/x"]},
        {"folders": ["a.npy/x"]},
        {"clouds": [[2, "b.xyz", 2]]},
        {"clouds": [[1, "absent", 2]]},
        {"clouds": [[1, "b.xyz", 3]]},
        {"checksums": [1]},
        {"ascii": [0.5]},
        {"groups": [[0, 3]]},
    ],
    ids=str,
)
def test_a_forged_catalogue_restores_nothing(forged, tmp_path):
    data = released_folder()
    stated = json.loads(catalogue_of(data))
    assert with_catalogue(data, catalogue_of(data)) == data and stated["files"][0] == ["b.xyz", 20, False]
    with pytest.raises(PccodecError):
        Archive(with_catalogue(data, json.dumps(stated | forged).encode())).restore(tmp_path / "deep/out")
    assert not [*tmp_path.iterdir()]


def test_stored_files_count_towards_the_limit(tmp_path):
    (tmp_path / "zeros.dat").write_bytes(bytes(9 << 20))
    data = pccodec.encode_archive(tmp_path)
    assert Archive(data).files["zeros.dat"] == bytes(9 << 20)
    for read in partial(pccodec.verify, data), lambda **limit: Archive(data, **limit).files["zeros.dat"]:
        with pytest.raises(UnsupportedError, match="`max_bytes`"):
            read(max_bytes=1 << 20)


@pytest.mark.parametrize("make", [shape_archive, released_folder])
def test_a_flip_under_a_valid_checksum_raises_only_our_errors(make):
    data, refused = make(), 0
    for body in flips(data[: -2 if len(data) < 256 else -4]):
        try:
            pccodec.verify(with_checksum(body), quick=True, max_bytes=1 << 20)
        except PccodecError:
            refused += 1
    assert refused > 20


def test_intact_clouds_outlive_a_damaged_one(tmp_path):
    clouds = np.random.default_rng(0).normal(size=(3, 2000, 3))
    data = bytearray(pccodec.encode_archive(clouds))
    data[-1000] ^= 1
    assert np.array_equal(Archive(data)[0].xyz, clouds[0])
    with pytest.raises(CorruptStreamError, match="checksum"):
        Archive(data)[2]
    (tmp_path / "set.vpc").write_bytes(data)
    assert run(["decode", str(tmp_path / "set.vpc")]) == 1 and not (tmp_path / "set").exists()


@pytest.mark.parametrize("name", HOSTILE, ids=lambda name: name[:20])
def test_hostile_names_are_neither_written_nor_read(name, tmp_path, capsys):
    with pytest.raises(InputError, match="name"):
        pccodec.encode_archive({name: np.eye(3)})
    path = tmp_path / "set.vpc"
    path.write_bytes(with_names(f"fine\n{name}\n".encode(), 2))
    assert run(["decode", str(path), "-o", str(tmp_path / "deep/er/out")]) == 1
    message = capsys.readouterr().err
    assert message.startswith(f"pccodec: {path}: the archive's names are invalid") and message.count("\n") == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_names_that_a_caller_makes_up_must_be_plain(name):
    with pytest.raises(InputError, match="name"):
        pccodec.encode_archive({name: np.eye(3)})


@pytest.mark.parametrize("text", [b"a\na\n", b"a\n", b"a\nb\nc\n", b"a\nb\nc", b"a\n" + b"b" * 10**6], ids=len)
def test_names_must_be_one_for_each_cloud(text):
    assert Archive(with_names(b"a\nb\n", 2)).names == ["a", "b"]
    with pytest.raises(CorruptStreamError, match="names are invalid"):
        Archive(with_names(text, 2))


@pytest.mark.parametrize("names", [("a", "a.ply"), ("a.ply", "a.ply/b.ply")])
def test_names_that_need_one_path_are_not_restored(names, tmp_path, capsys):
    (tmp_path / "set.vpc").write_bytes(pccodec.encode_archive(dict.fromkeys(names, np.eye(3))))
    assert run(["decode", str(tmp_path / "set.vpc"), "-f"]) == 1
    assert "two of its files" in capsys.readouterr().err and not (tmp_path / "set").exists()


def test_a_name_too_long_for_the_file_system_is_one_line(tmp_path, capsys):
    (tmp_path / "set.vpc").write_bytes(pccodec.encode_archive({"x" * 300: np.eye(3)}))
    assert run(["decode", str(tmp_path / "set.vpc"), "-o", str(tmp_path)]) == 1
    assert capsys.readouterr().err.count("\n") == 1


def test_claims_are_limited_over_the_whole_archive():
    shared = USUAL._replace(cuts=(Cut(),))
    crowd = seal_archive(shared, b"", [Block([shared.usual(Cut())] * 64, b"")] * 4)
    pccodec.verify(crowd, quick=True)
    with pytest.raises(UnsupportedError, match="256 clouds claim more"):
        pccodec.verify(crowd, max_bytes=1 << 20)
    large = EncodedFile(Header(), b"", [CodedTile(CellsTile(1 << 20))] * 4)
    with pytest.raises(UnsupportedError, match="`max_bytes`"):
        pccodec.verify(seal_archive(Shared(), b"", [Block([large] * 64, b"")]))


def test_a_lossy_cloud_cannot_hide_in_a_lossless_archive():
    cloud = open_vpc(pccodec.encode(np.eye(3), max_error=0.1)).read_whole()
    with pytest.raises(CorruptStreamError, match="promise"):
        seal_archive(Shared(replace(cloud.header, promise="lossless")), pack_names(["a"]), [Block([cloud], b"")])


def test_the_specifications_example_is_what_is_written():
    text = (ROOT / "formats/archive.md").read_text()
    bits = "".join(re.findall(r"^\| `([01 ]+)` \|", text.partition("## Example")[2], re.M)).replace(" ", "")
    assert int(bits, 2).to_bytes(len(bits) // 8) == shape_archive()
