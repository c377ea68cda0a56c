"""One HTML page that holds its clouds and the scripts that draw them, and so needs no network."""

import base64
import json
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.show.legend import BEYOND
from pccodec.show.scene import Scene, Viewpoint
from pccodec.show.shadings import MOST_FIELDS, Shading, shadings, varying_fields
from pccodec.show.thinning import thinned, thinned_together
from pccodec.verification.metrics import Matching

_SCRIPTS = ("camera.js", "painter.js", "gestures.js", "colours.js", "page.js")
_KEPT_LETTERS = 10  # at each end of a long start that two names share


def page(clouds: Sequence[PointCloud], names: Sequence[str], most_points: int) -> str:
    """A page for one finite cloud, or for two to flip between. Each is thinned to at most `most_points`."""
    scene = Scene.of(clouds)
    points, camera = scene.points, Viewpoint.facing(scene.points[0], scene.is_z_up)
    chosen: Sequence[np.ndarray]
    if len(clouds) == 2:
        matching = Matching(*points)
        errors, chosen = [matching.there[0], matching.back[0]], thinned_together(matching, most_points)
    else:
        errors, chosen = [], [thinned(len(points[0]), most_points)]
    data = {
        "view": {name: np.asarray(value).tolist() for name, value in camera._asdict().items()},
        "space": scene.space._asdict(),
        "beyond": BEYOND,
        "clouds": [_described(*each) for each in zip(clouds, names, _short_names(names), chosen)],
        "shadings": [_thinned_shading(each, chosen) for each in shadings(clouds, scene, errors)],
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
    if (fields := len(varying_fields([cloud]))) > MOST_FIELDS:
        note += f", {MOST_FIELDS} of {fields} fields"
    return {"name": name, "shortName": short_name, "note": note, "xyz": _packed(cloud.xyz[rows])}


def _thinned_shading(shading: Shading, chosen: Sequence[np.ndarray]) -> dict[str, Any]:
    values = [None if column is None else _packed(column[rows]) for column, rows in zip(shading.values, chosen)]
    legend = shading.legend and shading.legend._asdict() | {"ticks": shading.legend.ticks()}
    return shading._asdict() | {"values": values, "legend": legend}


def _packed(values: np.ndarray) -> dict[str, str]:
    """In a JavaScript array type that holds them exactly: survey coordinates need doubles, and nanoseconds 64 bits."""
    code = next((code for code in ("u1", "u2", "f4", "u4", "i4", "u8", "i8") if np.can_cast(values.dtype, code)), "f8")
    return {"type": code, "base64": base64.b64encode(values.astype(f"<{code}").tobytes()).decode()}
