"""What `pccodec encode` does with one file, many files or an archive. Importing this loads numpy."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Conversion, Job, convert_all, jobs_for, refuse_pipe
from pccodec.cli.streams import PIPE, derived_name, is_folder, output, refuse_cloud_suffix, refuse_replacing, shown
from pccodec.collection.archive.lookalikes import open_if_cloud
from pccodec.collection.archive.planning import plan_files
from pccodec.collection.archive.writing import archive_of
from pccodec.collection.bags import BAG_SUFFIXES, bag_format, refuse_for_bag
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import list_inputs
from pccodec.encoder.encoding import Request, encode_source
from pccodec.errors import InputError, naming
from pccodec.io import READ_SUFFIXES, open_cloud, open_stream
from pccodec.work.tasks import Work


class EncodeOptions(NamedTuple):
    request: Request
    columns: Sequence[str] | None
    exclude: Sequence[str]
    names: bool
    key_every: int


def encode_all(
    sources: Sequence[str], target: str | None, wanted: EncodeOptions, force: bool, work: Work, report: Report
) -> int:
    several = len(sources) > 1
    apart = is_folder(target) if target else several
    if is_bag := not several and bag_format(sources[0]):
        refuse_for_bag(wanted.exclude, wanted.names)
    together = not (apart or is_bag) and (several or (sources[0] != PIPE and Path(sources[0]).is_dir()))
    if not (wanted.names or together):
        raise InputError("--no-names is for archives, as in: pccodec encode folder/ -o set.vpc")
    if apart:
        return _encode_many(sources, target, wanted, force, work, report)
    target = target or derived_name(sources[0], ".vpc")
    if together:
        done = _encode_archive(sources, target, wanted, force, work)
    else:
        refuse_cloud_suffix(target, sources[0])
        with output(target, sources[0], force) as file:
            done = _encode_file(wanted, Job(sources[0], target), file, work)
    report.summarise(f"{len(sources):,} inputs" if several else sources[0], target, done.points, done.size, done.notes)
    return 0


def _encode_many(
    sources: Sequence[str], folder: str | None, wanted: EncodeOptions, force: bool, work: Work, report: Report
) -> int:
    jobs, notes = jobs_for(sources, (*READ_SUFFIXES, *BAG_SUFFIXES), folder, lambda _: ".vpc", wanted.exclude)
    options = repr((replace(wanted.request, lossless=False), wanted.columns, wanted.key_every))
    if not wanted.request.bpp and len(jobs) > 1:
        work = work.for_files(usual_points([Input(job.source, job.source) for job in jobs]))
    return convert_all(jobs, notes, Conversion(partial(_encode_file, wanted), options), force, work, report)


def _encode_file(wanted: EncodeOptions, job: Job, file: BinaryIO, work: Work) -> Done:
    began = time.perf_counter()
    if bag_format(job.source):
        from pccodec.collection.bags.encoding import write_recording

        with naming(job.source):
            written = write_recording(Path(job.source), file.write, wanted.request, wanted.key_every, work)
        return Done(written.points, written.size, time.perf_counter() - began, written.notes)
    if job.source == PIPE:
        points = open_stream(sys.stdin.buffer)
    elif job.name:
        points = open_if_cloud(job.name, job.source, wanted.columns)
    else:
        points = open_cloud(job.source, columns=wanted.columns)
    with naming(shown(job.source, "standard input")):
        encoded, notes = work.run(encode_source, points, wanted.request, work)
    file.writelines(encoded.pieces())
    return Done(encoded.points, encoded.size, time.perf_counter() - began, notes)


def _encode_archive(sources: Sequence[str], target: str, wanted: EncodeOptions, force: bool, work: Work) -> Done:
    # Neither `encode a.ply b.ply -o c.ply -f` nor a folder without its slash should quietly become an archive.
    if target != PIPE and Path(target).suffix.lower() != ".vpc":
        raise InputError(f"{target}: end it with .vpc for an archive, or with / for a folder of files")
    refuse_pipe(sources)
    is_file = target != PIPE and (Path(target).is_file() or not Path(target).exists())
    listing = list_inputs(sources, wanted.exclude, target if is_file else None)
    for path in listing.files.values():
        refuse_replacing(target, path)
    with output(target, PIPE, force) as file:
        plan = plan_files(listing, wanted.request, wanted.names, wanted.columns, work)
        plan = replace(plan, key_every=wanted.key_every)
        with archive_of(plan, wanted.request, work, Path(target).parent if is_file else None) as (packed, notes):
            file.writelines(packed.pieces())
    return Done(packed.head.points, packed.size, notes=notes)
