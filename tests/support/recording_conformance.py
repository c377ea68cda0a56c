"""The conformance files that hold frames. formats/conformance/README.md describes their records."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from support.conformance import VERSION_2, digest, record_of, records

import pccodec
from pccodec.collection.bags.records import Message
from pccodec.collection.bags.stored import stored_records
from pccodec.collection.recording.reading import RecordingReader
from pccodec.format.file import reader_of
from pccodec.format.recording import RecordingFile

FOLDER = VERSION_2 / "frames"


def expectations():
    return records(FOLDER)


def outcome(names):
    """What one file gives, or the packets of a stream in turn."""
    files = [(FOLDER / name).read_bytes() for name in names]
    if names[0].startswith("packet"):
        receiver, relay = pccodec.StreamDecoder(), pccodec.StreamDecoder()
        found = {"clouds": [record_of(receiver.decode(packet)) for packet in files]}
        return found | ({"messages": [digest(relay.decode_message(x)) for x in files]} if "message" in names[0] else {})
    pccodec.verify(files[0])
    found = {"clouds": list(map(record_of, pccodec.Archive(files[0])))}
    if bag := pccodec.info(files[0]).get("bag"):
        reader = RecordingReader(RecordingFile.read_by(*reader_of(files[0])), pccodec.api.work_on("cpu", None), None)
        stored = [record for record, _ in stored_records(reader)]
        found["messages"] = [digest(record.data) for record in stored if isinstance(record, Message)]
        found["records"] = [[type(x).__name__, *(digest(y) if isinstance(y, bytes) else y for y in x)] for x in stored]
        with TemporaryDirectory() as folder:
            pccodec.Archive(files[0]).restore(Path(folder, "a" if bag == "folder" else f"a.{bag}"))
    return found


def check(line):
    assert {"files": line["files"], **json.loads(json.dumps(outcome(line["files"])))} == line, line["files"]
