"""Fuzz .vpc files, archives or PLY files. Anything but a cloud or a PccodecError is a fault, warnings included.

    pip install atheris
    python tests/fuzz/fuzz.py {vpc,archive,ply} CORPUS_FOLDER -max_total_time=120

An empty folder is seeded. A `vpc` or `archive` input is a compact file less its checksum, which is added so that
decoding is reached. To repeat a fault, give the `crash-...` file that libFuzzer saved in place of the folder.
"""

import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
with atheris.instrument_imports(include=["pccodec"]):
    import pccodec.dataset
    from support.clouds import blob, coloured
    from support.small_files import KINDS, small_file, with_checksum

    import pccodec
    import pccodec.io.ply
    import pccodec.pipeline.truncation
    from pccodec.io import read_ply_stream, write_chunks
    from pccodec.metadata_bytes import pack_metadata, unpack_metadata

MAX_BYTES = 1 << 16  # larger clouds are valid, only slow
LIMITS = ["-timeout=30", "-rss_limit_mb=2500", "-max_len=2048"]


def as_ply(cloud, ascii):
    file = io.BytesIO()
    write_chunks(file, ".ply", cloud[:0], len(cloud), [cloud], ascii=ascii)
    return file.getvalue()


def without_checksum(data):
    return data[: -2 if len(data) < 256 else -4]


def vpc(body):
    data = with_checksum(body)
    points = pccodec.info(data)["points"]
    preview = None if len(body) % 5 else 0.5
    cloud = pccodec.decode(data, max_bytes=MAX_BYTES, bpp=preview)
    assert len(cloud) <= points if preview else len(cloud) == points
    as_ply(cloud, ascii=False)


def vpc_seeds():
    return [without_checksum(small_file(kind)) for kind in KINDS]


def archive(body):
    data = with_checksum(body)
    clouds = pccodec.info(data, names=True).get("clouds")
    pccodec.verify(data, max_bytes=4 * MAX_BYTES)
    if clouds:
        opened = pccodec.Archive(data, max_bytes=MAX_BYTES)
        assert len(list(opened)) == clouds and len(pccodec.decode(opened.extract(-1))) == len(opened[-1])


def archive_seeds():
    named = {"a/b.ply": coloured(40), "c": blob(100)}
    made = [
        (named, {}),
        (named, {"max_error": 0.1}),
        (named, {"bpp": 12}),
        ([blob(2048), blob(2048) / 2], {"bpp": 0.1}),
    ]
    return [without_checksum(pccodec.encode_archive(clouds, **options)) for clouds, options in made]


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
    target, seeds = {"vpc": (vpc, vpc_seeds), "archive": (archive, archive_seeds), "ply": (ply, ply_seeds)}[sys.argv[1]]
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
