"""`pccodec verify`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pccodec.cli import options
from pccodec.cli.console import complain, printable
from pccodec.cli.streams import PIPE, derived_name, shown, vpc_input
from pccodec.errors import InputError, PccodecError, naming


@click.command()
@click.argument("sources", metavar="FILES", nargs=-1, required=True)
@click.option("--against", metavar="ORIGINAL", help="Check the promise too, against this file or folder.")
@click.option("--bpp", type=float, metavar="B", help="Check that it fits in B bits a point.")
@click.option("--quick", is_flag=True, help="Check only lengths and checksums, without decoding.")
@options.columns
@options.exclude
@options.max_bytes
@options.device
@options.weights
@options.quiet
def verify(sources: tuple[str, ...], against: str | None, quiet: bool, **asked: Any) -> int:
    """Check that .vpc files and archives are whole and decode.

    With --against, check that the original can be deleted; it is restored into TMPDIR for that.
    FILES may be a folder of .vpc files, or shards.
    """
    from pccodec import api
    from pccodec.format.origin import shards_in

    is_one = len(sources) == 1 and bool(shards_in(sources[0]))
    are_shards = len(sources) > 1 and against is not None and all(map(_is_archive, sources))
    problems: list[str]
    pairs, problems = ({sources[0] if is_one else f"{len(sources):,} shards": against}, [])
    if not (is_one or are_shards):
        pairs, problems = _pairs(sources, against, asked["exclude"])
    for problem in problems:
        complain(problem)
    status = int(bool(problems))
    for source, original in pairs.items():
        try:
            with naming(shown(source, "standard input")):
                verdict = api.verify(list(sources) if are_shards else vpc_input(source), against=original, **asked)
        except PccodecError as error:
            complain(str(error))
            status = 1
        else:
            if not quiet:
                click.echo(printable(f"{source}: OK" + f": {verdict}" * bool(verdict)))
    return status


def _pairs(
    sources: Sequence[str], against: str | None, exclude: Sequence[str]
) -> tuple[dict[str, str | None], list[str]]:
    """Each file's original, and what has no partner. Clouds and bags find theirs in a folder as `encode` named them."""
    from pccodec.collection.bags import bag_format, with_bags_whole
    from pccodec.collection.folders import has_suffix, list_inputs
    from pccodec.format.wording import some_of

    names: dict[str, str] = {}
    for source in sources:
        if source == PIPE or not Path(source).is_dir():
            names[source] = Path(source).name
        elif found := {path: name for name, path in list_inputs([source]).files.items() if has_suffix(name, [".vpc"])}:
            names |= found
        else:
            raise InputError(f"{source}: no file in it ends in .vpc")
    if against is None or not Path(against).is_dir() or (list(names) == [sources[0]] and not _is_cloud(sources[0])):
        return dict.fromkeys(names, against), []
    coded = {Path(path).resolve() for path in names}
    listed = with_bags_whole(list_inputs([against], exclude).files)
    files = {name: path for name, path in listed.items() if Path(path).resolve() not in coded}
    originals = {
        derived_name(name, ".vpc"): path for name, path in files.items() if has_suffix(name) or bag_format(path)
    }
    pairs: dict[str, str | None] = {path: originals[name] for path, name in names.items() if name in originals}
    problems = [f"{path}: {against} has no original for it" for path in names if path not in pairs]
    paired = set(pairs.values())
    if uncovered := [name for name, path in files.items() if path not in paired]:
        problems.append(f"{against}: no .vpc file holds {some_of(uncovered)}")
    return pairs, problems


def _is_archive(source: str) -> bool:
    from pccodec.format.describe import info

    try:
        return source != PIPE and "other_files" in info(source)
    except PccodecError:
        return False


def _is_cloud(source: str) -> bool:
    from pccodec.format.file import open_vpc

    try:
        return Path(source).is_file() and bool(open_vpc(source))
    except PccodecError:
        return False
