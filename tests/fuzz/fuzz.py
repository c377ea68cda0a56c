"""Fuzz .vpc files of every kind, bags and PLY. Anything but a cloud or a PccodecError is a fault, warnings included.

    pip install atheris
    python tests/fuzz/fuzz.py CORPUS_FOLDER -max_total_time=120

An empty folder is seeded, mostly from the conformance files. An input's first byte picks one of TARGETS, which gets the
rest and puts valid checksums around it. FUZZ_TARGETS=part,frame keeps to those.
To repeat a fault, give the `crash-...` file that libFuzzer saved in place of the folder.
"""

import io
import lzma
import os
import struct
import sys
import warnings
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import numpy as np

# Compiled code would otherwise overrun an array unseen. The tests use these settings too, so that they compile once.
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
sys.path.insert(0, str(Path(__file__).parents[1]))

PACKAGE = Path(find_spec("pccodec").origin).parent
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
# numba cannot compile instrumented bytecode.
COMPILED = [name for name, path in MODULES.items() if b"compiling import" in path.read_bytes()]

with atheris.instrument_imports(include=["pccodec"], exclude=COMPILED):
    # The package imports most of itself lazily, which would be too late to instrument it.
    for name in sorted(MODULES):
        if not {"__init__", "__main__", "cli", "kernels", "show", "training"} & set(name.split(".")):
            import_module(name)
    from support import bags, forged_archives, forged_recordings
    from support.clouds import coloured
    from support.conformance import CONFORMANCE, SMALL, VERSION_1, VERSION_2, VERSION_3
    from support.folders import catalogue_of, with_catalogue
    from support.small_files import with_checksum, without_checksum

    import pccodec
    from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
    from pccodec.cloud.metadata_outline import LZMA
    from pccodec.format.file import EncodedFile, open_vpc
    from pccodec.format.members import CLOUD, POOL
    from pccodec.format.segments import Label
    from pccodec.io import open_stream, write_chunks

MAX_BYTES = 1 << 18  # larger clouds are valid, only slow
LIMITS = ["-timeout=120", "-rss_limit_mb=3000", "-max_len=20000"]  # an input may have to wait for numba's compiler
BAGS = "frames/bag-[fmpr][ocar]*"  # the small ones
LABEL = struct.Struct(">BHIIq")  # without its size
SCRATCH = TemporaryDirectory()


def conformance_files(pattern, version=None):
    paths = version.glob(f"{pattern}.vpc") if version else CONFORMANCE.glob(f"v*/{pattern}.vpc")
    return [path.read_bytes() for path in sorted(paths)]


def picked(places, data):
    """The first two bytes of `data` pick a place in a valid file, and the rest are what to put there."""
    return *places[int.from_bytes(data[:2]) % len(places)][:-1], data[2:]


def seeds_of(places):
    return [number.to_bytes(2) + place[-1] for number, place in enumerate(places)]


def as_ply(cloud, ascii):
    file = io.BytesIO()
    write_chunks(file, ".ply", cloud[:0], len(cloud), [cloud], ascii=ascii)
    return file.getvalue()


def is_segmented(data):
    return data[2:] >= b"\x80"


def unsealed(data):
    return data if is_segmented(data) else without_checksum(data)


def sealed(body):
    """With a true checksum of a compact file, or of a segmented one's head."""
    if not is_segmented(body):
        return with_checksum(body)
    end = int.from_bytes(body[3:7])
    return body[:end] + zlib.crc32(body[:end]).to_bytes(4) + body[end + 4 :]


def bodies(archives):
    return [unsealed(path.read_bytes()) for path in SMALL if ("archive" in path.name) == archives]


def vpc(body):
    ways = {0: {"bpp": 0.5}, 1: {"box": [-1, -1, 637_000, 9e6]}, 2: {"resolution": 9}, 3: {"fields": []}}
    check_cloud(sealed(body), **ways.get(len(body) % 8, {}))


def check_cloud(data, **options):
    points = pccodec.info(data)["points"]
    cloud = pccodec.decode(data, max_bytes=MAX_BYTES, **options)
    assert len(cloud) <= points if options else len(cloud) == points
    as_ply(cloud, ascii=False)


def contents_of(path):
    """Without the checksums of decoded values, which would keep changed ones from all that follows their tile."""
    header, parts = open_vpc(path).read_whole().contents()
    return replace(header, tiles=tuple(replace(tile, checksums=()) for tile in header.tiles)), parts


@cache
def tile_parts():
    """From version 2, each cloud's geometry and a few of its other parts."""
    files = [contents_of(x) for x in SMALL if not x.is_relative_to(VERSION_1) and "archive" not in x.name]
    places = [(header, parts, [at for at, part in enumerate(parts) if at and part]) for header, parts in files]
    return [(x, parts, at, parts[at]) for x, parts, own in places for at in own[: 3 if len(own) < 10 else 20]]


