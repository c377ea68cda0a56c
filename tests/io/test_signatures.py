import json
from pathlib import Path

import numpy as np
import pytest

import pccodec
from pccodec import cli, io

VIRTUAL = json.dumps({"type": "FeatureCollection", "features": [{"stac_version": "1.0.0"}]}, indent=2)
XYZ = np.float32([[0, 0, 0], [1, 2, 3], [4, 4, 5]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a").mkdir()
    for name in ("a.ply", "a/a.ply"):
        io.write(name, XYZ)
    Path("a.vpc").write_text(VIRTUAL)


@pytest.mark.parametrize(
    "command",
    [
        *(f"{verb} a.vpc" for verb in ("info", "decode", "decode --salvage", "verify", "view", "compare a.ply")),
        "truncate a.vpc --bpp 1",
        "encode a.vpc -o b.vpc",
        "encode a.ply",
        "encode a",
        "encode a -o ./",
    ],
)
def test_qgis_files_are_named_and_left_alone(command, capsys):
    assert cli.run(command.split()) == 1
    assert "QGIS" in (said := capsys.readouterr().err) and " -f" not in said
    assert Path("a.vpc").read_text() == VIRTUAL


@pytest.mark.parametrize("name", ["read", "decode", "info", "verify", "encode", "Archive", "Recorder"])
def test_the_library_names_them_too(name):
    with pytest.raises(pccodec.PccodecError, match="QGIS"):
        getattr(pccodec, name)("a.vpc")


@pytest.mark.parametrize("name", ["coded", "coded.ply", "coded.bin"])
def test_our_files_are_known_under_any_name(name):
    Path(name).write_bytes(pccodec.encode(XYZ))
    assert np.array_equal(pccodec.read(name).xyz, XYZ)
    assert pccodec.compare("a.ply", name)["bytes"] == Path(name).stat().st_size
    with pytest.raises(pccodec.InputError, match=r"a \.vpc file already"):
        io.read(name)


def test_a_frame_whose_first_float_looks_like_our_magic_is_a_frame():
    Path("frame.bin").write_bytes(pccodec.encode(XYZ)[:2] + np.ones(8, np.float32).tobytes()[2:])
    assert len(pccodec.read("frame.bin")) == 2
