import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import conformance
from support.conformance import FORMATS, INVALID, VALID

import pccodec
from pccodec.container.file import open_vpc
from pccodec.models.storage import BUNDLED


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_valid_files_decode_as_recorded(device):
    conformance.check_all(device)


@pytest.mark.parametrize(
    "settings",
    [
        {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "1"},
        {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "2"},
        {"ATEN_CPU_CAPABILITY": "avx2", "OMP_NUM_THREADS": "1"},
        {"ATEN_CPU_CAPABILITY": "avx2", "OMP_NUM_THREADS": "2"},
        {"ONEDNN_MAX_CPU_ISA": "AVX2"},  # where int8 products saturate, which the self-test must notice
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_they_decode_alike_on_other_processors(settings):
    subprocess.run([sys.executable, conformance.__file__, "cpu"], env=os.environ | settings, check=True)


def test_they_cover_every_kind_of_tile():
    tiles = [tile for path in VALID.glob("*.vpc") if "archive" not in path.name for tile in open_vpc(path).header.tiles]
    assert {tile.mode for tile in tiles} == {"cells", "shape", "grid", "exact"}
    assert {tile.lattice for tile in tiles} >= {0, 2}


@pytest.mark.parametrize("path", sorted(INVALID.glob("*.vpc")), ids=lambda path: path.stem)
def test_invalid_files_are_refused(path):
    with pytest.raises(pccodec.UnsupportedError if "newer" in path.name else pccodec.CorruptStreamError):
        pccodec.decode(path)


def test_the_bundled_weights_are_those_that_the_format_names():
    recorded = {
        Path(name).name: value for value, name in map(str.split, (FORMATS / "weights.sha256").read_text().splitlines())
    }
    assert recorded == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in BUNDLED.glob("*.safetensors")
    }
