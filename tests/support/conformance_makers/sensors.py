"""Scan tiles of spinning LiDARs and depth cameras."""

from dataclasses import replace

import numpy as np
from support.conformance_makers import altered, both_speeds, scan, with_changes
from support.conformance_makers.gridded import shaded
from support.scanners import DRIVERS, corrected_for_motion, depth_image, in_millimetres, mounted, spinning

from pccodec import PointCloud
from pccodec.codecs.scan.frames.calibration import Formula
from pccodec.codecs.scan.frames.camera import AXES
from pccodec.encoder.scan.frames import frame as spinning_model
from pccodec.encoder.scan.frames import picture as depth_model


def sweep(driver, **options):
    return spinning(driver, **{"beams": 6, "columns": 150} | options)


def printed(xyz):
    return np.char.mod("%.5g", xyz).astype(xyz.dtype)


def _spinning():
    for number, driver in enumerate(DRIVERS):
        blanks = ["zeros", None, "nan", None][number % 4]
        cloud = sweep(driver, by_ring=number % 2 == 0, blanks=blanks, dual=number in (1, 2))
        fields = cloud.fields | {"label": shaded(cloud.xyz).fields["label"]}
        yield from both_speeds(f"spinning-{driver}", PointCloud(cloud.xyz, fields))
    doubles = sweep("exact", dtype=np.float64, beams=8, columns=200).xyz
    grid = in_millimetres(doubles).astype("f4")
    grid[[5, 9], 1] = 0.0, -0.0
    changed = {
        "doubles": doubles,
        "millimetres": grid,
        "digits": printed(doubles),
        "pose": mounted(doubles).astype("f4"),
    }
    changed["motion"] = corrected_for_motion(spinning("exact", dtype=np.float64).xyz)
    with with_changes(spinning_model, "fit", doubtful=False):
        for name, xyz in changed.items():
            yield f"spinning-{name}", scan(xyz, fast=True) if name in ("doubles", "digits", "motion") else scan(xyz)
        strayed = sweep("lookup", strays=6, blanks="nan").xyz
        yield "spinning-max-error", scan(strayed, max_error=0.003)
        with altered(spinning_model, "fit", lambda x: replace(x, target=replace(x.target, drifting=True))):
            yield "spinning-drifting", scan(strayed, max_error=0.003, fast=True)
        yield "spinning-shuffled", scan(np.random.default_rng(0).permutation(sweep("summed").xyz), fast=True)


def _formulas():
    """Every way to round, whether or not it is the driver's."""
    cloud = sweep("polar", beams=4, columns=200)
    azimuth = np.arctan2(cloud.xyz[:, 1], cloud.xyz[:, 0])
    cloud = PointCloud(cloud.xyz, {"azimuth": azimuth, "ring": cloud.fields["ring"]})
    for k in range(4):
        formula = Formula(k % 3, k, (k + 1) % 4, (k + 3) % 4)

        def change(frame, formula=formula):
            return replace(frame, sensor=replace(frame.sensor, formula=formula), doubtful=False)

        with altered(spinning_model, "fit", change):
            yield f"spinning-formula-{k}", scan(cloud, fast=True)


def _depth():
    def image(driver="pcl", **options):
        return depth_image(driver, width=36, height=28, **options)

    with with_changes(depth_model, "fit", doubtful=False):
        yield from both_speeds("depth", shaded(image().reshape(28, 36, 3)))
        yield "depth-packed", scan(shaded(image("ros", blanks=None)))
        yield "depth-lens", scan(depth_image("realsense", width=48, height=40, distortion=0.05), fast=True)
        yield "depth-digits", scan(printed(image()), fast=True)
        yield "depth-max-error", scan(image(blanks="zeros"), max_error=0.002, fast=True)
    for k, axes in enumerate(AXES):
        xyz = image()[:, np.argsort(axes)]

        def change(picture, k=k):
            return picture and replace(picture, camera=replace(picture.camera, formula=k), doubtful=False)

        with altered(depth_model, "fit", change):
            yield f"depth-formula-{k}", scan(xyz, fast=True)


def valid():
    for group in (_spinning, _formulas, _depth):
        yield from group()
