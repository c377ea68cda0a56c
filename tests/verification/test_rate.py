"""A file at a rate is checked as it decodes, and knows its own original."""

from dataclasses import replace

import numpy as np
import pytest
from support.clouds import blob, coloured, voxels
from support.splats import scene

import pccodec
from pccodec import CorruptStreamError, MismatchError, PointCloud
from pccodec.codecs.cells import codec as cells
from pccodec.codecs.fields import decoding
from pccodec.codecs.splats import codec as splats
from pccodec.format.file import open_vpc

RANDOM = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore::pccodec.FieldsLeftOutWarning")


def as_release_2_would(data):
    file = open_vpc(data).read_whole()
    return replace(file, header=replace(file.header, fingerprints=())).to_bytes()


def changed(cloud, **fields):
    return PointCloud(
        cloud.xyz, cloud.fields | {name: x.astype(cloud.fields[name].dtype) for name, x in fields.items()}
    )


def test_the_next_frame_of_a_still_scene_is_not_the_original():
    xyz = blob(6000)
    data = pccodec.encode(xyz, bpp=0.5)
    assert pccodec.verify(data, against=RANDOM.permutation(xyz.astype(np.float64)))
    with pytest.raises(MismatchError, match="other points"):
        pccodec.verify(data, against=xyz + RANDOM.normal(0, 1e-4, xyz.shape))


@pytest.mark.parametrize("names", [["red", "green", "blue"], ["label"]])
def test_other_fields_are_refused_with_or_without_a_fingerprint(names):
    data = pccodec.encode(cloud := coloured(6000), bpp=2)
    other = changed(cloud, **{name: RANDOM.permutation(cloud.fields[name]) for name in names})
    for file, message in (data, "other fields"), (as_release_2_would(data), f"its {names[0]}"):
        assert pccodec.verify(file, against=cloud)
        with pytest.raises(MismatchError, match=message):
            pccodec.verify(file, against=other)


def test_splats_of_noise_are_refused_with_or_without_a_fingerprint():
    data = pccodec.encode(cloud := scene(600), bpp=100)
    noise = changed(cloud, **{name: RANDOM.normal(size=600) for name in cloud.fields})
    for file in data, as_release_2_would(data):
        assert pccodec.verify(file, against=cloud)
        with pytest.raises(MismatchError):
            pccodec.verify(file, against=noise)


@pytest.mark.parametrize("bpp", [0.25, 1, 6])
def test_awkward_fields_raise_no_false_alarm(bpp):
    xyz = blob(4000)
    xyz[:1500] = 0
    fields = {
        "intensity": RANDOM.normal(size=4000) + 1e4 * (RANDOM.random(4000) < 0.003),
        "rgb": RANDOM.integers(0, 1 << 24, 4000).astype(np.uint32),
        "reflectance": np.where(xyz[:, 0] > 0, np.nan, xyz[:, 1]).astype(">f4"),
        "class": np.where(xyz[:, 2] > 0, "roof", "ground"),
        "valid": np.where(xyz[:, 1] > 0, 7, 0).astype(np.uint8).view(bool),
    }
    data = pccodec.encode(cloud := PointCloud(xyz, fields), bpp=bpp)
    for file in data, pccodec.truncate(data, 0.9 * bpp), pccodec.truncate(data, 0.9 * bpp, geometry_only=True):
        assert pccodec.verify(file, against=cloud)


@pytest.mark.parametrize(
    ("make", "module", "name"),
    [
        (lambda: pccodec.encode(blob(8000), bpp=1), cells, "stored_as"),
        (lambda: pccodec.truncate(pccodec.encode(voxels(60), bpp=0.3), bpp=0.27), cells, "stored_as"),
        (lambda: pccodec.encode(coloured(8000), bpp=2), decoding, "decode_quantity"),
        (lambda: pccodec.encode(scene(600), bpp=100), splats, "synthesise"),
    ],
    ids=["cells", "truncated", "fields", "splats"],
)
def test_a_decoder_that_computes_other_values_is_caught(make, module, name, monkeypatch):
    pccodec.decode(data := make())
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: real(*given) + 1)
    with pytest.raises(CorruptStreamError, match="fail their checksum"):
        pccodec.decode(data)


def test_an_object_pays_for_no_checks():
    header = open_vpc(pccodec.encode(blob(2048), bpp=2)).header
    assert not header.fingerprints and not header.tiles[0].checksums
