"""Released files decode to the values that their release gave, and invalid ones stay refused."""

import dataclasses
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, conformance
from support.conformance import INVALID, VALID, VERSION_1, VERSION_3, label

import pccodec
from pccodec.cloud.metadata import Metadata
from pccodec.codecs.fingerprint import fingerprints
from pccodec.codecs.scan.memory import STARTING_NETWORKS
from pccodec.format import members
from pccodec.format.file import open_vpc
from pccodec.format.opening import open_either
from pccodec.format.versions import VERSIONS
from pccodec.models.storage import BUNDLED, bundled

# Between them they run every network, and all float arithmetic whose results must be exact.
ARITHMETIC = ["cut-latents", "lattice-4", "learners", "masks", "shape", "survey-lossy", "fields-normals"]
ARITHMETIC += ["cells-runs", "cells-voxels", "octree"]
FLUSHED = """
import sys, torch
from support import conformance, recording_conformance

assert torch.set_flush_denormal(True) and sys.float_info.min / 2 == 0
for path in conformance.VALID:
    if not path.is_relative_to(conformance.VERSION_1):
        conformance.check(path)
for path in recording_conformance.EXPECTED:
    recording_conformance.check(path)
"""


@pytest.mark.parametrize("path", VALID, ids=label)
def test_valid_files_decode_as_recorded(path):
    conformance.check(path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_they_decode_alike_on_a_gpu():
    for path in VALID:
        conformance.check(path, "cuda")


def test_no_recorded_file_is_missing():
    for folder in conformance.CONFORMANCE.glob("v*"):
        assert {folder / "valid" / record["file"] for record in conformance.records(folder)} <= set(VALID)


def test_every_version_has_its_files():
    assert {path.parents[1].name for path in VALID} == {f"v{number}" for number in VERSIONS}
    assert all(f"v{pccodec.info(path)['version']}" == path.parents[1].name for path in VALID)


def newest_clouds():
    return [path for path in VALID if path.is_relative_to(VERSION_3) and "archive" not in path.name]


def test_version_3s_files_have_every_mode_and_every_option_of_a_tile():
    tiles = [tile for path in newest_clouds() for tile in open_vpc(path).header.tiles]
    assert set(map(type, tiles)) == set(VERSIONS[3].modes)
    assert {tile.mode for tile in tiles if tile.recipe} == {"scan", "lanes", "octree", "listed"}
    assert {tile.mode for tile in tiles if tile.placement.run_bytes} >= {"scan", "lanes", "listed"}
    assert all(map(any, zip(*(tile.placement for tile in tiles))))
    assert any(tile.recipe and tile.placement.run_bytes for tile in tiles)


def test_the_files_have_every_key_of_the_metadata():
    lines = [line for folder in conformance.CONFORMANCE.glob("v*") for line in conformance.records(folder)]
    keys = {key for line in lines for cloud in line["clouds"] for key in cloud.get("metadata", ())}
    assert keys == {field.name for field in dataclasses.fields(Metadata)}


def test_version_3s_files_have_every_kind_and_flag_of_a_member():
    files = [open_either(path) for path in VERSION_3.glob("[fv]*/archive-*.vpc")]
    found = [member for file in files if isinstance(file, members.MemberFile) for member in file.members]
    assert {member.kind for member in found} == set(range(members.CLOUD, members.PIECE))
    for flag in (members.EXACT, members.ASCII, members.FOLLOWS, members.REPLACES, members.CONTINUED):
        assert any(member.flags & flag for member in found), flag


@pytest.mark.parametrize(("name", "count"), [("rate-fingerprints", 2), ("rate-fingerprint-of-points", 1)])
def test_a_file_at_a_rate_still_knows_its_original(name, count):
    header = open_vpc(VERSION_3 / f"valid/{name}.vpc").header
    original = pccodec.decode(VERSION_3 / "valid/fingerprints-original.vpc")
    assert header.fingerprints == fingerprints([original], [field.name for field in header.fields])
    assert len(header.fingerprints) == count


def test_every_point_of_a_shape():
    expected = np.load(VERSION_1 / "valid/shape.npy")
    np.testing.assert_allclose(pccodec.decode(VERSION_1 / "valid/shape.vpc").xyz, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["archive", "archive-mixed", "archive-lossless", "archive-usual-500-points"])
def test_clouds_extracted_from_an_archive_keep_their_version_and_values(name):
    path = VERSION_1 / f"valid/{name}.vpc"
    archive = pccodec.Archive(path)
    for index, expected in enumerate(conformance.decodings(path)[0]["clouds"]):
        file = archive.extract(index)
        assert pccodec.info(file)["version"] == 1
        conformance.check_cloud(pccodec.decode(file), expected, f"cloud {index}")


@pytest.mark.parametrize(
    "settings",
    [
        {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "2"},
        # Int8 products saturate with AVX2 alone, which the self-test must notice.
        {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "OMP_NUM_THREADS": "1"},
        {"ONEDNN_MAX_CPU_ISA": "AVX2", "OMP_NUM_THREADS": "2"},
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_they_decode_alike_on_other_processors(settings):
    files = [path for path in VALID if path.stem in ARITHMETIC]
    assert len(files) >= len(ARITHMETIC)
    environment = os.environ | settings | {"OMP_WAIT_POLICY": "PASSIVE"}
    subprocess.run([sys.executable, conformance.__file__, *files], env=environment, check=True)


def test_they_decode_alike_on_a_generic_processor_that_flushes_denormals():
    """With bounds checks, as wherever else code is compiled anew, so that one compilation serves all."""
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "OMP_NUM_THREADS": "1"}
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    subprocess.run([sys.executable, "-c", FLUSHED], env=os.environ | settings | {"PYTHONPATH": path}, check=True)


@pytest.mark.parametrize("path", INVALID, ids=label)
def test_invalid_files_are_refused(path):
    with pytest.raises(pccodec.UnsupportedError if "unsupported" in path.name else pccodec.CorruptStreamError):
        conformance.use(path.name, path.read_bytes())


@pytest.mark.parametrize("name", ["custom-weights", "archive-custom-weights"])
def test_a_file_made_with_other_weights_names_them(name):
    path = VERSION_1 / f"valid/{name}.vpc"
    with pytest.raises(pccodec.UnsupportedError, match=conformance.decodings(path)[0]["options"]["weights"]):
        conformance.decoded(path, {})


def test_the_bundled_weights_are_those_that_the_format_names():
    lines = (ROOT / "formats/weights.sha256").read_text().splitlines()
    assert dict(line.split()[::-1] for line in lines) == {
        path.relative_to(Path(pccodec.__file__).parents[1]).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in [*BUNDLED.glob("*.safetensors"), bundled("cells", weight_set=0), STARTING_NETWORKS]
    }
