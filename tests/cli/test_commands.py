import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from plyfile import PlyData
from support.clouds import blob, coloured

import pccodec
from pccodec.cli import run

PROGRAM = [sys.executable, "-m", "pccodec"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pccodec.write("a.ply", coloured(2000))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_encode_and_decode_derive_names_and_say_one_line(capsys):
    assert run(["encode", "a.ply", "--bpp", "2"]) == 0
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1
    assert f"2,000 points, {Path('a.vpc').stat().st_size} bytes" in err and "bpp" in err
    Path("a.ply").unlink()
    assert run(["decode", "a.vpc", "-q", "--ascii"]) == 0
    assert capsys.readouterr() == ("", "")
    ply = PlyData.read("a.ply")
    assert ply.text and ply["vertex"].data.dtype.names == ("x", "y", "z", "red", "green", "blue", "label")
    assert np.array_equal(ply["vertex"]["x"], pccodec.decode("a.vpc").xyz[:, 0])


def test_the_default_restores_the_file_byte_for_byte():
    assert run(["encode", "a.ply"]) == run(["decode", "a.vpc", "-o", "b.ply"]) == 0
    assert files()["a.ply"] == files()["b.ply"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("decode a.vpc", "a.ply: already exists"),
        ("encode a.ply", "a.vpc: already exists"),
        ("encode a.ply -o a.ply -f", "would replace the input"),
        ("truncate a.vpc -o ./a.vpc -f --bpp 1", "would replace the input"),
        ("encode absent.ply", "absent.ply: No such file"),
        ("encode a.ply -o absent/a.vpc", "absent/a.vpc: cannot write"),
        ("encode a.ply -f --bpp 0.001", "a.ply: 0.001 bpp is too low"),
        *((f"encode a.ply -f --bpp {bad}", "--bpp must be a finite number above 0") for bad in (0, -1, "nan", "inf")),
        ("encode a.ply -f --bpp many", "--bpp"),
        ("encode a.ply -f --keep colour", "no field 'colour'"),
        ("encode a.ply -f --device cuda:99", "GPU"),
        ("decode a.ply -o b.ply", "a.ply: not a .vpc file"),
        ("decode a.vpc -o b.ply --box 1,2,3", "--box must be x0,"),
        ("decode newer.vpc", "newer.vpc: format version 4 needs a newer pccodec"),
        ("info newer.vpc", "newer.vpc: format version 4"),
        pytest.param(
            "decode a.vpc -o /dev/full",
            "No space left",
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full"),
        ),
    ],
)
def test_errors_are_one_line_and_change_no_file(arguments, words, capsys):
    data = pccodec.encode("a.ply")
    Path("a.vpc").write_bytes(data)
    Path("newer.vpc").write_bytes(data[:1] + bytes([data[1] + 1]) + data[2:])
    before = files()
    assert run(arguments.split()) != 0
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and words in err
    assert files() == before


def test_force_overwrites():
    Path("a.vpc").write_text("old")
    assert run(["encode", "a.ply", "-f"]) == 0
    assert len(pccodec.decode("a.vpc")) == 2000


def test_the_summary_says_what_was_left_out(capsys):
    points = "\n".join(" ".join(map(str, point)) for point in [*blob(200), [np.nan] * 3])
    header = (
        "".join(f"property float {axis}\n" for axis in "xyz") + "element face 1\nproperty list uchar int vertex_indices"
    )
    Path("m.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex 201\n{header}\nend_header\n{points}\n3 0 1 2\n")
    assert run(["encode", "m.ply", "--bpp", "8"]) == 0
    assert "1 non-finite point, faces left out" in capsys.readouterr().err


def test_pipes():
    original = Path("a.ply").read_bytes()
    data = subprocess.run([*PROGRAM, "encode", "-"], input=original, capture_output=True, check=True).stdout
    assert subprocess.run([*PROGRAM, "decode", "-"], input=data, capture_output=True, check=True).stdout == original


def test_info_accounts_for_every_byte_without_torch_or_numpy():
    Path("a.vpc").write_bytes(pccodec.encode("a.ply", bpp=3))
    script = "from pccodec.cli import run; import sys; run(); assert not {'torch', 'numpy'} & set(sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, "info", "a.vpc", "--json"], capture_output=True, check=True)
    facts = json.loads(result.stdout)
    assert facts["points"] == 2000
    assert sum(facts["parts"].values()) == facts["bytes"] == Path("a.vpc").stat().st_size
    assert [field["name"] for field in facts["fields"]] == ["red", "green", "blue", "label"]


def test_truncate_then_compare(capsys):
    assert run(["encode", "a.ply"]) == run(["truncate", "a.vpc", "--bpp", "2"]) == 0
    assert run(["compare", "a.ply", "a.2bpp.vpc", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["bpp"] <= 2 and 30 < facts["d1_psnr"] < facts["d2_psnr"] and facts["y_psnr"] > 25
    assert run(["compare", "a.ply", "a.vpc"]) == run(["info", "a.vpc"]) == 0
    assert "exact" in capsys.readouterr().out


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_encode_leaves_the_old_file(stop):
    stop = getattr(signal, stop)
    Path("out.vpc").write_text("old")
    before = files()
    with subprocess.Popen(
        [*PROGRAM, "encode", "-", "-o", "out.vpc", "-f"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # a background shell may ignore it
    ) as process:
        while files() == before and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
        assert b"Traceback" not in process.stderr.read()
    assert files() == before
