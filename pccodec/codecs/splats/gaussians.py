"""Splats as tables of numbers, from and to the fields that their trainers write."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Fields = Mapping[str, np.ndarray]
SCALES = ("scale_0", "scale_1", "scale_2")
ROTATION = ("rot_0", "rot_1", "rot_2", "rot_3")
COLOUR = (*(f"f_dc_{index}" for index in range(3)), *(f"f_rest_{index}" for index in range(72)))
# Renderers cannot tell a value beyond these from the limit itself.
MOST_LOGIT, MOST_LOG_SCALE, MOST_COLOUR = 16.0, 60.0, 256.0
_FLAT = 8  # how far the missing log scale of a flat splat is taken to lie below the others
_BLOCK = 1 << 12  # rows that are transposed at a time, to stay in cache


class Gaussians(NamedTuple):
    opacity: np.ndarray  # [n] logits
    scales: np.ndarray  # [n, 3] logarithms
    rotation: np.ndarray  # [n, 4] quaternions
    colour: np.ndarray  # [n, k] weights of spherical harmonics


def splat_names(fields: Fields) -> list[str]:
    """The fields that describe splats, or none if these are not splats. Only two scales and a rotation are needed."""
    names = [
        name
        for name in (*SCALES, *ROTATION, "opacity", *COLOUR)
        if name in fields and fields[name].dtype.kind == "f" and fields[name].ndim == 1
    ]
    return names if {*SCALES[:2], *ROTATION} <= set(names) else []


def colour_names(fields: Fields) -> list[str]:
    return [name for name in splat_names(fields) if name in COLOUR]


def broken(fields: Fields) -> np.ndarray:
    """The splats that no renderer can draw. An infinite opacity, or a scale of nothing, is only an extreme."""
    found = np.zeros(len(fields[SCALES[0]]), bool)
    for name in splat_names(fields):
        values = fields[name]
        found |= (
            np.isnan(values) if name == "opacity" else ~(values < np.inf if name in SCALES else np.isfinite(values))
        )
    return found


def gaussians_of(fields: Fields) -> Gaussians:
    """Finite and within the limits. Broken splats become clear and small."""
    names, unseen = splat_names(fields), broken(fields)

    def table(wanted: tuple[str, ...], limit: float, blank: float, dtype: type = np.float64) -> np.ndarray:
        columns = [fields[name] for name in wanted if name in names]
        values: np.ndarray = np.empty((len(unseen), len(columns)), dtype)
        for start in range(0, len(values) * bool(columns), _BLOCK):
            block = np.array([column[start : start + _BLOCK] for column in columns])
            values[start : start + _BLOCK] = block.clip(-limit, limit, out=block).T
        values[unseen] = blank
        return values

    scales, rotation = table(SCALES, MOST_LOG_SCALE, -MOST_LOG_SCALE), table(ROTATION, np.inf, 0)
    if scales.shape[1] == 2:
        scales = np.c_[scales, scales.min(1) - _FLAT]
    opacity = table(("opacity",), MOST_LOGIT, -MOST_LOGIT)[:, 0] if "opacity" in names else np.zeros(len(unseen))
    rotation[~rotation.any(1), 0] = 1
    return Gaussians(opacity, scales, rotation, table(COLOUR, MOST_COLOUR, 0, np.float32))


def fields_of(gaussians: Gaussians, templates: Fields) -> dict[str, np.ndarray]:
    columns = dict(zip(SCALES, gaussians.scales.T)) | dict(zip(ROTATION, gaussians.rotation.T))
    columns |= dict(zip(colour_names(templates), gaussians.colour.T), opacity=gaussians.opacity)
    return {name: np.ascontiguousarray(columns[name], templates[name].dtype) for name in splat_names(templates)}
