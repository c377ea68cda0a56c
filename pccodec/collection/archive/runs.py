"""Code an archive's clouds. A sensor's consecutive frames go in runs, and each reuses what the last one found."""

from collections.abc import Iterator, Sequence
from posixpath import dirname, splitext
from typing import NamedTuple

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
_GROUPS_IN_A_RUN, _FEWEST_RUNS = 4, 4  # a run searches afresh and codes a frame twice, but is a task for one worker


class Coded(NamedTuple):
    name: str
    found: Examined
    encoded: Encoded | None  # None for a file that must be stored


def likely_runs(candidates: Sequence[Candidate], key_every: int | None) -> Iterator[list[Candidate]]:
    """In order. Neighbours that look like frames, by their names and sizes, come together."""
    group = key_every or KEY_EVERY
    longest = group * -(-KEY_EVERY // group)
    longest *= _GROUPS_IN_A_RUN if len(candidates) >= _FEWEST_RUNS * _GROUPS_IN_A_RUN * longest else 1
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


def encode_run(run: Sequence[Candidate], has_names: bool, key_every: int | None, work: Work) -> list[Coded]:
    frames, coded = _Frames(key_every, work), []
    for candidate in run:
        found, source = examine(candidate, has_names)
        if source is None or found.request is None:
            frames.forget()
            coded.append(Coded(candidate.name, found, None))
            continue
        with naming(candidate.input.label):
            request = suited(found.request, source)
            may_be_frame = len(run) > 1 and source.count <= TILE_POINTS
            coded.append(
                Coded(candidate.name, found, (frames.encode if may_be_frame else frames.alone)(source, request))
            )
    return coded


class _Frames:
    """Each is independent, unless `key_every` is given or the second is much smaller for following the first."""

    def __init__(self, key_every: int | None, work: Work) -> None:
        self._key_every, self._work = key_every, work
        self._past: Past | None = None
        self._request: Request | None = None
        self._is_sensors = True  # until a cloud shows otherwise

    def forget(self) -> None:
        self._past = None

    def alone(self, source: Source, request: Request) -> Encoded:
        self.forget()
        return self._work.run(encode_source, source, request, self._work)

    def encode(self, source: Source, request: Request) -> Encoded:
        if not self._is_sensors:
            return self.alone(source, request)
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
