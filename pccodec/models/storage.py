"""Weights files: safetensors whose keys start with the name of their network. Nothing is pickled."""

from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from pccodec.errors import InputError
from pccodec.models.exact import Linear, Table
from pccodec.models.scaffold import Scaffold
from pccodec.models.shape import ShapeModel
from pccodec.models.synthesis import CellModel

BUNDLED = Path(__file__).parent / "weights"
KINDS: dict[str, type[nn.Module]] = {"scaffold": Scaffold, "cells": CellModel, "shape": ShapeModel}
_STEPS = {torch.int8: 128, torch.int32: 2048}  # integer tensors count these fractions of one


def serialise(networks: dict[str, nn.Module]) -> bytes:
    """Exact layers are stored as the integers that they use, and the rest as float16."""
    tensors: dict[str, Tensor] = {}
    for name, network in networks.items():
        tensors |= {key: value.half() for key, value in network.state_dict(prefix=f"{name}.").items()}
        for path, layer in network.named_modules(prefix=name):
            if isinstance(layer, Linear):
                weight, bias = layer.derive()
                tensors |= {f"{path}.weight": weight.T.to(torch.int8), f"{path}.bias": bias.int()}
            elif isinstance(layer, Table):
                tensors[f"{path}.table"] = layer.derive().int()
    return save({key: value.detach().cpu().contiguous() for key, value in tensors.items()})


def _state(path: Path, name: str) -> dict[str, Tensor]:
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cannot be read as weights: {error}") from error
    if not tensors or any(key.partition(".")[0] not in KINDS for key in tensors):
        raise InputError(f"{path}: these are not pccodec's weights")
    prefix = f"{name}."
    return {
        k.removeprefix(prefix): v.float() / _STEPS.get(v.dtype, 1) for k, v in tensors.items() if k.startswith(prefix)
    }


def load_network(name: str, weights: Path | None = None) -> nn.Module:
    """A fresh copy on the CPU: from `weights` if that file has this network, else the bundled one."""
    state = (weights and _state(weights, name)) or _state(BUNDLED / f"{name}.safetensors", name)
    with torch.device("meta"):  # no time spent on initial values, and no random numbers drawn
        network = KINDS[name]()
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise InputError(f"{weights}: its {name} network has other layers than this release's") from error
    return network


@lru_cache(maxsize=12)
def shared_network(name: str, device: torch.device, weights: Path | None, fingerprint: int | None) -> nn.Module:
    """The copy that all calls share. `fingerprint` tells apart the contents that one path has had."""
    return load_network(name, weights).to(device).eval().requires_grad_(False)
