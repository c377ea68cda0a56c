"""The layout of a recording: frames in groups, on a track for each topic."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pccodec.collection.reading import LEAST_BYTES, Reader, UnknownNameError
from pccodec.collection.recording.groups import DecodedFrame, GroupDecoder
from pccodec.errors import InputError
from pccodec.format.pages import NEVER
from pccodec.format.recording import RecordingFile
from pccodec.format.wording import some_of
from pccodec.work.tasks import Work


class Clip(NamedTuple):
    topics: Sequence[str] | None = None  # all
    start: int = ~NEVER  # in nanoseconds
    end: int = NEVER + 1  # the first that is left out


class RecordingReader(Reader):
    """All the frames, or some: one `topic`'s, or those of given `numbers`. They are indexed from 0 either way.

    With a `clip`, only that of its bag is restored.
    """

    is_recorded = True

    def __init__(
        self,
        file: RecordingFile,
        work: Work,
        max_bytes: int | None,
        topic: str | None = None,
        *,
        numbers: Sequence[int] | None = None,
        clip: Clip | None = None,
    ) -> None:
        super().__init__(file.head.header, file.opened.size, work, max_bytes)
        self.file, self.topic, self.clip, self.damage = file, topic, clip, list(file.damage.notes)
        self.is_salvaged = bool(self.damage)
        self.bag = file.head.bag if topic is None and numbers is None else ""
        self.notes = ["its recorder did not close it"] * (not file.head.closed)
        self.decoder = GroupDecoder(file, work, self.limit)  # by the frames' own numbers
        if numbers is not None or topic is not None:
            self.numbers = _frames_of(file, topic or "") if numbers is None else numbers

    @cached_property
    def numbers(self) -> Sequence[int]:
        """This reads the whole index, which a bag's messages do not need."""
        return [label.number for label, _ in self.file.frames]

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def points(self) -> int:
        return sum(self.file.frame_label(number).amount for number in self.numbers)

    @property
    def rated_bytes(self) -> int:
        return self.file.frame_bytes  # its other messages come on top

    @cached_property
    def indices(self) -> dict[str, int]:
        names = {label.number: name for (label, _), name in zip(self.file.frames, self.file.frame_names())}
        own = (names[number] if self.topic is None else names[number].rpartition("/")[2] for number in self.numbers)
        return {name: index for index, name in enumerate(own)}

    def label(self, index: int) -> str:
        return self.file.label(self.numbers[index])

    def is_frame(self, index: int) -> bool:
        return True

    def frames(self, indices: Iterable[int]) -> Iterator[DecodedFrame]:
        return self.decoder.frames([self.numbers[index] for index in indices])

    def cloud_file(self, index: int) -> bytes:
        return self.decoder.file(self.numbers[index])

    def all_frames(self) -> Iterator[DecodedFrame]:
        self.progress("decoding", 0, len(self))
        for done, frame in enumerate(self.frames(range(len(self))), 1):
            self.progress("decoding", done, len(self))
            yield frame

    def check(self) -> None:
        """Only its claims, since a recording is too long to read twice."""
        self.refuse_beyond(max(LEAST_BYTES * len(self), 12 * self.points))


def meant_topic(topic: str, names: Container[str]) -> str:
    """ROS takes a name with or without its first slash."""
    return topic if topic in names else topic[1:] if topic.startswith("/") else f"/{topic}"


def _frames_of(file: RecordingFile, topic: str) -> list[int]:
    if not file.head.bag:
        raise InputError("`topic` is for bags, and it holds a Recorder's frames")
    if file.damage.loses_segments and not file.topics:
        raise InputError("its list of topics is lost; open it with no `topic`, or use `pccodec decode`")
    meant = meant_topic(topic, names := [each.name for each in file.topics])
    numbers = [label.number for label, _ in file.frames if names[label.track] == meant]
    if not numbers:
        known = list(dict.fromkeys(names[label.track] for label, _ in file.frames))
        fault = f"the topic {meant} has no clouds" if meant in names else f"there is no topic {topic!r}"
        raise UnknownNameError(f"{fault}; those with clouds are: {some_of(known) or 'none'}")
    return numbers
