"""One HTML page that holds its clouds and the scripts that draw them, and so needs no network."""

import base64
import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.codecs.fields.groups import find_groups
from pccodec.show.legend import BEYOND, UNITS, Legend
from pccodec.show.scene import Viewpoint, colours_of
from pccodec.show.thinning import thinned, thinned_together
from pccodec.verification.metrics import Matching

_SCRIPTS = ("camera.js", "painter.js", "gestures.js", "page.js")
_MOST_FIELDS = 12  # a splat has about 60, and each makes the page larger
_KEPT_LETTERS = 10  # at each end of a long start that two names share


def page(clouds: Sequence[PointCloud], names: Sequence[str], most_points: int) -> str:
    """A page for one finite cloud, or for two to flip between. Each is thinned to at most `most_points`."""
    points = [cloud.xyz.astype(np.float64) for cloud in clouds]
    camera = Viewpoint.facing(points[0])
    chosen: Sequence[np.ndarray]
    if len(clouds) == 2:
        matching = Matching(*points)
        errors, chosen = [matching.there[0], matching.back[0]], thinned_together(matching, most_points)
    else:
        errors, chosen = [], [thinned(len(points[0]), most_points)]
    data = {
        "view": {name: np.asarray(value).tolist() for name, value in camera._asdict().items()},
        "beyond": BEYOND,
        "clouds": [_described(*each) for each in zip(clouds, names, _short_names(names), chosen)],
        "shadings": list(_shadings(clouds, chosen, errors, camera)),
    }
    html, *scripts = (files(__package__).joinpath("web", name).read_text("utf-8") for name in ("page.html", *_SCRIPTS))
    # With no "<" in it, no name can end the element that holds the data.
    return Template(html).substitute(data=json.dumps(data).replace("<", "\\u003c"), scripts="\n".join(scripts))


def _short_names(names: Sequence[str]) -> Sequence[str]:
    """With the middle of a long common start left out, so that what differs stands out."""
    common = next((at for at, letters in enumerate(zip_longest(*names)) if len(set(letters)) > 1), 0)
    if common < 3 * _KEPT_LETTERS:
        return names
    return [f"{name[:_KEPT_LETTERS]}…{name[common - _KEPT_LETTERS :]}" for name in names]


def _described(cloud: PointCloud, name: str, short_name: str, rows: np.ndarray) -> dict[str, Any]:
    note = f"{len(cloud):,} points" if len(rows) == len(cloud) else f"{len(rows):,} of {len(cloud):,} points"
    if (fields := len(_scalar_fields(cloud))) > _MOST_FIELDS:
        note += f", {_MOST_FIELDS} of {fields} fields"
    return {"name": name, "shortName": short_name, "note": note, "xyz": _packed(cloud.xyz[rows])}


def _shadings(
    clouds: Sequence[PointCloud], chosen: Sequence[np.ndarray], errors: Sequence[np.ndarray], camera: Viewpoint
) -> Iterator[dict[str, Any]]:
    """The choices under "Colour by". A legend covers both clouds whole, so neither a flip nor thinning changes it."""

    def packed(columns: Sequence[np.ndarray | None]) -> list[dict[str, str] | None]:
        return [None if column is None else _packed(column[rows]) for column, rows in zip(columns, chosen)]

    def scaled(kind: str, name: str, legend: Legend) -> dict[str, Any]:
        return {"kind": kind, "name": name, "legend": legend._asdict() | {"ticks": legend.ticks()}}

    colours = [colours_of(cloud) for cloud in clouds]
    if any(each is not None for each in colours):
        yield {"kind": "colour", "name": "colour", "values": packed(colours)}
    xyz = np.concatenate([cloud.xyz for cloud in clouds])
    framed = xyz[camera.frames(xyz)]
    for axis in (2, 1, 0):
        name = "xyz"[axis]
        yield scaled("axis", name, Legend.of_values(f"{name}, {UNITS}", xyz[:, axis], framed[:, axis])) | {"axis": axis}
    if errors:
        legend = Legend.of_errors(np.concatenate(errors))
        yield scaled("error", "distance to the other cloud", legend) | {"values": packed(errors)}
    offered = [_scalar_fields(cloud)[:_MOST_FIELDS] for cloud in clouds]
    for name in dict.fromkeys(name for names in offered for name in names):
        columns = [cloud.fields[name] if name in _scalar_fields(cloud) else None for cloud in clouds]
        legend = Legend.of_values(name, np.concatenate([column for column in columns if column is not None]))
        yield scaled("field", name, legend) | {"values": packed(columns)}


def _scalar_fields(cloud: PointCloud) -> list[str]:
    names = [name for group in find_groups(cloud.fields) if not group.is_colour for name in group.names]
    return [name for name in names if cloud.fields[name].ndim == 1 and cloud.fields[name].dtype.kind in "buif"]


def _packed(values: np.ndarray) -> dict[str, str]:
    """In a JavaScript array type that holds them exactly: survey coordinates need doubles, and nanoseconds 64 bits."""
    code = next((code for code in ("u1", "u2", "f4", "u8", "i8") if np.can_cast(values.dtype, code)), "f8")
    return {"type": code, "base64": base64.b64encode(values.astype(f"<{code}").tobytes()).decode()}
