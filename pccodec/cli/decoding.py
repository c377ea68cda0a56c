"""What `pccodec decode` does with one file or many. Importing this loads numpy."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Conversion, Job, convert_all, jobs_for
from pccodec.cli.streams import PIPE, derived_name, is_folder, output, shown, vpc_input
from pccodec.collection.archive.reading import Reader
from pccodec.collection.archive.restoring import make_folder
from pccodec.collection.archive.same_bytes import write_cloud
from pccodec.collection.recording.reading import RecordingReader
from pccodec.decoder.decoding import Selection, decode_source
from pccodec.errors import InputError, PccodecError, naming
from pccodec.format.archive import ArchiveFile
from pccodec.format.file import VpcFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.opening import open_either
from pccodec.format.recording import RecordingFile
from pccodec.io import READ_SUFFIXES, suffix_of
from pccodec.work.tasks import Work

DAMAGED = 3  # the exit status after a salvage


class DecodeOptions(NamedTuple):
    selection: Selection
    ascii: bool
    cloud: str | None  # of an archive
    suffix: str | None
    topic: str | None

    def suffix_for(self, header: Header) -> str:
        """PLY, unless it cannot hold the cloud."""
        return self.suffix or (".csv" if any(field.type[0] == "U" for field in header.fields) else ".ply")


def decode_all(
    sources: Sequence[str], target: str | None, wanted: DecodeOptions, force: bool, work: Work, report: Report
) -> int:
    source = sources[0]
    refuse_unknown_suffix(f"a{wanted.suffix or ''}", "--format")
    if len(sources) > 1 or (source != PIPE and Path(source).is_dir()):
        return _decode_many(sources, target, wanted, force, work, report)
    with naming(shown(source, "standard input")):
        file = open_either(vpc_input(source))
        if isinstance(file, RecordingFile):
            from pccodec.cli.unrecording import decode_recording

            frames = RecordingReader(file, work, wanted.selection.max_bytes, wanted.topic)
            return decode_recording(frames, source, target, wanted, force, work, report)
        if wanted.topic is not None:
            raise InputError("--topic is for the recording of a bag")
        if isinstance(file, ArchiveFile):
            from pccodec.cli.unarchiving import Unarchiving

            reader = Reader(file, work, wanted.selection.max_bytes)
            return Unarchiving(reader, source, wanted, force, work, report).to(target)
        if wanted.cloud is not None:
            raise InputError("--cloud is for archives, and this is a single cloud")
    if target and is_folder(target):
        return _decode_many(sources, target, wanted, force, work, report)
    job = Job(source, target or derived_name(source, wanted.suffix_for(file.header)))
    return decode_one(file, job, wanted, force, work, report)


def refuse_unknown_suffix(name: str, what: str) -> None:
    """Before the work, and not after it."""
    if (suffix := Path(name).suffix.lower()) and suffix not in READ_SUFFIXES:
        raise InputError(f"{what}: {suffix} files cannot be written; the formats are {' '.join(READ_SUFFIXES)}")


def format_name(target: str, wanted: DecodeOptions) -> str:
    """A name whose suffix picks the output's format."""
    refuse_unknown_suffix(target, target)
    if wanted.suffix and suffix_of(target) not in ("", wanted.suffix):
        raise InputError(f"{target}: its suffix is not that of --format")
    return f"a{suffix_of(target) or wanted.suffix or ''}"


def decode_one(coded: VpcFile, job: Job, wanted: DecodeOptions, force: bool, work: Work, report: Report) -> int:
    format_name(job.target, wanted)
    with output(job.target, job.source, force, binary=not wanted.ascii) as file:
        done, missing = _decode_opened(coded, job, wanted, file, work)
    report.summarise(job.source, job.target, done.points, done.size, done.notes)
    if missing:
        report.complain(f"{job.source}: the file is damaged: {'; '.join(missing)}")
    return DAMAGED if missing else 0


def _decode_opened(
    coded: VpcFile, job: Job, wanted: DecodeOptions, file: BinaryIO, work: Work
) -> tuple[Done, list[str]]:
    began = time.perf_counter()
    with naming(shown(job.source, "standard input")):
        points, missing = decode_source(coded, work, wanted.selection)
        notes = write_cloud(file, format_name(job.target, wanted), points, wanted.ascii)
    return Done(points.count, coded.opened.size, time.perf_counter() - began, notes), missing


def _decode_file(wanted: DecodeOptions, job: Job, file: BinaryIO, work: Work) -> Done:
    with naming(job.source):
        coded = open_vpc(job.source)
    return _decode_opened(coded, job, wanted._replace(suffix=None), file, work)[0]


def _decode_many(
    sources: Sequence[str], folder: str | None, wanted: DecodeOptions, force: bool, work: Work, report: Report
) -> int:
    if wanted.selection.salvage or wanted.cloud is not None or wanted.topic is not None:
        raise InputError("--salvage, --cloud and --topic take one input")
    if folder and not is_folder(folder):
        raise InputError(f"{folder}: several inputs need a folder; end its name with /")

    @cache
    def header_of(path: str) -> Header:
        with suppress(PccodecError):  # its own job will say so
            return open_vpc(path).header if Path(path).is_file() else Header()
        return Header()

    jobs, notes = jobs_for(sources, [".vpc"], folder, lambda path: wanted.suffix_for(header_of(path)))
    endings = {job: _ending_of_collection(job.source) for job in jobs}
    failed = [_restore(job, ending, wanted, force, work, report) for job, ending in endings.items() if ending]
    if not (jobs := [job for job in jobs if not endings[job]]):
        return max(failed)
    headers = [header_of(job.source) for job in jobs]
    if len(jobs) > 1 and all(header.exact_fields for header in headers):
        work = work.for_files(sum(header.points for header in headers) / len(jobs))
    options = repr((wanted.selection.box, wanted.selection.bpp, wanted.ascii))
    return max(
        [*failed, convert_all(jobs, notes, Conversion(partial(_decode_file, wanted), options), force, work, report)]
    )


def _ending_of_collection(path: str) -> str:
    """Of the name that an archive or a recording is restored to. Empty for any other file."""
    with suppress(PccodecError):
        file = open_either(path) if Path(path).is_file() else None
        if isinstance(file, RecordingFile) and file.head.bag not in ("", "folder"):
            return f".{file.head.bag}"
        if isinstance(file, RecordingFile | ArchiveFile):
            return "/"
    return ""


def _restore(job: Job, ending: str, wanted: DecodeOptions, force: bool, work: Work, report: Report) -> int:
    """An archive or a recording that is one of several inputs. Returns its exit status."""
    try:
        make_folder(Path(job.target).parent)
        target = str(Path(job.target).with_name(Path(job.source).stem)) + ending
        return decode_all([job.source], target, wanted, force, work, report)
    except PccodecError as error:
        report.complain(str(error))
        return 1