def part(data):
    """Unlike in a whole file, it may change its length and leave the head valid."""
    header, parts, at, own = picked(tile_parts(), data)
    check_cloud(EncodedFile.of(header, [*parts[:at], own, *parts[at + 1 :]]).to_bytes())


@cache
def plain_metadata():
    """With the suffix of the format that it came from."""
    found = []
    for path in (x for x in SMALL if x.name.startswith(("original-", "metadata-"))):
        header, (packed, *parts) = contents_of(path)
        origins = {"e57": "e57", "arrow": "parquet", "long": "csv", "las": "las", "npz": "npz", "pcd": "pcd"}
        words = path.stem.split("-")
        suffix = words[-1] if words[0] == "original" else origins.get(words[1], "ply")
        found.append((header, parts, suffix, packed and lzma.decompress(packed, lzma.FORMAT_RAW, filters=[LZMA])))
    return found


def metadata(data):
    """Its JSON and blobs, which compression would hide, and the writer that uses them."""
    header, parts, suffix, plain = picked(plain_metadata(), data)
    packed = lzma.compress(plain, lzma.FORMAT_RAW, filters=[{**LZMA, "preset": 0, "dict_size": 1 << 16}])
    pccodec.info(file := EncodedFile.of(header, [packed, *parts]).to_bytes())
    pccodec.write(Path(SCRATCH.name, f"written.{suffix}"), pccodec.decode(file, max_bytes=MAX_BYTES))


def archive(body):
    check_archive(sealed(body))


def check_archive(data):
    clouds = pccodec.info(data, names=True).get("clouds")
    pccodec.verify(data, max_bytes=4 * MAX_BYTES)
    if clouds:
        opened = pccodec.Archive(data, max_bytes=MAX_BYTES)
        assert len(list(opened)) == clouds and len(pccodec.decode(opened.extract(-1))) == len(opened[-1])
        with TemporaryDirectory() as folder:
            pccodec.Archive(data, max_bytes=4 * MAX_BYTES).restore(Path(folder, "out"))
            assert [path.name for path in Path(folder).iterdir()] == ["out"]


def folder_archive():
    return conformance_files("valid/archive-folder-max-error", VERSION_2)[0]


def catalogue(text):
    """Its JSON, which compression would hide."""
    check_archive(with_catalogue(folder_archive(), text))


def catalogue_seeds():
    text = catalogue_of(folder_archive())
    more = (b'"groups":[[0,2]]', b'"ascii":[0]', b'"columns":["y","x","z"]', b'"checksums":[1,2]')
    return [text, *(text[:-1] + b"," + key + b"}" for key in more)]


def member_archives():
    return [*conformance_files("valid/archive-[fnp]*", VERSION_3), *conformance_files("frames/archive-gr*", VERSION_3)]


def recoded(label, payload, change):
    """Changes the .vpc file in a member's payload, if it has one."""
    description, line_feed, body = payload.partition(b"\n")
    return description + line_feed + change(body) if label.kind in (CLOUD, POOL) else payload


@cache
def member_segments():
    files = [(file, forged_archives.members_of(file)) for file in member_archives()]
    return [
        (file, own, at, LABEL.pack(*label[:-1]) + recoded(label, payload, unsealed))
        for file, own in files
        if len(own) < 15
        for at, (label, payload) in enumerate(own)
    ]


def member(data):
    """A label and its payload, in an archive whose contents agree."""
    file, own, at, data = picked(member_segments(), data)
    label = Label(*LABEL.unpack_from(data.ljust(LABEL.size, b"\0")))
    segment = label, recoded(label, data[LABEL.size :], sealed)
    check_archive(forged_archives.with_members(file, [*own[:at], segment, *own[at + 1 :]]))


@cache
def member_contents():
    files = [*member_archives(), *conformance_files("valid/archive-bounds", VERSION_3)]
    return [(file, forged_archives.contents_of(file)) for file in files]


def contents(data):
    file = forged_archives.with_contents(*picked(member_contents(), data))
    with suppress(pccodec.PccodecError):
        pccodec.decode(file, box=[2, 2, 3, 3], max_bytes=MAX_BYTES)
    check_archive(file)


def damaged_archive(data):
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=UserWarning):
        opened = pccodec.Archive(data, max_bytes=4 * MAX_BYTES, salvage=True)
        opened.restore(Path(folder, "out"))
        assert {path.name for path in Path(folder).iterdir()} <= {"out"}


@cache
def packet_parts():
    streams = [conformance_files("frames/packet-message-*", version) for version in (VERSION_2, VERSION_3)]
    return [
        (packets[: n + 1], *own)
        for packets in streams
        for n, x in enumerate(packets)
        for own in enumerate(forged_recordings.packet_parts(x))
    ]


