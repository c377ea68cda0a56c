"""Rows that repeat an earlier row in every value, as a second echo or a point that two sources share does."""

import numpy as np

_FEWEST = 1 / 32  # of the rows
_MOST_COPIES = 16  # a row that occurs more often marks a missing return, which the models code in its place
_WINDOW = 2048  # rows
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_repeats(arrays: list[np.ndarray], quickly: bool) -> np.ndarray | None:
    """For each row, how far back its last copy is, or 0. `arrays` start with the points."""
    count = len(arrays[0])
    tried = arrays[0][max(count - _WINDOW, 0) // 2 :][:_WINDOW] if quickly else arrays[0]
    if _follows_a_copy(np.sort(_hashes([tried]))).mean() < _FEWEST:
        return None
    hashes = _hashes(arrays)
    order = np.argsort(hashes, kind="stable")
    places = np.flatnonzero(_follows_a_copy(hashes[order]))
    rows, sources, back = order[places], order[places - 1], np.zeros(count, np.int64)
    same = np.logical_and.reduce([(_words(each[rows]) == _words(each[sources])).all(1) for each in arrays])
    back[rows[same]] = (rows - sources)[same]
    return back if same.sum() >= _FEWEST * count else None


def _words(array: np.ndarray) -> np.ndarray:
    """Each row's bits, as unsigned integers."""
    size = array.itemsize if array.dtype.kind != "U" else 4
    return np.ascontiguousarray(array).view(f"u{size}").reshape(len(array), array[:1].nbytes // size)


def _hashes(arrays: list[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        for column in _words(array).T:
            hashes ^= column
            hashes *= _MIXER
            hashes ^= hashes >> np.uint64(32)
    return hashes


def _follows_a_copy(ordered: np.ndarray) -> np.ndarray:
    follows = np.append(False, ordered[1:] == ordered[:-1])
    if follows.mean() < _FEWEST:
        return follows
    groups = np.cumsum(~follows)
    return follows & (np.bincount(groups) <= _MOST_COPIES)[groups]
