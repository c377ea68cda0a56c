"""Guesses at which beam measured each row: from a field, or from the order of the rows."""

from collections.abc import Iterator

import numpy as np

from pccodec.codecs.scan.frames.calibration import MOST_BEAMS
from pccodec.encoder.scan.frames.blanks import measured
from pccodec.encoder.scan.frames.cones import reach_of, spread, wrapped

RING_FIELDS = ("ring", "channel", "laser_id", "laser_number", "laser", "beam", "line", "row")
UNKNOWN = -1
WINDOW = 1024


def azimuth_of(xyz: np.ndarray) -> np.ndarray:
    """In revolutions. float32 is enough to tell beams apart, and is quicker."""
    return np.arctan2(xyz[:, 1], xyz[:, 0], dtype=np.float32, casting="same_kind") * np.float32(0.5 / np.pi)


def ring_field(fields: dict[str, np.ndarray]) -> np.ndarray | None:
    for name, values in fields.items():
        is_number = values.ndim == 1 and values.dtype.kind in "iuf"
        if name.lower() in RING_FIELDS and is_number and 0 <= values.min() < values.max() < MOST_BEAMS:
            return values.astype(np.int32)
    return None


def _windows(xyz: np.ndarray) -> list[np.ndarray]:
    starts = np.linspace(0, len(xyz), 5)[1:4].astype(int)
    windows = [xyz[max(start - WINDOW // 2, 0) :][:WINDOW] for start in starts]
    return [points.astype(np.float64) for each in windows if len(points := each[measured(each)]) > 32]


def follows_rings(xyz: np.ndarray) -> bool:
    """Whether rows mostly go round at one elevation."""
    votes = []
    for points in _windows(xyz):
        turns, rises = wrapped(np.diff(azimuth_of(points))), np.diff(points[:, 2] / reach_of(points))
        votes.append(
            np.mean(np.abs(rises) < 1e-2) > 0.6 and abs(np.sign(turns).sum()) > 0.7 * np.count_nonzero(turns) > 0
        )
    return bool(2 * sum(votes) > len(votes))


def may_be_frame(xyz: np.ndarray) -> bool:
    """A look at a few thousand rows, which nearly every other kind of cloud fails."""
    sample = xyz[spread(len(xyz), 2 * WINDOW)]
    sample = sample[measured(sample)].astype(np.float64)
    if len(sample) < 64 or _bunching(sample) > 0.98:
        return False
    slopes = np.sort(sample[:, 2] / reach_of(sample))
    if slopes[-1] > slopes[0] and np.mean(np.diff(slopes) < 1e-6) > 0.5:
        return True
    windows = _windows(xyz)
    return follows_rings(xyz) or 2 * sum(_bunching(each[:256]) > 0.9 and _has_beams(each) for each in windows) > len(
        windows
    )


def _bunching(xyz: np.ndarray) -> float:
    """1 if all points lie in one direction."""
    return float(np.hypot(*(xyz[:, :2] / reach_of(xyz)[:, None]).mean(0)))


def _has_beams(xyz: np.ndarray) -> bool:
    """Whether elevations recur more closely than chance would have it."""
    gaps = np.diff(np.sort(np.arctan(xyz[:, 2] / reach_of(xyz))))
    return bool(np.median(gaps) < 0.3 * np.mean(gaps.clip(0, 0.04)))


def guess_beams(
    xyz: np.ndarray, rows: np.ndarray, count: int, ring: np.ndarray | None, width: int, by_ring: bool
) -> Iterator[np.ndarray]:
    """Beams for all `count` rows, the likeliest guess first. `xyz` has the points, which are at `rows`."""

    def padded(beam: np.ndarray) -> np.ndarray:
        result = np.full(count, UNKNOWN, np.int32)
        result[rows] = beam
        return result

    if ring is not None:
        yield ring
    elif 1 < width < count:  # an image's shorter side has the beams
        yield np.divmod(np.arange(count, dtype=np.int32), np.int32(width))[width * width < count]
    if by_ring:
        azimuth = azimuth_of(xyz)
        way = np.sign(np.median(wrapped(np.diff(azimuth[len(xyz) // 2 :][:WINDOW])))) or 1
        if len(rows) < count and not width and (width := _width(azimuth, rows, count)):
            yield np.arange(count, dtype=np.int32) // width
        first = float(azimuth[0] * way)
        ahead = np.floor(2 * first + 1e-3) / 2  # most drivers start a ring straight ahead or straight behind
        yield padded(_laps(azimuth * way, ahead if first - ahead < 0.1 else first - 1e-3))
    elif period := _period(xyz, rows, count):
        yield np.arange(count, dtype=np.int32) % period


def _width(azimuth: np.ndarray, rows: np.ndarray, count: int) -> int:
    """Rows in a revolution, if that divides the cloud into whole lines."""
    some = slice(len(rows) // 2, len(rows) // 2 + 4 * WINDOW)
    lag = max(min(64, len(rows[some]) // 2), 1)
    step = np.median(
        np.abs(wrapped(azimuth[some][lag:] - azimuth[some][:-lag])) / (rows[some][lag:] - rows[some][:-lag])
    )
    lines = round(count * step)
    return count // lines if 0 < lines <= MOST_BEAMS and count % lines == 0 else 0


def _laps(turns: np.ndarray, start: float) -> np.ndarray:
    """A new beam begins wherever the azimuth comes round to `start`."""
    wraps = np.flatnonzero(np.diff((turns - np.float32(start)) % 1) < -0.5) + 1
    # A near point may slip back across the start.
    starts = wraps[np.diff(wraps, prepend=0) > 32]
    return np.repeat(np.arange(len(starts) + 1), np.diff(starts, prepend=0, append=len(turns)))


def _period(xyz: np.ndarray, rows: np.ndarray, count: int) -> int:
    """Rows in a firing, if none is ever left out."""
    some = slice(len(rows) // 2, len(rows) // 2 + WINDOW + MOST_BEAMS)
    places = rows[some] - rows[some][0]
    slopes = np.full(max(places[-1] + 1, WINDOW), np.nan, np.float32)
    slopes[places] = xyz[some, 2] / reach_of(xyz[some])
    shifted = np.lib.stride_tricks.sliding_window_view(slopes[:WINDOW], WINDOW // 2)[:257]
    gaps = np.abs(shifted - shifted[0])
    periods = np.flatnonzero((gaps < 1e-3).sum(1) > 0.7 * (gaps >= 0).sum(1) + 8)
    return int(periods[periods > 2][0]) if (periods > 2).any() else 0
