"""A small .vpc file of each kind, and checksums for forged ones."""

from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
from support.clouds import blob, coloured, voxels
from support.patching import small_tiles

import pccodec
from pccodec import PointCloud
from pccodec.cloud.metadata import Element, LasRecord, Metadata, Property
from pccodec.format import bits, blocks, envelope, frame, header, modes, recording, versions
from pccodec.format.file import CodedTile, EncodedFile

CRS = LasRecord("LASF_Projection", 2112, "", False, b"WGS 84")  # metadata that is kept at any rate


def _mesh():
    """Lossless coding's harder cases: floats on a grid and on none, NaN, text, and metadata."""
    cloud, rng = coloured(12), np.random.default_rng(0)
    cloud.xyz[3] = np.nan
    fields = {"red": cloud.fields["red"], "time": rng.random(12), "name": np.array(list("abcabcabcabc"))}
    faces = Element("face", 2, (Property("vertex_indices", np.arange(6, dtype="i4"), np.uint8([3, 3])),))
    return PointCloud(cloud.xyz.astype(float).round(2), fields, Metadata(("comment a mesh",), elements=(faces,)))


def _tiled(segmented):
    xyz = voxels(9)
    cloud = PointCloud(xyz, {"red": (128 + 10 * xyz[:, 0]).astype("u1")}, Metadata(las_records=(CRS,)))
    with small_tiles(512), patch.object(envelope, "SEGMENTED_FROM", 0 if segmented else 1e9):
        return pccodec.encode(cloud, 3.5, field_share=0.6)


def _overviews():
    with small_tiles(100):
        return pccodec.encode(voxels(4), max_error=0.5)


_MAKERS = {
    "shape": lambda: pccodec.encode(blob(2048), 0.1),
    "cells": lambda: pccodec.encode(blob(500), 5),
    "voxels": lambda: pccodec.encode(voxels(9), 0.6),
    "fields": lambda: pccodec.encode(coloured(200), 10),
    "lossless": lambda: pccodec.encode(_mesh()),
    "any order": lambda: pccodec.encode(voxels(6), any_order=True),
    "max error": lambda: pccodec.encode(coloured(60), max_error=0.01),
    "overviews": _overviews,
    "tiled": lambda: _tiled(segmented=False),
    "segmented": lambda: _tiled(segmented=True),
}
KINDS = tuple(_MAKERS)


@cache
def small_file(kind):
    return _MAKERS[kind]()


def with_checksum(body):
    """A compact file."""
    return body + (envelope._crc16 if len(body) + 2 < 256 else envelope._crc32)(body)


@contextmanager
def unchecked():
    """The encoder's own writers, with their checks off."""
    with ExitStack() as stack:
        for module in (bits, blocks, frame, header, recording, versions, modes):
            stack.enter_context(patch.object(module, "require"))
        stack.enter_context(patch.object(versions, "require_known"))
        yield


@unchecked()
def forged(*tiles, geometry=b"", metadata=b"", parts=(), **facts):
    coded = [CodedTile(tile, geometry, fields=parts) for tile in tiles]
    return EncodedFile(header.Header(**facts), metadata, coded).to_bytes()


def without_checksum(data):
    return data[: -2 if len(data) < 256 else -4]
