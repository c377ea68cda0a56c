"""Fuzz .vpc files of every kind, bags and PLY. Anything but a cloud or a PccodecError is a fault, warnings included.

    pip install atheris
    python tests/fuzz/fuzz.py CORPUS_FOLDER -max_total_time=120

An empty folder is seeded, mostly from the conformance files. An input's first byte picks one of TARGETS, which gets the
rest and puts valid checksums around it. FUZZ_TARGETS=part,frame keeps to those.
To repeat a fault, give the `crash-...` file that libFuzzer saved in place of the folder.
"""

import io
import os
import sys
import warnings
from contextlib import suppress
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
    from support import bags, forged_recordings
    from support.clouds import coloured
    from support.conformance import SMALL, VERSION_2
    from support.folders import catalogue_of, with_catalogue
    from support.small_files import with_checksum, without_checksum

    import pccodec
    from pccodec.cloud.metadata_bytes import pack_metadata, unpack_metadata
    from pccodec.format.file import EncodedFile, open_vpc
    from pccodec.io import open_stream, write_chunks

MAX_BYTES = 1 << 18  # larger clouds are valid, only slow
LIMITS = ["-timeout=120", "-rss_limit_mb=3000", "-max_len=20000"]  # an input may have to wait for numba's compiler
SCRATCH = TemporaryDirectory()


def conformance_files(pattern):
    return [path.read_bytes() for path in sorted(VERSION_2.glob(f"{pattern}.vpc"))]


def picked(places, data):
    """The first two bytes of `data` pick a place in a valid file, and the rest are what to put there."""
    return *places[int.from_bytes(data[:2]) % len(places)][:-1], data[2:]


def seeds_of(places):
    return [number.to_bytes(2) + place[-1] for number, place in enumerate(places)]


def as_ply(cloud, ascii):
    file = io.BytesIO()
    write_chunks(file, ".ply", cloud[:0], len(cloud), [cloud], ascii=ascii)
    return file.getvalue()


def bodies(archives):
    return [without_checksum(path.read_bytes()) for path in SMALL if ("archive" in path.name) == archives]


def vpc(body):
    check_cloud(with_checksum(body), preview=None if len(body) % 5 else 0.5)


def check_cloud(data, preview=None):
    points = pccodec.info(data)["points"]
    cloud = pccodec.decode(data, max_bytes=MAX_BYTES, bpp=preview)
    assert len(cloud) <= points if preview else len(cloud) == points
    as_ply(cloud, ascii=False)


@cache
def tile_parts():
    """Each version 2 cloud's geometry, and a few of its other parts."""
    paths = [path for path in SMALL if path.is_relative_to(VERSION_2) and "archive" not in path.name]
    files = [open_vpc(path).read_whole().contents() for path in paths]
    places = [(header, parts, [at for at, part in enumerate(parts) if part]) for header, parts in files]
    return [(x, parts, at, parts[at]) for x, parts, own in places for at in own[: 3 if len(own) < 10 else 20]]


def part(data):
    """Unlike in a whole file, it may change its length and leave the head valid."""
    header, parts, at, own = picked(tile_parts(), data)
    check_cloud(EncodedFile.of(header, [*parts[:at], own, *parts[at + 1 :]]).to_bytes())


def archive(body):
    check_archive(with_checksum(body))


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
    return conformance_files("valid/archive-folder-max-error")[0]


def catalogue(text):
    """Its JSON, which compression would hide."""
    check_archive(with_catalogue(folder_archive(), text))


def catalogue_seeds():
    text = catalogue_of(folder_archive())
    more = (b'"groups":[[0,2]]', b'"ascii":[0]', b'"columns":["y","x","z"]', b'"checksums":[1,2]')
    return [text, *(text[:-1] + b"," + key + b"}" for key in more)]


@cache
def packet_parts():
    packets = conformance_files("frames/packet-message-*")
    return [
        (packets[: n + 1], *own) for n, x in enumerate(packets) for own in enumerate(forged_recordings.packet_parts(x))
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
    file = forged_recordings.with_payload(*picked(segments("frames/bag-[fmr][oc]*"), data))
    forged_recordings.use_recording(file, 4 * MAX_BYTES)


@cache
def new_segments():
    files = [forged_recordings.paged_recording(), forged_recordings.small_recording("folder")]
    return [(x, at, own) for x in files for at, (_, own) in enumerate(forged_recordings.segments_of(x))]


def block(data):
    forged_recordings.use_recording(forged_recordings.with_payload(*picked(new_segments(), data)), 4 * MAX_BYTES)


def recording(data):
    """Its head, labels and index."""
    file = forged_recordings.with_checksums(data, forged_recordings.paged_recording())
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
    archive: lambda: bodies(archives=True),
    catalogue: catalogue_seeds,
    packet: lambda: seeds_of(packet_parts()),
    packet_head: lambda: map(without_checksum, conformance_files("frames/packet*-0")),
    frame: lambda: seeds_of(segments("frames/recorder*")),
    recorded_bag: lambda: seeds_of(segments("frames/bag-[fmr][oc]*")),
    block: lambda: seeds_of(new_segments()),
    recording: lambda: [forged_recordings.paged_recording()],
    damaged_recording: lambda: [forged_recordings.paged_recording(), *conformance_files("frames/bag-[fr]o*")],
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
