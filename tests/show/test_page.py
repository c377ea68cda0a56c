"""The page of `view` in a real browser, judged by what is on the screen."""

import shutil

import laspy
import numpy as np
import pytest
from support.pictures import FIELD, MARKUP, SURVEY, ball, mostly, painted, pixels_of

import pccodec
from pccodec import PointCloud
from pccodec.cli import run
from pccodec.show.page import page as page_of

FLAGS = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]
ERROR = "distance to the other cloud"
RED, GREEN, BLUE = range(3)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page for some clouds, or else page.html as it is. It must raise no error and fetch nothing."""
    path, requests, errors = tmp_path / "page.html", [], []

    def visit(*clouds, names=("a", "b"), most=1000, width=600, **options):
        if clouds:
            path.write_text(page_of(clouds, names[: len(clouds)], most), "utf-8")
        page = browser.new_page(offline=True, viewport={"width": width, "height": 600}, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        return settled(page)

    yield visit
    for context in browser.contexts:
        context.close()
    assert not errors and set(requests) == {path.as_uri()}


def settled(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def picture(page):
    return pixels_of(settled(page).screenshot(clip=page.locator("canvas").bounding_box()))


def place_of(page, channel):
    rows, columns = np.nonzero(mostly(picture(page), channel))
    assert len(rows)
    return np.array([columns.mean(), rows.mean() + page.locator("canvas").bounding_box()["y"]]) + 0.5


def drag(page, start, end, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=2)
    page.mouse.up(button=button)


def post(scale=1.0):
    """A grey patch of ground, and above it a green point straight over a red one."""
    xyz = np.vstack([ball(200) * [1, 1, 0], [[0.3, 0.2, 0.2], [0.3, 0.2, 0.7]]])
    cloud = painted(scale * xyz + SURVEY, (90, 90, 90))
    cloud.fields["rgb"][-2:] = [(255, 0, 0), (0, 255, 0)]
    return cloud


def test_names_stay_text_and_a_flip_shows_the_other_cloud(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny = 0.1 * ball(3000) + SURVEY  # in single precision, all of its points would have the same y
    pccodec.write(f"{MARKUP}.npy", PointCloud(tiny, painted(tiny, (255, 0, 0)).fields | {FIELD: np.arange(3000)}))
    pccodec.write("blue.ply", painted(tiny + 1e-4, (0, 0, 255)))
    assert run(["view", f"{MARKUP}.npy", "blue.ply", "-o", "page.html", "--points", "2000"]) == 0
    page = visit()
    rows, columns = np.nonzero(mostly(picture(page), RED))
    assert len(rows) > 20_000 and np.ptp(rows) == pytest.approx(np.ptp(columns), rel=0.1)
    page.keyboard.press("f")
    flipped = picture(page)
    assert mostly(flipped, BLUE).sum() > 20_000 and not mostly(flipped, RED).any()
    page.select_option("#shading", FIELD)
    assert page.text_content("#title") == FIELD and page.title() == f"{MARKUP}.npy and blue.ply"
    first, second = page.locator("#clouds button").all_text_contents()
    assert first.startswith(f"{MARKUP}.npy") and second.startswith("blue.ply") and first.endswith(" of 3,000 points")


def test_nothing_but_a_reset_loses_the_view(visit):
    cloud = painted(ball(3000), (255, 0, 0))
    page = visit(cloud, cloud[::-1])  # thinned, and in another order, yet a flip must change no pixel
    first = before = picture(page)
    for move in (
        lambda: (page.mouse.move(350, 300), page.mouse.wheel(0, -200)),
        lambda: drag(page, (300, 300), (340, 320), "right"),
        lambda: drag(page, (300, 300), (330, 5)),  # ends over the header
    ):
        move()
        page.mouse.move(5, 5)
        moved = picture(page)
        assert (moved != before).any()
        page.keyboard.press("f")
        assert (picture(page) == moved).all()
        before = moved
    size = page.input_value("#size")
    for shading, dots in ((ERROR, "8"), ("colour", size)):
        page.select_option("#shading", shading)
        page.fill("#size", dots)
        assert (picture(page) == before).all() == (shading == "colour")
    page.click("#reset")
    assert (picture(page) == first).all()


def test_zoom_goes_towards_the_pointer_and_the_horizon_stays_level(visit):
    page = visit(post())
    red, green = place_of(page, RED), place_of(page, GREEN)
    page.mouse.move(*red)
    page.mouse.wheel(0, -200)
    assert place_of(page, RED) == pytest.approx(red, abs=1.5)
    assert np.linalg.norm(place_of(page, GREEN) - red) > 1.4 * np.linalg.norm(green - red)

    page.keyboard.press("r")
    for end in ((400, 220), (150, 290), (330, 240)):
        drag(page, (300, 300), end)
    page.mouse.move(*place_of(page, RED))
    page.mouse.down(button="right")
    page.mouse.move(300, 400)  # in the middle column, where perspective tilts no vertical
    red, green = place_of(page, RED), place_of(page, GREEN)
    assert red == pytest.approx([300, 400], abs=2) and green[0] == pytest.approx(300, abs=2) and green[1] < 350


def test_the_readout_marks_its_point_and_leaves_with_the_pointer(visit):
    cloud = post()
    cloud.fields["nanoseconds"] = 2**62 + np.arange(len(cloud))
    page = visit(cloud)
    green = place_of(page, GREEN)
    page.select_option("#shading", "nanoseconds")
    page.mouse.move(*(green + 2))
    assert settled(page).text_content("#readout").split() == (
        f"x 637000.3, y 7027198.57, z 400.7 nanoseconds {2**62 + 201}".split()
    )
    mark = page.locator("#mark").bounding_box()
    assert [mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2] == pytest.approx(green, abs=1)
    page.mouse.move(5, 5)
    assert settled(page).is_hidden("#readout") and page.is_hidden("#mark")


def test_the_worst_error_can_be_seen_however_small(visit):
    original, other = post(50_000), post(50_000)  # single precision has steps of a millimetre and more here
    other.xyz[-1, 0] += 0.0002
    page = visit(original, other, most=20)
    page.select_option("#shading", ERROR)
    assert "Worst: 0.0002." in page.text_content("#legend")
    page.click("#worst")
    assert f"{ERROR} 0.0002" in settled(page).text_content("#readout")
    assert page.evaluate("camera.distance") > 10_000, "its surroundings are out of view"
    assert page.text_content("#worst") == "Closer"
    page.click("#worst")
    page.select_option("#shading", "colour")
    before = place_of(page, GREEN)
    page.keyboard.press("f")
    assert 20 < place_of(page, GREEN)[0] - before[0] < 40


def test_a_phone_shows_everything_and_pinches(visit):
    start = "the_same_long_start_" * 6
    page = visit(post(), post(), names=[f"{start}1.ply", f"{start}2.ply"], width=400, has_touch=True, is_mobile=True)
    red, green = place_of(page, RED), place_of(page, GREEN)
    touch = page.context.new_cdp_session(page)
    for kind, gaps in (("Start", [-40, 40]), ("Move", [-50, 50]), ("Move", [-60, 60]), ("End", [])):
        fingers = [{"x": red[0] + gap, "y": red[1]} for gap in gaps]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    zoomed = place_of(page, RED)
    assert zoomed == pytest.approx(red, abs=3)
    assert np.linalg.norm(place_of(page, GREEN) - zoomed) > 1.4 * np.linalg.norm(green - red)

    page.select_option("#shading", ERROR)
    page.touchscreen.tap(*zoomed)
    assert settled(page).is_visible("#readout")
    for each in page.locator("button:visible, select, .card").all():
        box = each.bounding_box()
        assert 0 <= box["x"] <= 400 - box["width"] and each.evaluate("(e) => e.scrollWidth <= e.clientWidth")
    first, second = page.locator("#clouds button").all_text_contents()
    assert "1.ply" in first and "2.ply" in second and len(first) < 50


@pytest.mark.parametrize("xyz", [[[1.0, 2, 3]], np.vstack([ball(300), [1e30, 0, 0]])], ids=["one point", "a stray"])
def test_odd_clouds_are_in_view(visit, xyz):
    assert mostly(picture(visit(painted(xyz, (255, 0, 0)))), RED).sum() > 10 * len(xyz)


@pytest.mark.parametrize(("type", "start"), [("i4", -(2**30)), ("u4", 2**31), ("i8", -(2**62)), ("u8", 2**63)])
def test_integer_coordinates_are_drawn_and_read_exactly(visit, type, start):
    cloud = post(100)
    cloud.xyz = np.rint(cloud.xyz - SURVEY + 100).astype(type) + np.array(start, type)
    page = visit(cloud)
    page.mouse.move(*place_of(page, GREEN))
    assert settled(page).text_content("#readout").split()[:6] == (
        f"x {start + 130}, y {start + 120}, z {start + 170}".split()
    )


@pytest.mark.parametrize("suffix", ["las", "ply"])
def test_a_survey_in_degrees_has_its_shape_and_its_errors_in_metres(visit, tmp_path, suffix):
    header = laspy.LasHeader(point_format=2)
    header.scales, header.offsets = [1e-7, 1e-7, 1e-3], [10, 60, 0]
    las = laspy.LasData(header)
    las.xyz, las.red = 50 * ball(3000) / [55_800, 111_400, 1] + [10, 60, 0], np.full(3000, 65535)
    las.write(tmp_path / "a.las")
    pccodec.write(tmp_path / f"b.{suffix}", pccodec.read(tmp_path / "a.las"))
    original, other = (pccodec.read(tmp_path / f"b.{suffix}") for _ in range(2))
    other.xyz[other.xyz[:, 1].argmax(), 1] += 1e-4
    page = visit(original, other, most=3000)
    rows, columns = np.nonzero(mostly(picture(page), RED))
    assert np.ptp(rows) == pytest.approx(np.ptp(columns), rel=0.1) and page.input_value("#up") == "z"
    page.select_option("#shading", ERROR)
    assert "in metres" in page.text_content("#title") and "Worst: 11.2" in page.text_content("#remark")
    page.select_option("#shading", "y")
    assert page.text_content("#title") == "y, in degrees"


def test_after_back_the_controls_agree_with_the_picture(visit):
    page = visit(post())

    def choose(shading, up, size):
        page.select_option("#shading", shading)
        page.select_option("#up", up)
        page.fill("#size", size)

    choose("x", "y", "8")
    page.goto("about:blank")
    page.go_back()
    shown = picture(page)
    choose(*(page.input_value(control) for control in ("#shading", "#up", "#size")))
    assert (picture(page) == shown).all()


def test_a_click_pins_a_point_until_another(visit):
    page = visit(post())
    red, green = place_of(page, RED), place_of(page, GREEN)
    page.mouse.click(*green)
    page.mouse.move(*red)
    drag(page, (300, 300), (340, 320))
    assert "400.7" in settled(page).text_content("#readout")
    page.mouse.click(595, 500)
    assert settled(page).is_hidden("#readout")


def test_a_cloud_with_no_colour_is_shaded_and_its_classes_differ(visit):
    xyz = ball(20_000)
    fields = {f"constant{n}": np.zeros(len(xyz)) for n in range(12)} | {f"f{n}": xyz[:, 0] for n in range(12)}
    fields |= {"gps_time": xyz[:, 1], "Reflectance": xyz[:, 2], "label": np.array([1, 2, 200])[np.arange(len(xyz)) % 3]}
    page = visit(PointCloud(xyz, fields), most=20_000)
    assert len(np.unique(picture(page)[..., 0])) > 50
    offered = page.locator("#shading option").all_text_contents()
    assert {"gps_time", "Reflectance", "label"} < set(offered) and "constant0" not in offered
    page.select_option("#shading", "label")
    assert page.locator("#classes span").all_text_contents() == ["1", "2", "200"]
    assert all((picture(page).argmax(-1)[200:300, 250:350] == channel).mean() > 0.15 for channel in range(3))
