"""What `pccodec decode` does with a recording: its bag, a folder of its frames, or one of them."""

from collections.abc import Iterator
from pathlib import Path

from pccodec.cli.console import Report
from pccodec.cli.decoding import DecodeOptions, decode_one
from pccodec.cli.many import Job
from pccodec.cli.streams import PIPE, derived_name, is_folder
from pccodec.cloud.points import PointCloud
from pccodec.collection.archive.restoring import make_folder
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.recording.restoring import restore_frames, restore_recording
from pccodec.errors import InputError
from pccodec.format.file import open_vpc
from pccodec.work.tasks import Work


def decode_recording(
    reader: RecordingReader,
    source: str,
    target: str | None,
    wanted: DecodeOptions,
    force: bool,
    work: Work,
    report: Report,
) -> int:
    """Returns the exit status."""
    if wanted.cloud is not None:
        index = reader.index(int(wanted.cloud) if wanted.cloud.isdecimal() else wanted.cloud)
        file = open_vpc(reader.cloud_file(index))
        if target is None or is_folder(target):
            make_folder(folder := Path(target or "."))
            target = str(folder / f"{Path(reader.names[index]).name}{wanted.suffix_for(file.header)}")
        return decode_one(file, Job(source, target), wanted, force, work, report)
    if wanted.selection.bpp or wanted.selection.salvage:
        raise InputError("it is a recording; --bpp and --salvage need one of its frames, chosen with --cloud")
    bag = reader.file.head.bag if reader.topic is None else ""
    target = target or derived_name(source, f".{bag}" if bag not in ("", "folder") else "")
    if target == PIPE:
        raise InputError("a recording cannot go to a pipe; name a file or folder with -o, or a frame with --cloud")
    if not bag:
        points, notes = _write_frames(reader, source, target, wanted, force)
    elif wanted.selection.box is not None or wanted.suffix or wanted.ascii:
        raise InputError("it holds a bag; --box, --format and --ascii are for its clouds, chosen with --topic")
    else:
        messages = sum(topic.messages for topic in reader.file.topics)
        notes = [f"{messages:,} message{'s' * (messages != 1)}", *restore_recording(reader, target, force, source)]
        points = reader.points
    unclosed = ["its recorder did not close it"] * (not reader.file.head.closed)
    report.summarise(source, target, points, reader.file.opened.size, notes + unclosed)
    return 0


def _write_frames(
    reader: RecordingReader, source: str, folder: str, wanted: DecodeOptions, force: bool
) -> tuple[int, list[str]]:
    """Returns their points, and notes."""
    counts: list[int] = []

    def clouds() -> Iterator[tuple[int, PointCloud]]:
        whole = enumerate(frame.cloud for frame in reader.all_frames())
        for index, cloud in whole if wanted.selection.box is None else reader.within(wanted.selection):
            counts.append(len(cloud))
            yield index, cloud

    suffix = wanted.suffix or ".ply"
    notes = restore_frames(reader, clouds(), folder, suffix, overwrite=force, origin=source, ascii=wanted.ascii)
    return sum(counts), [f"{len(counts):,} frame{'s' * (len(counts) != 1)}", *notes]
