from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from support.splats import covariances, scene, table

import pccodec
from pccodec import CorruptStreamError, FieldsLeftOutWarning, InputError, PointCloud, cli
from pccodec.encoder.splats import encoding
from pccodec.errors import BudgetError
from pccodec.format.file import open_vpc
from pccodec.spatial.distances import nearest


def changed(cloud, **fields):
    return PointCloud(cloud.xyz, cloud.fields | fields)


def paired(cloud, data):
    decoded = pccodec.decode(data)
    assert [(x, y.dtype) for x, y in decoded.fields.items()] == [(x, y.dtype) for x, y in cloud.fields.items()]
    return decoded[nearest(cloud.xyz, decoded.xyz)[1]]


def errors(cloud, decoded):
    """Of each splat, relative to its size: the shift, and the change of covariance."""
    before = covariances(cloud)
    size = np.linalg.norm(before, axis=(1, 2))
    shift = np.linalg.norm(cloud.xyz - decoded.xyz, axis=1) / np.sqrt(size)
    return shift, np.linalg.norm(covariances(decoded) - before, axis=(1, 2)) / size


@pytest.mark.parametrize(("degree", "axes", "bpp"), [(0, 3, 110), (1, 3, 140), (3, 3, 260), (4, 2, 330)])
def test_each_splat_comes_back_as_one_splat(degree, axes, bpp):
    cloud = scene(1500, degree, axes)
    cloud = PointCloud(cloud.xyz, dict(sorted(cloud.fields.items(), reverse=True)))  # trainers' orders differ
    data = pccodec.encode(cloud, bpp)
    decoded = paired(cloud, data)
    assert 0.97 * bpp <= 8 * len(data) / 1500 <= bpp
    assert pccodec.info(data)["mode"] == "splats"
    assert len(np.unique(decoded.xyz, axis=0)) >= 1495
    assert max(np.median(error) for error in errors(cloud, decoded)) < 0.06
    assert np.median(np.abs(table(cloud, "f_") - table(decoded, "f_"))) < 0.02
    assert np.quantile(np.abs(expit(cloud.fields["opacity"]) - expit(decoded.fields["opacity"])), 0.99) < 0.03


def test_what_shows_is_coded_more_precisely():
    cloud = scene()
    decoded = paired(cloud, pccodec.encode(cloud, 120))
    shows = np.argsort(expit(cloud.fields["opacity"]) * np.exp(np.sort(table(cloud, "scale_"))[:, 1:].mean(1)))
    error = np.abs(table(cloud, "f_dc") - table(decoded, "f_dc"))
    assert 4 * error[shows[-300:]].mean() < error[shows[:300]].mean()


@pytest.mark.parametrize("tile", [1 << 20, 600])
def test_the_lowest_rate_is_named_and_grows_no_needles(tile, tile_points):
    tile_points(tile)
    cloud = scene()
    with pytest.raises(BudgetError, match="too low to keep each of these 1,500 Gaussian splats") as raised:
        pccodec.encode(cloud, 2)
    data = pccodec.encode(cloud, lowest := raised.value.lowest_bpp)
    decoded = pccodec.decode(data)
    assert 8 * len(data) <= lowest * 1500
    longest, decoded_longest = (np.sort(table(each, "scale_").max(1)) for each in (cloud, decoded))
    assert np.abs(longest - decoded_longest).max() < 0.4
    assert pccodec.info(pccodec.encode(cloud, 2, geometry_only=True))["mode"] != "splats"


@pytest.mark.parametrize("tile", [1 << 20, 600])
def test_other_fields_stay_with_their_own_splats(tile, tile_points):
    tile_points(tile)
    cloud = changed(scene(), label=np.arange(1500) % 3, noise=np.random.default_rng(1).random((1500, 20)))
    cloud.xyz[1::2] = cloud.xyz[::2]  # so that nearness cannot tell them apart
    cloud.fields["opacity"][:] = cloud.fields["label"] - 2
    with pytest.warns(FieldsLeftOutWarning, match="^noise left out"):
        data = pccodec.encode(cloud, 120)
    decoded = pccodec.decode(data)
    assert 0.97 * 120 <= 8 * len(data) / 1500 <= 120
    np.testing.assert_array_equal(decoded.fields["label"], np.rint(decoded.fields["opacity"] + 2))


