"""Gaussian splats as SuperSplat's compressed PLY holds them: a few bits each, within the ranges of their chunk.

A cloud of them has those integers as fields, the number of each splat's chunk, and the ranges as an element.
"""

from dataclasses import replace

import numpy as np

from pccodec.cloud.metadata import Metadata
from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError

CHUNK, POSITION = "chunk", "packed_position"
# The parts of each 32-bit word, from its highest bits down.
WIDTHS = {
    POSITION: (11, 10, 11),
    "packed_rotation": (2, 10, 10, 10),
    "packed_scale": (11, 10, 11),
    "packed_color": (8, 8, 8, 8),
}
_FIRST_HARMONIC = 0.28209479177387814
_LEAST_OPACITY = 1e-6  # the logits of 0 and 1 are infinite


def is_packed(cloud: PointCloud) -> bool:
    shapes = {name: (len(widths),) for name, widths in WIDTHS.items() if name != POSITION} | {CHUNK: ()}
    has_fields = all(name in cloud.fields and cloud.fields[name].shape[1:] == shape for name, shape in shapes.items())
    return has_fields and "min_x" in _chunk_columns(cloud.metadata)


def _chunk_columns(metadata: Metadata) -> dict[str, np.ndarray]:
    return {p.name: p.values for element in metadata.elements if element.name == CHUNK for p in element.properties}


def _ranges(cloud: PointCloud, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The least values that each splat's chunk has, and how far above them its greatest are."""
    columns = _chunk_columns(cloud.metadata)
    if CHUNK not in cloud.fields:
        raise InputError(f"its compressed splats cannot be placed without their field {CHUNK!r}; decode the whole file")
    try:
        low, high = (np.stack([columns[f"{end}_{x}"] for x in names], 1, dtype=float) for end in ("min", "max"))
        return low[cloud.fields[CHUNK]], (high - low)[cloud.fields[CHUNK]]
    except (LookupError, ValueError) as error:
        raise InputError(f"its compressed splats lack their chunks' ranges of {', '.join(names)}") from error


def _tops(word: str) -> np.ndarray:
    return (1 << np.array(WIDTHS[word])) - 1.0


@np.errstate(invalid="ignore", over="ignore")
def positions(steps: np.ndarray, cloud: PointCloud) -> np.ndarray:
    low, extent = _ranges(cloud, list("xyz"))
    xyz = low + extent * (steps / _tops(POSITION))
    return np.where(np.isnan(xyz), np.nan, xyz)  # processors disagree on its sign


@np.errstate(all="ignore")
def nearest_steps(cloud: PointCloud) -> np.ndarray:
    """The inverse of `positions`."""
    low, extent = _ranges(cloud, list("xyz"))
    return np.nan_to_num(np.rint((cloud.xyz - low) / extent * _tops(POSITION))).clip(0, _tops(POSITION)).astype("u2")


@np.errstate(invalid="ignore", over="ignore")
def unpacked(cloud: PointCloud) -> PointCloud:
    """With the usual fields of Gaussian splats, in float32. Any other cloud is left as it is."""
    if not is_packed(cloud):
        return cloud
    rest = {name: values for name, values in cloud.fields.items() if name != CHUNK}
    largest = rest["packed_rotation"][:, 0]  # of the quaternion's parts, which follows from the other three
    rotation, scale, colour = (rest.pop(word) / _tops(word) for word in list(WIDTHS)[1:])
    others, is_largest = (rotation[:, 1:] - 0.5) * np.sqrt(2), np.arange(4) == largest[:, None] % 4
    rotation[~is_largest], rotation[is_largest] = others.ravel(), np.sqrt(np.maximum(1 - (others**2).sum(1), 0))
    low, extent = _ranges(cloud, [f"scale_{axis}" for axis in "xyz"])
    darkest, span = _ranges(cloud, list("rgb")) if "min_r" in _chunk_columns(cloud.metadata) else (0, 1)
    opacity = colour[:, 3].clip(_LEAST_OPACITY, 1 - _LEAST_OPACITY)
    fields = {f"f_dc_{i}": x for i, x in enumerate((darkest + span * colour[:, :3] - 0.5).T / _FIRST_HARMONIC)}
    fields |= {name: (rest.pop(name) + 0.5) / 32 - 4 for name in list(rest) if name.startswith("f_rest_")}
    fields["opacity"] = np.log(opacity / (1 - opacity))
    fields |= {f"scale_{i}": x for i, x in enumerate((low + extent * scale).T)}
    fields |= {f"rot_{i}": x for i, x in enumerate(rotation.T)}
    elements = tuple(element for element in cloud.metadata.elements if element.name != CHUNK)
    metadata = replace(cloud.metadata.for_changed_points(), elements=elements, elements_before_points=0)
    return PointCloud(cloud.xyz.astype("f4"), {name: x.astype("f4") for name, x in fields.items()} | rest, metadata)
