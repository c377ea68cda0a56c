"""An output for each of many inputs. One that fails stops no other, and those already made are skipped."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from pccodec.cli import stamps
from pccodec.cli.console import Done, Report, with_flags
from pccodec.cli.streams import PIPE, derived_name, output
from pccodec.collection.archive.tables import KEPT_EXACTLY, NotACloudError
from pccodec.collection.bags import BAG_SUFFIXES, bag_format, with_bags_whole
from pccodec.collection.folders import has_suffix, is_hidden, list_inputs
from pccodec.collection.same_bytes import holds, pieces_in
from pccodec.collection.targets import make_folder
from pccodec.errors import InputError, PccodecError, is_out_of_memory
from pccodec.format.sources import is_url
from pccodec.format.virtual import refuse_replacing_virtual
from pccodec.format.wording import some_of
from pccodec.work.tasks import Work


class Job(NamedTuple):
    source: str
    target: str
    name: str = ""  # within the folder that it was found in, if it was not given itself
    is_table: bool = False  # which a lossy option may move only if it is shown to be a cloud
    keeps_order: bool = False  # for labels or faces in another file


class Conversion(NamedTuple):
    """It goes to workers."""

    write: Callable[[Job, BinaryIO, Work], Done]
    options: str  # all that decides the output, but for the input and the weights


def refuse_pipe(sources: Sequence[str]) -> None:
    if PIPE in sources:
        raise InputError("- cannot be one of several inputs, or go to a folder")


def refuse_output_among(sources: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """`decode a.vpc out.ply -f` would replace a.ply, which may be the original. The last two are suffixes."""
    last = sources[-1]
    is_missing = not (Path(last).exists() or is_url(last) or last == PIPE)
    if len(sources) > 1 and (has_suffix(last, outputs) or (is_missing and not has_suffix(last, inputs))):
        raise InputError(f"{last}: to name the output, use -o {last}")


def jobs_for(
    sources: Sequence[str],
    suffixes: Sequence[str],
    folder: str | None,
    new_suffix: Callable[[str], str],
    exclude: Sequence[str] = (),
) -> tuple[list[Job], list[str]]:
    """Folders stand for their files that have one of `suffixes`. The notes name what they hold besides."""
    refuse_pipe(sources)
    found: dict[str, tuple[str, str]] = {}
    notes: list[str] = []
    for source in dict.fromkeys(sources):
        if not Path(source).is_dir() or bag_format(source):
            if not exclude or not Path(source).exists() or list_inputs([source], exclude).files:
                found[source] = Path(source).name, ""
            continue
        listing = list_inputs([source], exclude)
        takes_bags = BAG_SUFFIXES[0] in suffixes
        files = with_bags_whole(listing.files) if takes_bags else listing.files
        own = {
            name: path
            for name, path in files.items()
            if (has_suffix(name, suffixes) or name not in listing.files) and not is_hidden(name)
        }
        if not own:
            raise InputError(f"{source}: no file in it ends in {', '.join(suffixes)}")
        found |= {path: (name, name) for name, path in own.items()}
        others = [name for name in files if name not in own]
        notes += [f"passed over {some_of(others)}"] * bool(others) + listing.notes
    jobs = [
        Job(path, derived_name(path if folder is None else str(Path(folder, place)), new_suffix(path)), name)
        for path, (place, name) in found.items()
    ]
    return jobs, notes


def convert_all(
    jobs: Sequence[Job], notes: Sequence[str], conversion: Conversion, force: bool, work: Work, report: Report
) -> int:
    """Returns the exit status."""
    clashes = _clashes(jobs)
    for message in clashes.values():
        report.complain(message)
    ready, written, failed = [job for job in jobs if job not in clashes], 0, len(clashes)
    tables = []
    report.progress("files", 0, len(ready))
    for count, (job, result) in enumerate(zip(ready, _results(ready, conversion, force, work)), 1):
        try:
            done = result()
        except NotACloudError as error:
            report.say(f"{job.source}: passed over, since {error}")
        except Exception as error:  # whatever one file does, the others go on
            report.complain(_explained(error, job, work))
            failed += 1
        else:
            written += done is not None
            tables += [job.name] * bool(done and KEPT_EXACTLY in done.notes)
            report.say(done.line(*job[:2]) if done else f"{job.source} -> {job.target}: skipped, already done")
        report.progress("files", count, len(ready))
    notes = [*[with_flags(f"{KEPT_EXACTLY}: {some_of(tables)}")] * bool(tables), *notes]
    report.say("; ".join([f"{written:,} written, {len(jobs) - written - failed:,} skipped, {failed:,} failed", *notes]))
    return int(failed > 0)


def _results(
    jobs: Sequence[Job], conversion: Conversion, force: bool, work: Work
) -> Iterator[Callable[[], Done | None]]:
    if len(jobs) == 1:  # then the workers, if any, take its tiles
        return iter([partial(_convert, jobs[0], conversion, force, replace(work, progress=None))])
    sent = (
        job._replace(source=work.path_for_tasks(job.source), target=work.path_for_tasks(job.target)) for job in jobs
    )
    return work.outcomes(_convert, ((job, conversion, force, work.alone()) for job in sent))


def _convert(job: Job, conversion: Conversion, force: bool, work: Work) -> Done | None:
    """The worker itself looks for a finished output, since a cluster may run a task twice."""
    options = f"{conversion.options} {work.networks.fingerprint} {Path(job.source).suffixes} {job[3:]}".encode(
        errors="replace"
    )
    origin = stamps.digest(job.source, options) if Path(job.source).is_file() else None  # a pipe is read only once
    if origin and not force and Path(job.target).is_file():
        refuse_replacing_virtual(job.target)
        if not _is_done(job, origin, conversion, work):
            raise InputError(f"{job.target}: already exists, from another input or other options; use -f to replace it")
        return None
    if Path(job.target).is_symlink():
        raise InputError(f"{job.target}: a link is in the way of this file")
    make_folder(Path(job.target).parent)
    with output(job.target, job.source, force) as file:
        done = conversion.write(job, file, work)
    if origin and Path(job.target).is_file():
        stamps.stamp(job.target, origin)
    return done


def _is_done(job: Job, origin: bytes, conversion: Conversion, work: Work) -> bool:
    """Without a stamp, the only proof is to make the output again and find the same bytes."""
    if (stamped := stamps.was_made_from(job.target, origin)) is not None:
        return stamped
    with TemporaryFile() as file:
        conversion.write(job, file, work)
        if is_same := holds(job.target, pieces_in(file)):
            stamps.stamp(job.target, origin)
    return is_same


def _explained(error: Exception, job: Job, work: Work) -> str:
    cause = "out of memory" if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
    message = str(error) if isinstance(error, PccodecError) else cause
    named = message.startswith(tuple(f"{path}: " for own in job[:2] for path in (own, work.path_for_tasks(own))))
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
