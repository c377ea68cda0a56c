"""Scan tiles whose streams are written out by hand, up to their faults."""

import numpy as np
from support.conformance_makers import scan
from support.small_files import forged

from pccodec.codecs.scan import lists
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.file import open_vpc
from pccodec.format.header import Field
from pccodec.format.modes import ScanTile

POINTS = 40
YES, NO = (1, 1), (1, 0)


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


GRIDDED, DEPTH, SPINNING = (31, 0), (31, 2), (31, 4)
MAPPING = 3, NO, 0, NO, NO  # four indices, with no table, base, stride or grid
AXES = GRIDDED, 0, NO, *MAPPING * 3
CAMERA = (16383, 7), (5, 0), (5, 0), 0.0, 0.0, 1.0, 1.0, NO, NO
SENSOR = (65535, 99), (511, 0), YES, 1.0, NO, NO, (2, 0), *[(3, 0)] * 3, (50, 0), (50, 0), *[0] * 6, (8191, 0)
GEOMETRY = {
    "unsupported-scan-model": ([(31, 6)], "newer release"),
    "scan-number-too-great": ([DEPTH, (16383, 7), (5, 7)], "is the most allowed"),
    "scan-float-out-of-range": ([DEPTH, *CAMERA[:3], *[(2**32 - 1, 2**31 - 1)] * 4], "parameter that is out of range"),
    "scan-row-beyond-end": ([GRIDDED, 0, YES, (POINTS - 1, 0), POINTS], "beyond the last"),
    "scan-width-negative": ([GRIDDED, -1], "width is out of range"),
    "scan-all-rows-blank": ([GRIDDED, 0, YES, (POINTS - 1, 0), 0], "every row"),
    "scan-indices-too-wide": ([GRIDDED, 0, NO, 1 << 40], "too wide"),
    "scan-table-too-long": ([GRIDDED, 0, NO, POINTS, YES], "more entries"),
    "survey-without-pulses": ([*AXES, (3, 0), NO], "no pulses"),
    "survey-without-a-beat": ([*AXES, (3, 0), YES, (254, 0), 17, YES, (5, 2), 9, 0, NO, (254, 0), NO], "pulse rate"),
    "scattered-counts-wrong": ([*AXES, (3, 2), NO, NO, 5], "do not hold"),
    "rays-origin-too-far": ([*AXES, (3, 3), NO, 1 << 30, 0, 0], "too far"),
    "depth-factor-zero": ([DEPTH, *CAMERA[:5], 0.0, 1.0, NO], "calibration is out of range"),
    "depth-zero": ([DEPTH, *CAMERA, (3, 0), (POINTS - 1, 0), 0], "impossible depth"),
    "depth-grid-too-coarse": ([DEPTH, *CAMERA, (3, 2), 1e9, 1.0], "impossible step"),
    "spinning-needs-frame-before": ([SPINNING, YES], "needs the frame before"),
    "spinning-step-too-great": ([SPINNING, NO, *SENSOR[:3], 1e9, *SENSOR[4:]], "calibration is out of range"),
    "spinning-firings-too-empty": ([SPINNING, NO, *SENSOR, NO, (99, 0), (1023, 0), 0, 0, (2**62, 0)], "emptier"),
    "spinning-beam-unknown": ([SPINNING, NO, *SENSOR, YES, (99, 1), NO, 5], "names a beam"),
}
FIELD = {
    "column-too-many-labels": ([(7, 2), 1024, NO, 0, NO], "too many labels"),
    "column-method-not-allowed": ([(7, 6), (7, 6)], "not allowed there"),
    "column-period-negative": ([(7, 5), NO, NO, (2, 0), YES, YES, -1.0, NO], "period"),
}


def tile(geometry, *parts, field="i4", **facts):
    fields = tuple(Field("a", field) for _ in parts)
    return forged(ScanTile(POINTS), geometry=geometry, parts=parts, promise="lossless", fields=fields, **facts)


def invalid():
    good, stored = open_vpc(scan(np.arange(3 * POINTS, dtype="f4").reshape(-1, 3))).tile(0).geometry, bytes(12 * POINTS)
    for name, (values, words) in GEOMETRY.items():
        yield name, tile(stream(*values)), words
    for name, (values, words) in FIELD.items():
        yield name, tile(good, stream(*values)), words
    yield "depth-of-integers", tile(stream(DEPTH), type="i4"), "float32 or float64"
    yield "scan-stream-too-short", tile(good[:6]), "ends before"
    yield "scan-stream-too-long", tile(good + bytes(3)), "does not match"
    yield "stored-field-wrong-length", tile(stored, b"\0"), "wrong length"
    yield "stored-text-not-characters", tile(stored, b"\xff" * 4 * POINTS, field="U1"), "other than characters"
