"""Folders as users keep them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zstandard

import pccodec
from pccodec.format.archive import _layout
from pccodec.format.envelope import seal
from pccodec.format.opening import open_either
from pccodec.format.stored import compress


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


def small_folder_archive(**options):
    """A coded cloud, a stored one, another file and an empty folder: all that a catalogue can list but frames."""
    with TemporaryDirectory() as folder:
        put(f"{folder}/a.npy", np.arange(60, dtype="f4").reshape(20, 3) ** 2 % 17)
        put(f"{folder}/b.xyz", "1 2  3\n4.0   5 6.00\n")
        put(f"{folder}/notes/a.md", "text")
        Path(folder, "empty").mkdir()
        return pccodec.encode_archive(folder, **options)


def with_catalogue(data, text):
    """An archive of blocks with other JSON for its catalogue, and valid checksums."""
    file = open_either(data)
    parts = list(map(file.opened.part, range(len(file.opened.spans))))
    parts[len(file.head.counts) + 3] = compress(text)
    return b"".join(seal(_layout, file.head._replace(shared=file.shared), parts))


def catalogue_of(data):
    file = open_either(data)
    return zstandard.decompress(file.opened.part(len(file.head.counts) + 3))


def contents(folder):
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in sorted(Path(folder).rglob("*")) if x.is_file()}
