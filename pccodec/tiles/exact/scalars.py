"""Side information: a few numbers at a time, with no statistics. Each function takes None when decoding."""

from typing import Any

import numpy as np

from pccodec.entropy.adaptive import AdaptiveIntegers, bit_length, unzigzag, zigzag
from pccodec.entropy.coder import Coder


def member(owner: object, name: str) -> Any:
    """`owner.name` when encoding, None when decoding."""
    return None if owner is None else getattr(owner, name)


def code_flag(coder: Coder, flag: bool | None) -> bool:
    return bool(coder.number(2, flag))


def code_signed(coder: Coder, values: np.ndarray | None, count: int, longest: int = 64) -> np.ndarray:
    """`count` integers whose zigzag takes up to `longest` bits: their lengths, then the bits below each top one."""
    folded = None if values is None else zigzag(values)
    lengths = coder.uniform(np.full(count, longest + 1), None if folded is None else bit_length(folded))
    widths = np.maximum(lengths - 1, 0)
    return unzigzag((lengths > 0).astype(np.uint64) << widths.astype(np.uint64) | coder.bits(widths, folded))


def code_integer(coder: Coder, value: int | None) -> int:
    return int(code_signed(coder, None if value is None else np.array([value], np.int64), 1)[0])


def code_real(coder: Coder, value: float | None) -> float:
    """A float64's bits, without its trailing zero bytes."""
    leading = None if value is None else np.array([value], np.float64).view(np.uint64).byteswap()
    length = coder.number(9, None if leading is None else (int(leading[0]).bit_length() + 7) // 8)
    return float(coder.bits(np.array([8 * length]), leading).byteswap().view(np.float64)[0])


def code_list(coder: Coder, values: np.ndarray | None, count: int) -> np.ndarray:
    """`count` unsigned integers from one distribution, which is learned on the way."""
    if not count:
        return np.zeros(0, np.uint64)
    integers = AdaptiveIntegers(coder, 1, None if values is None else int(values.max()))
    return integers.code(np.zeros(count, np.intp), values)
