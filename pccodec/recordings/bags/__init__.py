"""ROS bags. This module only recognises them; reading and writing them needs the `ros` extra."""

import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pccodec.errors import InputError, UnsupportedError

BAG_SUFFIXES = (".mcap", ".bag", ".db3")
FOLDER_METADATA = "metadata.yaml"
FOLDER_KEY = "rosbag2_bagfile_information"


def bag_format(path: object) -> str | None:
    """One of `container.recording.BAG_FORMATS`, or None if this is not the path of a bag."""
    if not isinstance(path, str | os.PathLike):
        return None
    with suppress(OSError):  # whoever reads it next will say why it cannot be read
        if Path(path).is_dir():
            metadata = Path(path, FOLDER_METADATA)
            return "folder" if metadata.is_file() and FOLDER_KEY.encode() in metadata.read_bytes() else None
    suffix = Path(os.fspath(path).lower().removesuffix(".active")).suffix  # as rosbag names a file until it is closed
    return suffix[1:] if suffix in BAG_SUFFIXES else None


def storage(format: str) -> ModuleType:
    """The module with `read(path, name, notes)` and `write(path, part, records)` for one kind of file."""
    name = {"mcap": "mcap_files", "bag": "ros1_files", "db3": "sqlite_files", "folder": "ros2_folders"}[format]
    try:
        return import_module(f"pccodec.recordings.bags.{name}")
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"bags need {error.name}: pip install 'pccodec[ros]'") from error


def refuse_for_bag(exclude: object, names: bool) -> None:
    if exclude or not names:
        raise InputError("a bag is kept whole; `exclude` and `names=False` are for other folders")
