import numpy as np
import pytest
from support.clouds import rows
from support.recasts import SHIFT, noise_columns, path, posed, through_text, widened, with_repeats
from support.scanners import spinning

import pccodec
from pccodec import PointCloud

COUNT = 5000


def coded(cloud, **options):
    """Bits a point, and what was recognised. Checks that every bit comes back."""
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    data, arrange = pccodec.encode(cloud, **options), sorted if options.get("any_order") else list
    assert arrange(rows(pccodec.decode(data))) == arrange(rows(cloud))
    return 8 * len(data) / len(cloud), pccodec.info(data)["recognised"][-1]


def millimetres():
    return (np.rint(path(COUNT).astype("f8") * 1000) / 1000).astype("f4")


def yawed(xyz, angle=0.4):
    return xyz @ [[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]]


@pytest.mark.parametrize("form", ["%r", "%.8f", "%.9g", ""])
@pytest.mark.parametrize("fast", [False, True])
def test_doubles_cost_what_the_float32_behind_them_does(form, fast):
    xyz = millimetres() if form else path(COUNT)
    bits, words = coded(xyz.astype("f8") if form == "%r" else through_text(xyz, form), fast=fast)
    assert bits < coded(xyz, fast=fast)[0] + 0.1 and "once float32" in words


def test_a_sensor_is_found_behind_text():
    cloud = spinning(fields=False)
    bits, words = coded(through_text(cloud.xyz, "%.9g"))
    assert bits < coded(cloud)[0] + 0.1 and words.startswith("spinning LiDAR")


def test_significant_digits_cost_no_more_than_they_hold():
    random = np.random.default_rng(0)
    values = through_text(10 ** random.uniform(0, 3, (COUNT, 3)), "%g")
    assert coded(values)[0] < 3 * (np.log2(3 * 900_000) + 1)  # on the finest grid, each would take over three more


def test_low_bits_that_are_mostly_zero_are_nearly_free():
    xyz = np.random.default_rng(0).random((COUNT, 3))
    fixed = np.where(np.arange(COUNT)[:, None] % 30, (xyz + 4096) - 4096, xyz)
    assert coded(fixed)[0] < coded(xyz)[0] - 3 * 10


@pytest.mark.parametrize(
    ("make", "handle", "extra", "words"),
    [
        (lambda: path(COUNT), posed, 9, "on a turned lattice"),
        (lambda: path(COUNT), lambda xyz: xyz + SHIFT, 2, "on a lattice"),
        (millimetres, lambda xyz: posed(xyz).astype("f4"), 9, "on a turned lattice"),
        (millimetres, lambda xyz: posed(xyz).round(5), 3, "on a turned lattice"),
        (lambda: path(COUNT).astype("f8").round(2), lambda xyz: yawed(xyz).round(3), 1, "on a turned lattice"),
        (lambda: np.rint(path(COUNT) * 2.0**12) / 2**12, lambda xyz: xyz.astype("f8").round(6), 1, "on a lattice"),
    ],
)
def test_a_lattice_is_found_behind_a_transform(make, handle, extra, words):
    bits, found = coded(handle(xyz := make()))
    assert bits < coded(xyz)[0] + extra and words in found


@pytest.mark.parametrize("options", [{}, {"any_order": True}, {"fast": True}])
def test_rows_that_repeat_are_nearly_free(options):
    cloud = PointCloud(path(1000), {"light": np.random.default_rng(0).random(1000, "f4")})
    bits, words = coded(with_repeats(cloud), **options)
    assert bits < coded(cloud, **options)[0] / 2 + 0.5 and "50% of rows repeat" in words


def test_rows_that_repeat_stay_within_a_bound():
    cloud = with_repeats(PointCloud(path(1000), {"light": np.random.default_rng(0).random(1000, "f4").astype("f8")}))
    back = pccodec.decode(pccodec.encode(cloud, max_error=0.001))
    assert np.linalg.norm(back.xyz - cloud.xyz, axis=1).max() <= 0.001
    assert np.array_equal(back.fields["light"], cloud.fields["light"])


@pytest.mark.parametrize("any_order", [False, True])
def test_odd_values_among_widened_ones_come_back(any_order):
    assert "once float32" in coded(with_repeats(widened(400)), any_order=any_order)[1]


def test_some_fields_decode_without_the_rest():
    data = pccodec.encode(cloud := with_repeats(widened(400)))
    assert pccodec.decode(data, fields=["digits"]).fields["digits"].tobytes() == cloud.fields["digits"].tobytes()


def test_a_streams_frames_may_differ_in_what_they_were():
    frames = [path(1000).astype("f8"), posed(path(1000, 1)), with_repeats(PointCloud(path(500, 2))).xyz.astype("f8")]
    encoder, decoder = pccodec.StreamEncoder(), pccodec.StreamDecoder()
    for xyz in frames * 2:
        assert decoder.decode(encoder.encode(xyz)).xyz.tobytes() == xyz.tobytes()


def test_stray_values_do_not_spoil_a_lattice():
    xyz = posed(path(COUNT))
    plain, xyz[[7, 900, 2500]] = coded(xyz)[0], [[1e30, 0, 1], [np.nan] * 3, [np.inf, 1e-300, -1e300]]
    assert coded(xyz)[0] < plain + 1


@pytest.mark.parametrize("name", noise_columns(1))
def test_a_column_of_noise_costs_its_entropy(name):
    xyz, (values, entropy) = millimetres(), noise_columns(COUNT)[name]
    assert coded(PointCloud(xyz, {"it": values}))[0] - coded(xyz)[0] < entropy + 0.5


def test_a_column_of_noise_still_guides_the_next():
    random = np.random.default_rng(0)
    xyz, first = millimetres(), random.integers(0, 1 << 16, COUNT)
    fields = {"first": first, "second": first + random.integers(0, 1 << 14, COUNT)}
    assert coded(PointCloud(xyz, fields))[0] - coded(xyz)[0] < 16 + 14 + 1.5


def test_a_fields_common_factor_is_found():
    xyz, counts = path(COUNT), np.random.default_rng(0).integers(0, 1 << 20, COUNT)
    plain, scaled = (coded(PointCloud(xyz, {"it": values}))[0] for values in (counts, counts * (np.pi / 7000)))
    assert scaled < plain + 3


def test_decimals_that_a_narrow_float_holds_by_chance_are_left_alone():
    values = np.abs(np.random.default_rng(0).normal(8, 4, (COUNT, 3)) * 100).round() * 0.01
    assert "once" not in coded(values)[1]