def packet(data):
    (*earlier, last), at, own = picked(packet_parts(), data)
    receiver, parts = pccodec.StreamDecoder(max_bytes=MAX_BYTES), [*forged_recordings.packet_parts(last)]
    for each in earlier:
        receiver.decode(each)
    parts[at] = own
    receiver.decode_message(forged_recordings.with_parts(last, *parts))


def packet_head(body):
    pccodec.StreamDecoder(max_bytes=MAX_BYTES).decode(with_checksum(body))


@cache
def segments(pattern):
    files = conformance_files(pattern)
    return [(x, at, own) for x in files for at, (_, own) in enumerate(forged_recordings.segments_of(x))]


def frame(data):
    """Those after it start from the memory that it leaves."""
    file = forged_recordings.with_payload(*picked(segments("frames/recorder*"), data))
    pccodec.verify(file, max_bytes=4 * MAX_BYTES)


def recorded_bag(data):
    file = forged_recordings.with_payload(*picked(segments(BAGS), data))
    forged_recordings.use_recording(file, 4 * MAX_BYTES)


@cache
def paged_recording():
    return conformance_files("frames/bag-pages", VERSION_3)[0]


def recording(data):
    """Its head, labels and index."""
    file = forged_recordings.with_checksums(data, paged_recording())
    with suppress(pccodec.PccodecError):
        forged_recordings.salvage_recording(file[: len(data)], 4 * MAX_BYTES)
    forged_recordings.use_recording(file, 4 * MAX_BYTES)


def damaged_recording(data):
    forged_recordings.salvage_recording(data, 4 * MAX_BYTES)


def bag(data):
    """A bag that is accepted must be in its recording."""
    path = Path(SCRATCH.name, "a.bag" if data.startswith(b"#") else "a.mcap")
    path.write_bytes(data)
    recorded = pccodec.encode(path, fast=True)
    try:
        pccodec.verify(recorded, against=path)
    except pccodec.PccodecError as error:
        raise AssertionError(error) from error


def bag_seeds():
    with TemporaryDirectory() as folder:
        small, plain = forged_recordings.small_traffic, {"compression": "NONE", "enable_crcs": False}
        paths = bags.write_mcap(f"{folder}/a.mcap", small(), **plain), bags.write_ros1(f"{folder}/a.bag", small(1))
        return [path.read_bytes() for path in paths]


def ply(data):
    path = Path(SCRATCH.name, "a.ply")
    path.write_bytes(data)
    cloud = pccodec.read(path) if len(data) % 2 else open_stream(io.BytesIO(data)).read()
    unpack_metadata(pack_metadata(cloud.metadata))
    as_ply(cloud, ascii=len(data) % 3 == 0)


def ply_seeds():
    mesh = pccodec.decode(VERSION_2 / "valid/lossless.vpc")
    lists = pccodec.PointCloud(np.eye(3, dtype="i8"), {"pair": np.eye(3, 2, dtype="i2"), "ok": np.ones(3, bool)})
    clouds = [coloured(4), pccodec.PointCloud(mesh.xyz[:6], metadata=mesh.metadata), lists]
    return [as_ply(cloud, ascii) + end for cloud in clouds for ascii in (False, True) for end in (b"", b"\n")]


TARGETS = {
    vpc: lambda: bodies(archives=False),
    part: lambda: seeds_of(tile_parts()),
    metadata: lambda: seeds_of(plain_metadata()),
    archive: lambda: bodies(archives=True),
    catalogue: catalogue_seeds,
    member: lambda: seeds_of(member_segments()),
    contents: lambda: seeds_of(member_contents()),
    damaged_archive: lambda: [*member_archives(), *conformance_files("damaged/archive-*", VERSION_3)],
    packet: lambda: seeds_of(packet_parts()),
    packet_head: lambda: map(without_checksum, conformance_files("frames/packet*-0")),
    frame: lambda: seeds_of(segments("frames/recorder*")),
    recorded_bag: lambda: seeds_of(segments(BAGS)),
    recording: lambda: [paged_recording()],
    damaged_recording: lambda: conformance_files(BAGS),
    bag: bag_seeds,
    ply: ply_seeds,
}


def main():
    corpus, wanted = Path(sys.argv[1]), os.environ.get("FUZZ_TARGETS")
    targets = [target for target in TARGETS if not wanted or target.__name__ in wanted.split(",")]
    if not corpus.is_file() and not any(corpus.glob("*")):
        corpus.mkdir(exist_ok=True)
        for first, target in enumerate(targets):
            for number, seed in enumerate(TARGETS[target]()):
                (corpus / f"{target.__name__}-{number}").write_bytes(bytes([first]) + seed)

    def attempt(data):
        with warnings.catch_warnings(action="error"), suppress(pccodec.PccodecError):
            targets[sum(data[:1]) % len(targets)](data[1:])

    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
