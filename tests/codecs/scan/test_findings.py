from dataclasses import replace

import pytest
from support.clouds import blob
from support.scanners import depth_image, spinning
from support.surveys import survey

import pccodec
from pccodec.format.file import open_vpc
from pccodec.format.findings import Finding


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: spinning(beams=16), "spinning LiDAR, 16 beams"),
        (lambda: depth_image(width=96), "depth camera, 96 pixels wide"),
        (lambda: survey(3000), "laser scan lines"),
        (lambda: blob(500), "no structure recognised"),
    ],
)
def test_info_says_what_was_recognised(cli, tmp_path, make, words):
    (tmp_path / "a.vpc").write_bytes(pccodec.encode(make()))
    status, said = cli("info a.vpc")
    assert status == 0 and words in said


def test_findings_of_a_later_release_are_passed_over():
    file = open_vpc(pccodec.encode(cloud := survey(300))).read_whole()
    tile = file.tiles[0]._replace(tile=replace(file.tiles[0].tile, findings=(Finding(99, 7), Finding(5))))
    data = replace(file, tiles=[tile]).to_bytes()
    assert pccodec.info(data)["recognised"] == ["moved"]
    assert pccodec.decode(data).xyz.tobytes() == cloud.xyz.tobytes()
