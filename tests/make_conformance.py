"""Add any missing conformance files of the version that the encoder writes. Those that exist are left alone.

PYTHONPATH=. python tests/make_conformance.py
"""

import json
from functools import partial

import numpy as np
from support.clouds import blob, coloured, depth_camera, voxels
from support.conformance import CONFORMANCE, decoded, record_of
from support.small_files import KINDS, small_file, with_checksum

import pccodec
from pccodec import PointCloud

VERSION = 2
FOLDER = CONFORMANCE / f"v{VERSION}"
VALID, INVALID = FOLDER / "valid", FOLDER / "invalid"


def survey(**options):
    xyz = blob(3000)[np.argsort(blob(3000)[:, 0])]
    fields = {**coloured(3000).fields, "time": 4e8 + np.arange(3000) / 8}
    return pccodec.encode(PointCloud((xyz * 40).round(3) + np.array([5e5, 7e6, 0]), fields), **options)


def cut():
    data = pccodec.encode(blob(6000) + np.random.default_rng(0).normal(0, 0.02, (6000, 3)), 0.8)
    return pccodec.truncate(data, 8 * (len(data) - pccodec.info(data)["parts"]["latents"] // 2) / 6000)


MAKERS = {
    **{VALID / f"{kind.replace(' ', '-')}.vpc": partial(small_file, kind) for kind in KINDS},
    VALID / "empty.vpc": lambda: pccodec.encode(np.zeros((0, 3), np.float32)),
    VALID / "masks.vpc": lambda: pccodec.encode(depth_camera().astype(np.int32), any_order=True),
    VALID / "learners.vpc": lambda: pccodec.encode(voxels(40), 0.3),
    VALID / "outlier.vpc": lambda: pccodec.encode(np.vstack([blob(2000), [[1e9, 0, 0]]]), 1),
    VALID / "cut-latents.vpc": cut,
    VALID / "fine-grid.vpc": lambda: pccodec.encode(blob(200), 30),
    VALID / "survey-lossy.vpc": partial(survey, bpp=8),
    VALID / "survey-in-order.vpc": survey,
    VALID / "survey-any-order.vpc": partial(survey, any_order=True),
    VALID / "archive.vpc": lambda: pccodec.encode_archive({"a/b.ply": coloured(300), "c": blob(900)}, 4),
    INVALID / "wrong-magic.vpc": lambda: b"ply\n" + small_file("cells")[4:],
    INVALID / "wrong-checksum.vpc": lambda: small_file("shape")[:-1] + bytes([small_file("shape")[-1] ^ 1]),
    INVALID / "cut-short.vpc": lambda: small_file("segmented")[:-20],
    INVALID / "trailing-bytes.vpc": lambda: small_file("segmented") + b"\0",
    INVALID / "head-ends-early.vpc": lambda: with_checksum(small_file("cells")[:5]),
}
PREVIEWS = {"cells.vpc": 0.2, "voxels.vpc": 0.05, "overviews.vpc": 0.1}  # bpp


def record(path, **options):
    names, clouds = decoded(path, options)
    files = map(pccodec.Archive(path).extract, range(len(clouds))) if "archive" in path.name else [path]
    records = [record_of(cloud, pccodec.info(file)["mode"] == "shape") for cloud, file in zip(clouds, files)]
    line = {"file": path.name, "options": options, **({"names": names} if names else {}), "clouds": records}
    with (FOLDER / "expected.jsonl").open("a") as index:
        print(json.dumps(line, separators=(",", ":")), file=index)


if __name__ == "__main__":
    if pccodec.info(small_file("cells"))["version"] != VERSION:
        raise SystemExit(f"the encoder does not write version {VERSION}")
    for path, make in MAKERS.items():
        if path.exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make())
        if path.parent == VALID:
            record(path)
            if path.name in PREVIEWS:
                record(path, bpp=PREVIEWS[path.name])
