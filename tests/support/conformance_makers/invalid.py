"""Files with valid checksums around each fault that only version 3 can have. Streams are written out up to it."""

import io
import zlib
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from support.conformance_makers import by_model, made, scan, with_tile
from support.forged_archives import members_of, with_members
from support.forged_recordings import paged_recording, segments_of, with_segments
from support.scanners import depth_image
from support.small_files import forged, unchecked, with_checksum, without_checksum

import pccodec
from pccodec.codecs.lanes import last_places
from pccodec.codecs.placement import Runs
from pccodec.codecs.scan import lists
from pccodec.codecs.scan.codec import ScanModel
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format import findings, members, pages
from pccodec.format.file import open_vpc, reader_of
from pccodec.format.frame import CodedFrame, frame_bytes, read_frame
from pccodec.format.header import Field, Header, Placement
from pccodec.format.members import CLOUD, CONTINUED, FOLLOWS, PIECE, POOL, STORED, SYMLINK
from pccodec.format.modes import CellsTile, LanesTile, ListedTile, ScanTile
from pccodec.format.segments import BLOCK, DEFINITIONS, PAGES, Label, SegmentWriter, last_segment
from pccodec.format.stored import compress, decompress

POINTS = 40
YES, NO = (1, 1), (1, 0)
STORED_TILE = partial(forged, geometry=bytes(12), promise="lossless")


def stream(*values):
    """Of `integer`s, `float`s, `list`s, and `number`s as pairs of the most allowed and the value."""
    coder = SerialCoder.encoder()
    for value in values:
        if isinstance(value, tuple):
            coder.raw(value[0].bit_length(), value[1])
        elif isinstance(value, list):
            lists.code_list(coder, len(value), np.array(value))
        else:
            coder.floats(1, value) if isinstance(value, float) else lists.code_integer(coder, value)
    return coder.finish() + bytes(40)  # so that the stream does not end first


def all_rows(label):
    """A lanes tile's labels, with one value."""
    return (62, 0), label, NO


GRIDDED, DEPTH, SPINNING, SOURCES, POLAR = ((31, 2 * model) for model in (0, 1, 2, 4, 5))
MAPPING = 3, NO, 0, NO, NO  # four indices, with no table, base, stride or grid
AXES = GRIDDED, NO, *MAPPING * 3
CAMERA = (16383, 7), (5, 0), (5, 0), 0.0, 0.0, 1.0, 1.0, NO, NO
SENSOR = (65535, 99), (511, 0), YES, 1.0, NO, NO, (2, 0), *[(3, 0)] * 3, (50, 0), (50, 0), *[0] * 6, (8191, 0)
NO_BLANKS, ONE_PATTERN = (63, 0), [(63, 1), *[(2**32 - 1, 0)] * 3]
LEVEL = (3, 0), (POINTS - 1, 0), 1 << 30  # a depth camera's only one
SCANS = {
    "unsupported-scan-model": ([(31, 12)], "newer release"),
    "unsupported-grid": ([GRIDDED, 0, NO, *MAPPING[:-1], YES, YES, (1920, 0), (63, 56)], "newer release"),
    "sources-without-rows": ([SOURCES, (7, 7)], "do not match"),
    "sources-lattice-too-coarse": (
        [SOURCES, (7, 0), (2, 2), (2, 0), YES, *[0.0] * 12, (255, 0), (3, 1), *[0.5] * 4],
        "impossible step",
    ),
    "polar-needs-frame-before": ([POLAR, (65536, 0), NO_BLANKS, YES], "needs the frame before"),
    "polar-step-zero": ([POLAR, (65536, 0), NO_BLANKS, NO, NO, NO, NO], "impossible step"),
}
LANES = {
    "unsupported-lanes-model": ([POLAR], "newer release"),
    "lanes-all-rows-blank": ([GRIDDED, YES, *all_rows(1)], "every row"),
    "lanes-survey-without-pulses": ([*AXES, NO, (3, 0)], "no pulses"),
    "lanes-survey-without-a-beat": ([*AXES, YES, *all_rows(0) * 2, NO, YES, (5, 2), 9, 0, NO, NO], "pulse rate"),
    "lanes-without-words": ([GRIDDED, YES, (62, 1), [0, 1]], "ends before"),
    "lanes-pattern-unknown": ([DEPTH, *CAMERA, *LEVEL, *ONE_PATTERN, *all_rows(2)], "pattern that"),
    "lanes-firings-miscounted": (
        [SPINNING, NO, *SENSOR, NO, (99, 1), (1023, 0), 0, 0, (641, 0), *all_rows(1)],
        "do not hold",
    ),
}
RECIPES = {
    "recipe-repeats-later-row": ([YES, (POINTS - 1, 0), 3, 4], "not before it"),
    "unsupported-recipe-step": ([NO, YES, (4096, 0), 0, (3, 0), (7, 3)], "newer release"),
}


def _tile(tile, geometry, *parts, field="i4", **facts):
    fields = tuple(Field("a", field) for _ in parts)
    return forged(tile, geometry=geometry, parts=parts, promise="lossless", fields=fields, **facts)


