"""What `pccodec decode` does with one cloud."""

import time
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Job
from pccodec.cli.streams import output, shown
from pccodec.collection.same_bytes import write_cloud
from pccodec.decoder.decoding import Selection, decode_source
from pccodec.errors import InputError, naming
from pccodec.format.file import VpcFile, open_vpc
from pccodec.format.header import Header
from pccodec.io import READ_SUFFIXES, suffix_of
from pccodec.work.tasks import Work

DAMAGED = 3  # the exit status after a salvage


class DecodeOptions(NamedTuple):
    selection: Selection
    ascii: bool
    cloud: str | None  # of an archive
    suffix: str | None
    topics: Sequence[str]
    start: Decimal | None  # in seconds
    end: Decimal | None

    @property
    def is_clip(self) -> bool:
        return bool(self.topics) or self.start is not None or self.end is not None

    def suffix_for(self, header: Header) -> str:
        """PLY, unless it cannot hold the cloud."""
        return self.suffix or (".csv" if any(field.type[0] == "U" for field in header.fields) else ".ply")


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
    report.summarise(job.source, job.target, done.points, done.size, done.notes, done.is_part)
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
    is_part = points.count < coded.header.points
    return Done(points.count, coded.opened.size, time.perf_counter() - began, notes, is_part), missing


def decode_file(wanted: DecodeOptions, job: Job, file: BinaryIO, work: Work) -> Done:
    with naming(job.source):
        coded = open_vpc(job.source)
    return _decode_opened(coded, job, wanted._replace(suffix=None), file, work)[0]
