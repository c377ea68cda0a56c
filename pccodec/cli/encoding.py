"""What `pccodec encode` does with one file, many files or an archive. Importing this loads numpy."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Conversion, Job, convert_all, jobs_for, refuse_output_among, refuse_pipe
from pccodec.cli.streams import PIPE, derived_name, is_folder, output, refuse_cloud_suffix, refuse_replacing, shown
from pccodec.collection.archive.examining import Candidate, held, is_cloud, opened
from pccodec.collection.archive.planning import (
    ArchiveOptions,
    candidates_in,
    in_order,
    keeping_order,
    plan_files,
    refuse_unused,
)
from pccodec.collection.archive.shards import write_shards
from pccodec.collection.archive.tables import KEPT_EXACTLY
from pccodec.collection.archive.writing import write_archive
from pccodec.collection.bags import BAG_SUFFIXES, bag_format, refuse_for_bag
from pccodec.collection.batch.inputs import Input, usual_points
from pccodec.collection.folders import list_inputs
from pccodec.collection.recording import KEY_EVERY
from pccodec.collection.targets import refuse_url
from pccodec.encoder.encoding import encode_source
from pccodec.errors import InputError, naming
from pccodec.format.findings import noise_note
from pccodec.io import READ_SUFFIXES, open_cloud, open_stream
from pccodec.work.tasks import Work

_SUFFIXES = (*READ_SUFFIXES, *BAG_SUFFIXES)


def encode_all(
    sources: Sequence[str], target: str | None, wanted: ArchiveOptions, force: bool, work: Work, report: Report
) -> int:
    refuse_url(target)
    if target is None:
        refuse_output_among(sources, _SUFFIXES, [".vpc"])
    several = len(sources) > 1
    if wanted.shard_size and (target in (None, PIPE) or Path(str(target)).suffix.lower() == ".vpc"):
        raise InputError("--shard-size needs a folder, as in: pccodec encode folder/ -o shards/ --shard-size 1G")
    apart = not wanted.shard_size and (is_folder(target) if target else several)
    if is_bag := not several and bag_format(sources[0]):
        refuse_for_bag(wanted.exclude or wanted.clouds or wanted.shard_size, wanted.names)
    together = not (apart or is_bag) and (
        several or bool(wanted.shard_size) or (sources[0] != PIPE and Path(sources[0]).is_dir())
    )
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
    sources: Sequence[str], folder: str | None, wanted: ArchiveOptions, force: bool, work: Work, report: Report
) -> int:
    jobs, notes = jobs_for(sources, _SUFFIXES, folder, lambda _: ".vpc", wanted.exclude)
    jobs, own = _with_care(jobs, sources, wanted, work)
    options = repr((replace(wanted.request, lossless=False), wanted.columns, wanted.key_every or KEY_EVERY))
    if not wanted.request.bpp and len(jobs) > 1:
        work = work.for_files(usual_points([Input(job.source, job.source) for job in jobs]))
    return convert_all(jobs, notes + own, Conversion(partial(_encode_file, wanted), options), force, work, report)


def _with_care(
    jobs: Sequence[Job], sources: Sequence[str], wanted: ArchiveOptions, work: Work
) -> tuple[list[Job], list[str]]:
    """A folder's tables and labelled clouds get the care that they would in an archive. With notes."""
    refuse_unused(wanted.clouds, [job.name or Path(job.source).name for job in jobs])
    folders = [source for source in sources if Path(source).is_dir()]
    if wanted.request.keeps_everything or not folders:
        return list(jobs), []
    # A cloud's labels may be in another of the folders, so names start from the one above them all.
    name_of = partial(os.path.relpath, start=os.path.commonpath(list(map(os.path.abspath, folders))))
    listings = [list_inputs([folder], wanted.exclude).files for folder in folders]
    found = [x._replace(name=name_of(x.input.label)) for own in listings for x in candidates_in(own, wanted, work)]
    files = {name_of(path): path for own in listings for path in own.values()}
    found, notes = keeping_order(found, files, wanted.request, work)
    candidates = {each.input.label: each for each in found}
    return [
        job._replace(is_table=not x.is_vouched, keeps_order=x.request != wanted.request)
        if (x := candidates.get(job.source))
        else job
        for job in jobs
    ], notes


def _encode_file(wanted: ArchiveOptions, job: Job, file: BinaryIO, work: Work) -> Done:
    began = time.perf_counter()
    if bag_format(job.source):
        from pccodec.collection.bags.encoding import write_recording

        with naming(job.source):
            written = write_recording(Path(job.source), file.write, wanted.request, wanted.key_every or KEY_EVERY, work)
        return Done(written.points, written.size, time.perf_counter() - began, written.notes)
    request, own = in_order(wanted.request, job.source) if job.keeps_order else wanted.request, list[str]()
    if job.source == PIPE:
        points = open_stream(sys.stdin.buffer)
    elif job.name:
        points = opened(input := Input(job.source, job.source, wanted.columns))
        table = Candidate(job.name, input, request, is_vouched=False, may_show_itself=not wanted.clouds)
        if job.is_table and not is_cloud(table, points := held(points)):
            request, own = request.for_everything(), [KEPT_EXACTLY]
    else:
        points = open_cloud(job.source, columns=wanted.columns)
    with naming(shown(job.source, "standard input")):
        encoded, notes = work.run(encode_source, points, request, work)
    file.writelines(encoded.pieces())
    own += noise_note(((x.tile.points, x.tile.findings) for x in encoded.tiles), encoded.size)
    return Done(encoded.points, encoded.size, time.perf_counter() - began, notes + own)


def _encode_archive(sources: Sequence[str], target: str, wanted: ArchiveOptions, force: bool, work: Work) -> Done:
    refuse_pipe(sources)
    if wanted.shard_size:
        written = write_shards(sources, Path(target), wanted, force, work)
        return Done(written.points, written.size, notes=written.notes)
    # Neither `encode a.ply b.ply -o c.ply -f` nor a folder without its slash should quietly become an archive.
    if target != PIPE and Path(target).suffix.lower() != ".vpc":
        raise InputError(f"{target}: end it with .vpc for an archive, or with / for a folder of files")
    is_file = target != PIPE and (Path(target).is_file() or not Path(target).exists())
    listing = list_inputs(sources, wanted.exclude, target if is_file else None, keep_links=True)
    for path in listing.files.values() if Path(target).is_file() else ():
        refuse_replacing(target, path)
    with output(target, PIPE, force) as file:
        written = write_archive(plan_files(listing, wanted, work), file.write, work)
    return Done(written.points, written.size, notes=written.notes)
