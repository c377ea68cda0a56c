"""What `pccodec encode` does with one file, many files or an archive. Importing this loads numpy."""

import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pccodec.cli.console import Done, Report
from pccodec.cli.many import Conversion, convert_all, files_of, jobs_for
from pccodec.cli.streams import PIPE, derived_name, is_folder, output, refuse_replacing, shown
from pccodec.cli.workers import for_workers
from pccodec.container.file import open_vpc
from pccodec.datasets.archive.writing import encode_clouds
from pccodec.datasets.batch.inputs import Input
from pccodec.errors import InputError, PccodecError, naming
from pccodec.io import READ_SUFFIXES, Source, open_cloud, read_ply_stream
from pccodec.pipeline.encoding import Request, encode_source
from pccodec.pipeline.tolerance import are_allowed
from pccodec.pipeline.work import Work


def encode_all(
    sources: Sequence[str], target: str | None, request: Request, names: bool, force: bool, work: Work, report: Report
) -> int:
    several = len(sources) > 1
    apart = is_folder(target) if target else several
    together = not apart and (several or (sources[0] != PIPE and Path(sources[0]).is_dir()))
    if not (names or together):
        raise InputError("--no-names is for archives, as in: pccodec encode folder/ -o set.vpc")
    if apart:
        conversion = Conversion(partial(_encode_file, request), partial(_keeps, request))
        return convert_all(jobs_for(sources, READ_SUFFIXES, target, ".vpc"), conversion, force, work, report)
    target = target or derived_name(sources[0], ".vpc")
    if together:
        done = _encode_archive(sources, target, request, names, force, work)
    else:
        done = _encode_file(request, sources[0], target, force, work)
    report.summarise(f"{len(sources):,} inputs" if several else sources[0], target, done.points, done.size, done.notes)
    return 0


def _encode_file(request: Request, source: str, target: str, force: bool, work: Work) -> Done:
    began = time.perf_counter()
    with output(target, source, force) as file, naming(shown(source, "standard input")):
        points = Source.of(read_ply_stream(sys.stdin.buffer)) if source == PIPE else open_cloud(source)
        encoded, notes = work.run(encode_source, points, request, work)
        file.writelines(encoded.pieces())
    return Done(encoded.points, encoded.size, time.perf_counter() - began, notes)


def _keeps(request: Request, target: str) -> bool:
    """Whether a file is whole and keeps the request's promise."""
    try:
        file = open_vpc(target)
        file.opened.check()
    except PccodecError:
        return False
    header = file.header
    if request.bpp:
        return not header.points or 8 * file.opened.size / header.points <= request.bpp
    same = header.promise == request.promise and header.max_error == (request.max_error or header.max_error)
    return same and are_allowed(header.tolerances, request.tolerance) and (header.ordered or request.any_order)


def _encode_archive(
    sources: Sequence[str], target: str, request: Request, names: bool, force: bool, work: Work
) -> Done:
    # Neither `encode a.ply b.ply -o c.ply -f` nor a folder without its slash should quietly become an archive.
    if target != PIPE and Path(target).suffix.lower() != ".vpc":
        raise InputError(f"{target}: end it with .vpc for an archive, or with / for a folder of files")
    files, others = files_of(sources, READ_SUFFIXES)
    for _, path in files:
        refuse_replacing(target, path)
    with output(target, PIPE, force) as file:
        inputs = [Input(for_workers(path, work), path) for _, path in files]
        data, points, notes = encode_clouds(inputs, [name for name, _ in files] if names else None, request, work)
        file.write(data)
    passed = [f"{others:,} other file{'s' * (others > 1)} left out"] if others else []
    return Done(
        points, len(data), notes=[f"an archive of {len(files):,} cloud{'s' * (len(files) > 1)}", *notes, *passed]
    )
