"""The small regressions that guide rate control. `benchmarks/fit_rate.py` fits them; none is part of the format."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

FITTED = Path(__file__).with_suffix(".safetensors")


@cache
def _tensors() -> dict[str, np.ndarray]:
    return load_file(FITTED)


def predict(name: str, features: np.ndarray) -> np.ndarray:
    """A linear part and one hidden layer, on features that are kept within the range that fitting saw."""
    low, high, linear, first, second, bias = (
        _tensors()[f"{name}.{part}"] for part in ("low", "high", "linear", "first", "second", "bias")
    )
    x = (features.clip(low, high) - low) / (high - low) * 4 - 2
    return x @ linear + np.tanh(x @ first[:-1] + first[-1]) @ second + bias
