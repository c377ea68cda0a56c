"""Under `ulimit -v`, as clusters set it, running out of memory is an error and never a hang or a crash."""

import mmap
import os
import sys

_BLAS_THREAD = 42  # MiB that OpenBLAS maps for each of its threads when it is loaded
# The MiB of address space that each library takes to load, and whether it brings an OpenBLAS.
_LIBRARIES = {"numpy": (90, True), "llvmlite": (200, False), "scipy.linalg": (50, True), "torch": (500, False)}


def guard_imports() -> None:
    """If a library cannot map its buffers as it loads, OpenBLAS tries again for ever, and torch aborts."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            sys.meta_path.insert(0, _RoomCheck())


class _RoomCheck:
    def find_spec(self, name: str, *_: object) -> None:
        if name in _LIBRARIES:
            size, has_blas = _LIBRARIES[name]
            try:
                mmap.mmap(-1, (size + has_blas * _BLAS_THREAD * _blas_threads()) << 20).close()
            except OSError as error:
                raise MemoryError(f"there is no room to load {name}") from error


def _blas_threads() -> int:
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    return min(int(asked) if asked.isdecimal() else 64, os.cpu_count() or 1)
