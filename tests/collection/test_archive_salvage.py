"""A damaged archive gives back every file whose own bytes are intact, and a forged one only our errors."""

import binascii
import json
import random
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import zstandard
from support.clouds import blob, ellipsoids
from support.conformance import VERSION_2
from support.folders import catalogue_of, contents, put, small_folder_archive, with_catalogue
from support.recordings import drive

import pccodec
from pccodec import Archive, PccodecError
from pccodec.format import envelope
from pccodec.format.entries import FolderEntry
from pccodec.format.members import STORED, SYMLINK, Member, MemberPiece, MemberWriter, stored_piece
from pccodec.format.opening import open_either


@pytest.fixture
def archive(cli):
    """Its bytes, and where each member lies. One of its files is itself an archive."""
    for at in range(3):
        put(f"in/clouds/{at}.npy", blob(60, at))
    put("in/inner.vpc", pccodec.encode_archive({"stranger.ply": blob(200)}))
    put("in/notes.txt", "some words")
    put("in/void.txt", "")
    data = pccodec.encode_archive("in", fast=True)
    return data, {x.name: (x.segments[0].start, x.segments[-1].end) for x in open_either(data).members}


def zeroed(data, start, end):
    return data[:start] + b"\xa5" * (end - start) + data[end:]


def salvage(cli, data):
    Path("a.vpc").write_bytes(data)
    folder = f"out{len([*Path().iterdir()])}"
    return *cli(f"decode a.vpc --salvage -o {folder}/"), contents(folder)


def all_but(*names):
    return {name: data for name, data in contents("in").items() if name not in names}


@pytest.mark.parametrize("index", ["", "lost"])
def test_damage_costs_only_its_own_file(cli, archive, index):
    data, places = archive
    whole = zeroed(data, 0, 12)[:-10] if index else data
    for name in contents("in"):
        start, end = places[name]
        for damaged in (
            zeroed(whole, start, start + 9),
            zeroed(whole, end - 6, end),
            whole[: end - 6] + whole[end - 3 :],
        ):
            status, said, files = salvage(cli, damaged)
            assert (status, files) == (3, all_but(name))
            assert name in said.partition("lost: ")[2] or (index and "at byte" in said)


