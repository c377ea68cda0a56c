"""Exact fields: every method, mapping and type."""

from unittest.mock import patch

import numpy as np
from support.clouds import blob
from support.conformance_makers import both_speeds, scan
from support.recasts import noise_columns, path, posed, widened, with_repeats

from pccodec import PointCloud
from pccodec.codecs.scan.fields.relations import Relation
from pccodec.encoder.scan.fields.relation_search import RelationSearch
from pccodec.format.header import NUMBER_TYPES

COUNT = 200
ROWS = np.arange(COUNT)


def along_a_path(**fields):
    steps = np.random.default_rng(0).integers(0, 4, (len(next(iter(fields.values()))), 3))
    return PointCloud((steps.cumsum(0) / 8).astype("f4"), fields)


def _methods(random):
    normals, walk = random.normal(size=(COUNT, 7)), random.integers(-9, 10, (COUNT, 4)).cumsum(0)
    smooth = (ROWS[:, None] * [1, 2, 3, 0] // 3 + random.integers(0, 3, (COUNT, 4))).astype("u1")
    light = (walk[:, 0] + 300).astype("u2")
    return along_a_path(
        zeros=np.zeros(COUNT),
        constant=np.full(COUNT, 7, "i2"),
        runs=(ROWS // 70).astype("f4"),
        light=light,
        copy=light,
        wider=light.astype("i4"),
        widest=light.astype("u8"),
        signed=light.astype("i8") + -(2**63),
        colour=(walk[:, :3] + 2 * walk[:, :1] + walk[:, 1:2] + 900).astype("u2"),
        label=(ROWS // 9 % 5).astype("u1"),
        instance=np.where(random.random(COUNT) < 0.95, ROWS // 9, 0).astype("u1"),
        mostly=np.where(random.random(COUNT) < 0.6, 5, walk[:, 3] * 40).astype("i4"),
        rgb=smooth.view("u4")[:, 0],
        normal=(normals[:, :3] / np.linalg.norm(normals[:, :3], axis=1, keepdims=True)).astype("f4"),
        rotation=(normals[:, 3:] / np.linalg.norm(normals[:, 3:], axis=1, keepdims=True)).round(4),
        name=random.choice(["a", "bcd", "", "\U0001f600"], COUNT),
    )


def _mappings(random):
    walk, count = random.integers(-9, 10, COUNT).cumsum(), COUNT
    patched = (walk / 10).astype("f4")
    patched[[3, 4, 20, 50, 90, 91, 120]] = np.nan, np.nan, np.nan, np.inf, 1e-42, -0.0, 0.123456
    return along_a_path(
        tenths=walk / 10,
        scaled=walk * 0.001 + 4_851_000,
        odd_scale=walk * 0.0025 + 0.3,
        bytes=((walk % 256) / 255).astype("f4"),
        binary=walk / 64,
        strided=(walk * 12 + 5).astype("i8"),
        singles=(np.sin(ROWS // 2) * np.logspace(-9, 9, count)[ROWS // 2 * 2]).astype("f4"),
        doubles=random.normal(size=count),
        wide=random.integers(0, 2**64, count, "u8"),
        patched=patched,
        table=random.choice(random.normal(size=9), count),
        outliers=np.where(ROWS % 37 == 9, random.integers(-(2**38), 2**38, count), walk),
        ramp=np.where(ROWS < 180, ROWS * 3, walk).astype("i2"),
        denormal=(walk + 200).astype("u4").view("f4"),
    )


def _relations(random):
    key = (ROWS % 5).astype("u1")
    cloud = along_a_path(key=key, turns=(ROWS * 37 % 360).astype("u2"))
    x = cloud.xyz[:, 0].astype(float)
    cloud.fields["range"] = np.linalg.norm(cloud.xyz.astype(float), axis=1).astype("f4")
    cloud.fields["linear"] = (x * 8 * 3 + 11).astype("i4")
    cloud.fields["by key"] = (x * 8 + random.integers(0, 9000, 5)[key]).astype("i4")
    cloud.fields["around"] = ((x * 8 * 7) % 360).astype("i4")
    return cloud


def valid():
    random = np.random.default_rng(0)
    yield from both_speeds("columns-methods", _methods(random))
    yield from both_speeds("columns-mappings", _mappings(random))
    yield "columns-relations", scan(_relations(random))
    periodic = Relation(measure=0, scale=56.0, period=360.0, low=-0.5)
    with patch.object(RelationSearch, "find", lambda *_: periodic):
        yield "columns-period", scan(_relations(random), keep=["around"], fast=True)
    yield "recast-widened", scan(with_repeats(widened(260)))
    yield "recast-any-order", scan(with_repeats(widened(260)), any_order=True, keep=["digits"])
    yield "large-recast-floats", scan(posed(path(4200)))
    yield "large-recast-counts", scan(posed(path(4200).round(2)).round(4))
    yield "large-columns-bins", scan(along_a_path(**{name: x for name, (x, _) in noise_columns(1100).items()}))
    yield "columns-noise", scan(along_a_path(noise=random.integers(0, 4, 1500).astype("u1")))
    walk = random.integers(-2, 3, 70).cumsum()
    typed = {code: (walk + at * (walk % 3)).astype(code) for at, code in enumerate([*NUMBER_TYPES, "b1"])}
    yield "columns-types", scan(along_a_path(**typed))
    yield "columns-many", scan(along_a_path(features=random.integers(-9, 9, (70, 40)).cumsum(0).astype("i2")))
    few = PointCloud(blob(30).astype("f4"), {"a": ROWS[:30] // 10, "b": random.integers(0, 9, (30, 2)).astype("u1")})
    yield "columns-few-rows", scan(few, drop=["a"])
    tolerances = {"light": 2, "copy": 2, "normal": 0.01}
    yield "columns-tolerances", scan(_methods(random), tolerance=tolerances, keep=[*tolerances, "label"], fast=True)
    long = random.integers(0, 2, 40_000).cumsum()
    yield (
        "large-lists",
        scan(PointCloud(np.zeros((40_000, 3), "u1"), {"table": (long**2).astype("u4")}), any_order=True),
    )
