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
from pccodec.models.shape import PAPER, ShapeModel
from pccodec.models.synthesis import CellModel
from pccodec.models.threads import one_thread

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
                weight, bias, _ = layer.derive()
                tensors |= {f"{path}.weight": weight.T.to(torch.int8), f"{path}.bias": bias.int()}
            elif isinstance(layer, Table):
                tensors[f"{path}.table"] = layer.derive().int()
    return save({key: value.detach().cpu().contiguous() for key, value in tensors.items()})


def _states(path: Path) -> dict[str, dict[str, Tensor]]:
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cannot be read as weights: {error}") from error
    states: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        name, _, inner = key.partition(".")
        states.setdefault(name, {})[inner] = value.float() / _STEPS.get(value.dtype, 1)
    if not states or states.keys() - KINDS.keys():
        raise InputError(f"{path}: these are not pccodec's weights")
    return states


def _network(name: str, state: dict[str, Tensor], path: Path) -> nn.Module:
    is_paper = name == "shape" and "decoder.dense.weight" in state
    with torch.device("meta"):  # no time spent on initial values, and no random numbers drawn
        network = ShapeModel(PAPER) if is_paper else KINDS[name]()
    network = network.float()  # whatever default type the caller has set
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise InputError(f"{path}: its {name} network has other layers than this release's") from error
    return network


def load_networks(weights: Path) -> dict[str, nn.Module]:
    """Fresh copies, on the CPU, of the networks that a file holds."""
    return {name: _network(name, state, weights) for name, state in _states(weights).items()}


def load_network(name: str, weights: Path | None = None) -> nn.Module:
    """A fresh copy on the CPU: from `weights` if that file has this network, else the bundled one."""
    if weights and (state := _states(weights).get(name)):
        return _network(name, state, weights)
    return load_networks(BUNDLED / f"{name}.safetensors")[name]


@lru_cache(maxsize=12)
def shared_network(name: str, device: torch.device, weights: Path | None, fingerprint: int | None) -> nn.Module:
    """The copy that all calls share. `fingerprint` tells apart the contents that one path has had."""
    with one_thread():
        return load_network(name, weights).to(device).eval().requires_grad_(False)
