"""Archives of members with contents of a test's choosing, under checksums that pass."""

import io

from pccodec.format.catalogue import pack_listing, unpack_listing
from pccodec.format.file import reader_of
from pccodec.format.members import CONTENTS, PIECE, MemberFile, MemberWriter
from pccodec.format.segments import Label, SegmentWriter, last_segment


def members_of(data):
    """The label and the payload of each segment but the contents."""
    file = MemberFile.read_by(*reader_of(data))
    return [(x.label, x.payload(file.read_at)) for member in file.members for x in member.segments]


def with_members(data, segments, descriptions=None, **changes):
    """The contents repeat the members' own descriptions, unless others are given. `changes` are to the head."""
    out = io.BytesIO()
    writer = MemberWriter(out.write, MemberFile.read_by(*reader_of(data)).head._replace(**changes))
    for label, payload in segments:
        writer._segments.add(label, payload)
    writer._descriptions = descriptions or [own.partition(b"\n")[0] for x, own in segments if x.kind != PIECE]
    writer.finish()
    return out.getvalue()


def _last_segment(data):
    return last_segment(reader_of(data)[0], 0, len(data), CONTENTS)


def contents_of(data):
    """Before compression."""
    return unpack_listing(_last_segment(data).payload(reader_of(data)[0]), "it")


def with_contents(data, plain):
    out = io.BytesIO()
    start = out.write(data[: _last_segment(data).start])
    SegmentWriter(out.write, start).end_with(Label(CONTENTS), pack_listing(plain))
    return out.getvalue()
