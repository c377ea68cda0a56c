"""Listed tiles, recipes, and the scan mode's new models, smoothing, grids and bins."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from support import polar_scanners as polar
from support.clouds import along_a_path, blob, shaded, voxels, walk
from support.conformance_makers import altered, by_model, scan
from support.recasts import SHIFT, TURN, noise_columns, path, posed, through_text, widened, with_repeats
from support.scanners import depth_image, mounted, spinning, swept
from support.small_files import forged

import pccodec
from pccodec import PointCloud
from pccodec.codecs.recast.recipe import code_outer, code_repeats, code_steps
from pccodec.codecs.recast.steps import Counting, Style, Transform, Widening, predict
from pccodec.codecs.scan.codec import ScanModel
from pccodec.codecs.scan.columns.grids import Binary, Decimal, Digits
from pccodec.codecs.scan.model import Options
from pccodec.codecs.scan.polar.scanner import Entries, Rounding
from pccodec.encoder.recast import recasting
from pccodec.encoder.scan.frames import frame, sources
from pccodec.encoder.scan.polar import fitting
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.format.file import open_vpc
from pccodec.format.header import NUMBER_TYPES, Field


def _listed():
    steps = walk(100)
    odd = np.r_[np.nan, np.inf, -0.0, 1e-44, 3e38, steps[5:, 0] / 100].astype("f4")
    fields = {code: steps[:, 0].astype(code) for code in (*NUMBER_TYPES, "b1")} | {"odd": odd, "pair": steps[:, 1:] / 7}
    yield "listed", pccodec.encode(PointCloud((steps / 1000).astype("f4"), fields)), {"fields": ["odd"]}
    yield "listed-max-error", pccodec.encode(blob(60), max_error=0.01)
    yield "listed-integers", pccodec.encode(steps[:20].astype("i2"), any_order=False)


def _columns():
    random, rows = np.random.default_rng(0), np.arange(400)
    fields = {
        "digits": through_text(10 ** random.uniform(0, 3, 400) * (-1) ** (rows // 50), "%g"),
        "long digits": through_text(10 ** random.uniform(0, 9, 400), "%.15g"),
        "sparse": np.where(rows % 30, random.random(400) + 4096 - 4096, random.random(400)),
    }
    yield "columns-grids", scan(along_a_path(**fields))
    noise = {name: values for name, (values, _) in noise_columns(1100).items() if name in ("two humps", "half NaN")}
    yield "columns-bins", scan(along_a_path(**noise, guided=noise["two humps"] + random.integers(0, 9, 1100)))


def _recipes():
    yield "recast-widened", scan(with_repeats(widened(260))), {"fields": ["digits"]}
    yield "recast-lanes", scan(with_repeats(widened(260)), fast=True, keep=["halves", "coarse"]), {"fields": ["coarse"]}
    thrice = shaded(path(150))[np.arange(150).reshape(-1, 1, 10).repeat(3, 1).ravel()]
    yield "recast-repeats", scan(thrice, max_error=0.01)
    yield "recast-octree", pccodec.encode((voxels(9).astype("f4") * np.float32(0.1)).astype("f8"), any_order=True)
    yield "recast-every-step", _every_step()
    with patch.object(recasting, "_FEWEST_FOR_LATTICE", 0):
        yield "recast-turned-floats", scan(posed(path(600)))
        yield "recast-turned-counts", scan(posed(path(600).astype("f8").round(3)).round(5))
        yield "recast-turned-singles", scan(posed(path(600).astype("f8").round(3)).astype("f4"))
        counts = np.random.default_rng(0).integers(0, 1 << 20, 600)
        factors = {"float": counts * (np.pi / 7000), "integer": np.rint(counts * 1000.37).astype("i8")}
        yield "recast-factors", scan(PointCloud(path(600) + SHIFT, factors))


def _every_step():
    """A recipe that no search would find, with four steps for one array, and rows that repeat repeated ones."""
    counts, back = walk(40), np.r_[np.zeros(40, int), np.full(25, 10)]
    inner = PointCloud(counts, {"bytes": counts[:, 0].astype("f2"), "half": counts[:, 1] / 3})
    grids = Counting((Digits(-2, 6), Binary(-3, 0), Decimal(100.0, 0.3, 7.0)))
    turn = Transform(np.c_[TURN, SHIFT])
    steps = {
        0: [Widening(np.dtype("f4"), Style.DIGITS, 5), turn, turn, grids],
        1: [Widening(np.dtype("f2"))],
        2: [Transform(np.array([[900.0, 0.5]]))],
    }
    types, coder, arrays = ["f8", "u1", "f2"], SerialCoder.encoder(), [inner.xyz, *inner.fields.values()]
    code_repeats(coder, len(back), back)
    for place, own in code_steps(coder, steps).items():
        values = arrays[place].reshape(40, -1)
        for step, dtype in reversed(list(zip(own, [np.dtype(types[place]), *(each.dtype for each in own)]))):
            with np.errstate(all="ignore"):
                values = code_outer(coder, step, values, dtype, predict(step, values, dtype))
    recipe, (coded,) = coder.finish(), open_vpc(pccodec.encode(inner)).read_whole().tiles
    tile = replace(coded.tile, points=len(back), recipe=len(recipe), checksums=())
    facts = {"promise": "lossless", "type": "f8", "fields": tuple(map(Field, inner.fields, types[1:]))}
    return forged(tile, geometry=coded.geometry + recipe, parts=coded.fields, ordered=True, **facts)


def small_tripod(**options):
    return polar.tripod(12, 40, jitter=0.05, **options)


def as_polar(change=None, **changes):
    patched = patch.multiple(fitting, FEWEST_POINTS=100, FEWEST_IF_MOVED=2000)
    return patched, by_model(ScanModel.POLAR, change, **changes)


def _polar():
    def coded(xyz, change=None, max_error=None, **changes):
        few, model = as_polar(change, **changes)
        with few, model:
            return scan(shaded(xyz), max_error=max_error)

    tiny = small_tripod(missing=0.2, blank=np.nan)[:, [2, 0, 1]] * [1, -1, 1]
    yield "polar-vectors", coded(polar.solid_state(14, 30))
    yield "polar-vectors-backwards", coded(-polar.solid_state(14, 30, length=2**14)[:, [1, 2, 0]])
    thrice = polar.mirrored(40).repeat(3, 0)
    yield "polar-three-echoes", coded(thrice)
    yield "polar-echoes", coded(polar.mirrored(60, dual=True))
    yield "polar-mirror", coded(polar.mirrored(90))
    yield "polar-floating-ranges", coded(small_tripod(missing=0.2, step=0).astype("f4"))
    yield "polar-doubles-with-blanks", coded(tiny)
    yield "polar-printed-twice", coded(polar.printed_and_tilted())
    yield "large-polar-moved", coded(mounted(polar.tripod(32, 70)).astype("f4"))
    yield "polar-max-error", coded(small_tripod().astype("f4"), max_error=0.01)
    for k, (rounding, stored) in enumerate(zip(Rounding, Entries)):

        def change(fit, rounding=rounding, stored=stored):
            tables = [replace(table, stored=stored) for table in fit.tables]
            scanner = replace(fit.scanner, rounding=rounding, axes=(1, 0, 2) if stored == 1 else fit.scanner.axes)
            return replace(fit, scanner=scanner, tables=tables)

        xyz = polar.tripod(8, 30, jitter=0.05).astype("f4")
        yield f"polar-formula-{k}", coded(xyz, change, along_tracks=k % 2 == 0, recurs=[k < 2, k % 2 == 1])


@contextmanager
def smoothed():
    """As at a rate, but within the bound."""
    always = property(lambda _: True, lambda *_: None)
    with patch.object(Options, "on_average", always), patch.object(frame, "LEEWAY", 1):
        yield


def _smoothing():
    small = partial(spinning, beams=6, columns=300, fields=False)
    with smoothed():
        with by_model(ScanModel.SPINNING):
            yield "smoothed-rings", scan(shaded(small(blanks="nan").xyz), max_error=0.2)
            yield "smoothed-echoes", scan(small(by_ring=False, dual=True, columns=150), max_error=0.05)
            yield "smoothed-not-in-lanes", scan(small(), max_error=0.2, fast=True)
        with by_model(ScanModel.SOURCES):
            moved = mounted(spinning("summed", beams=10, fields=False).xyz.astype("f8"))
            yield "large-smoothed-posed", scan(moved, max_error=0.1)


def several_sensors(dtype, seed=0, axes=(1, 2, 0)):
    """A depth camera, a LiDAR with other axes, and rows that neither explains."""
    ahead = spinning("summed", beams=8, columns=420, fields=False, seed=seed).xyz[:, axes]
    image = mounted(depth_image(width=64, height=56, seed=seed).astype(dtype))
    return shaded(np.r_[image, ahead, blob(100, seed).astype(dtype)])


def _with_waves(count, placement):
    """A third is of height alone."""
    if not placement or placement.waves is None:
        return placement
    return replace(placement, waves=np.r_[placement.waves, [[0, 0, 1.0, 1]]][:count])


def sources_files(prefix, **options):
    """The format holds all of these in either mode, though `fast` does not look for them."""
    search = sources.fit
    with (
        patch.object(sources, "fit", lambda points, own: search(points, replace(own, fast=False))),
        by_model(ScanModel.SOURCES),
    ):
        yield f"{prefix}-swept", scan(swept(12, 400), **options)
        yield f"{prefix}-merged", scan(several_sensors("f8"), **options)
        for count in (1, 3):
            with altered(frame, "_placement", partial(_with_waves, count)):
                yield f"{prefix}-waves-{count}", scan(swept(8, 440, idles=count == 1), **options)
        one, other = spinning("polar", beams=8, by_ring=False), spinning("summed", beams=8, by_ring=False)
        order = np.argsort(np.r_[np.arange(len(one)), np.arange(len(other))] // 32, kind="stable")
        ring = np.r_[one.fields["ring"], other.fields["ring"]][order]
        yield (
            f"{prefix}-interleaved",
            scan(PointCloud(np.r_[one.xyz, mounted(other.xyz)][order], {"ring": ring}), **options),
        )


def valid(_):
    for group in (_listed, _columns, _recipes, _polar, _smoothing):
        yield from group()
    yield from sources_files("large-sources")
