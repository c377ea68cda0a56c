"""Symmetric objects are coded as a part and its reflections."""

import numpy as np
import pytest
from support.clouds import blob, chamfer

import pccodec
from pccodec.encoder import mirrors
from pccodec.format.file import CodedTile, EncodedFile, open_vpc
from pccodec.format.header import Header
from pccodec.format.modes import CellsTile


def bumpy(count, axes):
    """Symmetric on these axes alone, though no point has a twin."""
    xyz = blob(count)
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    x, y, z = mirrors.folded(xyz, axes).T
    return (xyz * (0.8 + 0.2 * np.sin(7 * x + 1) * np.sin(6 * y + 2) * np.sin(8 * z + 4))[:, None]).astype(np.float32)


@pytest.mark.parametrize("axes", [[], [0], [2], [0, 1], [0, 1, 2]])
def test_the_planes_of_symmetry_are_found(axes):
    assert sorted(mirrors.symmetric_axes(bumpy(4000, axes), 0.35)) == axes


def test_a_sheet_is_not_mirrored_in_its_own_plane_nor_anything_off_centre_or_at_a_high_rate():
    sheet = np.random.default_rng(0).uniform(-1, 1, (2048, 3)) * [1, 1, 1e-4]
    assert sorted(mirrors.symmetric_axes(sheet, 0.35)) == [0, 1]
    assert mirrors.symmetric_axes(sheet + 5, 0.35) == mirrors.symmetric_axes(sheet, 2) == []


def test_a_mirror_lowers_the_error_within_the_same_budget(monkeypatch):
    data = pccodec.encode(xyz := bumpy(2047, [1]), bpp=0.35)
    monkeypatch.setattr(mirrors, "_HIGHEST_BPP", 0)
    plain, decoded = pccodec.decode(pccodec.encode(xyz, bpp=0.35)).xyz, pccodec.decode(data).xyz
    assert (open_vpc(data).header.tiles[0].mirrors, len(decoded)) == (2, 2047)
    assert 8 * len(data) <= 0.35 * 2047
    assert chamfer(xyz, decoded) < 0.95 * chamfer(xyz, plain)


def test_fields_previews_and_truncation_cover_both_halves():
    xyz = bumpy(9000, [0])
    data = pccodec.encode(pccodec.PointCloud(xyz, {"label": (xyz[:, 0] > 0).astype(np.uint8)}), bpp=0.4)
    tile, cloud = open_vpc(data).header.tiles[0], pccodec.decode(data)
    assert tile.mirrors == 4
    assert np.mean(cloud.fields["label"] == (cloud.xyz[:, 0] > 0)) > 0.95
    for part in (pccodec.decode(data, bpp=0.05), pccodec.decode(pccodec.truncate(data, bpp=0.25, geometry_only=True))):
        assert np.mean(part.xyz[:, 0] > 0) == pytest.approx(0.5, abs=0.05)


def test_the_bounds_take_in_the_reflections():
    file = EncodedFile(Header(), b"", [CodedTile(CellsTile(8, bounds=((-1, -1, -1), (2, 3, 4))))])
    assert mirrors.with_mirrors(file, [0, 2]).tiles[0].tile.bounds == ((-2, -1, -4), (2, 3, 4))
