"""Add any missing conformance files. Those that exist may belong to a released format, so they are left alone."""

import json
from functools import partial

import numpy as np
from support.clouds import blob, coloured, depth_camera, voxels
from support.conformance import INVALID, VALID, digest
from support.small_files import KINDS, small_file, with_checksum

import pccodec
from pccodec import PointCloud
from pccodec.container.file import EncodedFile, open_vpc


def survey(**options):
    xyz = blob(3000)[np.argsort(blob(3000)[:, 0])]
    fields = {
        **coloured(3000).fields,
        **dict(zip(("nx", "ny", "nz"), np.float32(xyz.T))),
        "time": 4e8 + np.arange(3000) / 8,
    }
    return pccodec.encode(PointCloud((xyz * 40).round(3) + np.array([5e5, 7e6, 0]), fields), **options)


def cut():
    data = pccodec.encode(blob(6000) + np.random.default_rng(0).normal(0, 0.02, (6000, 3)), 0.8)
    return pccodec.truncate(data, 8 * (len(data) - len(open_vpc(data).tile(0).latents) // 2) / 6000)


def without_geometry():
    file = open_vpc(VALID / "masks.vpc")
    return EncodedFile(file.header, tiles=[file.tile(0)._replace(geometry=file.tile(0).geometry[:200])]).to_bytes()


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
    INVALID / "newer-version.vpc": lambda: with_checksum(b"\xb9\xcf" + small_file("cells")[2:-4]),
    INVALID / "wrong-checksum.vpc": lambda: small_file("shape")[:-1] + bytes([small_file("shape")[-1] ^ 1]),
    INVALID / "cut-short.vpc": lambda: small_file("segmented")[:-20],
    INVALID / "trailing-bytes.vpc": lambda: small_file("segmented") + b"\0",
    INVALID / "head-ends-early.vpc": lambda: with_checksum(small_file("cells")[:5]),
    INVALID / "stream-ends-early.vpc": without_geometry,
}

if __name__ == "__main__":
    index = VALID / "digests.json"
    digests = json.loads(index.read_text()) if index.exists() else {}
    for path, make in MAKERS.items():
        if path.exists():
            continue
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(make())
        if path.name == "shape.vpc":
            np.save(path.with_suffix(".npy"), pccodec.decode(path).xyz.astype(np.float32))
        elif path.parent == VALID:
            digests[path.name] = digest(path)
    index.write_text(json.dumps(digests, indent=2, sort_keys=True) + "\n")
