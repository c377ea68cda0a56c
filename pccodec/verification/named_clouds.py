"""The clouds of a folder or an archive, each loaded when it is needed, and which of two such sets belong together."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pccodec.collection.folders import has_suffix, is_hidden, list_inputs, matches, patterns_in
from pccodec.collection.opening import open_any
from pccodec.collection.reading import Reader
from pccodec.collection.recording.reading import RecordingReader
from pccodec.collection.sequence import Archive
from pccodec.decoder.decoding import gathered
from pccodec.errors import InputError, PccodecError, naming
from pccodec.format.origin import Origin, shards_in
from pccodec.format.sources import is_url
from pccodec.format.wording import some_of
from pccodec.io import READ_SUFFIXES
from pccodec.verification.loading import Loaded, finite_part, is_coded, load
from pccodec.work.tasks import PathLike, work_on

_SUFFIXES = (*READ_SUFFIXES, ".vpc")


class ReadOptions(NamedTuple):
    device: object = "auto"
    weights: PathLike | None = None
    columns: Sequence[str] | None = None
    exclude: str | Iterable[str] = ()

    def load(self, points: Any) -> Loaded:
        return load(points, self.device, self.weights, self.columns)


class NamedClouds(NamedTuple):
    loaders: Mapping[str, Callable[[], Loaded]]
    has_own_names: bool = True  # or else they are numbers, or a recorder's
    other_files: Iterable[str] = ()  # an archive's, which are no clouds whatever their suffixes


class Pair(NamedTuple):
    name: str  # the original's, if there is one
    original: Callable[[], Loaded] | None
    other: Callable[[], Loaded] | None
    problem: str = ""  # why one is missing


def named_clouds(source: Any, options: ReadOptions, apart_from: object = None) -> NamedClouds | None:
    """None for a single cloud. `apart_from` may be a file or folder inside this folder that is no part of it."""
    if isinstance(source, Mapping):
        return NamedClouds({str(name): partial(options.load, points) for name, points in source.items()})
    if isinstance(source, Archive):
        return _of_archive(source._reader, options)
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    if is_folder and not shards_in(source):
        return _of_folder(source, options, apart_from)
    if not (is_folder or is_coded(source)):
        return None
    with naming(source):
        opened = open_any(Origin.of(source), work_on(options.device, options.weights), None)
        return _of_archive(opened, options) if isinstance(opened, Reader) else None


def _of_folder(folder: PathLike, options: ReadOptions, apart_from: object) -> NamedClouds:
    files = list_inputs([folder], options.exclude).files
    if isinstance(apart_from, str | os.PathLike) and Path(folder).resolve() in Path(apart_from).resolve().parents:
        inner = Path(apart_from).resolve().relative_to(Path(folder).resolve())
        files = {name: path for name, path in files.items() if not Path(name).is_relative_to(inner)}
    clouds = {name: path for name, path in files.items() if has_suffix(name, _SUFFIXES) and not is_hidden(name)}
    if not clouds:
        raise InputError(f"{folder}: there are no clouds in it")
    return NamedClouds({name: partial(options.load, path) for name, path in clouds.items()})


def _of_archive(reader: Reader, options: ReadOptions) -> NamedClouds:
    shares, patterns = cache(partial(_shares, reader)), patterns_in(options.exclude)

    def loaded(index: int) -> Loaded:
        if index in reader.catalogue.clouds:  # stored among the other files, so it has no size of its own
            return Loaded(finite_part(gathered(next(reader.sources([index]))), reader.label(index)))
        if reader.is_frame(index):
            header, cloud = next(reader.frames([index]))
        else:
            header, cloud = reader.opened(index).header, gathered(next(reader.sources([index])))
        return Loaded(finite_part(cloud, reader.label(index)), shares().get(index), header)

    if not len(reader):
        raise InputError("there are no clouds in it")
    names = {reader.label(index): index for index in range(len(reader))}
    loaders = {name: partial(loaded, index) for name, index in names.items() if not matches(name, patterns)}
    return NamedClouds(loaders, bool(reader.names) and not reader.is_recorded, reader.other_files)


def _shares(reader: Reader) -> dict[int, float]:
    """The archive's bytes, with its head and its names, divided among the clouds in proportion to their own."""
    coded, sizes = [index for index in range(len(reader)) if index not in reader.catalogue.clouds], {}
    for index in coded:
        with suppress(PccodecError):  # a damaged cloud is named when its turn comes
            if isinstance(reader, RecordingReader):
                sizes[index] = reader.file.frame_label(reader.numbers[index]).size
            else:
                sizes[index] = len(reader.own_file(index))
    if len(sizes) < len(coded) or (isinstance(reader, RecordingReader) and reader.topic is not None):
        return dict(sizes)  # the whole cannot be divided among only some
    total = reader.rated_bytes if reader.bag or reader.catalogue.files else reader.size  # less what is no cloud
    factor = total / max(sum(sizes.values()), 1)
    return {index: factor * size for index, size in sizes.items()}


