"""`best` in the exact modes, which tries the alternatives to the encoder's guesses."""

import random
import re
import time

import numpy as np
import pytest
from support.bags import traffic, write_mcap
from support.clouds import blob, coloured
from support.recasts import path, posed, with_repeats
from support.recordings import drive
from support.scanners import depth_image, spinning
from support.surveys import survey

import pccodec
from pccodec import PointCloud
from pccodec.cli import console
from pccodec.encoder import exact_tile
from pccodec.encoder.choices import decided, following, smallest
from pccodec.encoder.scan.fields import encoding


def test_the_search_keeps_each_change_that_helps_and_tries_the_costly_last():
    runs = []

    def code():
        runs.append((decided("slow", 0, [0, 1], cost=1), decided("a", 5, [3, 5, 9]), decided("b", False)))
        with following({}):
            hidden = decided("hidden", 1, [0, 1])
        return sum(runs[-1]) + hidden

    assert smallest(code, float) == (4, {"a": 3})
    assert runs == [(0, 5, False), (0, 3, False), (0, 9, False), (0, 3, True), (1, 3, False)]
    assert code() == 6


def with_odd_values():
    cloud = coloured(1500)
    cloud.xyz[::70] = np.nan
    return PointCloud(cloud.xyz, {**cloud.fields, "wide": np.arange(1500) ** 5, "text": np.array(["a", "bc"] * 750)})


CLOUDS = {
    "survey": lambda: survey(1200),
    "frame": lambda: spinning(beams=16, columns=128),
    "depth": depth_image,
    "repeats": lambda: with_repeats(coloured(1000)),
    "lattice": lambda: PointCloud(posed(np.rint(path(4200) * 50) / 50).astype("f4")),
    "odd": with_odd_values,
    "few": lambda: coloured(40),
}


@pytest.fixture
def at_random(monkeypatch):
    """Searches end on any alternatives at all."""
    generator = random.Random(0)

    def wandering(code, _, report=None):
        size = iter(np.cumsum([generator.choice([-1, 0]) for _ in range(1000)]))
        return smallest(code, lambda _: next(size))

    monkeypatch.setattr(exact_tile, "smallest", wandering)
    monkeypatch.setattr(encoding, "smallest", wandering)


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}], ids=str)
@pytest.mark.parametrize("name", CLOUDS)
def test_every_alternative_keeps_the_promise(name, options, at_random):
    cloud = CLOUDS[name]()
    data = pccodec.encode(cloud, best=True, any_order=bool(options) and name != "depth", **options)
    assert pccodec.verify(data, against=cloud)


def test_so_do_those_of_a_streams_frames(at_random):
    encoder, decoder = pccodec.StreamEncoder(best=True), pccodec.StreamDecoder()
    for frame in drive(2, beams=16, columns=64):
        assert decoder.decode(encoder.encode(frame)).xyz.tobytes() == frame.xyz.tobytes()


def test_it_mends_a_wrong_guess():
    cloud = survey(1500)
    assert len(pccodec.encode(cloud, best=True)) < len(pccodec.encode(cloud))


def test_groups_of_frames_are_never_larger(tmp_path, at_random):
    frames = {f"{at}.pcd": frame for at, frame in enumerate(drive(2, beams=16, columns=96))}  # enough for a run
    write_mcap(bag := tmp_path / "a.mcap", traffic(frames=2))
    for source in (frames, bag):
        data = pccodec.encode_archive(source, best=True, key_every=2)
        assert len(data) <= len(pccodec.encode_archive(source, key_every=2)) and pccodec.verify(data, against=source)


def test_a_lossless_folder_still_comes_back_byte_for_byte(cli, tmp_path):
    (tmp_path / "in").mkdir()
    pccodec.write("in/a.ply", survey(1500))
    assert "all byte for byte" in cli("encode in -o best.vpc --best")[1] and cli("encode in -o plain.vpc")[0] == 0
    assert (tmp_path / "best.vpc").stat().st_size < (tmp_path / "plain.vpc").stat().st_size


def test_a_terminal_sees_the_candidates_counted(cli, terminal):
    np.save("a.npy", blob(300))
    screen = terminal()
    assert cli("encode a.npy --best")[0] == 0 and re.search(r"trying candidates.* 1/\d+", screen.getvalue())


def test_a_bar_is_drawn_again_while_one_tile_takes_long(terminal):
    screen, deadline = terminal(), time.monotonic() + 30
    with console.Report(quiet=False) as report:
        report.progress("encoding", 0, 1)
        while screen.getvalue().count("0/1") < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
