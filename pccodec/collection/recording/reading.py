"""From a recording to the clouds of its frames."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pccodec.cloud.points import PointCloud
from pccodec.collection.archive.folders import some_of
from pccodec.collection.archive.reading import LEAST_BYTES, UnknownNameError, index_of
from pccodec.collection.recording.groups import DecodedFrame, GroupDecoder
from pccodec.decoder.decoding import Selection, byte_limit
from pccodec.errors import InputError, UnsupportedError
from pccodec.format.recording import RecordingFile
from pccodec.io import Source
from pccodec.work.tasks import Work


class RecordingReader:
    """All the frames, or those of one `topic`. They are indexed from 0 either way."""

    def __init__(self, file: RecordingFile, work: Work, max_bytes: int | None, topic: str | None = None) -> None:
        self.file, self.topic, self.progress = file, topic, work.progress or (lambda *_: None)
        self.limit = byte_limit(file.opened.size, Selection(max_bytes=max_bytes).max_bytes)
        self.numbers: Sequence[int] = range(len(file)) if topic is None else _frames_of(file, topic)
        self._decoder = GroupDecoder(file, work, self.limit)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def points(self) -> int:
        return sum(self.file.frames[number].label.amount for number in self.numbers)

    @cached_property
    def names(self) -> list[str]:
        names = self.file.frame_names()
        return names if self.topic is None else [names[number].rpartition("/")[2] for number in self.numbers]

    @cached_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def index(self, key: int | str) -> int:
        return index_of(key, self.indices if isinstance(key, str) else None, len(self))

    def frames(self, indices: Iterable[int]) -> Iterator[DecodedFrame]:
        return self._decoder.frames([self.numbers[index] for index in indices])

    def all_frames(self) -> Iterator[DecodedFrame]:
        self.progress("decoding", 0, len(self))
        for done, frame in enumerate(self.frames(range(len(self))), 1):
            self.progress("decoding", done, len(self))
            yield frame

    def sources(self, indices: Iterable[int]) -> Iterator[Source]:
        return (Source.of(frame.cloud) for frame in self.frames(indices))

    def cloud_file(self, index: int) -> bytes:
        return self._decoder.file(self.numbers[index])

    def within(self, selection: Selection) -> Iterator[tuple[int, PointCloud]]:
        """The index and the points of each frame that has some in a box."""
        for index, (_, cloud) in enumerate(self.all_frames()):
            cloud.metadata = cloud.metadata.for_moved_points()
            if len(inside := selection.forgiving(cloud).inside(cloud)):
                yield index, inside

    def check_claims(self) -> None:
        """Before decoding everything."""
        self.refuse_beyond(max(LEAST_BYTES * len(self), 12 * self.points))

    def refuse_beyond(self, size: int) -> None:
        if size > self.limit:
            raise UnsupportedError(
                f"it claims more than the limit of {self.limit:,} bytes;"
                " if you trust it, raise the limit with `max_bytes`"
            )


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