def name_of(points: Any) -> str:
    """Of a single cloud, for its row."""
    return Path(points).name if isinstance(points, str | os.PathLike) else "cloud"


def pairs_in(original: Any, other: Any, options: ReadOptions) -> list[Pair] | None:
    """None for two single clouds."""
    originals, others = named_clouds(original, options, other), named_clouds(other, options, original)
    if originals and others:
        return _paired(originals, others)
    if originals or others:
        many, one = (original, other) if originals else (other, original)
        if isinstance(one, str | os.PathLike) and not is_url(one) and not Path(one).exists():
            raise InputError(f"{one}: there is no such file or folder")
        with naming(many):
            raise InputError("it holds many clouds, so the other must be a folder or an archive too")
    return None


def _paired(originals: NamedClouds, others: NamedClouds) -> list[Pair]:
    """By name, with the same suffix if possible and else with any. Clouds with no names are paired in order."""
    first, second = (
        {name: loader for name, loader in own.loaders.items() if name not in opposite.other_files}
        for own, opposite in ((originals, others), (others, originals))
    )
    partners = _by_name(list(first), list(second))
    if not (originals.has_own_names and others.has_own_names) and not partners:
        if len(first) != len(second):
            raise InputError(f"clouds with no names pair in order, but there are {len(first):,} and {len(second):,}")
        partners = dict(zip(first, second))
    taken, namesakes = set(partners.values()), _grouped(second, _stem)
    pairs = []
    for name, loader in first.items():
        if name in partners:
            pairs.append(Pair(name, loader, second[partners[name]]))
        elif rivals := [each for each in namesakes.get(_stem(name), ()) if each not in taken]:
            pairs.append(Pair(name, loader, None, f"its partner is in doubt: {some_of(rivals)}; use `exclude`"))
        else:
            pairs.append(Pair(name, loader, None, "no partner among the other clouds"))
    return pairs + [
        Pair(name, None, x, "no partner among the originals") for name, x in second.items() if name not in taken
    ]


def _by_name(first: Sequence[str], second: Sequence[str]) -> dict[str, str]:
    partners: dict[str, str] = {}
    for key in (str, lambda name: name.removesuffix(".vpc"), _stem):
        taken = set(partners.values())
        ours = _grouped((name for name in first if name not in partners), key)
        theirs = _grouped((name for name in second if name not in taken), key)
        partners |= {names[0]: theirs[x][0] for x, names in ours.items() if len(names) == len(theirs[x]) == 1}
    return partners


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _stem(name: str) -> str:
    """Less every suffix of a format, as in a.pcd.bin or a.copc.laz, but not the end of 1700000000.25."""
    while has_suffix(name, (*_SUFFIXES, ".copc")):
        name = posixpath.splitext(name)[0]
    return name
