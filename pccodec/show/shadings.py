"""The choices under the page's "Colour by".

A legend covers both clouds whole, so neither a flip nor thinning changes it.
"""

import colorsys
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.fields.groups import Kind, find_groups
from pccodec.encoder.fields.roles import Role, role_of
from pccodec.show.legend import Legend
from pccodec.show.scene import Scene, colours_of

MOST_FIELDS = 12  # a splat has about 60, and each makes the page larger
_MOST_WANTED = re.compile(r"time|stamp|^t$|reflect|intensit|amplitude|class|label|opacity", re.I)
_MOST_CLASSES = 1 << 10  # more are rather each point's own number
_PALETTE = (  # blue, orange, green, red, purple, yellow, cyan, brown, pink, navy, lime, black
    *("#3b78d8", "#f28e1c", "#2fa342", "#d92b2b", "#9256c8", "#f2d80c"),
    *("#1fc8d6", "#8a5a2b", "#f78fd0", "#14286e", "#a9e34b", "#2b2b2b"),
)
_GOLDEN_TURN = 0.381966  # of a circle: however many hues are taken so, they stay spread out
_LAS_CLASSES = {
    **dict(enumerate(["never classified", "unclassified", "ground", "low vegetation", "medium vegetation"])),
    **{5: "high vegetation", 6: "building", 7: "low noise", 9: "water", 10: "rail", 11: "road", 17: "bridge deck"},
    **{13: "guard wire", 14: "conductor", 15: "transmission tower", 16: "insulator", 18: "high noise"},
}


class Shading(NamedTuple):
    kind: str
    name: str
    values: Sequence[np.ndarray | None] = ()  # of each cloud, if it has them
    legend: Legend | None = None
    classes: Sequence[dict[str, Any]] = ()  # which the values then number


def shadings(clouds: Sequence[PointCloud], scene: Scene, errors: Sequence[np.ndarray]) -> Iterator[Shading]:
    """The first is shown first."""
    colours = [colours_of(cloud) for cloud in clouds]
    if any(each is not None for each in colours):
        yield Shading("colour", "colour", colours)
    yield Shading("depth", "depth")
    for axis, name in reversed(list(enumerate("xyz"))):
        values = np.concatenate([cloud.xyz[:, axis] for cloud in clouds])
        yield Shading("axis", name, legend=Legend.of_values(f"{name}, in {scene.axis_units[axis]}", values))
    if errors:
        legend = Legend.of_errors(np.concatenate(errors), scene.distance_unit)
        yield Shading("error", "distance to the other cloud", errors, legend)
    for name in varying_fields(clouds)[:MOST_FIELDS]:
        yield _of_field(name, _columns(clouds, name), any(cloud.metadata.las_header for cloud in clouds))


def varying_fields(clouds: Sequence[PointCloud]) -> list[str]:
    """Those with one value a point, the most wanted first and normals last."""
    kinds = {
        name: group.kind
        for cloud in clouds
        for group in find_groups(cloud.fields)
        for name in group.names
        if not group.is_colour and cloud.fields[name].ndim == 1
    }
    names = [name for name in kinds if _varies(_joined(_columns(clouds, name)))]
    return sorted(names, key=lambda name: (not _MOST_WANTED.search(name), kinds[name] is Kind.NORMAL))


def _columns(clouds: Sequence[PointCloud], name: str) -> list[np.ndarray | None]:
    columns = [cloud.fields.get(name) for cloud in clouds]
    return [column if column is not None and column.ndim == 1 else None for column in columns]


def _joined(columns: Sequence[np.ndarray | None]) -> np.ndarray:
    return np.concatenate([column for column in columns if column is not None])


def _varies(values: np.ndarray) -> bool:
    return bool((values != values[0]).any() and (values == values).any())


def _of_field(name: str, columns: Sequence[np.ndarray | None], is_las: bool) -> Shading:
    values = _joined(columns)
    role, is_text = role_of(find_groups({name: values})[0], values), values.dtype.kind == "U"
    if role in (Role.CLASS, Role.RECORD):
        labels, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
        # A ring or an index reads better on a scale.
        if is_text or len(labels) <= (_MOST_CLASSES if role is Role.CLASS else len(_PALETTE)):
            meanings = _LAS_CLASSES if is_las and name.lower() == "classification" else {}
            classes = [_class(at, x, meanings, n) for at, (x, n) in enumerate(zip(labels.tolist(), counts.tolist()))]
            first = 0 if columns[0] is None else len(columns[0])
            parts = np.split(numbers.astype(np.min_scalar_type(len(labels))), [first])
            own = [None if column is None else part for column, part in zip(columns, parts)]
            return Shading("classes", name, own, classes=classes)
    return Shading("field", name, columns, Legend.of_values(name, values))


def _class(number: int, label: Any, meanings: dict[int, str], count: int) -> dict[str, Any]:
    rgb = colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, (0.9, 0.5)[number % 2], (0.95, 0.75, 0.55)[number % 3])
    colour = _PALETTE[number] if number < len(_PALETTE) else f"#{bytes(round(255 * x) for x in rgb).hex()}"
    text = f"{label:.9g}" if isinstance(label, float) else str(label)
    return {"label": f"{text} {meanings[label]}" if label in meanings else text, "colour": colour, "count": count}
