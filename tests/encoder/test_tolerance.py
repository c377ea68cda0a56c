import laspy
import numpy as np
import pytest
from support.clouds import blob

import pccodec
from pccodec import InputError, PointCloud, cli
from pccodec.encoder.tolerance import beyond_tolerance, snapped, tolerances_of


def with_normals(count=2000):
    xyz = blob(count)
    normals = (xyz / np.linalg.norm(xyz, axis=1, keepdims=True)).astype(np.float32)
    normals[:3, 0] = np.nan, np.inf, -np.inf
    return PointCloud(xyz, dict(zip(("nx", "ny", "nz"), normals.T)) | {"label": np.arange(count) % 5})


def assert_within(original, decoded, bound):
    assert decoded.dtype == original.dtype
    np.testing.assert_allclose(decoded.astype(float), original.astype(float), rtol=0, atol=bound)


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}, {"fast": True}])
def test_fields_come_back_within_their_tolerances_in_far_fewer_bytes(options):
    cloud = with_normals()
    data = pccodec.encode(cloud, tolerance={"n?": 0.01, "nz": 0.1}, **options)
    decoded, facts = pccodec.decode(data), pccodec.info(data)
    assert facts["tolerance"] == {"nx": 0.01, "ny": 0.01, "nz": 0.1}
    assert facts["promise"] == ("error" if "max_error" in options else "tolerance")
    for name, values in cloud.fields.items():
        assert_within(values, decoded.fields[name], facts["tolerance"].get(name, 0))
    assert_within(cloud.xyz, decoded.xyz, options.get("max_error", 0))
    assert 8 * facts["parts"]["fields"] / len(cloud) < 26


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("tolerance", [1e-150, 1e-7, 0.003, 0.5, 3e4, 1e150])
def test_the_bound_holds_for_any_float(dtype, tolerance):
    rng = np.random.default_rng(0)
    values = np.frombuffer(rng.bytes(40000), dtype)
    for part in (values, rng.normal(size=5000).astype(dtype)):
        near, finite = snapped("a", part, tolerance), np.isfinite(part)
        assert near[~finite].tobytes() == part[~finite].tobytes()
        assert np.abs(near[finite].astype(np.longdouble) - part[finite]).max() <= tolerance


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("tolerance", [0.9, 1, 7.5, 200, 1e18, 1e30])
def test_integers_keep_their_bound_and_their_range(dtype, tolerance):
    values = np.frombuffer(np.random.default_rng(0).bytes(4000), dtype)
    near = snapped("a", values, tolerance)
    assert max(abs(a - b) for a, b in zip(values.tolist(), near.tolist())) <= tolerance
    assert values.min() <= near.min() <= near.max() <= values.max()
    assert len(set(near.tolist())) <= 2 + 256**values.itemsize / (2 * min(int(tolerance), 1 << 62) + 1)


@pytest.mark.parametrize("name", ["rgb", "bgr", "ARGB", "packed_rgba"])
def test_packed_colour_is_bounded_channel_by_channel(name):
    channels = np.random.default_rng(0).integers(256, size=(500, 4), dtype=np.uint8)
    near = snapped(name, channels.view(np.float32).ravel(), 2).view(np.uint8).reshape(-1, 4)
    assert np.abs(near.astype(int) - channels).max() == 2


def test_a_packed_colours_name_means_its_channels_and_unknown_packings_stay_exact():
    fields = dict.fromkeys(["red", "blue", "q"], np.zeros(0, "u1")) | dict.fromkeys(["color", "bgr"], np.zeros(0))
    assert tolerances_of(fields, {"rgb": 2, "*": 3}) == {"red": 2, "blue": 2, "q": 3}


def test_a_broken_bound_is_found():
    original, decoded = np.array([[0, 1, np.nan, np.nan, np.inf, np.inf], [0.1, 1.2, np.nan, 0, np.inf, -np.inf]])
    assert beyond_tolerance("a", original, decoded, 0.1).tolist() == [False, True] * 3
    assert beyond_tolerance("a", np.int8([-128, 5]), np.int8([127, 3]), 2).tolist() == [True, False]


def test_a_name_overrides_wildcards_and_the_tightest_wildcard_holds():
    fields = dict.fromkeys(["ab", "ac", "b", "c"], np.zeros(0)) | {"text": np.zeros(0, "U1")}
    assert tolerances_of(fields, {"*": 2, "a*": 1, "ac": 5, "c": 0}) == {"ab": 1, "ac": 5, "b": 2}
    with pytest.raises(InputError, match="does not hold numbers"):
        tolerances_of(fields, {"text": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": {"f_rest_*": 0.1}}, "no field 'f_rest_"),
        ({"tolerance": {"nx": 0.1}, "keep": ["label"]}, "no field 'nx'"),
        ({"tolerance": {"nx": -1}}, "from 0 up"),
        ({"tolerance": {"nx": np.nan}}, "from 0 up"),
        ({"tolerance": 0.1}, "must map"),
        ({"tolerance": {"nx": 0.1}, "bpp": 2}, "not with"),
        ({"tolerance": {"nx": 0.1}, "lossless": True}, "not with"),
    ],
)
def test_slips_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pccodec.encode(with_normals(10), **options)


def test_batches_and_archives_take_tolerances():
    clouds = [with_normals(300), PointCloud(blob(100), {"nx": np.linspace(0, 1, 100)})]
    data = pccodec.encode_archive(clouds, tolerance={"nx": 0.05})
    assert pccodec.info(data)["promise"] == "tolerance"
    files, archive = pccodec.encode_batch(clouds, tolerance={"nx": 0.05}), pccodec.Archive(data)
    for index, cloud in enumerate(clouds):
        for decoded in (archive[index], pccodec.decode(files[index])):
            assert_within(cloud.fields["nx"], decoded.fields["nx"], 0.05)
            assert len(np.unique(decoded.fields["nx"])) < 30


def test_the_bound_holds_in_the_las_file_that_the_command_line_writes(tmp_path, capsys):
    survey = laspy.create(point_format=1)
    survey.add_extra_dim(laspy.ExtraBytesParams("height", "u2", scales=[0.01], offsets=[0.003]))
    survey.x, survey.y, survey.z = 100 * blob(800).T
    survey.height, survey.return_number = np.linspace(1, 600, 800), np.arange(800) % 8
    survey.write(source := tmp_path / "in.las")
    packed, restored = tmp_path / "out.vpc", tmp_path / "out.las"

    def run(*arguments):
        assert cli.run(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    run("encode", source, "-o", packed, "--tolerance", "height=0.037", "--tolerance", "return_n*=1")
    run("decode", packed, "-o", restored)
    original, decoded = pccodec.read(source).fields, pccodec.read(restored).fields
    assert 0.02 < np.abs(original["height"] - decoded["height"]).max() <= 0.037
    assert_within(original["return_number"], decoded["return_number"], 1)
    assert "within 0.037" in (shown := run("info", packed))
    assert "lossless" not in shown
