"""An output for each of many inputs. One that fails stops no other, and those already made are skipped."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pccodec.cli.console import Done, Report
from pccodec.cli.streams import PIPE, derived_name, make_folder
from pccodec.cli.workers import for_workers
from pccodec.datasets.archive.folders import clouds_in
from pccodec.errors import InputError, PccodecError
from pccodec.pipeline.work import Work


class Job(NamedTuple):
    source: str
    target: str


class Conversion(NamedTuple):
    """Both functions go to workers."""

    convert: Callable[[str, str, bool, Work], Done]  # from a source to a target, overwriting or not
    accepts: Callable[[str], bool]  # whether an existing output is what this run would make


def files_of(sources: Sequence[str], suffixes: Sequence[str]) -> tuple[list[tuple[str, str]], int]:
    """Each file's name and path, with folders replaced by their files; and how many of those were passed over."""
    if PIPE in sources:
        raise InputError("- cannot be one of several inputs, or go to a folder")
    files: list[tuple[str, str]] = []
    others = 0
    for source in dict.fromkeys(sources):
        if Path(source).is_dir():
            listing = clouds_in(source, suffixes)
            files += listing.files.items()
            others += listing.others
        else:
            files.append((Path(source).name, source))
    return files, others


def jobs_for(sources: Sequence[str], suffixes: Sequence[str], folder: str | None, new_suffix: str) -> list[Job]:
    return [
        Job(path, derived_name(path if folder is None else str(Path(folder, name)), new_suffix))
        for path, name in {path: name for name, path in files_of(sources, suffixes)[0]}.items()
    ]


def convert_all(jobs: Sequence[Job], conversion: Conversion, force: bool, work: Work, report: Report) -> int:
    """Returns the exit status."""
    clashes = _clashes(jobs)
    for message in clashes.values():
        report.complain(message)
    ready, written, failed = [job for job in jobs if job not in clashes], 0, len(clashes)
    report.progress("files", 0, len(ready))
    for count, (job, result) in enumerate(zip(ready, _results(ready, conversion, force, work)), 1):
        try:
            done = result()
        except Exception as error:  # whatever one file does, the others go on
            report.complain(_explained(error, job, work))
            failed += 1
        else:
            written += done is not None
            report.say(done.line(*job) if done else f"{job.source} -> {job.target}: skipped, already done")
        report.progress("files", count, len(ready))
    report.say(f"{written:,} written, {len(jobs) - written - failed:,} skipped, {failed:,} failed")
    return int(failed > 0)


def _results(
    jobs: Sequence[Job], conversion: Conversion, force: bool, work: Work
) -> Iterator[Callable[[], Done | None]]:
    if work.executor is None or len(jobs) == 1:  # then the workers, if any, take its tiles
        return (partial(_convert, job, conversion, force, replace(work, progress=None)) for job in jobs)
    tasks = ((Job(*(for_workers(path, work) for path in job)), conversion, force, Work(work.networks)) for job in jobs)
    return work.outcomes(_convert, tasks)


def _convert(job: Job, conversion: Conversion, force: bool, work: Work) -> Done | None:
    """The worker itself looks for a finished output, since a cluster may run a task twice."""
    source, target = Path(job.source), Path(job.target)
    # Outputs appear whole or not at all, so a newer one was finished.
    newer = source.is_file() and target.is_file() and target.stat().st_mtime_ns >= source.stat().st_mtime_ns
    if newer and not force and conversion.accepts(job.target):
        return None
    make_folder(target.parent)
    return conversion.convert(job.source, job.target, force, work)


def _explained(error: Exception, job: Job, work: Work) -> str:
    cause = "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
    message = str(error) if isinstance(error, PccodecError) else cause
    named = message.startswith(tuple(f"{path}: " for own in job for path in (own, for_workers(own, work))))
    return message if named else f"{job.source}: {message}"


def _identity(path: str) -> str:
    real = os.path.realpath(path)
    return real.casefold() if sys.platform in ("darwin", "win32") else real


def _clashes(jobs: Sequence[Job]) -> dict[Job, str]:
    """The jobs whose output is also another's, or is an input."""
    inputs, writers = {_identity(job.source) for job in jobs}, defaultdict(list)
    for job in jobs:
        writers[_identity(job.target)].append(job)
    clashes = {}
    for target, rivals in writers.items():
        for at, job in enumerate(rivals):
            if target in inputs:
                clashes[job] = f"{job.source}: its output {job.target} would replace an input"
            elif len(rivals) > 1:
                clashes[job] = f"{job.source}: its output {job.target} would also be that of {rivals[at - 1].source}"
    return clashes
