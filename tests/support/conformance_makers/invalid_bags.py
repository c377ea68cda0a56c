"""Bags' records that must be refused. They are forged from a released file, so they keep its version."""

import json

from support.conformance import VERSION_2
from support.forged_recordings import packet_parts, segments_of, with_parts, with_payload, with_records

from pccodec.collection.bags.records import Channel, HollowMessage, Message, Properties, Schema
from pccodec.format.segments import SUMMARY


def _records(data):
    def changed(kind, **changes):
        return with_records(data, lambda all: [x._replace(**changes) if type(x) is kind else x for x in all])

    def without_last_hollow(records):
        last = [x for x in records if type(x) is HollowMessage][-1]
        return [x for x in records if x is not last]

    yield "recording-record-wrong-type", changed(Schema, name=7), "wrong type"
    yield "recording-map-not-text", changed(Channel, metadata={"a": 1}), "not text"
    yield "recording-channel-undefined", changed(Message, channel=99), "not defined"
    yield "recording-schema-undefined", changed(Channel, schema=99), "schema of"
    yield "recording-frame-without-message", with_records(data, without_last_hollow), "has no message"
    yield (
        "recording-record-text-too-long",
        with_records(data, lambda all: [*all, Properties(" " * 2**24, {})]),
        "too much",
    )


def _summaries(data):
    place, topics = next(
        (at, json.loads(x)) for at, (label, x) in enumerate(segments_of(data)) if label.kind == SUMMARY
    )
    for name, (end, words) in {"malformed": ("9", "well formed"), "out-of-range": (2**64, "out of range")}.items():
        changed = [[*topic[:-1], end] for topic in topics]
        yield f"recording-topic-{name}", with_payload(data, place, json.dumps(changed).encode()), words


def _paddings(packet):
    frame, hollow = packet_parts(packet)
    start = 5 + int.from_bytes(hollow[1:5])
    for name, (changed, words) in {
        "padding-malformed": (hollow[:start] + b"\2" + hollow[start + 1 :], "padding is not well"),
        "padding-ends-early": (hollow[: start + 2], "padding ends early"),
        "padding-left-over": (hollow + b"\0", "padding has the wrong size"),
        "data-too-large": (hollow[: start - 5] + b"\xff" * 4 + hollow[start - 1 :], "too many bytes"),
    }.items():
        yield f"packet-{name}", with_parts(packet, frame, changed), words


def invalid():
    bag, packet = ((VERSION_2 / f"frames/{name}.vpc").read_bytes() for name in ("bag-ros1", "packet-message-0"))
    yield from (*_records(bag), *_summaries(bag), *_paddings(packet))
