"""How the package's loops become machine code: once, with numba, and the same on every machine.

Compiled code allocates nothing, holds no lock and checks no bounds. It never uses fastmath or a maths library.
"""

import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from pccodec.jit.cache import LINKS, keep_on_disk

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that Python calls. It is compiled on first use and kept on disk, if there is a place to write."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    keep_on_disk(dispatcher)
    return dispatcher


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper of compiled code. Each caller gets its own copy, so a large one with many callers should be `linked`."""
    return register_jitable(**_OPTIONS)(function)


def linked(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A helper of compiled code that exists once, and that its callers reach by its address.

    It is compiled, or loaded, along with its first caller.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher: Any = compiled(function)
        symbol = f"linked.{function.__module__}.{function.__name__}"

        @functools.cache
        def link() -> None:
            dispatcher.compile(signature)
            result = dispatcher.overloads[signature.args]
            llvmlite.binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

        def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            convention, kinds = context.call_conv, (signature.return_type, signature.args)
            callee = cgutils.get_or_insert_function(builder.module, convention.get_function_type(*kinds), symbol)
            status, value = convention.call_function(builder, callee, *kinds, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        def define(_: tuple) -> tuple:
            link()
            return signature, call

        LINKS[symbol.encode()], caller = link, built_in(function, define)
        caller.dispatcher = dispatcher  # owns the machine code
        return caller

    return decorate


def built_in(function: Callable[..., Any], define: Callable[[tuple], tuple]) -> Any:
    """A numba intrinsic named after `function`. `define` maps argument types to a signature and a code generator."""
    # numba reads the number of arguments from the source of the typing function, so that must be written out.
    names = "".join(f"{name}, " for name in function.__code__.co_varnames[: function.__code__.co_argcount])
    typer = eval(f"lambda _context, {names}: _define(({names}))", {"_define": define})
    typer.__name__, typer.__doc__ = function.__name__, function.__doc__
    return intrinsic(typer)
