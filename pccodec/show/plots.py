"""Still pictures, drawn with matplotlib's figures alone, so that no window or global state is involved."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pccodec.cloud import PointCloud
from pccodec.errors import InputError
from pccodec.metrics import Matching
from pccodec.show import require_extra
from pccodec.show.raster import Canvas
from pccodec.show.scene import colours_of, error_ceiling

require_extra("plot", "matplotlib")

from matplotlib.cm import ScalarMappable  # noqa: E402
from matplotlib.colors import Normalize  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_CLAY = np.array([205, 215, 230], np.uint8)
_DPI = 150
_CURVES = {"d1_psnr": "D1 (point to point)", "d2_psnr": "D2 (point to plane)"}


def format_of(name: str) -> str:
    format = Path(name).suffix[1:].lower()
    if format not in _FORMATS:
        raise InputError(f"{name}: a plot's name must end in one of .{', .'.join(_FORMATS)}")
    return format


def save(figure: Figure, file: BinaryIO, format: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a file's name may be in any script
        figure.savefig(file, format=format, dpi=_DPI)


def side_by_side(original: PointCloud, other: PointCloud, titles: Sequence[str]) -> Figure:
    """Both clouds, which are finite, and a map of the distances between them."""
    matching = Matching(original.xyz.astype(np.float64), other.xyz.astype(np.float64))
    canvas, clouds = Canvas.around(matching.original), (matching.original, matching.decoded)
    colours = [colours_of(original), colours_of(other)]
    coloured = all(each is not None for each in colours)
    images = [
        canvas.draw(xyz, own if coloured and own is not None else np.tile(_CLAY, (len(xyz), 1)), shaded=not coloured)
        for xyz, own in zip(clouds, colours)
    ]
    # Both directions: the decoded points alone would not show where a part of the original is missing.
    errors = np.concatenate([matching.there[0], matching.back[0]])
    scale = ScalarMappable(Normalize(0, error_ceiling(errors)), "viridis")
    images.append(canvas.draw(np.concatenate(clouds), scale.to_rgba(errors, bytes=True)[:, :3], shaded=False))

    height, width = np.array(canvas.shape) / _DPI
    figure = Figure((3 * max(width, 3) + 1.4, height + 0.8), layout="constrained")
    panels = figure.subplots(1, 3)
    for panel, image, title in zip(panels, images, [*titles, "Distance to the other cloud"]):
        panel.imshow(image, origin="lower")
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.set_axis_off()
    figure.colorbar(scale, ax=panels, extend="max", shrink=0.8, pad=0.01)
    return figure


def rate_distortion(results: Sequence[dict[str, Any]], title: str) -> Figure:
    """PSNR against the rate reached, from what `compare` says of each file. Colour gets a panel of its own."""
    groups = {"Geometry PSNR (dB)": _CURVES}
    if any("y_psnr" in facts for facts in results):
        groups["Colour PSNR (dB)"] = {"y_psnr": "Y (luma)"}
    figure = Figure((5.5 * len(groups), 4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for panel, (measure, curves) in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups.items()):
        for key, label in curves.items():
            points = [(facts["bpp"], facts[key]) for facts in results if facts.get(key) is not None]
            panel.plot(*np.reshape(points, (-1, 2)).T, "o-", label=label)
        if exact := [facts["bpp"] for facts in results if facts.get(next(iter(curves)), 0) is None]:
            panel.axvline(min(exact), color="grey", linestyle="--", label="exact")
        rates = [facts["bpp"] for facts in results]
        panel.set(xlim=(min(rates) / 1.3, max(rates) * 1.3), xscale="log", xlabel="Bits a point", ylabel=measure)
        panel.set_xticks(rates, [f"{rate:.2g}" for rate in rates])
        panel.set_xticks([], minor=True)
        panel.grid(alpha=0.3)
        panel.legend()
    return figure
