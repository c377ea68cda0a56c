"""The conformance files that hold frames. formats/conformance/README.md describes their records."""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from support.conformance import CONFORMANCE, record_of

import pccodec
from pccodec.container.file import reader_of
from pccodec.container.recording import RecordingFile
from pccodec.recordings.bags.records import Message
from pccodec.recordings.bags.restoring import stored_records
from pccodec.recordings.reading import RecordingReader

FOLDER = CONFORMANCE / "v2" / "frames"


def expectations():
    index = FOLDER / "expected.jsonl"
    return list(map(json.loads, index.read_text().splitlines())) if index.exists() else []


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def _cloud(cloud):
    values = {
        name: value.tolist() if hasattr(value, "tolist") else value for name, value in cloud.metadata.values.items()
    }
    return record_of(cloud, False) | ({"values": values} if values else {})


def outcome(names):
    """What one file gives, or the packets of a stream in turn."""
    files = [(FOLDER / name).read_bytes() for name in names]
    if names[0].startswith("packet"):
        receiver, relay = pccodec.StreamDecoder(), pccodec.StreamDecoder()
        found = {"clouds": [_cloud(receiver.decode(packet)) for packet in files]}
        return found | ({"messages": [digest(relay.decode_message(x)) for x in files]} if "message" in names[0] else {})
    pccodec.verify(files[0])
    found = {"clouds": list(map(_cloud, pccodec.Archive(files[0])))}
    if bag := pccodec.info(files[0]).get("bag"):
        reader = RecordingReader(RecordingFile.read_by(*reader_of(files[0])), pccodec.api.work_on("cpu", None), None)
        records = [record for record, _ in stored_records(reader)]
        found["messages"] = [digest(record.data) for record in records if isinstance(record, Message)]
        found["records"] = [[type(x).__name__, *(digest(y) if isinstance(y, bytes) else y for y in x)] for x in records]
        with TemporaryDirectory() as folder:
            pccodec.Archive(files[0]).restore(Path(folder, "a" if bag == "folder" else f"a.{bag}"))
    return found
