"""Fuzz .vpc files, archives or PLY files. Anything but a cloud or a PccodecError is a fault, warnings included.

    pip install atheris
    python tests/fuzz/fuzz.py {vpc,archive,catalogue,ply} CORPUS_FOLDER -max_total_time=120

An empty folder is seeded. A `vpc` or `archive` input is a compact file less its checksum, which is added so that
decoding is reached. A `catalogue` input is the JSON in a folder's archive, which compression would hide.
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
    from support.clouds import blob, coloured
    from support.conformance import SMALL
    from support.folders import catalogue_of, small_folder_archive, with_catalogue
    from support.small_files import KINDS, small_file, with_checksum

    import pccodec
    from pccodec.io import read_ply_stream, write_chunks
    from pccodec.metadata_bytes import pack_metadata, unpack_metadata

MAX_BYTES = 1 << 16  # larger clouds are valid, only slow
LIMITS = ["-timeout=30", "-rss_limit_mb=2500", "-max_len=2048"]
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

    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
