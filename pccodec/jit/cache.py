"""Compiled loops on disk, a file each.

A file's checksum also covers all that its code was made from, so one test rejects both a stale file and a damaged one.
numba's own cache knows nothing of a callee's source, has an index that can disagree with its data, and ignores a
folder that it cannot write to. This module is the only one that touches numba's private parts.
"""

import functools
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, runtime, serialize

_PACKAGE = Path(__file__).parents[1]
# Taken on import, so that code compiled after an upgrade under a running program is not filed as the new release's.
_PACKAGE_DIGEST = hashlib.sha256(b"\0".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))).hexdigest()
_TOOLS = numba.__version__, llvmlite.__version__, np.__version__
_SETTINGS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE"  # those of numba's that change the code
_CHECKSUM_BYTES = 32
LINKS: dict[bytes, Callable[[], None]] = {}  # for each symbol that code may call, what defines it


def keep_on_disk(dispatcher: Any) -> None:
    dispatcher._cache = _DiskCache(dispatcher.py_func)


class _DiskCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name, sources = _identity(self._function, sig, target_context.codegen())
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                code = stored[_CHECKSUM_BYTES:]
                if stored[:_CHECKSUM_BYTES] == _checksum(sources, code):
                    for link in [link for symbol, link in list(LINKS.items()) if symbol in code]:
                        link()
                    # Refreshing the whole context would import all that numba can compile, scipy included.
                    runtime.rtsys.initialize(target_context)
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        _announce()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if (folder := writable_folder()) is None or data.library.has_dynamic_globals:  # addresses of this process
            return
        name, sources = _identity(self._function, sig, data.codegen)
        code, partial = serialize.dumps(data._reduce()), folder / f"{name}.{os.getpid()}.{threading.get_ident()}"
        try:
            partial.write_bytes(_checksum(sources, code) + code)
            partial.replace(folder / name)
        except OSError:
            with suppress(OSError):
                partial.unlink()


def _identity(function: Callable[..., Any], signature: Any, codegen: Any) -> tuple[str, str]:
    """A file's name, and what its code is made from. The name outlasts an upgrade, which then replaces the file."""
    path, settings = Path(function.__code__.co_filename), [vars(numba.config)[name] for name in _SETTINGS]
    variant = repr((path, tuple(getattr(signature, "args", signature)), codegen.magic_tuple(), settings))
    name = f"{function.__module__}.{function.__name__}-{sys.implementation.cache_tag}"
    name += f"-{hashlib.sha256(variant.encode()).hexdigest()[:12]}.nbc"
    outside = b"" if path.is_relative_to(_PACKAGE) else path.read_bytes()
    return name, repr((name, _PACKAGE_DIGEST, outside, _TOOLS))


def _checksum(sources: str, code: bytes) -> bytes:
    return hashlib.sha256(sources.encode() + code).digest()


def _folders() -> Iterator[Path]:
    """All are read, and the first that allows it is written to."""
    if chosen := vars(numba.config)["CACHE_DIR"]:
        yield Path(chosen, "pccodec")
        return
    yield _PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pccodec")


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        how_often = (
            "which happens once and takes a few seconds"
            if writable_folder()
            else "as every run will until NUMBA_CACHE_DIR names a folder that may be written to"
        )
        print(f"pccodec: compiling for this machine, {how_often}", file=sys.stderr)