def _with_a_huge_step(fit):
    return replace(fit, target=replace(fit.target, step=1e7))


def _streams():
    for name, (values, words) in SCANS.items():
        yield name, _tile(ScanTile(POINTS), stream(*values)), words
    for name, (values, words) in LANES.items():
        yield name, _tile(LanesTile(POINTS), b"\0" + stream(*values)), words
    for name, (values, words) in RECIPES.items():
        recipe = stream(*values)
        yield name, _tile(ScanTile(POINTS, recipe=len(recipe)), bytes(12 * POINTS) + recipe), words
    recipe = stream(NO, YES, (4096, 0), 1, (3, 0), (7, 0), NO, (3, 0))
    yield "recipe-for-text", _tile(ScanTile(1, recipe=len(recipe)), recipe, b"", field="U1"), "no numbers"
    yield "recipe-too-long", _tile(ScanTile(1, recipe=13), bytes(12)), "longer than"
    yield "polar-of-integers", _tile(ScanTile(POINTS), stream(POLAR), type="i4"), "float32 or float64"
    yield (
        "listed-text",
        _tile(ListedTile(1), open_vpc(pccodec.encode(np.ones((9, 3), "f4"))).tile(0).geometry, b"", field="U1"),
        "has text",
    )
    yield "lanes-no-start", _tile(LanesTile(POINTS), b"\2"), "no start"
    yield "lanes-shorter-than-parts", _tile(LanesTile(POINTS), b"\1" + bytes(39)), "shorter than"

    data = made("lanes-lines-flat")
    tile = open_vpc(data).tile(0)
    geometry, words = tile.geometry, int.from_bytes(tile.geometry[1:5], "little")
    for name, (count, said) in {"too-many": (words + 1, "does not match"), "too-few": (9, "ends before")}.items():
        own = geometry[41 : 41 + 2 * words].ljust(2 * count, b"\0")[: 2 * count]
        changed = b"".join([b"\1", count.to_bytes(4, "little"), geometry[5:41], own, geometry[41 + 2 * words :]])
        yield f"lanes-words-{name}", with_tile(data, {"geometry": changed}), said
    packed = made("lanes-depth-packed")
    yield "lanes-pixels-miscounted", with_tile(packed, points=pccodec.info(packed)["points"] - 1), "wrong number"
    with patch.object(last_places, "COARSEST", np.inf), by_model(ScanModel.DEPTH, _with_a_huge_step):
        coarse = scan(depth_image(width=36, height=28), max_error=0.002, fast=True)
    yield "lanes-corrections-too-coarse", coarse, "impossible step"
    polar = made("polar-mirror")
    for name, size in {"tracks": 60, "indices": 200}.items():
        geometry = open_vpc(polar).tile(0).geometry[:size]
        yield f"polar-ends-in-{name}", with_tile(polar, {"geometry": geometry}), "ends before"
    guided = b"\0" + stream((7, 3), 3, NO, 0, NO, (2, 1), (3, 0))
    yield "lanes-guide-missing", with_tile(data, {"fields": (guided, b"")}), "does not come before"


def _heads():
    listed = made("listed")
    points, fields = open_vpc(listed).header.tiles[0].checksums
    yield "checksum-of-points", with_tile(listed, checksums=(points ^ 1, fields)), "points fail"
    yield "checksum-of-fields", with_tile(listed, checksums=(points, fields ^ 1)), "fields fail"
    yield "too-many-checksums", STORED_TILE(ScanTile(checksums=(0,) * 4098)), "too many checksums"
    with patch.multiple(findings, _MOST=33):
        crowded = STORED_TILE(ScanTile(findings=(findings.Finding(0),) * 33))
    yield "too-many-findings", crowded, "too many findings"
    yield "lanes-too-many-needs", STORED_TILE(LanesTile(needs=(0,) * 4097)), "too many fields"
    yield "unsupported-fingerprints", forged(CellsTile(), fingerprints=(1, 2, 3)), "an option"
    yield "unsupported-exact-fingerprints", STORED_TILE(ScanTile(), fingerprints=(1,)), "an option"
    yield "unsupported-listed-in-version-2", with_checksum(b"\xb9\xc2" + without_checksum(listed)[2:]), "a mode"
    yield "unsupported-version", with_checksum(b"\xb9\xcf" + without_checksum(listed)[2:]), "format version"
    yield "lossy-tile-has-recipe", forged(CellsTile(recipe=1)), "has a recipe"
    joins = Placement(joins=True)
    yield "lossy-tile-has-placement", forged(CellsTile(placement=joins)), "cannot have a placement"
    yield "placement-with-overview", STORED_TILE(ScanTile(overview=1, placement=joins)), "cannot have a placement"
    yield "group-too-large", STORED_TILE(*[ScanTile(1 << 20, placement=joins)] * 5), "group is too large"
    for name, (runs, words) in {
        "runs-not-zlib": (b"runs", "are invalid"),
        "runs-not-planes": (zlib.compress(bytes(7)), "are invalid"),
        "runs-miscounted": (Runs(np.zeros(1), np.full(1, 2)).to_bytes(), "do not add up"),
    }.items():
        yield name, STORED_TILE(ScanTile(placement=Placement(run_bytes=len(runs))), geometry=runs + bytes(12)), words
    whole = STORED_TILE(ScanTile(2), geometry=bytes(24))
    for name, (overview, words) in {
        "preview-overview-too-large": (whole, "too many"),
        "preview-overview-of-another-type": (STORED_TILE(ScanTile(), type="i4"), "another kind"),
    }.items():
        yield name, with_tile(whole, {"overview": overview}, placement=Placement(spacing=1.0)), words


