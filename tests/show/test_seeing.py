"""`compare --plot`, `sweep` and `view`."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from itertools import pairwise

import numpy as np
import pytest
from support.pictures import MARKUP, SURVEY, ball, mostly, painted, pixels_of

import pccodec
from pccodec import PointCloud
from pccodec.cli import run
from pccodec.cloud.metadata import LasRecord
from pccodec.show.raster import Canvas
from pccodec.show.scene import Scene, Viewpoint, colours_of
from pccodec.sweep import RATES, sweep


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pccodec.write("red.ply", painted(ball(600), (255, 0, 0)))
    pccodec.write("blue.ply", painted(ball(600, 1), (0, 0, 255)))
    return tmp_path


@pytest.fixture
def extras():
    pytest.importorskip("matplotlib")


def test_a_plot_shows_each_cloud_in_its_panel(extras, folder, capsys):
    shutil.copy("blue.ply", f"{MARKUP}.ply")
    assert run(["compare", "red.ply", f"{MARKUP}.ply", "--plot", "out.png", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pccodec.compare("red.ply", "blue.ply")
    left, middle, _ = np.array_split(pixels_of((folder / "out.png").read_bytes()), 3, axis=1)
    assert mostly(left, 0).sum() > 1000 > mostly(middle, 0).sum()
    assert mostly(middle, 2).sum() > 1000


def test_compare_gives_a_coded_files_rate(folder, capsys):
    (folder / "red.vpc").write_bytes(pccodec.encode("red.ply", max_error=0.01))
    assert run(["compare", "red.ply", "red.vpc", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pccodec.compare("red.ply", "red.vpc")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("xyz", [[[1.0, 2, 3]], [[5.0, 5, 5]] * 9, [[0.0, 0, 0], [0, 0, 1], [np.nan, 0, 0]]])
def test_degenerate_clouds_can_be_drawn(extras, xyz):
    pccodec.write("odd.ply", PointCloud(xyz))
    assert run(["compare", "odd.ply", "odd.ply", "--plot", "out.svg"]) == 0
    assert run(["view", "odd.ply", "red.ply"]) == 0


@pytest.mark.parametrize("far", [3, 1e9])
def test_outliers_and_an_offset_leave_the_picture_as_it_was(far):
    xyz = np.vstack([ball(600), far * np.eye(3), -far * np.eye(3)]) + SURVEY
    canvas = Canvas.around(xyz)
    assert canvas.scale == pytest.approx(Canvas.around(ball(600)).scale, rel=0.02)
    assert canvas.count_outside(xyz[:600]) == 0 and canvas.count_outside(xyz) >= 4


def test_rows_with_no_return_do_not_hide_the_few_others():
    xyz = np.vstack([np.zeros((5000, 3)), 100 * ball(20)])
    assert Canvas.around(xyz).count_outside(xyz) == 0


@pytest.mark.parametrize("stretch", [(1, 1, 1), (4, 1, 1)])
def test_long_titles_are_whole_and_apart(extras, stretch):
    from pccodec.show import plots

    cloud, titles, file = PointCloud(ball(600) * stretch), ["W" * 120 + f"{end}\n600 points" for end in "12"], BytesIO()
    figure = plots.side_by_side(cloud, cloud[:300], titles)
    plots.save(figure, file, "png")
    pixels = pixels_of(file.getvalue())
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 255, "something is cut off at an edge"
    figure.draw_without_rendering()
    drawn = [panel.title for panel in figure.axes[:3]]
    assert [title.get_text().replace("\n", "") for title in drawn[:2]] == [title.replace("\n", "") for title in titles]
    assert all(left.get_window_extent().x1 < right.get_window_extent().x0 for left, right in pairwise(drawn))


def test_nearer_points_hide_farther_ones():
    canvas = Canvas.around(ball(600))
    pair, colours = np.outer([0.5, -0.5], canvas.camera.axes[2]), np.array([[255, 0, 0], [0, 0, 255]], np.uint8)
    image = canvas.draw(pair, colours, shaded=False).astype(int)
    assert mostly(image, 0).any() and not mostly(image, 2).any()


@pytest.mark.parametrize("orange", [np.uint8([255, 51, 0]), np.uint16([65535, 13107, 0]), np.float32([1, 0.2, np.nan])])
def test_colour_of_any_depth_is_shown_alike(orange):
    cloud = PointCloud([[0, 0, 0]], dict(zip(("red", "green", "blue"), orange[:, None])))
    assert colours_of(cloud).tolist() == [[255, 51, 0]]


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "red.ply", "blue.ply", "--plot", "red.png"],
        ["sweep", "red.ply", "--bpp", "4", "--plot", "red.png"],
        ["view", "red.ply"],
    ],
)
def test_outputs_are_replaced_only_by_force_and_only_when_whole(extras, command, folder, capsys):
    target = folder / ("red.html" if command[0] == "view" else "red.png")
    target.write_text("precious")
    assert run(command) == 1 and "-f" in capsys.readouterr().err
    before = set(folder.iterdir())
    assert run([word.replace("red.ply", "red.las") for word in command] + ["-f"]) == 1
    assert target.read_text() == "precious" and set(folder.iterdir()) == before
    assert run([*command, "-f"]) == 0 and target.stat().st_size > 5000


def test_bad_output_names_are_refused(extras, capsys):
    assert run(["view", "red.ply", "blue.ply", "-o", "./blue.ply", "-f"]) == 1
    assert "would replace the input" in capsys.readouterr().err
    assert run(["compare", "red.ply", "blue.ply", "--plot", "out.ply"]) == 1
    assert ".png" in capsys.readouterr().err


def test_only_plots_need_an_extra_and_name_its_install_command():
    script = (
        "import sys; sys.modules['matplotlib'] = None; from pccodec.cli import run\n"
        "assert run(['view', 'red.ply', '-q']) == 0\n"
        "sys.exit(run(['sweep', 'red.ply', '--plot', 'a.png']))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1 and not result.stdout
    assert result.stderr.endswith("pip install 'pccodec[plot]'\n") and result.stderr.count("\n") == 1


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from pccodec.cli import run\n"
        "for command in ([], ['compare'], ['sweep'], ['view']): run([*command, '--help'])\n"
        "assert not {'numpy', 'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_sweep_skips_what_is_too_low_and_measures_real_files(capsys):
    assert run(["sweep", "red.ply", "--geometry-only", "--bpp", "2,0.01,1", "--json"]) == 0
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert [each["asked_bpp"] for each in report["skipped"]] == [0.01] and "skipped 0.01" in printed.err
    assert [each["asked_bpp"] for each in report["results"]] == [1, 2]
    data = pccodec.encode("red.ply", 2, geometry_only=True)
    assert report["results"][1] == {"asked_bpp": 2, **pccodec.compare("red.ply", data)}


def test_a_sweep_with_no_usable_rate_fails(capsys):
    assert run(["sweep", "red.ply", "--bpp", "0.001"]) == 1
    assert "lowest rate that works" in capsys.readouterr().err


def test_a_sweep_finds_rates_for_a_handful_of_points():
    trials = list(sweep(ball(4)))
    assert [trial.bpp for trial in trials if trial.facts is None] == list(RATES)
    assert trials[-1].facts["decoded_points"] == 4


def test_a_table_with_point_numbers_can_be_swept_and_viewed(cli):
    np.savetxt("a.txt", np.column_stack([np.arange(100), np.random.default_rng(0).random((100, 3))]))
    for command in ("sweep a.txt --bpp 8 --drop id", "view a.txt"):
        assert "--columns" in cli(command)[1]
        assert cli(f"{command} --columns id,y,x,z")[0] == 0


@pytest.mark.parametrize(
    ("record", "data", "unit"),
    [
        (2112, b'PROJCS["a",UNIT["foot",0.3048]]', "feet"),
        (2112, b'COMPD_CS["a",PROJCS["b",UNIT["m",1]],VERT_CS["c",UNIT["ft",0.3048]]]', "metres across and feet up"),
        (34735, np.uint16([1, 1, 0, 1, 3076, 0, 1, 9003]).tobytes(), "US survey feet"),
        (34735, np.uint16([1, 1, 0, 1, 3072, 0, 1, 2992]).tobytes(), "the cloud's units"),
    ],
)
def test_a_survey_is_upright_and_has_the_unit_that_it_states(record, data, unit):
    pccodec.write("wall.las", PointCloud(ball(600) * [1, 9, 3]))
    wall = pccodec.read("wall.las")
    wall.metadata = replace(wall.metadata, las_records=(LasRecord("LASF_Projection", record, "", False, data),))
    scene = Scene.of([wall])
    assert scene.distance_unit == unit and Viewpoint.facing(wall.xyz, scene.is_z_up).vertical == 2
