"""Still pictures, drawn with matplotlib's figures alone, so that no window or global state is involved."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pccodec.cloud.points import PointCloud
from pccodec.errors import InputError
from pccodec.show import require_extra
from pccodec.show.legend import BEYOND, Legend
from pccodec.show.raster import Canvas
from pccodec.show.scene import Scene, colours_of
from pccodec.verification.metrics import Matching

require_extra("plot", "matplotlib")

from matplotlib import colormaps  # noqa: E402
from matplotlib.cm import ScalarMappable  # noqa: E402
from matplotlib.colors import Normalize  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.font_manager import FontProperties  # noqa: E402
from matplotlib.textpath import text_to_path  # noqa: E402

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_CLAY = np.array([205, 215, 230], np.uint8)
_DPI = 150
_FONT_SIZE, _LINE_INCHES = 10, 0.18
_CURVES = {"d1_psnr": "D1 (point to point)", "d2_psnr": "D2 (point to plane)"}


def format_of(name: str) -> str:
    format = Path(name).suffix[1:].lower()
    if format not in _FORMATS:
        raise InputError(f"{name}: a plot's name must end in one of .{', .'.join(_FORMATS)}")
    return format


@contextmanager
def _any_script() -> Iterator[None]:
    """A file's name may hold letters that the font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@_any_script()
def save(figure: Figure, file: BinaryIO, format: str) -> None:
    figure.savefig(file, format=format, dpi=_DPI, bbox_inches="tight")  # the layout alone can cut titles off


@_any_script()
def _wrapped(text: str, inches: float) -> str:
    """Matplotlib breaks lines only at spaces, and file names seldom have any."""
    font, lines = FontProperties(size=_FONT_SIZE), []
    for line in text.splitlines():
        parts, letters = [line], len(line)
        while max(text_to_path.get_text_width_height_descent(part, font, False)[0] for part in parts) > 72 * inches:
            letters = int(0.9 * letters)
            parts = textwrap.wrap(line, letters)
        lines += parts
    return "\n".join(lines)


def side_by_side(original: PointCloud, other: PointCloud, titles: Sequence[str]) -> Figure:
    """Both clouds, which are finite, and a map of the distances between them."""
    scene = Scene.of([original, other])
    clouds, matching = scene.points, Matching(*scene.points)
    canvas = Canvas.around(matching.original, scene.is_z_up)
    colours = [colours_of(original), colours_of(other)]
    coloured = all(each is not None for each in colours)
    images = [
        canvas.draw(xyz, own if coloured and own is not None else np.tile(_CLAY, (len(xyz), 1)), shaded=not coloured)
        for xyz, own in zip(clouds, colours)
    ]
    # Both directions: the decoded points alone would not show where a part of the original is missing.
    errors = np.concatenate([matching.there[0], matching.back[0]])
    legend, both = Legend.of_errors(errors, scene.distance_unit), np.concatenate(clouds)
    ceiling = legend.high or 1
    scale = ScalarMappable(Normalize(0, ceiling), colormaps["viridis"].with_extremes(over=BEYOND))
    images.append(canvas.draw(both, scale.to_rgba(errors, bytes=True)[:, :3], shaded=False))

    height, width = np.maximum(np.array(canvas.shape) / _DPI, (0, 3))
    titles = [_wrapped(title, 0.95 * width) for title in (*titles, f"{legend.title}\n{legend.remark}")]
    title_lines = max(title.count("\n") + 1 for title in titles)
    figure = Figure((3 * width + 1.4, height + 0.5 + _LINE_INCHES * title_lines), layout="constrained")
    panels = figure.subplots(1, 3)
    for panel, image, title in zip(panels, images, titles):
        panel.imshow(image, origin="lower")
        panel.set_title(title, fontsize=_FONT_SIZE, parse_math=False)
        panel.set_axis_off()
    bar = figure.colorbar(scale, ax=panels, extend="max" if errors.max() > ceiling else "neither", shrink=0.8, pad=0.01)
    bar.set_ticks(np.linspace(0, ceiling, len(legend.ticks())).tolist(), labels=legend.ticks())
    if any(outside := [canvas.count_outside(xyz) for xyz in clouds]):
        caption = "Outside the pictures, but measured: {:,} of the first cloud's points and {:,} of the second's."
        figure.supxlabel(caption.format(*outside), fontsize=_FONT_SIZE)
    return figure


def rate_distortion(results: Sequence[dict[str, Any]], title: str) -> Figure:
    """PSNR against the rate reached, from what `compare` says of each file. Colour gets a panel of its own."""
    groups = {"Geometry PSNR (dB)": _CURVES}
    if any("y_psnr" in facts for facts in results):
        groups["Colour PSNR (dB)"] = {"y_psnr": "Y (luma)"}
    figure = Figure((5.5 * len(groups), 4), layout="constrained")
    figure.suptitle(_wrapped(title, 0.9 * figure.get_figwidth()), fontsize=_FONT_SIZE, parse_math=False)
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
