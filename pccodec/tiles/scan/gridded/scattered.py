"""Points in no useful order, sorted along the Morton curve and coded by the gaps between them."""

import numpy as np

from pccodec import morton
from pccodec.entropy.streams import Coder
from pccodec.tiles.scan.lists import code_bits, code_choice, code_list


def sorted_along_curve(cells: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows' order, and how many low bits of each coordinate are better sent as they are."""
    shift = max(int(cells.max()).bit_length() - morton.DEEPEST, 0)
    keys, order = morton.sort(morton.interleave((cells >> shift).T))
    gaps = np.diff(keys)
    gaps = gaps[gaps > 0] if len(gaps) and (gaps == 0).mean() < 0.02 else gaps[:0]
    spare = (int(np.quantile(gaps, 0.02)).bit_length() - 2) // 3 if len(gaps) else 0
    return order, shift + max(spare, 0)


def code_scattered(coder: Coder, tops: list[int], cells: np.ndarray, shift: int) -> None:
    """Fills in the [3, n] `cells` when decoding."""
    count, shift = cells.shape[1], code_choice(coder, 40, shift)
    gaps = None if coder.decoding else np.diff(morton.interleave((cells >> shift).T), prepend=0)
    coarse = morton.deinterleave(np.cumsum(code_list(coder, count, gaps))).T
    for axis, top in enumerate(tops):
        width = min(shift, top.bit_length())
        low = code_bits(coder, np.full(count, width), None if coder.decoding else cells[axis]) if width else 0
        cells[axis] = np.minimum(coarse[axis] << shift | low, top)
