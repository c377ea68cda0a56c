"""The device `auto`: a GPU that passes its self-test, until it fails, and the CPU from then on."""

import re
from collections.abc import Callable
from functools import cache
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from pccodec.errors import UnsupportedError

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
_FROM_THE_GPU = re.compile("cuda|cublas|cudnn|nvidia", re.IGNORECASE)  # torch raises plain RuntimeErrors for most
_gpu_failed = Event()


def automatic_device() -> "torch.device":
    import torch

    return torch.device("cuda" if not _gpu_failed.is_set() and _gpu_answers() else "cpu")


@cache
def _gpu_answers() -> bool:
    """A GPU that torch lists may still be full, held by another process, too old for its kernels, or inexact."""
    import torch

    from pccodec.models.self_test import matches_the_cpu

    try:
        return torch.cuda.is_available() and matches_the_cpu(torch.device("cuda"))
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError):
        return False


def falling_back(device_name: str, step: Callable[[], T]) -> T:
    """The result of `step`, which is run again on the CPU if the GPU fails under the device `auto`."""
    try:
        return step()
    except RuntimeError as error:
        if not _FROM_THE_GPU.search(str(error)):
            raise
        if device_name != "auto":
            cause = str(error).partition("\n")[0]
            raise UnsupportedError(f"the GPU failed; use the device cpu or auto: {cause}") from error
    _gpu_failed.set()
    return step()
