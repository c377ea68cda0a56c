"""Explicit vector arithmetic for compiled code, since numba leaves short fixed loops scalar, five times slower.

The body of a `vectorised` function runs once, while its caller compiles, and writes instructions: its loops unroll, and
it cannot branch on a value. LLVM splits the vectors to fit any CPU. Each operation is IEEE's, in the order written.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pccodec.jit.compiling import built_in

F32, F64 = ir.FloatType(), ir.DoubleType()
BIT, U8, I16, I32, I64 = (ir.IntType(width) for width in (1, 8, 16, 32, 64))
BLOCK = 8  # rows, for loops over a table whose rows are independent


def _operator(of_floats: str | None, of_integers: str, swapped: bool = False) -> Callable[..., "Lanes"]:
    def apply(self: "Lanes", other: Any) -> "Lanes":
        first, second = self.paired(other)[:: -1 if swapped else 1]
        return Lanes(self.builder, getattr(self.builder, str(of_floats if self.real else of_integers))(first, second))

    return apply


def _comparison(sign: str) -> Callable[..., "Lanes"]:
    def apply(self: "Lanes", other: Any) -> "Lanes":
        compare = self.builder.fcmp_ordered if self.real else self.builder.icmp_signed
        return Lanes(self.builder, compare(sign, *self.paired(other)))

    return apply


class Lanes:
    """A scalar or a vector. Python numbers, lists and scalars spread to fit the other operand; types never mix."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.width: int = getattr(value.type, "count", 0)
        self.kind = value.type.element if self.width else value.type
        self.real = not isinstance(self.kind, ir.IntType)

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", "udiv"), _operator("fdiv", "udiv", swapped=True)
    __and__, __or__, __xor__ = _operator(None, "and_"), _operator(None, "or_"), _operator(None, "xor")
    __lshift__, __rshift__ = _operator(None, "shl"), _operator(None, "ashr")
    shifted_down = _operator(None, "lshr")  # as if unsigned. No shift may be as long as its type is wide.
    __lt__, __le__, __gt__, __ge__, equals = (_comparison(sign) for sign in ("<", "<=", ">", ">=", "=="))

    def paired(self, other: Any) -> tuple[Any, Any]:
        if not isinstance(other, Lanes):
            other = constant(self, other, self.kind)
        width = self.width or other.width
        return self.spread(width).value, other.spread(width).value

    def spread(self, width: int) -> "Lanes":
        return self if self.width == width else gather([self]).pick([0] * width)

    def pick(self, places: Sequence[int]) -> "Lanes":
        order = ir.VectorType(I32, len(places))(list(places))
        return Lanes(self.builder, self.builder.shuffle_vector(self.value, self.value, order))

    def __getitem__(self, place: Any) -> "Lanes":
        if isinstance(place, slice):
            return self.pick(range(self.width)[place])
        return Lanes(self.builder, self.builder.extract_element(self.value, I32(place)))

    def to(self, kind: Any) -> "Lanes":
        """Convert. Floats go to integers by dropping their fraction, and must fit."""
        if kind == self.kind:
            return self
        if not isinstance(kind, ir.IntType):
            name = ("fpext" if kind == F64 else "fptrunc") if self.real else "uitofp" if self.kind == BIT else "sitofp"
        elif self.real:
            name = "fptosi"
        else:
            name = "trunc" if kind.width < self.kind.width else "zext" if self.kind.width <= 8 else "sext"
        return Lanes(self.builder, getattr(self.builder, name)(self.value, self._shaped(kind)))

    def unsigned(self) -> "Lanes":
        """A narrower integer as an int64, with zeros above it."""
        return Lanes(self.builder, self.builder.zext(self.value, self._shaped(I64)))

    def view(self, kind: Any) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, self._shaped(kind)))

    def where(self, chosen: Any, otherwise: Any) -> "Lanes":
        """`chosen` in the lanes where this comparison holds."""
        pair = chosen.paired(otherwise) if isinstance(chosen, Lanes) else otherwise.paired(chosen)[::-1]
        first, second = (Lanes(self.builder, each) for each in pair)
        width = self.width or first.width
        return Lanes(
            self.builder, self.builder.select(self.value, first.spread(width).value, second.spread(width).value)
        )

    def at_least(self, low: Any) -> "Lanes":
        """NaN becomes `low`."""
        return (self > low).where(self, low)

    def at_most(self, high: Any) -> "Lanes":
        return (self < high).where(self, high)

    def clip(self, low: Any, high: Any) -> "Lanes":
        return self.at_least(low).at_most(high)

    def fold(self, combine: Callable[["Lanes", "Lanes"], "Lanes"] = __add__) -> "Lanes":
        """The sum, or the like, of a vector: its two halves are combined until one lane is left."""
        half = self.width // 2
        return combine(self[:half], self[half:]).fold(combine) if half else self[0]

    def count(self) -> "Lanes":
        """In how many lanes this comparison holds."""
        mask = self.builder.bitcast(self.value, ir.IntType(self.width))
        return Lanes(self.builder, self.builder.zext(self.builder.ctpop(mask), I64))

    def sqrt(self) -> "Lanes":
        return self._call("sqrt")

    def __abs__(self) -> "Lanes":
        return self._call("fabs") if self.real else self.at_least(0 - self)

    def _shaped(self, kind: Any) -> Any:
        return ir.VectorType(kind, self.width) if self.width else kind

    def _call(self, name: str) -> "Lanes":
        name = f"llvm.{name}.{f'v{self.width}' if self.width else ''}{self.kind.intrinsic_name}"
        shape = ir.FunctionType(self.value.type, [self.value.type])
        callee = cgutils.get_or_insert_function(self.builder.module, shape, name)
        return Lanes(self.builder, self.builder.call(callee, [self.value]))


