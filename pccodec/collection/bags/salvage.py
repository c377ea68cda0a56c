"""The intact records of a damaged recording of a bag, and what is lost."""

from collections import Counter
from collections.abc import Iterator

from pccodec.collection.bags.records import (
    PIECE_BYTES,
    Attachment,
    FilePiece,
    FolderName,
    PrivateRecord,
    Properties,
    Record,
)
from pccodec.collection.bags.stored import StoredBag
from pccodec.collection.bags.topics import Topics
from pccodec.collection.recording.reading import RecordingReader
from pccodec.format.header import Header
from pccodec.format.pages import latest_in
from pccodec.format.recording import time_text
from pccodec.format.segments import BLOCK
from pccodec.format.wording import some_of


class SalvagedBag:
    def __init__(self, reader: RecordingReader) -> None:
        self._bag, self._file = StoredBag(reader), reader.file
        self._saved, self._used = Counter[int](), set[int]()  # messages by their topics' tracks, and frames
        self._latest = 0
        self._lost_files: dict[str, None] = {}

    def records(self) -> Iterator[tuple[Record, Header | None]]:
        """In the bag's order, as one file of messages."""
        bag, connections = self._bag, self._bag.definitions.connections
        yield from ((x, None) for x in bag.definitions.opening())
        sized, position, name = set(), -1, None
        for entry, header in bag.whole(bag.in_order(Topics())):
            record = entry.record
            if entry.connection:
                self._saved[bag.track_of(connections[entry.connection - 1])] += 1
                self._used.update([entry.frame] * (header is not None))
                self._latest = max(entry.message.log_time, self._latest)
                yield entry.message._replace(channel=entry.connection), header
            elif isinstance(record, FilePiece):
                # With no size to check it by, only a file that is one short piece is known to be whole.
                is_alone = entry.position == position + 1 and record.name != name and len(record.data) < PIECE_BYTES
                if (name := record.name) in sized or is_alone:
                    yield record, None
                else:
                    self._lost_files[name] = None
            elif isinstance(record, FolderName | Attachment | Properties | PrivateRecord):
                sized.update([record.name] if isinstance(record, FolderName) else [])
                yield record, None
            position = entry.position

    def frames_without_messages(self) -> list[int]:
        """After `records`."""
        return [label.number for label, _ in self._file.frames if label.number not in self._used]

    def losses(self) -> list[str]:
        """After `records`."""
        lost, topics = [label for label, _ in self._file.damage.lost if label.kind == BLOCK], self._file.topics
        counts = [(topic.messages - self._saved[track], topic) for track, topic in enumerate(topics)]
        named = [f"{count:,} of {topic.messages:,} on {topic.name}" for count, topic in counts if count]
        notes = [f"messages lost: {some_of(named)}"] * bool(named)
        if timed := [label for label in lost if label.track]:
            times = map(time_text, (min(label.time for label in timed), max(map(latest_in, timed))))
            notes.append("the damaged blocks of messages were logged from {} to {}".format(*times))
        if not topics:
            saved = f"the last one saved was logged at {time_text(self._latest)}" if self._saved else "none is saved"
            notes.append(f"the count of its messages is lost; {saved}")
        notes += ["some attachments, metadata or other files may be lost"] * (len(timed) < len(lost))
        return notes + [f"files lost: {some_of(list(self._lost_files))}"] * bool(self._lost_files)
