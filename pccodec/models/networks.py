"""The networks for one device and one set of weights, loaded when first used."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from pccodec.errors import InputError, UnsupportedError, require_installed
from pccodec.format.header import NEWEST_WEIGHT_SET
from pccodec.models.fallback import automatic_device, falling_back

if TYPE_CHECKING:
    import torch

    from pccodec.models.occupancy import OccupancyNetwork
    from pccodec.models.shape import ShapeModel
    from pccodec.models.synthesis import CellModel


@dataclass(frozen=True)
class Networks:
    """`weights` is a file that replaces some or all of the bundled networks of `weight_set`."""

    device_name: str = "cpu"
    weights: Path | None = None
    weight_set: int = NEWEST_WEIGHT_SET

    @classmethod
    def checked(cls, device_name: str, weights: Path | None) -> "Networks":
        """Refuse a missing GPU or weights file at once, even for a job that might not have needed it."""
        networks = cls(device_name, weights)
        _ = networks.fingerprint, device_name in ("auto", "cpu") or networks.device
        return networks

    def __reduce__(self) -> tuple[Any, ...]:
        return Networks, (self.device_name, self.weights, self.weight_set)  # a worker loads its own copy

    @property
    def device(self) -> "torch.device":
        return automatic_device() if self.device_name == "auto" else self._named_device

    @cached_property
    def _named_device(self) -> "torch.device":
        require_installed(f"the device {self.device_name!r}", "torch")
        import torch

        from pccodec.models.self_test import matches_the_cpu

        kind, _, number = self.device_name.partition(":")
        if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
            raise InputError(f"unknown device {self.device_name!r}: use auto, cpu or cuda")
        if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
            raise UnsupportedError(f"torch finds no GPU {self.device_name!r} here: use the device cpu or auto")
        if kind == "cuda" and not falling_back(
            self.device_name, partial(matches_the_cpu, torch.device(self.device_name))
        ):
            raise UnsupportedError(
                f"the GPU {self.device_name!r} would decode other points than the CPU: use the device cpu or auto"
            )
        return torch.device(self.device_name)

    @cached_property
    def fingerprint(self) -> int | None:
        """What a file records of weights other than the bundled ones: the first 32 bits of their SHA-256."""
        if self.weights is None:
            return None
        try:
            return int.from_bytes(hashlib.sha256(self.weights.read_bytes()).digest()[:4])
        except OSError as error:
            raise InputError(f"{self.weights}: {error.strerror}") from error

    def running(self) -> AbstractContextManager[None]:
        from pccodec.models.threads import exact_inference

        return exact_inference(self.device)

    def tensor(self, arrays: Sequence[np.ndarray]) -> "torch.Tensor":
        """The arrays joined, on the device. It may share memory with a lone one."""
        import torch

        return torch.from_numpy(arrays[0] if len(arrays) == 1 else np.concatenate(arrays)).to(self.device)

    @property
    def scaffold(self) -> "OccupancyNetwork":
        """It runs on the CPU whatever the device, since each node is coded before the next is predicted."""
        return _shared_occupancy_network(self.weights, self.fingerprint)

    @property
    def cells(self) -> "CellModel":
        return self._network("cells")

    @property
    def shape(self) -> "ShapeModel":
        return self._network("shape")

    def _network(self, name: str) -> Any:
        from pccodec.models.storage import shared_network

        return shared_network(name, self.device, self.weights, self.fingerprint, self.weight_set)


@lru_cache(maxsize=4)
def _shared_occupancy_network(weights: Path | None, fingerprint: int | None) -> "OccupancyNetwork":
    """`fingerprint` tells apart the contents that one path has had."""
    from pccodec.models.occupancy import OccupancyNetwork

    if weights is None:
        return OccupancyNetwork(safetensors.numpy.load_file(Path(__file__).parent / "weights" / "scaffold.safetensors"))
    require_installed("`weights`", "torch")
    from pccodec.models.storage import load_network, serialise

    return OccupancyNetwork(safetensors.numpy.load(serialise({"scaffold": load_network("scaffold", weights)})))
