"""Clouds to draw, and ways to read pictures of them."""

import io

import numpy as np
import pytest

from pccodec import PointCloud

SURVEY = np.array([637000.0, 7027198.37, 400.0])
MARKUP = "<img src=x onerror=document.title='ran'><!--<script>$data $\\frac{ 点"
FIELD = "</script><script>document.title='ran'</script><b>"


def ball(count, seed=0):
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    return xyz / np.linalg.norm(xyz, axis=1, keepdims=True)


def painted(xyz, colour):
    return PointCloud(xyz, {"rgb": np.tile(np.array(colour, np.uint8), (len(xyz), 1))})


def pixels_of(png):
    return np.asarray(pytest.importorskip("PIL.Image").open(io.BytesIO(png)).convert("RGB")).astype(int)


def mostly(pixels, channel):
    return 2 * pixels[..., channel] - pixels.sum(-1) > 150