def test_a_flipped_bit_or_a_cut_end_costs_no_file(cli, archive):
    data = archive[0]
    assert salvage(cli, data)[::2] == (0, all_but())
    flips = (data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in [*range(8), *range(8, len(data), 311)])
    started_anew = data[: len(data) // 2] + data
    for damaged in data[:-3], data[:-10], data + b"\n", bytes(12) + data[12:], started_anew, *flips:
        assert salvage(cli, damaged)[::2] == (3, all_but())
    assert cli("decode a.vpc -o plain/")[0] == 1 and not Path("plain").exists()


def test_a_lost_frame_takes_only_the_rest_of_its_group_and_the_others_keep_their_numbers(cli):
    data = pccodec.encode_archive(drive(5), key_every=3, fast=True)
    start = open_either(data).members[1].segments[0].start
    status, said, files = salvage(cli, zeroed(data, start + 99, start + 109))
    assert status == 3 and "lost: cloud 1, cloud 2" in said and list(files) == ["0.ply", "3.ply", "4.ply"]
    with pytest.warns(UserWarning, match="lost: cloud 1"):
        assert len(Archive("a.vpc", salvage=True)) == 3


@pytest.mark.parametrize(
    ("part", "left"),
    [
        (1, ["0.ply", "b.xyz", "notes/a.md"]),
        (2, ["b.xyz", "notes/a.md"]),
        (4, ["a.npy"]),
        (5, ["a.npy"]),
    ],
    ids=["names", "block", "catalogue", "stored files"],
)
def test_a_released_archive_gives_what_its_intact_parts_hold(cli, part, left):
    compact = (VERSION_2 / "valid/archive-folder-max-error.vpc").read_bytes()
    with patch.object(envelope, "SEGMENTED_FROM", 1):
        data = with_catalogue(compact, catalogue_of(compact))
    start, size = open_either(data).opened.spans[part]
    status, said, files = salvage(cli, zeroed(data, start, start + size))
    assert status == 3 and "lost: " in said and list(files) == left
    assert len(salvage(cli, compact[:50] + bytes([compact[50] ^ 1]) + compact[51:])[2]) == 3


def test_a_pool_is_salvaged_without_the_index(cli):
    for at, xyz in enumerate(ellipsoids(2)):
        put(f"in/{at}.ply", pccodec.PointCloud(xyz))
    put("in/notes.txt", "some words")
    status, _, files = salvage(cli, pccodec.encode_archive("in", bpp=0.1)[:-20])
    assert status == 3 and files.keys() == contents("in").keys()


def forged(*members):
    pieces = []
    writer = MemberWriter(pieces.append, open_either(small_folder_archive()).head)
    for member in members:
        writer.add(member, [stored_piece(b"x", binascii.crc32(b"x")) if member.kind == STORED else MemberPiece(b"")])
    writer.finish()
    return b"".join(pieces)


def link(name, target):
    return Member(SYMLINK, name, FolderEntry("link", 0o777, 0, target))


@pytest.mark.parametrize(
    "members",
    [
        [Member(STORED, "../escaped")],
        [Member(STORED, "a"), Member(STORED, "a")],
        [link("up", ".."), Member(STORED, "up/escaped")],
        [link("up", ".."), link("up/escaped", "x")],
        [link("a", "\0")],
        [Member(STORED, 7)],
    ],
    ids=lambda members: " ".join(str(member.name) for member in members),
)
def test_forged_members_write_nothing(members, tmp_path):
    with pytest.raises(PccodecError):
        Archive(forged(*members)).restore(tmp_path / "out")
    assert not [*tmp_path.iterdir()] and Archive(forged(Member(STORED, "a"))).read("a") == b"x"


def mutated(data, chance):
    """With valid checksums: the same members, with other labels, descriptions or bytes."""
    file, pieces = open_either(data), []
    writer = MemberWriter(pieces.append, file.head)
    odd = [None, -1, 0, 1 << 70, 0.5, "", "a/", "\ud800", [], {}, [[]], True]
    for member in chance.choices(file.members, k=3) if chance.random() < 0.2 else file.members:
        piece = MemberPiece(file.body(member), member.amount, member.checksum)
        at = chance.randrange(len(piece.data) + 1)
        match chance.randrange(16):
            case 0:
                member = member._replace(kind=chance.randrange(15, 24))
            case 1:
                member = member._replace(flags=chance.randrange(128) << 9)
            case 2:
                member = member._replace(**{chance.choice(["name", "points", "columns"]): chance.choice(odd)})
            case 3:
                member = member._replace(entry=member.entry._replace(link=chance.choice(odd)))
            case 4:
                piece = piece._replace(amount=chance.choice([0, 1, 1 << 22, (1 << 32) - 1]))
            case 5:
                piece = piece._replace(data=piece.data[:at] + chance.randbytes(1) + piece.data[at + 1 :])
        writer.add(member, [piece] * chance.choice([1] * 15 + [2]))
    writer.finish()
    return b"".join(pieces)


def test_forged_and_damaged_archives_raise_only_our_errors(tmp_path, rounds=150):
    data, chance, restored = small_folder_archive(fast=True), random.Random(0), 0
    for round in range(rounds):
        forgery = mutated(data, chance)
        start = chance.randrange(len(forgery))
        damaged = zeroed(forgery, start, start + chance.randrange(40))
        uses = [
            lambda: json.dumps(pccodec.info(forgery, names=True)),  # noqa: B023
            lambda: pccodec.verify(forgery, max_bytes=1 << 24),  # noqa: B023
            lambda: Archive(forgery).within([0, 0, 9, 9]),  # noqa: B023
            lambda: Archive(damaged, salvage=True, max_bytes=1 << 24).restore(tmp_path / f"{round}/out"),  # noqa: B023
        ]
        for use in uses:
            with suppress(PccodecError), warnings.catch_warnings(action="ignore", category=UserWarning):
                use()
                restored += use is uses[-1]
    assert restored > rounds / 2 and {x.name for x in tmp_path.glob("*/*")} == {"out"}


def test_the_specification_is_enough_to_unpack_members(archive):
    data, found = archive[0], {}
    at = int.from_bytes(data[3:7]) + 4
    while (label := struct.unpack_from(">BHIIqI", data, at))[0] != 22:
        kind, track, checksum, amount, time, size = label
        description, _, piece = data[at + 27 : at + 27 + size].partition(b"\n")
        status = (path := Path("in", name := json.loads(description)[0])).stat()
        assert (track & 0o777, time) == (status.st_mode & 0o777, status.st_mtime_ns)
        if kind == 16:
            assert track >> 9 == 1 and np.array_equal(pccodec.decode(piece).xyz, np.load(path))
        if kind == 17:
            plain = piece and zstandard.decompress(bytes((byte - 1) % 256 for byte in piece))
            assert (plain, amount) == (path.read_bytes(), status.st_size)
        assert kind == 18 or checksum == binascii.crc32(path.read_bytes())
        found[name], at = description, at + 31 + size
    listed = zstandard.decompress(data[at + 27 : -12])
    assert int.from_bytes(data[-8:]) == at and found.keys() == {*contents("in"), "clouds"}
    assert listed[8 + int.from_bytes(listed[:8]) :].split(b"\n") == [b"[]", *found.values()]