def test_a_large_tile_is_coded_once_after_a_sample(monkeypatch):
    monkeypatch.setattr(encoding, "_SAMPLE", 4096)
    sizes, code = [], encoding.code_positions
    monkeypatch.setattr(encoding, "code_positions", lambda *given: sizes.append(given[1]) or code(*given))
    data = pccodec.encode(scene(12_000), 100)
    assert sizes.count(12_000) == 1 and 97 <= 8 * len(data) / 12_000 <= 100


def test_the_exact_splats_are_used_when_they_fit():
    cloud = scene(300, 0)
    decoded = paired(cloud, pccodec.encode(cloud, 8 * len(pccodec.encode(cloud, any_order=True)) / 300 + 1))
    np.testing.assert_array_equal(table(decoded, ""), table(cloud, ""))


def test_extremes_and_broken_splats_harm_no_others(tmp_path, capsys):
    cloud = scene()
    cloud.xyz[0], cloud.xyz[1] = 1e9, np.nan
    for row, (name, value) in enumerate([("opacity", np.inf), ("scale_1", -np.inf), ("f_dc_0", 1e30)], 2):
        cloud.fields[name][row] = value
    cloud.fields["rot_2"][5], cloud.fields["scale_0"][6] = np.nan, np.inf
    for part in range(4):
        cloud.fields[f"rot_{part}"][7] = 0
    pccodec.write(tmp_path / "in.ply", cloud)
    assert cli.run(["encode", str(tmp_path / "in.ply"), "--bpp", "140"]) == 0
    assert "2 splats with non-finite values made invisible" in "".join(capsys.readouterr())
    (path,) = tmp_path.glob("*.vpc")
    decoded = paired(cloud[2:], path)
    assert np.isfinite(table(decoded, "")).all()
    assert decoded.fields["opacity"][0] > 6 and decoded.fields["opacity"][3:5].max() < -12
    assert max(np.median(error) for error in errors(cloud[8:], decoded[6:])) < 0.06
    assert cli.run(["verify", str(path), "--against", str(tmp_path / "in.ply")]) == 0


@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_few_splats_of_any_type_far_from_the_origin(count, dtype):
    cloud = scene(count)
    fields = {name: values.astype(dtype) for name, values in cloud.fields.items() if name[0] in "rs"}
    cloud = PointCloud(cloud.xyz.astype(float) + 5e6, fields)
    with pytest.raises(BudgetError) as raised:
        pccodec.encode(cloud, 1)
    decoded = paired(cloud, pccodec.encode(cloud, raised.value.lowest_bpp + 50))
    assert max(np.median(error) for error in errors(cloud, decoded)) < 1


def test_a_splat_too_far_to_place_is_refused():
    cloud = scene(50)
    cloud.xyz[0] = 1e30
    with pytest.raises(InputError, match="too far from the origin"):
        pccodec.encode(cloud, 200)


def test_truncation_previews_and_archives():
    cloud = scene()
    data = pccodec.encode(cloud, 160)
    whole, preview = pccodec.decode(data), pccodec.decode(data, bpp=1)
    assert not preview.fields and np.array_equal(preview.xyz, whole.xyz)
    assert np.array_equal(pccodec.decode(pccodec.truncate(data, 60, geometry_only=True)).xyz, whole.xyz)
    smaller = pccodec.truncate(data, 110)
    assert 8 * len(smaller) <= 110 * 1500 and np.median(errors(cloud, paired(cloud, smaller))[1]) < 0.15
    with pytest.raises(BudgetError, match="Gaussian splats"):
        pccodec.truncate(data, 5)
    archive = pccodec.Archive(pccodec.encode_archive([cloud, cloud[:700]], 140))
    assert list(archive[1].fields) == list(cloud.fields) and len(archive[1]) == 700


def test_damaged_streams_are_refused_or_decode_to_finite_splats():
    file, rng, refused = open_vpc(pccodec.encode(scene(600), 100)).read_whole(), np.random.default_rng(0), 0
    coded = file.tiles[0]
    for place, part in enumerate(streams := [coded.geometry, *coded.fields]):
        for cut in rng.integers(len(part), size=8) if len(part) > 9 else ():
            geometry, *fields = *streams[:place], part[:cut] + rng.bytes(len(part) - cut), *streams[place + 1 :]
            forged = replace(file, tiles=[coded._replace(geometry=geometry, fields=tuple(fields))])
            try:
                assert np.isfinite(table(pccodec.decode(forged.to_bytes()), "")).all()
            except CorruptStreamError:
                refused += 1
    assert refused > 30
