"""The lattice that a few noisy vectors lie on, by the basis reduction of Lenstra, Lenstra and Lovász."""

from typing import Any

import numpy as np

from pccodec.jit.compiling import compiled

_GAP = 5  # times longer than any relation, that a basis vector must be; on no lattice, all are about as long
_MOST_ROUNDS = 20_000  # rounding can keep the reduction from ending


def whole_coordinates(vectors: np.ndarray) -> np.ndarray | None:
    """For [m, k] vectors in units of their noise: their integer coordinates in a short basis, if they have one.

    Reducing the rows of [identity | vectors] gives m - k short ones, in which the vectors cancel, and then the basis.
    """
    count, size = vectors.shape
    inverse, squares = _reduced(np.hstack([np.eye(count), vectors]))
    if not squares[-size:].min() > _GAP**2 * squares[:-size].max():
        return None
    whole = inverse[:, -size:]
    return whole @ _reduced(np.linalg.lstsq(whole, vectors)[0])[0]  # the noise had skewed that basis


def _reduced(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, inverse, squares = np.array(rows, order="C"), np.eye(len(rows)), np.zeros(len(rows))
    _reduce(rows, inverse, np.zeros_like(rows), squares)
    return inverse, squares


@compiled
def _reduce(rows: Any, inverse: Any, upright: Any, squares: Any) -> None:
    """Keeps `inverse @ rows` as it was. `upright` has what each row adds to those before it, and `squares` its size."""
    count, width = rows.shape
    row = 0
    for _ in range(_MOST_ROUNDS):
        lean, is_reduced = 0.0, True
        for column in range(width):
            upright[row, column] = rows[row, column]
        for other in range(row - 1, -1, -1):
            share = 0.0
            for column in range(width):
                share += upright[row, column] * upright[other, column] / squares[other]
            whole = np.rint(share) if abs(share) > 0.51 else 0.0
            for column in range(width):
                rows[row, column] -= whole * rows[other, column]
                upright[row, column] -= whole * rows[other, column] + (share - whole) * upright[other, column]
            for column in range(count):
                inverse[column, other] += whole * inverse[column, row]
            lean, is_reduced = share if other == row - 1 else lean, is_reduced and whole == 0
        squares[row] = 0
        for column in range(width):
            squares[row] += upright[row, column] * upright[row, column]
        if not is_reduced:
            continue  # again from the shorter row, which is more precise
        if row and squares[row] < (0.99 - lean * lean) * squares[row - 1]:
            for column in range(width):
                rows[row, column], rows[row - 1, column] = rows[row - 1, column], rows[row, column]
            for column in range(count):
                inverse[column, row], inverse[column, row - 1] = inverse[column, row - 1], inverse[column, row]
            row -= 1
        elif row == count - 1:
            return
        else:
            row += 1
    squares[0] = np.inf