def _archives():
    data, folder = made("archive-named"), made("archive-folder-max-error")
    label, payload = members_of(data)[0]
    body = payload.partition(b"\n")[2]
    stored = members.stored_piece(b"text", 0).data
    for name, (segments, words) in {
        "archive-member-name-unsafe": ([(label, b'["../a"]\n' + body)], "names are invalid"),
        "archive-member-name-twice": ([(label, payload)] * 2, "names are invalid"),
        "archive-member-without-name": ([(Label(STORED), b"[7]\n")], "has no name"),
        "archive-member-not-json": ([(label, b"[\n" + body)], "contents are invalid"),
        "archive-link-without-target": ([(Label(SYMLINK), b'["a"]\n')], "no valid target"),
        "archive-piece-too-long": ([(Label(STORED, amount=1 << 23), b'["a"]\n')], "too long"),
        "archive-piece-alone": ([(Label(PIECE), b"")], "do not follow"),
        "archive-piece-missing": ([(label._replace(track=CONTINUED), payload)], "do not describe"),
        "archive-frame-follows-nothing": ([(label._replace(track=FOLLOWS), payload)], "follows no other"),
        "archive-pool-beside-cloud": ([(Label(POOL), b"[0]\n"), (label, payload)], "pool lacks"),
        "archive-verified-points-miscounted": ([(label._replace(amount=7), payload)], "its label says"),
        "archive-verified-stored-checksum": ([(Label(STORED, amount=4), b'["a"]\n' + stored)], "its checksum"),
        "archive-verified-breaks-promise": ([x for x in members_of(folder) if x[0].kind == CLOUD], "promise"),
        "unsupported-archive-member": ([(Label(23), b'["a"]\n')], "kind of member"),
        "unsupported-archive-flag": ([(label._replace(track=2 * CONTINUED), payload)], "kind of member"),
    }.items():
        yield name, with_members(data, segments), words
    yield "archive-member-misdescribed", with_members(data, [(label, payload)], [b'["b"]']), "not the one"
    with unchecked(), patch.object(members, "require"):
        described = with_members(data, [], header=Header(tiles=(CellsTile(),)))
    yield "archive-head-has-tiles", described, "describes a cloud"
    yield "archive-without-contents", data[:-8], "its index"


def _recordings():
    data = made("bag-pages")
    segments = segments_of(data)
    first, second = [at for at, (label, _) in enumerate(segments) if label.kind == BLOCK and label.track][:2]
    (label, payload), (other, _) = segments[first], segments[second]

    def with_first(*own):
        return with_segments(data, [*segments[:first], *own, *segments[first + 1 :]])

    yield "recording-block-mistimed", with_first((label._replace(time=label.time + 1), payload)), "its label says"
    yield "recording-block-mistracked", with_first((label._replace(track=other.track), payload)), "another connection"
    yield "recording-block-missing", with_first(), "in turn"
    renamed = [(x, own.replace(b"/tf_static", b"/tf_stolen") if x.kind == DEFINITIONS else own) for x, own in segments]
    yield "recording-definitions-wrong", with_segments(data, renamed), "definitions are not"
    with patch.object(pages.Reach, "of", lambda _: pages.Reach(0, 0, 0, 0, 0)):
        mispaged = paged_recording.__wrapped__()
    yield "recording-page-misdescribed", mispaged, "its table says"
    table, out = last_segment(read_at := reader_of(data)[0], 0, len(data), PAGES), io.BytesIO()
    rows = decompress(table.payload(read_at), table.label.amount, "it")
    SegmentWriter(out.write, out.write(data[: table.start])).end_with(table.label, compress(b"\1" + rows[1:]))
    yield "recording-pages-misplaced", out.getvalue(), "pages do not describe"

    (key, lanes), (label, _), *_ = segments_of(data := made("recorder-lanes-firings"))
    before = read_frame(lanes, 3, None).file
    tile = before.tiles[0]._replace(tile=ScanTile(before.points), geometry=stream(SPINNING, YES))
    after = replace(before, header=replace(before.header, follows=True), tiles=[tile])
    following = label._replace(amount=before.points), frame_bytes(CodedFrame(after), before)
    yield "recording-scan-continues-lanes", with_segments(data, [(key, lanes), following]), "needs the frame before"


def invalid(_):
    with unchecked(), patch.object(findings, "require"):
        heads = list(_heads())
    return [*heads, *_streams(), *_archives(), *_recordings()]
