"""Draco, run live with the settings of its recorded results."""

import DracoPy
import numpy as np

LEVEL = 10


def encode(xyz: np.ndarray, bits: int) -> bytes:
    return DracoPy.encode(xyz, quantization_bits=bits, compression_level=LEVEL)


def decode(data: bytes) -> np.ndarray:
    return DracoPy.decode(data).points
