"""Several small features of a value's surroundings as one number, for the counts to be kept by."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _pack(_: Any, first: Any, *features: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = context.cast(builder, values[0], signature.args[0], types.int64)
        for pair, kinds in zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1]):
            parts = zip(cgutils.unpack_tuple(builder, pair), kinds)
            feature, choices = (context.cast(builder, *part, types.int64) for part in parts)
            packed = builder.add(builder.mul(packed, choices), feature)
        return packed

    return types.int64(first, types.StarArgTuple.from_types(features)), write


# For compiled code: `pack(a, (b, 8), (c, 2))` is `(a * 8 + b) * 2 + c`, with each cast to int64 first. It wraps.
pack: Any = intrinsic(_pack)
