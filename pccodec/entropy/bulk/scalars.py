"""Side information for the range coder: a few numbers at a time. Each function takes None when decoding."""

import numpy as np

from pccodec.entropy.bulk.coder import BulkCoder


def code_flag(coder: BulkCoder, flag: bool | None = None) -> bool:
    return bool(coder.number(2, flag))


def code_real(coder: BulkCoder, value: float | None = None) -> float:
    """A float64's bits, without its trailing zero bytes."""
    leading = None if value is None else np.array([value], np.float64).view(np.uint64).byteswap()
    length = coder.number(9, None if leading is None else (int(leading[0]).bit_length() + 7) // 8)
    return float(coder.bits(np.array([8 * length]), leading).byteswap().view(np.float64)[0])
