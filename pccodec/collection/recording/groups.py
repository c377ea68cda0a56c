"""Stored frames by their numbers. Each needs its group decoded up to it, and nothing else."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import NamedTuple, Protocol

from pccodec.cloud.points import PointCloud
from pccodec.collection.recording.frames import Past, decode_frame, standalone
from pccodec.decoder.decoding import decoded_bytes
from pccodec.errors import naming
from pccodec.format.file import EncodedFile
from pccodec.format.frame import CodedFrame
from pccodec.format.header import Header
from pccodec.models import Networks
from pccodec.work.tasks import Work

GROUP_BYTES = 1 << 27  # of decoded points. A larger group is no task, since a task's result is held whole.
_LONGEST_TASK = 64  # frames


class StoredFrames(Protocol):
    def lineage(self, number: int) -> Sequence[int]:
        """The frames of its group, from the key frame to itself."""

    def track(self, number: int) -> int: ...
    def label(self, number: int) -> str: ...
    def frame(self, number: int, before: EncodedFile | None) -> CodedFrame: ...


class DecodedFrame(NamedTuple):
    header: Header
    cloud: PointCloud


class _Place(NamedTuple):
    number: int
    past: Past


class _Step(NamedTuple):
    frame: CodedFrame
    label: str
    is_wanted: bool


class GroupDecoder:
    def __init__(self, stored: StoredFrames, work: Work, limit: int) -> None:
        self._stored, self._work, self._limit = stored, work, limit
        self._places: dict[int, _Place] = {}  # on each track, so that reading frames in turn decodes each once

    def decode(self, number: int) -> DecodedFrame:
        lineage, track = self._stored.lineage(number), self._stored.track(number)
        place = self._places.get(track)  # read once, since another thread may replace it
        past = place.past if place and lineage[0] <= place.number < number else None
        for each in lineage[past.frames if past else 0 :]:
            with naming(self._stored.label(each)):
                frame = self._stored.frame(each, past.file if past else None)
                cloud, past = decode_frame(frame, past, self._work, self._limit)
            self._places[track] = _Place(each, past)
        return DecodedFrame(frame.file.contents()[0], cloud)

    def file(self, number: int) -> bytes:
        """A file of its own that decodes to the same cloud."""
        header, cloud = self.decode(number)
        key = self._stored.frame(number, None).file if len(self._stored.lineage(number)) == 1 else None
        return standalone(cloud, header, key, self._work)

    def frames(self, numbers: Sequence[int]) -> Iterator[DecodedFrame]:
        """Groups run side by side, if the work allows it."""
        work, groups = self._work.side_by_side(math.inf), self._groups(numbers)
        if len(groups) < 2 or (work.executor is None and work.threads == 1):
            yield from map(self.decode, numbers)
            return
        tasks = ((self._steps(wanted), work.networks, self._limit) for wanted in groups)
        waiting: dict[int, DecodedFrame | None] = {}
        # After an error, the garbage collector would join the pool's threads from any thread, and could deadlock.
        with closing(work.outcomes(_decode_group, tasks)) as outcomes:
            results = zip(groups, outcomes)
            for number in numbers:
                if number not in waiting:
                    wanted, outcome = next(results)
                    waiting |= dict(zip_longest(wanted, outcome()))
                yield waiting.pop(number) or self.decode(number)

    def _groups(self, numbers: Sequence[int]) -> list[list[int]]:
        """The numbers by their groups, in the order of first need. None at all unless they ascend."""
        groups: dict[int, list[int]] = {}
        for before, number in zip([-1, *numbers], numbers):
            if number <= before:
                return []
            groups.setdefault(self._stored.lineage(number)[0], []).append(number)
        return list(groups.values())

    def _steps(self, wanted: list[int]) -> list[_Step]:
        """There are none for a group that is too large to be a task."""
        if len(lineage := self._stored.lineage(wanted[-1])) > _LONGEST_TASK:
            return []
        steps: list[_Step] = []
        size = 0
        for number in lineage:
            with naming(label := self._stored.label(number)):
                frame = self._stored.frame(number, steps[-1].frame.file if steps else None)
            if (size := size + decoded_bytes(frame.file.contents()[0])) > GROUP_BYTES:
                return []
            steps.append(_Step(frame, label, number in wanted))
        return steps


def _decode_group(steps: list[_Step], networks: Networks, limit: int) -> list[DecodedFrame]:
    past, decoded = None, []
    for frame, label, is_wanted in steps:
        with naming(label):
            cloud, past = decode_frame(frame, past, Work(networks), limit)
        decoded += [DecodedFrame(frame.file.contents()[0], cloud)] * is_wanted
    return decoded
