"""From a recording to its bag, or to a file for each frame."""

import os
from collections.abc import Iterable
from pathlib import Path

from pccodec.cloud.points import PointCloud
from pccodec.collection.archive.folders import has_suffix, tallied
from pccodec.collection.archive.restoring import make_folder, refuse_targets, restore_cloud
from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.recording.reading import RecordingReader
from pccodec.errors import InputError
from pccodec.io import READ_SUFFIXES, Source

Target = str | os.PathLike[str]


def names_a_folder(target: Target) -> bool:
    is_file = has_suffix(Path(target).name, (*READ_SUFFIXES, *BAG_SUFFIXES, ".vpc")) or Path(target).is_file()
    return os.fspath(target).endswith(("/", os.sep)) or Path(target).is_dir() or not is_file


def restore_recording(reader: RecordingReader, target: Target, overwrite: bool, origin: object) -> list[str]:
    """A bag as a bag; one topic's frames, or a Recorder's, as PLY files. Returns notes for the user."""
    if not reader.file.head.bag or reader.topic is not None:
        clouds = enumerate(frame.cloud for frame in reader.all_frames())
        return restore_frames(reader, clouds, target, ".ply", overwrite=overwrite, origin=origin)
    from pccodec.collection.bags.restoring import restore_bag

    if not (names_a_folder(target) or has_suffix(Path(target).name, BAG_SUFFIXES)):
        raise InputError(
            f"it holds a bag, so {target} must be an .mcap, .bag or .db3 file or a folder;"
            " for its clouds, choose a `topic` and name a folder"
        )
    format = "folder" if names_a_folder(target) else Path(target).suffix.lower()[1:]
    return restore_bag(reader, Path(target), format, overwrite, origin)


def restore_frames(
    reader: RecordingReader,
    clouds: Iterable[tuple[int, PointCloud]],
    target: Target,
    suffix: str,
    *,
    overwrite: bool,
    origin: object,
    ascii: bool = False,
) -> list[str]:
    """`clouds` come with their indices."""
    if not names_a_folder(target):
        raise InputError(f"each frame becomes a file, so {target} must be a folder; end it with /, or choose a `cloud`")
    reader.check_claims()
    names, folder = [name + suffix for name in reader.names], Path(target)
    refuse_targets(folder, names, overwrite, origin)
    make_folder(folder)
    written = (restore_cloud(Source.of(cloud), folder / names[index], overwrite, ascii) for index, cloud in clouds)
    return tallied(note for _, notes in written for note in notes)
