"""How the networks use the CPU's cores.

torch's own threads meet after every operation, and wait by spinning. With thousands of small operations, one busy core
then makes a job tens of times slower. So each operation runs on one thread, and large pieces of work run side by side.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8  # more would queue for the interpreter between operations
_PIECES_A_THREAD = 2  # fewer small ones do not repay starting it
_this_thread = threading.local()


@cache
def _libraries() -> tuple[ThreadpoolController, Callable[[int], int]]:
    """OpenMP, and the setter of the MKL that some builds of torch link in, which keeps a count of its own."""
    mkl = getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", lambda count: 0)
    return ThreadpoolController().select(user_api="openmp"), mkl


@contextmanager
def one_thread() -> Iterator[None]:
    """For this thread alone. `torch.set_num_threads` would also change what the caller's other threads start with."""
    if hasattr(_this_thread, "allowed"):
        yield
        return
    _this_thread.allowed = torch.get_num_threads()
    openmp, set_mkl_threads = _libraries()
    before = set_mkl_threads(1)
    try:
        with openmp.limit(limits=1):
            yield
    finally:
        set_mkl_threads(before)
        del _this_thread.allowed


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """No gradients, no autocast, which would break exactness, and no spinning. All are per thread, and restored."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), one_thread():
        yield


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 on hardware that has it, for work with gradients."""
    if device.type == "cuda":
        native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.autocast(device.type, torch.bfloat16 if native else None, wanted and native, cache_enabled=False)


def side_by_side(
    work: Callable[[slice], None],
    pieces: Sequence[slice],
    device: torch.device,
    pieces_a_thread: int = _PIECES_A_THREAD,
) -> None:
    """On as many threads as the caller allows torch. Each takes the next piece, so a slow core just takes fewer."""
    allowed = getattr(_this_thread, "allowed", 1) if device.type == "cpu" else 1
    helpers = min(allowed, len(pieces) // pieces_a_thread, _MOST_THREADS) - 1
    waiting = iter(pieces)

    def take_pieces() -> None:
        for piece in waiting:
            work(piece)

    def help_out() -> None:
        with torch.inference_mode(), one_thread():
            take_pieces()

    if helpers < 1:
        take_pieces()
        return
    with ThreadPoolExecutor(helpers) as pool:
        futures = [pool.submit(help_out) for _ in range(helpers)]
        take_pieces()
    for future in futures:
        future.result()
