"""The conformance files that hold frames. formats/conformance/README.md describes their records."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from support.conformance import CONFORMANCE, digest, record_of, records

import pccodec
from pccodec.collection.bags.records import Message
from pccodec.collection.bags.stored import stored_records
from pccodec.collection.recording.reading import RecordingReader
from pccodec.format.file import reader_of
from pccodec.format.recording import RecordingFile

# Each record, by the path of its first file.
EXPECTED = {
    index.with_name(line["files"][0]): line
    for index in sorted(CONFORMANCE.glob("v*/frames/expected.jsonl"))
    for line in records(index.parent)
}


def outcome(folder, names):
    """What one file gives, or the packets of a stream in turn, or some shards as one."""
    files = [(folder / name).read_bytes() for name in names]
    if names[0].startswith("packet"):
        receiver, relay = pccodec.StreamDecoder(), pccodec.StreamDecoder()
        found = {"clouds": [record_of(receiver.decode(packet)) for packet in files]}
        return found | ({"messages": [digest(relay.decode_message(x)) for x in files]} if "message" in names[0] else {})
    if len(files) > 1:
        pccodec.verify(files)
        archive = pccodec.Archive(files)
        found = {name: digest(archive.read(name)) for name in [*archive.names, *archive.files]}
        return {"clouds": list(map(record_of, archive)), "restored": found}
    pccodec.verify(files[0])
    found = {"clouds": list(map(record_of, pccodec.Archive(files[0])))}
    if bag := pccodec.info(files[0]).get("bag"):
        reader = RecordingReader(RecordingFile.read_by(*reader_of(files[0])), pccodec.api.work_on("cpu", None), None)
        stored = [record for record, _ in stored_records(reader)]
        found["messages"] = [digest(record.data) for record in stored if isinstance(record, Message)]
        found["records"] = [[type(x).__name__, *(digest(y) if isinstance(y, bytes) else y for y in x)] for x in stored]
        with TemporaryDirectory() as scratch:
            pccodec.Archive(files[0]).restore(Path(scratch, "a" if bag == "folder" else f"a.{bag}"))
    return found


def check(path):
    names = EXPECTED[path]["files"]
    assert {"files": names, **json.loads(json.dumps(outcome(path.parent, names)))} == EXPECTED[path], path
