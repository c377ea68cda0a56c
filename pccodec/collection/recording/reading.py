"""The layout of a recording: frames in groups, on a track for each topic."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

from pccodec.collection.folders import some_of
from pccodec.collection.reading import LEAST_BYTES, Reader, UnknownNameError
from pccodec.collection.recording.groups import DecodedFrame
from pccodec.errors import InputError
from pccodec.format.file import EncodedFile
from pccodec.format.frame import CodedFrame
from pccodec.format.recording import RecordingFile
from pccodec.work.tasks import Work


class RecordingReader(Reader):
    """All the frames, or those of one `topic`. They are indexed from 0 either way."""

    is_recorded = True

    def __init__(self, file: RecordingFile, work: Work, max_bytes: int | None, topic: str | None = None) -> None:
        super().__init__(file.head.header, file.opened.size, work, max_bytes)
        self.file, self.topic, self.bag = file, topic, file.head.bag if topic is None else ""
        self.notes = ["its recorder did not close it"] * (not file.head.closed)
        self.numbers: Sequence[int] = range(len(file)) if topic is None else _frames_of(file, topic)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def points(self) -> int:
        return sum(self.file.frames[number].label.amount for number in self.numbers)

    @property
    def rated_bytes(self) -> int:
        return self.file.frame_bytes  # its other messages come on top

    @cached_property
    def indices(self) -> dict[str, int]:
        names = self.file.frame_names()
        own = names if self.topic is None else [names[number].rpartition("/")[2] for number in self.numbers]
        return {name: index for index, name in enumerate(own)}

    def label(self, index: int) -> str:
        return f"frame {self.numbers[index]}"

    def lineage(self, index: int) -> list[int]:
        return [bisect_left(self.numbers, number) for number in self.file.lineage(self.numbers[index])]

    def track(self, index: int) -> int:
        return self.file.track(self.numbers[index])

    def frame(self, index: int, before: EncodedFile | None) -> CodedFrame:
        return self.file.frame(self.numbers[index], before)

    def all_frames(self) -> Iterator[DecodedFrame]:
        self.progress("decoding", 0, len(self))
        for done, frame in enumerate(self.frames(range(len(self))), 1):
            self.progress("decoding", done, len(self))
            yield frame

    def check(self) -> None:
        """Only its claims, since a recording is too long to read twice."""
        self.refuse_beyond(max(LEAST_BYTES * len(self), 12 * self.points))


def _frames_of(file: RecordingFile, topic: str) -> list[int]:
    if not file.head.bag:
        raise InputError("`topic` is for bags, and it holds a Recorder's frames")
    names = [each.name for each in file.topics]
    meant = topic if topic in names else topic[1:] if topic.startswith("/") else f"/{topic}"
    numbers = [label.number for label, _ in file.frames if names[label.track] == meant]
    if not numbers:
        known = list(dict.fromkeys(names[label.track] for label, _ in file.frames))
        fault = f"the topic {meant} has no clouds" if meant in names else f"there is no topic {topic!r}"
        raise UnknownNameError(f"{fault}; those with clouds are: {some_of(known) or 'none'}")
    return numbers
