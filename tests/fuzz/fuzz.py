"""Fuzz .vpc files of every kind, bags or PLY. Anything but a cloud or a PccodecError is a fault, warnings included.

    pip install atheris
    python tests/fuzz/fuzz.py {vpc,archive,catalogue,packet,recording,bag,ply} CORPUS_FOLDER -max_total_time=120

An empty folder is seeded. A `vpc` or `archive` input is a compact file less its checksum, which is added so that
decoding is reached. A `catalogue` input is the JSON in a folder's archive, which compression would hide.
The first byte of a `packet` or `recording` input picks a part of a valid one, and the rest replaces it.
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

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")  # compiled code would otherwise overrun an array unseen
sys.path.insert(0, str(Path(__file__).parents[1]))

PACKAGE = Path(find_spec("pccodec").origin).parent
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
# numba cannot compile instrumented bytecode.
COMPILED = [name for name, path in MODULES.items() if b"compiling import" in path.read_bytes()]

with atheris.instrument_imports(include=["pccodec"], exclude=COMPILED):
    # The package imports most of itself lazily, which would be too late to instrument it.
    for name in sorted(MODULES):
        if not {"__init__", "__main__", "cli", "show", "training"} & set(name.split(".")):
            import_module(name)
    from support import bags, forged_recordings
    from support.clouds import blob, coloured
    from support.conformance import SMALL
    from support.folders import catalogue_of, small_folder_archive, with_catalogue
    from support.recordings import drive
    from support.small_files import KINDS, small_file, with_checksum

    import pccodec
    from pccodec.io import read_ply_stream, write_chunks
    from pccodec.metadata_bytes import pack_metadata, unpack_metadata

MAX_BYTES = 1 << 16  # larger clouds are valid, only slow
LIMITS = ["-timeout=30", "-rss_limit_mb=2500"]
LONGEST = {"packet": 4096, "recording": 8192, "bag": 12288}  # inputs, in bytes
folder_archive = cache(small_folder_archive)


def as_ply(cloud, ascii):
    file = io.BytesIO()
    write_chunks(file, ".ply", cloud[:0], len(cloud), [cloud], ascii=ascii)
    return file.getvalue()


def without_checksum(data):
    return data[: -2 if len(data) < 256 else -4]


def conformance_seeds(archives):
    """Released versions, which the encoder may no longer write."""
    return [without_checksum(path.read_bytes()) for path in SMALL if ("archive" in path.name) == archives]


def vpc(body):
    data = with_checksum(body)
    points = pccodec.info(data)["points"]
    preview = None if len(body) % 5 else 0.5
    cloud = pccodec.decode(data, max_bytes=MAX_BYTES, bpp=preview)
    assert len(cloud) <= points if preview else len(cloud) == points
    as_ply(cloud, ascii=False)


def vpc_seeds():
    return [without_checksum(small_file(kind)) for kind in KINDS] + conformance_seeds(archives=False)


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


def archive_seeds():
    named = {"a/b.ply": coloured(40), "c": blob(100)}
    made = [
        (named, {}),
        (named, {"max_error": 0.1}),
        (named, {"bpp": 12}),
        ([blob(2048), blob(2048) / 2], {"bpp": 0.1}),
    ]
    fresh = [without_checksum(pccodec.encode_archive(clouds, **options)) for clouds, options in made]
    fresh += [without_checksum(folder_archive(**options)) for options in ({}, {"max_error": 0.1})]
    return fresh + conformance_seeds(archives=True)


def catalogue(text):
    check_archive(with_catalogue(folder_archive(max_error=0.1), text))


def catalogue_seeds():
    text = catalogue_of(folder_archive(max_error=0.1))
    more = (b'"groups":[[0,2]]', b'"ascii":[0]', b'"columns":["y","x","z"]', b'"checksums":[1,2]')
    return [text, *(text[:-1] + b"," + key + b"}" for key in more)]


@cache
def packets():
    """Pairs of a key frame and the frame that follows it."""
    messages = [bags.message_of(bags.records_of(cloud)) for cloud in drive(2, beams=8, columns=48)]
    senders = [pccodec.StreamEncoder(**options) for options in ({}, {"fast": True}, {"max_error": 0.05})]
    return [sender.encode_message(message) for sender in senders for message in messages]


def packet(data):
    number, place = divmod(sum(data[:1]) % (2 * len(packets())), 2)
    receiver, parts = pccodec.StreamDecoder(max_bytes=MAX_BYTES), [*forged_recordings.packet_parts(packets()[number])]
    if number % 2:
        receiver.decode(packets()[number - 1])
    parts[place] = data[1:]
    receiver.decode_message(forged_recordings.with_parts(packets()[number], *parts))


def packet_seeds():
    parts = (part for each in packets() for part in forged_recordings.packet_parts(each))
    return [bytes([place]) + part for place, part in enumerate(parts)]


@cache
def segments():
    files = map(forged_recordings.small_recording, ("mcap", "bag", "folder"))
    return [(x, place, own) for x in files for place, (_, own) in enumerate(forged_recordings.segments_of(x))]


def recording(data):
    file, place, _ = segments()[sum(data[:1]) % len(segments())]
    forged_recordings.use_recording(forged_recordings.with_payload(file, place, data[1:]), 4 * MAX_BYTES)


def recording_seeds():
    return [bytes([number]) + payload for number, (_, _, payload) in enumerate(segments())]


def bag(data):
    """A bag that is accepted must be in its recording."""
    path = Path(sys.argv[2]).with_suffix(".bag" if data.startswith(b"#") else ".mcap")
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
    path = Path(sys.argv[2]).with_suffix(".ply")  # files and pipes have readers of their own
    path.write_bytes(data)
    cloud = pccodec.read(path) if len(data) % 2 else read_ply_stream(io.BytesIO(data))
    unpack_metadata(pack_metadata(cloud.metadata))
    as_ply(cloud, ascii=len(data) % 3 == 0)


def ply_seeds():
    mesh = pccodec.decode(small_file("lossless"))
    lists = pccodec.PointCloud(np.eye(3, dtype="i8"), {"pair": np.eye(3, 2, dtype="i2"), "ok": np.ones(3, bool)})
    clouds = [coloured(4), pccodec.PointCloud(mesh.xyz[:6], metadata=mesh.metadata), lists]
    return [as_ply(cloud, ascii) + end for cloud in clouds for ascii in (False, True) for end in (b"", b"\n")]


def main():
    target, seeds = {
        "vpc": (vpc, vpc_seeds),
        "archive": (archive, archive_seeds),
        "catalogue": (catalogue, catalogue_seeds),
        "packet": (packet, packet_seeds),
        "recording": (recording, recording_seeds),
        "bag": (bag, bag_seeds),
        "ply": (ply, ply_seeds),
    }[sys.argv[1]]
    corpus = Path(sys.argv[2])
    if not corpus.is_file() and not any(corpus.glob("*")):
        corpus.mkdir(exist_ok=True)
        for number, seed in enumerate(seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)

    def attempt(data):
        with warnings.catch_warnings(action="error"), suppress(pccodec.PccodecError):
            target(data)

    atheris.Setup([sys.argv[0], *LIMITS, f"-max_len={LONGEST.get(sys.argv[1], 2048)}", *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
