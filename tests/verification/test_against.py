"""`verify --against` passes a file that keeps its promise, and no other."""

from pathlib import Path

import numpy as np
import pytest
from support.clouds import blob, coloured
from support.folders import put

import pccodec
from pccodec import MismatchError, PointCloud


def cloud():
    own = coloured(600)
    return PointCloud(own.xyz, {"label": own.fields["label"], "time": np.linspace(0, 50, 600)}, metadata={"class": 3})


def moved(own):
    own.xyz[7] += 0.05


def relabelled(own):
    own.fields["label"][7] += 1


def retimed(own):
    own.fields["time"][7] += 1.5


def swapped_labels(own):
    labels = own.fields["label"]
    labels[[labels.argmin(), labels.argmax()]] = labels.max(), labels.min()


PROMISES = [
    {},
    {"any_order": True},
    {"max_error": 0.01},
    {"max_error": 0.01, "any_order": True},
    {"max_error": 0.3, "any_order": True, "keep": ["label"]},
    {"tolerance": {"time": 0.5}},
    {"tolerance": {"t*": 0.5}, "max_error": 0.01, "any_order": True},
]


@pytest.mark.parametrize("options", PROMISES, ids=str)
def test_one_changed_value_breaks_any_exact_promise(options):
    data = pccodec.encode(cloud(), **options)
    assert pccodec.verify(data, against=cloud())
    for change in (relabelled,) if "keep" in options else (moved, relabelled, retimed, swapped_labels):
        change(other := cloud())
        with pytest.raises(MismatchError):
            pccodec.verify(data, against=other)
    for other in cloud()[1:], cloud()[np.r_[:600, 0]], PointCloud(cloud().xyz, cloud().fields, metadata={"class": 4}):
        with pytest.raises(MismatchError):
            pccodec.verify(data, against=other)


@pytest.mark.parametrize("options", PROMISES, ids=str)
def test_order_counts_only_where_it_was_promised(options):
    data, shuffled = pccodec.encode(cloud(), **options), cloud()[np.arange(600)[::-1]]
    if options.get("any_order"):
        assert "another order" in pccodec.verify(data, against=shuffled)
    else:
        with pytest.raises(MismatchError, match=r"point [01] "):
            pccodec.verify(data, against=shuffled)


def test_a_field_is_missed_unless_it_was_left_out_on_request():
    assert "time left out" in pccodec.verify(pccodec.encode(cloud(), drop=["t?me"]), against=cloud())
    with pytest.raises(MismatchError, match="lacks the original's fields label, time"):
        pccodec.verify(pccodec.encode(cloud().xyz), against=cloud())


def test_a_file_at_a_rate_fits_it_and_resembles_the_original():
    data = pccodec.encode(blob(3000), 2)
    assert "as many points" in pccodec.verify(data, against=blob(3000), bpp=2)
    for wrong in {"against": blob(3000) + 1}, {"against": blob(3001)}, {"bpp": 1.5}:
        with pytest.raises(MismatchError):
            pccodec.verify(data, **wrong)


def test_more_than_the_points_of_a_file_count(cli):
    put("a.ply", coloured(50))
    cli("encode a.ply")
    assert cli("verify a.vpc --against a.ply") == (0, "a.vpc: OK: byte for byte\n")
    put("commented.ply", Path("a.ply").read_bytes().replace(b"element", b"comment by me\nelement", 1))
    put("longer.ply", Path("a.ply").read_bytes() + b"\n")
    assert cli("verify a.vpc --against commented.ply")[0] == cli("verify a.vpc --against longer.ply")[0] == 1


@pytest.mark.parametrize("options", ["", "--max-error 0.01"])
def test_every_difference_from_a_folder_is_named(cli, options):
    for name, content in {"a.ply": coloured(50), "b.ply": coloured(60), "notes.md": "old", "gone.md": ""}.items():
        put(f"in/{name}", content)
    assert cli(f"encode in {options}")[0] == cli("verify in.vpc --against in")[0] == 0
    for name, content in {"b.ply": coloured(61), "notes.md": "new", "sub/added.md": ""}.items():
        put(f"in/{name}", content)
    Path("in/gone.md").unlink()
    status, said = cli("verify in.vpc --against in")
    assert status == 1 and "a.ply" not in said
    assert all(x in said for x in ("archive: sub/added.md", "original: gone.md", "notes.md: its bytes", "b.ply: it"))


def test_a_folder_of_files_must_cover_the_originals(cli):
    put("in/a.ply", coloured(50))
    put("in/sub/b.ply", coloured(60))
    assert cli("encode in -o out/")[0] == cli("verify out --against in")[0] == 0
    put("in/calib.txt", "focal: 700")
    status, said = cli("verify out --against in")
    assert status == 1 and "no .vpc file holds calib.txt" in said
