"""Sums of products of 8-bit weights and codes, in the best instructions that the processor has. All give one result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from pccodec.jit.vectors import I32, U8, Lanes, constant

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_WIDE = "+avx512vnni" in _FEATURES  # 32 registers of 16 sums, where others have 16 of 8 or the like
# VNNI multiplies unsigned bytes by signed ones, so there the weights are stored this much too high.
RAISED = 128 if IS_WIDE or "+avxvnni" in _FEATURES else 0
_I16 = ir.IntType(16)


class Total:
    """A value that a loop changes."""

    def __init__(self, initial: Lanes) -> None:
        self._builder, self._slot = initial.builder, cgutils.alloca_once_value(initial.builder, initial.value)

    @property
    def lanes(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._slot))

    @lanes.setter
    def lanes(self, value: Lanes) -> None:
        self._builder.store(value.value, self._slot)

    def add_products(self, weights: Lanes, codes: Lanes) -> None:
        """Each has 64 bytes, four to a sum. No weight is -128."""
        operands = self.lanes, _as(weights, I32, 16), codes
        if IS_WIDE:
            self.lanes = _x86("avx512.vpdpbusd.512", I32, 16, *operands)
        elif RAISED or "+avx2" in _FEATURES:
            low, high = (_add_eight(*(x[start : start + 8] for x in operands)).value for start in (0, 8))
            both = self._builder.shuffle_vector(low, high, ir.VectorType(I32, 16)(list(range(16))))
            self.lanes = Lanes(self._builder, both)
        else:  # 16-bit pairs are multiplied and neighbours added, which LLVM recognises in this form
            total, ours, theirs = self.lanes, _as(weights, _I16, 32), _as(codes, _I16, 32)
            for first, second in ((ours << 8 >> 8, theirs << 8 >> 8), (ours >> 8, theirs >> 8)):
                products = first.to(I32) * second.to(I32)
                total += products[::2] + products[1::2]
            self.lanes = total


def _add_eight(total: Lanes, weights: Lanes, codes: Lanes) -> Lanes:
    if RAISED:
        return _x86("avx512.vpdpbusd.256", I32, 8, total, weights, codes)
    # AVX2's product also wants one side unsigned, and saturates at 16 bits. Moving the codes' signs to the weights
    # meets the first and, since 2 * 127 * 128 fits, avoids the second.
    weights, codes = _as(weights, U8, 32), _as(codes, U8, 32)
    pairs = _x86("avx2.pmadd.ub.sw", _I16, 16, abs(codes), _x86("avx2.psign.b", U8, 32, weights, codes))
    return total + _x86("avx2.pmadd.wd", I32, 8, pairs, constant(total, [1] * 16, _I16))


def _as(lanes: Lanes, kind: Any, width: int) -> Lanes:
    return Lanes(lanes.builder, lanes.builder.bitcast(lanes.value, ir.VectorType(kind, width)))


def _x86(name: str, kind: Any, width: int, *operands: Lanes) -> Lanes:
    builder, values = operands[0].builder, [operand.value for operand in operands]
    shape = ir.FunctionType(ir.VectorType(kind, width), [value.type for value in values])
    return Lanes(
        builder, builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.x86.{name}"), values)
    )


@contextmanager
def loop(count: Lanes) -> Iterator[Lanes]:
    with cgutils.for_range(count.builder, count.value) as counter:
        yield Lanes(count.builder, counter.index)
