"""What `pccodec decode` does with one file, many files or an archive. Importing this loads numpy."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Conversion, convert_all, jobs_for
from pccodec.cli.streams import PIPE, derived_name, is_folder, make_folder, output, refuse_replacing, shown, vpc_input
from pccodec.container.archive import ArchiveFile
from pccodec.container.file import VpcFile, open_vpc
from pccodec.container.opening import open_either
from pccodec.datasets.archive.folders import file_name, file_names
from pccodec.datasets.archive.reading import Reader
from pccodec.datasets.archive.writing import tallied
from pccodec.errors import InputError, naming
from pccodec.io import READ_SUFFIXES, Source, suffix_of, write_chunks
from pccodec.io.atomic import refuse_existing
from pccodec.pipeline.decoding import Selection, decode_source
from pccodec.pipeline.work import Work

DAMAGED = 3  # the exit status after a salvage


class Wanted(NamedTuple):
    selection: Selection
    ascii: bool
    cloud: str | None  # of an archive


def decode_all(
    sources: Sequence[str], target: str | None, wanted: Wanted, force: bool, work: Work, report: Report
) -> int:
    source = sources[0]
    if len(sources) > 1 or (source != PIPE and Path(source).is_dir()):
        return _decode_many(sources, target, wanted, force, work, report)
    with naming(shown(source, "standard input")):
        file = open_either(vpc_input(source))
        if isinstance(file, ArchiveFile):
            reader = Reader(file, work, wanted.selection.max_bytes)
            if wanted.cloud is None:
                return _restore(reader, source, target, wanted, force, report)
            file, target = _picked(reader, wanted.cloud, target)
        elif wanted.cloud is not None:
            raise InputError("--cloud is for archives, and this is a single cloud")
    if target and is_folder(target):
        return _decode_many(sources, target, wanted, force, work, report)
    target = target or derived_name(source, ".ply")
    done, missing = _decode_opened(file, source, target, wanted, force, work)
    report.summarise(source, target, done.points, done.size, done.notes)
    if missing:
        report.complain(f"{source}: the file is damaged: {'; '.join(missing)}")
    return DAMAGED if missing else 0


def _write(points: Source, target: str, file: BinaryIO, ascii: bool) -> list[str]:
    return write_chunks(file, suffix_of(target), points.template, points.count, points.chunks(1 << 20), ascii=ascii)


def _decode_opened(
    coded: VpcFile, source: str, target: str, wanted: Wanted, force: bool, work: Work
) -> tuple[Done, list[str]]:
    began = time.perf_counter()
    with output(target, source, force, binary=not wanted.ascii) as file, naming(shown(source, "standard input")):
        points, missing = decode_source(coded, work, wanted.selection)
        notes = _write(points, target, file, wanted.ascii)
    return Done(points.count, coded.opened.size, time.perf_counter() - began, notes), missing


def _decode_file(wanted: Wanted, source: str, target: str, force: bool, work: Work) -> Done:
    with naming(source):
        coded = open_vpc(source)
    return _decode_opened(coded, source, target, wanted, force, work)[0]


def _is_not_empty(target: str) -> bool:
    return Path(target).stat().st_size > 0


def _decode_many(
    sources: Sequence[str], folder: str | None, wanted: Wanted, force: bool, work: Work, report: Report
) -> int:
    if wanted.selection.salvage or wanted.cloud is not None:
        raise InputError("--salvage and --cloud take one input and write one file")
    if folder and not is_folder(folder):
        raise InputError(f"{folder}: several inputs need a folder; end its name with /")
    conversion = Conversion(partial(_decode_file, wanted), _is_not_empty)
    return convert_all(jobs_for(sources, [".vpc"], folder, ".ply"), conversion, force, work, report)


def _picked(reader: Reader, key: str, target: str | None) -> tuple[VpcFile, str]:
    """One cloud of an archive, and where it goes. A name wins over an index that is spelled alike."""
    index = reader.index(int(key) if key.isdecimal() and key not in (reader.names or ()) else key)
    if target is None or is_folder(target):
        name = file_name(reader.names, len(reader.file), index)
        make_folder(Path(target or "."))
        target = str(Path(target or ".", Path(name).name))
    return open_vpc(reader.cloud_file(index)), target


def _restore(reader: Reader, source: str, folder: str | None, wanted: Wanted, force: bool, report: Report) -> int:
    if replace(wanted.selection, max_bytes=None) != Selection():
        raise InputError("it is an archive; --box, --bpp and --salvage need one of its clouds, chosen with --cloud")
    folder = folder or derived_name(source, "")
    if (
        folder == PIPE
        or Path(folder).is_file()
        or (Path(folder).suffix.lower() in READ_SUFFIXES and not is_folder(folder))
    ):
        raise InputError("it is an archive; name a folder with -o, or one of its clouds with --cloud")
    reader.check()
    targets = [str(Path(folder, name)) for name in file_names(reader.names, len(reader.file))]
    for target in targets:  # all of them first, so that a refusal leaves nothing half restored
        refuse_replacing(target, source)
        if not force:
            refuse_existing(target)
    notes = []
    report.progress("decoding", 0, len(targets))
    for count, (target, points) in enumerate(zip(targets, reader.sources(range(len(targets)))), 1):
        make_folder(Path(target).parent)
        with output(target, source, force) as file:
            notes += _write(points, target, file, wanted.ascii)
        report.progress("decoding", count, len(targets))
    notes = [f"{len(targets):,} cloud{'s' * (len(targets) > 1)}", *tallied(notes)]
    report.summarise(source, folder, reader.file.head.points, reader.file.opened.size, notes)
    return 0
