"""Which points to draw when there are too many. They are drawn by lot: every nth would show a scanner's rows."""

import numpy as np

from pccodec.verification.metrics import Matching


def thinned(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def thinned_together(matching: Matching, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` rows of each cloud, in which every point is as far from the other cloud as it was before.

    Each point brings its nearest in the other cloud. The worst is always kept, even if that takes more than `most`.
    """
    split = len(matching.original)
    distances = np.concatenate([matching.there[0], matching.back[0]])
    partners = np.concatenate([matching.there[1] + split, matching.back[1]])
    lots = np.random.default_rng(0).choice(len(distances), min(len(distances), 2 * most), replace=False)
    rows = np.append(distances.argmax(), lots)
    turns, never = np.arange(len(rows)), len(rows)

    # The first turn at which each point is needed: its own, or that of a point that brings it.
    needed = np.full(len(distances), never)
    np.minimum.at(needed, rows, turns)
    while len(rows):
        brought = partners[rows]
        np.minimum.at(needed, brought, turns)
        has_nearer = distances[brought] < distances[rows]  # if not, the point that brought it serves as its nearest
        rows, turns = brought[has_nearer], turns[has_nearer]

    first, second = np.split(needed, [split])
    too_late = min((np.partition(each, most)[most] for each in (first, second) if len(each) > most), default=never)
    return np.flatnonzero(first < max(too_late, 1)), np.flatnonzero(second < max(too_late, 1))
