"""A stand-in for CUDA that computes on the CPU, but is as strict about where tensors live.

It finds missing transfers, and takes the branches meant for a GPU. It says nothing of CUDA's own kernels.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pccodec.models import folding
from pccodec.models.self_test import matches_the_cpu
from pccodec.models.storage import shared_network

GPU = torch.device("cuda")


def _placed(tensor):
    tensor.on_gpu = True
    return tensor


def _on_gpu(tensor):
    return getattr(tensor, "on_gpu", False)


class _Strict(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        on_gpu = any(map(_on_gpu, tensors))
        if on_gpu and name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        if name == "to" and isinstance(args[1], torch.device) and args[1] == GPU:
            return _placed(args[0] if on_gpu else args[0].clone())
        if kwargs.get("device") == GPU:
            return _placed(function(*args, **kwargs | {"device": "cpu"}))
        if not on_gpu:
            return function(*args, **kwargs)
        if name == "cpu":
            return args[0].clone()
        assert name not in ("numpy", "__array__"), "a tensor on the GPU goes to numpy"
        assert all(_on_gpu(x) or not x.dim() for x in tensors), f"{name} mixes devices"
        return tree_map_only(torch.Tensor, _placed, function(*args, **kwargs))


def _move(network, device):
    for tensor in network.parameters() if torch.device(device).type == "cuda" else ():
        _placed(tensor)
    return network


@contextmanager
def pretend_gpu():
    try:
        with patch("torch.cuda.device_count", lambda: 1), patch("torch.nn.Module.to", _move), _Strict():
            yield
    finally:
        folding._tables.cache_clear()
        matches_the_cpu.cache_clear()
        shared_network.cache_clear()
