"""How the package's loops become machine code: once, with numba, and the same on every machine.

Compiled code allocates nothing, holds no lock and checks no bounds. It never uses fastmath or a maths library.
"""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import caching, cgutils, runtime
from numba.extending import intrinsic, register_jitable

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (pccodec\.(?:entropy|tiles\.scan|tiles\.splats)[\w.]*) import", re.MULTILINE)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that Python calls. It is compiled on first use and kept on disk, if there is a place to write."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # numba found no folder that it may write to
        dispatcher._cache = _NoCache()
    return dispatcher


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper of compiled code. Each caller gets its own copy, so a large one with many callers should be `linked`."""
    return register_jitable(**_OPTIONS)(function)


def linked(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A helper of compiled code that exists once, and that its callers reach by its address."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher: Any = compiled(function)
        dispatcher.compile(signature)
        result, symbol = dispatcher.overloads[signature.args], f"{function.__module__}.{function.__name__}"
        llvmlite.binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

        def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            convention, kinds = context.call_conv, (signature.return_type, signature.args)
            callee = cgutils.get_or_insert_function(builder.module, convention.get_function_type(*kinds), symbol)
            status, value = convention.call_function(builder, callee, *kinds, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        caller = built_in(function, lambda _: (signature, call))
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


class _Cache(caching.FunctionCache):
    """numba's cache, made to notice a change in a callee's file, and safe for processes that compile side by side."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all that it can compile, scipy included, which only a miss needs.
        runtime.rtsys.initialize(target_context)
        self._choose_file(sig, target_context.codegen())
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        _announce("which happens once and takes a few seconds")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._choose_file(sig, data.codegen)
        with suppress(OSError):
            self._save_overload(sig, data)

    def _choose_file(self, sig: Any, codegen: Any) -> None:
        """A file for each variant: writers that share numba's index can hand one variant another's code."""
        variant = repr((tuple(getattr(sig, "args", sig)), codegen.magic_tuple(), vars(numba.config)["BOUNDSCHECK"]))
        name = f"{self._py_func.__module__}.{self._py_func.__name__}-{sys.implementation.cache_tag}"
        name += "-" + hashlib.sha256(variant.encode()).hexdigest()[:12]
        self._cache_file = caching.IndexDataCacheFile(
            self._cache_path, name, _stamp(self._py_func.__code__.co_filename)
        )


class _NoCache(caching.NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("as every run will until NUMBA_CACHE_DIR names a folder that may be written to")


@functools.cache
def _stamp(path: str) -> str:
    """A digest of a source file and of the compiled modules that it imports."""
    source = Path(path).read_bytes()
    imported = [_ROOT / f"{name.decode().replace('.', '/')}.py" for name in _IMPORT.findall(source)]
    return hashlib.sha256(
        source + "".join(_stamp(str(file)) for file in imported if file.exists()).encode()
    ).hexdigest()


@functools.cache
def _announce(how_often: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"pccodec: compiling for this machine, {how_often}", file=sys.stderr)