def constant(beside: "Lanes | FlatArray", values: Any, kind: Any) -> Lanes:
    if not isinstance(values, Sequence):
        return Lanes(beside.builder, kind(values))
    return Lanes(beside.builder, ir.VectorType(kind, len(values))([kind(value) for value in values]))


def gather(scalars: Sequence[Lanes]) -> Lanes:
    """Scalars as one vector."""
    builder, vector = scalars[0].builder, ir.VectorType(scalars[0].kind, len(scalars))(None)
    for place, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar.value, I32(place))
    return Lanes(builder, vector)


class FlatArray:
    """A contiguous array, seen flat, or a record's field. `[i]` is one element; `load` and `store` move a vector."""

    def __init__(self, builder: Any, pointer: Any) -> None:
        self.builder, self.pointer = builder, pointer

    def load(self, width: int = 0, start: Any = 0) -> Lanes:
        return Lanes(self.builder, self.builder.load(self._at(start, width), align=1))

    def store(self, lanes: Lanes, start: Any = 0) -> None:
        self.builder.store(lanes.value, self._at(start, lanes.width), align=1)

    def __getitem__(self, place: Any) -> Lanes:
        return self.load(0, place)

    def take(self, places: Sequence[Lanes], width: int = 1, column: int = 0) -> Lanes:
        """One column of these rows of a table."""
        return gather([self[place.to(I64) * width + column] for place in places])

    def put(self, lanes: Lanes, places: Sequence[Lanes], width: int = 1, column: int = 0) -> None:
        for lane, place in enumerate(places):
            self.store(lanes[lane], place.to(I64) * width + column)

    def _at(self, start: Any, width: int) -> Any:
        place = start.to(I64).value if isinstance(start, Lanes) else I64(start)
        element = self.builder.gep(self.pointer, [place])
        return (
            self.builder.bitcast(element, ir.VectorType(element.type.pointee, width).as_pointer()) if width else element
        )


def block(first: Lanes, count: Lanes) -> list[Lanes]:
    """BLOCK rows from `first` on, of which any beyond the last of `count` repeat it."""
    return [(first + place).at_most(count - 1) for place in range(BLOCK)]


def memory_at(address: Lanes, kind: Any) -> FlatArray:
    return FlatArray(address.builder, address.builder.inttoptr(address.value, kind.as_pointer()))


def vectorised(returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Compiled code calls the function with numbers, arrays and records. Its body sees `Lanes` and `FlatArray`.

    The plain function stays at `.body`, for other vectorised functions to call.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = function(*(_wrapped(context, builder, *each) for each in zip(signature.args, values)))
            return context.get_dummy_value() if result is None else result.value

        caller = built_in(function, lambda kinds: (returns(*map(types.unliteral, kinds)), write))
        caller.body = function
        return caller

    return decorate


def _wrapped(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return FlatArray(builder, context.make_array(kind)(context, builder, value).data)
    if not isinstance(kind, types.Record):
        return Lanes(builder, value)
    fields = {}
    for name, member in kind.members:
        element = context.get_data_type(getattr(member, "dtype", member))
        fields[name] = FlatArray(builder, cgutils.get_record_member(builder, value, kind.offset(name), element))
    return type("Record", (), fields)
