"""Folders as users keep them."""

from pathlib import Path

import numpy as np

import pccodec


def put(path, content):
    """Text, bytes, a cloud, or an array in the plainest form that the suffix suggests."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif isinstance(content, pccodec.PointCloud):
        pccodec.write(path, content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix in (".bin", ".label"):
        content.tofile(path)
    else:
        np.savetxt(path, content, "%.4f")


def contents(folder):
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in sorted(Path(folder).rglob("*")) if x.is_file()}
