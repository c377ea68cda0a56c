"""ROS bags. This module only recognises them; reading and writing them needs the `ros` extra."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pccodec.errors import InputError

BAG_SUFFIXES = (".mcap", ".bag", ".db3")
FOLDER_METADATA = "metadata.yaml"
FOLDER_KEY = "rosbag2_bagfile_information"


def bag_format(path: object) -> str | None:
    """One of `format.recording.BAG_FORMATS`, or None if this is not the path of a bag."""
    if not isinstance(path, str | os.PathLike):
        return None
    with suppress(OSError):  # whoever reads it next will say why it cannot be read
        if Path(path).is_dir():
            metadata = Path(path, FOLDER_METADATA)
            return "folder" if metadata.is_file() and FOLDER_KEY.encode() in metadata.read_bytes() else None
    suffix = Path(os.fspath(path).lower().removesuffix(".active")).suffix  # as rosbag names a file until it is closed
    return suffix[1:] if suffix in BAG_SUFFIXES else None


def with_bags_whole(files: Mapping[str, str]) -> dict[str, str]:
    """Paths by their names within a folder, with one entry for each ROS 2 bag's folder in place of its files."""
    marked = ((name, Path(path)) for name, path in files.items() if name.endswith(f"/{FOLDER_METADATA}"))
    bags = {name.rpartition("/")[0]: str(path.parent) for name, path in marked if bag_format(path.parent)}
    inside = tuple(f"{name}/" for name in bags)
    return {name: path for name, path in {**files, **bags}.items() if not name.startswith(inside)}


def refuse_for_bag(exclude: object, names: bool) -> None:
    if exclude or not names:
        raise InputError(
            "a bag is kept whole; `exclude`, `clouds`, `shard_size` and `names=False` are for other folders"
        )
