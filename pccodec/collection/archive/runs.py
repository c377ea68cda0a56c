"""Code an archive's clouds. A sensor's consecutive frames go in runs, and each reuses what the last one found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import dirname, splitext
from typing import NamedTuple

import numpy as np

from pccodec.collection.archive.examining import Candidate, Examined, examine, suited
from pccodec.collection.folders import has_suffix
from pccodec.collection.recording import KEY_EVERY
from pccodec.collection.recording.frames import Past, encode_after
from pccodec.encoder.encoding import Encoded, Request, encode_source
from pccodec.errors import naming
from pccodec.format.findings import Finding, Found, is_sensors_frame
from pccodec.format.header import TILE_POINTS
from pccodec.io import Source
from pccodec.work.tasks import Work

_FEWEST_POINTS = 1000
_SIZE_RATIO = 1.5  # that one sensor's consecutive frames stay within
_SURVEYS = (".las", ".laz", ".e57")
_WORTH_GROUPS = 0.1  # of the bytes. A frame in a group takes about five times as long to fetch.
_FINE = 1 / 256  # of a frame's reach: a bound within which a sensor's fit still tells something
_MOST_GROUPS_IN_A_RUN, _FEWEST_RUNS = 4, 4  # each searches afresh and codes a frame twice, but takes one worker


class CodedMember(NamedTuple):
    name: str
    found: Examined
    encoded: Encoded | None  # None for a file that must be stored


def likely_runs(candidates: Sequence[Candidate], key_every: int | None) -> Iterator[list[Candidate]]:
    """In order. Neighbours that look like frames, by their names and sizes, come together."""
    group = key_every or KEY_EVERY
    longest = group * -(-KEY_EVERY // group)
    longest *= min(max(len(candidates) // (_FEWEST_RUNS * longest), 1), _MOST_GROUPS_IN_A_RUN)
    run: list[Candidate] = []
    before = 0
    for candidate in candidates:
        fewer, more = sorted([before, before := candidate.input.likely_points])
        is_frame_sized = fewer >= _FEWEST_POINTS and more <= min(_SIZE_RATIO * fewer, TILE_POINTS)
        if run and not (len(run) < longest and is_frame_sized and _are_alike(str(candidate.name), str(run[-1].name))):
            yield run
            run = []
        run.append(candidate)
    yield from [run] * bool(run)


def _are_alike(name: str, other: str) -> bool:
    return len({(dirname(each), splitext(each)[1]) for each in (name, other)}) == 1 and not has_suffix(name, _SURVEYS)


def encode_run(run: Sequence[Candidate], has_names: bool, key_every: int | None, work: Work) -> list[CodedMember]:
    coded = _encode_run(run, has_names, key_every, work)
    if len(run) == 1 or not run[0].request.best:
        return coded
    # A frame's smallest form may leave the next a poorer start.
    plain = [each._replace(request=replace(each.request, best=False)) for each in run]
    return min(coded, _encode_run(plain, has_names, key_every, work), key=_size_of)


def _size_of(coded: Sequence[CodedMember]) -> int:
    return sum(each.encoded.file.size for each in coded if each.encoded)


def _encode_run(run: Sequence[Candidate], has_names: bool, key_every: int | None, work: Work) -> list[CodedMember]:
    frames = _Frames(key_every, work, is_run=len(run) > 1)

    def encode(candidate: Candidate) -> CodedMember:
        found, source = examine(candidate, has_names)
        if source is None or found.request is None:
            frames.forget()
            return CodedMember(candidate.name, found, None)
        with naming(candidate.input.label):
            return CodedMember(candidate.name, found, frames.encode(source, suited(found.request, source)))

    coded: list[CodedMember] = []
    for candidate in run:
        # Coding a table shows whether the sensor of the one before fits it, which saves a search for one.
        is_open = candidate.may_show_itself and not (candidate.is_vouched or candidate.request.keeps_everything)
        if is_open and (sensor := _sensor_of(coded[-1:])):
            if _sensor_of([hoped := encode(candidate._replace(is_vouched=True))]) == sensor:
                coded.append(hoped)
                continue
            frames.forget()
        coded.append(encode(candidate))
    return coded


def _sensor_of(coded: Sequence[CodedMember]) -> list[Finding]:
    """What was found of a frame that a lossy option moved. Within a bound as large as the points, any sensor fits."""
    files = [each.encoded.file for each in coded if each.encoded and not each.found.is_doubtful]
    return [
        found
        for file in files
        for tile, *_ in file.tiles
        if tile.bounds and (file.header.promise != "error" or file.header.max_error < _FINE * np.abs(tile.bounds).max())
        for found in tile.findings
        if is_sensors_frame([found])
    ]


class _Frames:
    """Each is independent, unless `key_every` is given or the second is much smaller for following the first."""

    def __init__(self, key_every: int | None, work: Work, is_run: bool) -> None:
        self._key_every, self._work = key_every, work
        self._past: Past | None = None
        self._request: Request | None = None
        self._is_sensors = is_run  # until a cloud shows otherwise

    def forget(self) -> None:
        self._past = None

    def encode(self, source: Source, request: Request) -> Encoded:
        if not self._is_sensors or source.count > TILE_POINTS:
            self.forget()
            return self._work.run(encode_source, source, request, self._work)
        cloud, past = source.read(), self._past if request == self._request else None
        is_key = not past or past.frames >= (self._key_every or 1)
        encoded, self._past = encode_after(cloud, past, request, self._work, is_key)
        self._request = request
        is_frame, is_in_lines = _recognised(encoded)
        if not encoded.file.header.follows and (not is_frame or (request.any_order and not past)):
            alone = self._work.run(encode_source, Source.of(cloud), request, self._work)  # which may be an octree
            if alone.file.size < encoded.file.size or not (is_frame or is_in_lines):
                self._is_sensors = False
                return alone
        if past and self._key_every is None:
            follower, after = encode_after(cloud, past, request, self._work)
            self._key_every = KEY_EVERY if follower.file.size < (1 - _WORTH_GROUPS) * encoded.file.size else 1
            if self._key_every > 1:
                encoded, self._past = follower, after
        return encoded


def _recognised(encoded: Encoded) -> tuple[bool, bool]:
    """Whether it is a spinning LiDAR's or a camera's frame, and whether it is in a smooth order, as others' are."""
    findings = [found for each in encoded.file.tiles for found in each.tile.findings]
    return is_sensors_frame(findings), Finding(Found.LINES) in findings
