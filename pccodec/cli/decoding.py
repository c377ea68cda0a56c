"""What `pccodec decode` does with one file or many. Importing this loads numpy."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pccodec.cli.console import Report
from pccodec.cli.decoded_cloud import DecodeOptions, decode_file, decode_one, refuse_unknown_suffix
from pccodec.cli.many import Conversion, Job, convert_all, jobs_for, refuse_output_among
from pccodec.cli.streams import PIPE, derived_name, is_folder, shown, vpc_input
from pccodec.cli.unarchiving import Unarchiving, restored_suffix
from pccodec.collection.bags import BAG_SUFFIXES
from pccodec.collection.bags.excerpts import clip_in_seconds, excerpt
from pccodec.collection.opening import open_any
from pccodec.collection.restoring import names_a_folder
from pccodec.collection.targets import make_folder, refuse_url
from pccodec.errors import InputError, PccodecError, naming
from pccodec.format.file import VpcFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.origin import Origin, shards_in
from pccodec.format.sources import is_url
from pccodec.io import READ_SUFFIXES
from pccodec.work.tasks import Work


def decode_all(
    sources: Sequence[str], target: str | None, wanted: DecodeOptions, force: bool, work: Work, report: Report
) -> int:
    source = sources[0]
    refuse_url(target)
    if target is None:
        refuse_output_among(sources, [".vpc"], (*READ_SUFFIXES, *BAG_SUFFIXES))
    refuse_unknown_suffix(f"a{wanted.suffix or ''}", "--format")
    if len(sources) > 1 or (source != PIPE and Path(source).is_dir() and not shards_in(source)):
        return _decode_many(sources, target, wanted, force, work, report)
    with naming(shown(source, "standard input")):
        selection = wanted.selection
        file = open_any(Origin.of(vpc_input(source)), work, selection.max_bytes, salvage=selection.salvage)
        if not isinstance(file, VpcFile):
            are_clouds = wanted.cloud is not None or selection.is_partial or names_a_folder(target or ".")
            reader = excerpt(file, clip_in_seconds(file, wanted.topics, wanted.start, wanted.end), are_clouds)
            return Unarchiving(reader, source, wanted, force, report).to(target)
        if wanted.is_clip:
            raise InputError("--topic, --start and --end are for recordings")
        if wanted.cloud is not None:
            raise InputError("--cloud is for archives, and this is a single cloud")
    if target and is_folder(target):
        return _decode_many(sources, target, wanted, force, work, report)
    job = Job(source, target or derived_name(source, wanted.suffix_for(file.header)))
    return decode_one(file, job, wanted, force, work, report)


def _decode_many(
    sources: Sequence[str], folder: str | None, wanted: DecodeOptions, force: bool, work: Work, report: Report
) -> int:
    if wanted.selection.salvage or wanted.cloud is not None or wanted.is_clip:
        raise InputError("--salvage, --cloud, --topic, --start and --end take one input")
    if folder and not is_folder(folder):
        raise InputError(f"{folder}: several inputs need a folder; end its name with /")

    @cache
    def header_of(path: str) -> Header:
        with suppress(PccodecError):  # its own job will say so
            return open_vpc(path).header if Path(path).is_file() else Header()
        return Header()

    jobs, notes = jobs_for(sources, [".vpc"], folder, lambda path: wanted.suffix_for(header_of(path)))
    endings = {job: _ending_of_collection(job.source, work) for job in jobs}
    failed = [_restore(job, ending, wanted, force, work, report) for job, ending in endings.items() if ending]
    if not (jobs := [job for job in jobs if not endings[job]]):
        return max(failed)
    headers = [header_of(job.source) for job in jobs]
    if len(jobs) > 1 and all(header.exact_fields for header in headers):
        work = work.for_files(sum(header.points for header in headers) / len(jobs))
    options = repr((replace(wanted.selection, max_bytes=None), wanted.ascii))
    return max(
        [*failed, convert_all(jobs, notes, Conversion(partial(decode_file, wanted), options), force, work, report)]
    )


def _ending_of_collection(path: str, work: Work) -> str:
    """Of the name that an archive or a recording is restored to. Empty for any other file."""
    with suppress(PccodecError):
        is_seekable = Path(path).is_file() or is_url(path)
        if is_seekable and not isinstance(file := open_any(Origin.of(path), work, None), VpcFile):
            return restored_suffix(file) or "/"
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
