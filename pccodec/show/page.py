"""One HTML page that holds its clouds and plotly.js, and so needs no network."""

import base64
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.metrics import Matching
from pccodec.show import require_extra
from pccodec.show.scene import Camera, colours_of, error_ceiling
from pccodec.tiles.fields.groups import find_groups

require_extra("view", "plotly")

from plotly.offline import get_plotlyjs  # noqa: E402

_MOST_FIELDS = 12  # a splat has about 60, and each makes the page larger


def page(clouds: Sequence[PointCloud], names: Sequence[str], most_points: int) -> str:
    """A page for one finite cloud, or for two to flip between. Each is thinned to `most_points`."""
    points = [cloud.xyz.astype(np.float64) for cloud in clouds]
    camera = Camera.facing(points[0])
    errors: Sequence[np.ndarray | None] = [None]
    ceiling = None
    if len(clouds) == 2:  # before thinning, which would add distances of its own
        matching = Matching(*points)
        errors, ceiling = (matching.there[0], matching.back[0]), error_ceiling(matching.there[0], matching.back[0])
    data = {
        "centre": camera.centre.tolist(),
        "axes": camera.axes.tolist(),
        "errorCeiling": ceiling,
        "clouds": [_described(*each, most_points) for each in zip(clouds, names, errors)],
    }
    html, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.js"))
    # With no "<" in it, no name can end the element that holds the data.
    return Template(html).substitute(data=json.dumps(data).replace("<", "\\u003c"), plotly=get_plotlyjs(), page=script)


def _described(cloud: PointCloud, name: str, errors: np.ndarray | None, most_points: int) -> dict[str, Any]:
    xyz = cloud.xyz.astype(np.float64)
    chosen = np.flatnonzero(Camera.facing(xyz).sees(xyz))
    notes = [f"{len(cloud):,} points"]
    if strays := len(cloud) - len(chosen):
        notes.append(f"{strays:,} far from the rest left out")
    if len(chosen) > most_points:  # at random: every nth point would show a scanner's rows
        chosen = np.sort(np.random.default_rng(0).choice(chosen, most_points, replace=False))
        notes.append(f"thinned to {most_points:,}")
    shown, fields = cloud[chosen], _scalar_fields(cloud)
    if len(fields) > _MOST_FIELDS:
        notes.append(f"the first {_MOST_FIELDS} of {len(fields)} fields")
    colours = colours_of(shown)
    return {
        "name": name,
        "note": "; ".join(notes),
        "xyz": _packed(shown.xyz),
        "colours": None if colours is None else _packed(colours),
        "errors": None if errors is None else _packed(errors[chosen].astype(np.float32)),
        "fields": [[field, _packed(shown.fields[field])] for field in fields[:_MOST_FIELDS]],
    }


def _scalar_fields(cloud: PointCloud) -> list[str]:
    names = [name for group in find_groups(cloud.fields) if not group.is_colour for name in group.names]
    return [name for name in names if cloud.fields[name].ndim == 1 and cloud.fields[name].dtype.kind != "U"]


def _packed(values: np.ndarray) -> dict[str, str]:
    """In the smallest of three JavaScript array types that holds them: survey coordinates and GPS time need doubles."""
    code = next((code for code in ("u1", "f4") if np.can_cast(values.dtype, code)), "f8")
    return {"type": code, "base64": base64.b64encode(values.astype(f"<{code}").tobytes()).decode()}
