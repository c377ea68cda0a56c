"""Weights files: safetensors whose keys start with the name of their network. Nothing is pickled."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from pccodec.errors import InputError
from pccodec.format.header import NEWEST_WEIGHT_SET
from pccodec.models.exact import Embedding, Linear
from pccodec.models.scaffold import Scaffold
from pccodec.models.shape import PAPER, ShapeModel
from pccodec.models.synthesis import CellModel
from pccodec.models.threads import one_thread
from pccodec.models.version1 import CellModelV1

BUNDLED = Path(__file__).parent / "weights"
_VERSION_1 = BUNDLED / "version1"  # holds those of weight set 0 that have been replaced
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
            elif isinstance(layer, Embedding):
                tensors[f"{path}.table"] = layer.derive().int()
    return save({key: value.detach().cpu().contiguous() for key, value in tensors.items()})


def _states(path: Path) -> dict[str, dict[str, Tensor]]:
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: cannot be read as weights: {error}") from error
    states: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        name, _, inner = key.replace(".seat_", ".grid_").partition(".")  # release 1's name for the folding grid
        states.setdefault(name, {})[inner] = value.float() / _STEPS.get(value.dtype, 1)
    if not states or states.keys() - KINDS.keys():
        raise InputError(f"{path}: these are not pccodec's weights")
    return states


def _kind(name: str, state: dict[str, Tensor], weight_set: int) -> Callable[[], nn.Module]:
    if name == "cells" and weight_set == 0:
        return CellModelV1
    return partial(ShapeModel, PAPER) if name == "shape" and "decoder.dense.weight" in state else KINDS[name]


def _network(name: str, state: dict[str, Tensor], path: Path, weight_set: int = NEWEST_WEIGHT_SET) -> nn.Module:
    kind = _kind(name, state, weight_set)
    if weight_set and "prior.channel.table" in state:  # trained with release 1, whose prior only version 1 has
        prior = {key: value for key, value in _states(bundled(name))[name].items() if key.startswith("prior.")}
        state = {key: value for key, value in state.items() if not key.startswith("prior.")} | prior
    with torch.device("meta"):  # no time spent on initial values, and no random numbers drawn
        network = kind()
    network = network.float()  # whatever default type the caller has set
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise InputError(f"{path}: its {name} network has other layers than this release's") from error
    return network


def load_networks(weights: Path) -> dict[str, nn.Module]:
    """Fresh copies, on the CPU, of the networks that a file holds."""
    return {name: _network(name, state, weights) for name, state in _states(weights).items()}


def bundled(name: str, weight_set: int = NEWEST_WEIGHT_SET) -> Path:
    old = _VERSION_1 / f"{name}.safetensors"
    return old if weight_set == 0 and old.exists() else BUNDLED / old.name


def load_network(name: str, weights: Path | None = None, weight_set: int = NEWEST_WEIGHT_SET) -> nn.Module:
    """A fresh copy on the CPU: from `weights` if that file has this network, else the bundled one."""
    if not (weights and (state := _states(weights).get(name))):
        state = _states(weights := bundled(name, weight_set))[name]
    return _network(name, state, weights, weight_set)


@lru_cache(maxsize=12)
def shared_network(
    name: str, device: torch.device, weights: Path | None, fingerprint: int | None, weight_set: int
) -> nn.Module:
    """The copy that all calls share. `fingerprint` tells apart the contents that one path has had."""
    with one_thread():
        return load_network(name, weights, weight_set).to(device).eval().requires_grad_(False)
