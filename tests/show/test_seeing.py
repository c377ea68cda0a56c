"""`compare --plot`, `sweep` and `view`."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pccodec
from pccodec import PointCloud
from pccodec.cli import run
from pccodec.show.raster import Canvas
from pccodec.show.scene import colours_of
from pccodec.sweep import RATES, sweep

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


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pccodec.write("red.ply", painted(ball(600), (255, 0, 0)))
    pccodec.write("blue.ply", painted(ball(600, 1), (0, 0, 255)))
    return tmp_path


@pytest.fixture
def extras():
    for library in ("matplotlib", "plotly"):
        pytest.importorskip(library)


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


def test_an_outlier_and_an_offset_leave_the_picture_as_it_was():
    def covered(xyz):
        return (Canvas.around(xyz).draw(xyz, np.zeros(xyz.shape, np.uint8), shaded=False) == 0).sum()

    assert covered(np.vstack([ball(600) + SURVEY, [1e9, 0, 0]])) == pytest.approx(covered(ball(600)), rel=0.02)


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


@pytest.mark.parametrize(
    ("library", "extra", "command"),
    [("matplotlib", "plot", ["sweep", "red.ply", "--plot", "a.png"]), ("plotly", "view", ["view", "red.ply"])],
)
def test_a_missing_extra_names_its_install_command(library, extra, command):
    script = f"import sys; sys.modules[{library!r}] = None; from pccodec.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    assert result.returncode == 1 and not result.stdout
    assert result.stderr.endswith(f"pip install 'pccodec[{extra}]'\n") and result.stderr.count("\n") == 1


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from pccodec.cli import run\n"
        "for command in ([], ['compare'], ['sweep'], ['view']): run([*command, '--help'])\n"
        "assert not {'numpy', 'torch', 'matplotlib', 'plotly'} & set(sys.modules)"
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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


def test_the_page_works_offline(extras, browser, folder):
    tiny = 0.1 * ball(3000) + SURVEY  # in single precision, all of its points would have the same y
    red, blue = painted(tiny, (255, 0, 0)), painted(tiny[:1000] + 0.001, (0, 0, 255))
    pccodec.write("blue.ply", blue)
    (folder / f"{MARKUP}.vpc").write_bytes(pccodec.encode(PointCloud(tiny, red.fields | {FIELD: np.arange(3000)})))
    assert run(["view", f"{MARKUP}.vpc", "blue.ply", "-o", "page.html", "--points", "2000"]) == 0

    page, requests, errors = browser.new_page(offline=True, viewport={"width": 900, "height": 500}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((folder / "page.html").as_uri())

    def picture(showing):
        page.wait_for_selector(f"body[data-showing='{showing}']")
        return pixels_of(page.screenshot())

    first = mostly(picture(0), 0)
    rows, columns = np.nonzero(first)
    assert len(rows) > 3000 and np.ptp(rows) == pytest.approx(np.ptp(columns), rel=0.1)
    assert page.title() == f"{MARKUP}.vpc and blue.ply"
    assert page.locator("#clouds button").all_text_contents() == [f"{MARKUP}.vpc", "blue.ply"]
    assert page.locator("option").all_text_contents()[-1] == FIELD
    assert page.text_content("#note") == "3,000 points; thinned to 2,000"

    page.mouse.move(450, 250, steps=3)
    page.wait_for_selector("#readout:not(:empty)")
    read = [float(part.split()[1]) for part in page.text_content("#readout").split(", ")[:3]]
    assert np.abs(tiny - read).max(1).min() < 1e-6

    page.keyboard.press("f")
    flipped = picture(1)
    assert mostly(flipped, 2).sum() > 1000 and not mostly(flipped, 0).any()
    page.mouse.down()
    page.mouse.move(600, 300, steps=3)
    page.mouse.up()
    assert (mostly(picture(1), 2) != mostly(flipped, 2)).sum() > 1000
    page.click("#clouds button")
    assert (mostly(picture(0), 0) != first).sum() > 1000, "the other cloud has turned too"
    assert not errors and requests == [page.url]
