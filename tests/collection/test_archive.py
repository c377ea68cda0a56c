"""Archives in the library: their promises, random access, and use as a torch Dataset."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.clouds import assorted, chamfer, ellipsoids
from torch.utils.data import DataLoader

import pccodec
from pccodec import Archive, BudgetError, InputError, PointCloud, encode_archive
from pccodec.collection.archive import packing
from pccodec.collection.archive.pool import allocate_bits
from pccodec.format.opening import open_either


@pytest.fixture(scope="module")
def shapes():
    return encode_archive(ellipsoids(8), bpp=0.04)


def test_objects_fit_a_budget_that_no_single_file_could(shapes):
    with pytest.raises(BudgetError):
        pccodec.encode(ellipsoids(1)[0], bpp=0.02)
    assert len(encode_archive(ellipsoids(8)[:5], bpp=0.02)) <= 5 * 2048 * 0.02 / 8
    assert 0.93 * 81 <= len(shapes) <= 81
    originals, decoded = ellipsoids(8), [cloud.xyz for cloud in Archive(shapes)]
    assert all(xyz.shape == (2048, 3) and xyz.dtype == np.float32 for xyz in decoded)
    assert sum(map(chamfer, originals, decoded)) < sum(map(chamfer, originals, np.roll(decoded, 1, 0))) / 2


def test_bits_go_where_they_help_most():
    bits, errors = np.array([[1.0, 5, 9]] * 3), np.array([[9.0, 8.9, 8.8], [9, 8, 1], [9, 5, 4.9]])
    assert allocate_bits(bits, errors, 3) == [0, 0, 0]
    assert allocate_bits(bits, errors, 7) == [0, 0, 1]
    assert allocate_bits(bits, errors, 15) == [0, 2, 1]


def test_lossless_brings_back_everything_by_name_and_index():
    clouds = assorted()
    archive = Archive(encode_archive(clouds))
    assert archive.names == list(clouds) and "café" in archive and "tea" not in archive
    for index, (name, cloud) in enumerate(clouds.items()):
        for got in archive[name], archive[index], archive[np.int64(index - 4)]:
            assert got.xyz.dtype == cloud.xyz.dtype and np.array_equal(got.xyz, cloud.xyz)
            assert {k: v.tolist() for k, v in got.fields.items()} == {k: v.tolist() for k, v in cloud.fields.items()}
        assert archive.extract(name) == pccodec.encode(cloud)
    assert [len(cloud) for cloud in archive.batch(["café", 0, 2, -1])] == [60, 200, 60, 0]
    with pytest.raises(KeyError, match=r"^no cloud is called 'tea'"):
        archive["tea"]
    with pytest.raises(IndexError, match="from 0 to 3"):
        archive[4]


def test_the_error_bound_holds():
    clouds = assorted()
    archive = Archive(encode_archive(clouds, max_error=0.3, names=False))
    assert archive.names is None
    for got, cloud in zip(archive, clouds.values(), strict=True):
        assert np.linalg.norm(got.xyz - cloud.xyz, axis=1).max(initial=0) <= 0.3


def test_unlike_clouds_share_a_budget_across_blocks(monkeypatch):
    monkeypatch.setattr(packing, "BLOCK_CLOUDS", 3)
    objects = ellipsoids(4)
    holed = np.vstack([objects[3], [[np.nan, 0, 0]]])
    tinted = PointCloud(objects[0, :600], {"red": np.full(600, 9, "u1")})
    clouds = [objects[0], objects[1, :1500].astype("f8") * 1000 + 5e4, tinted, np.ones((40, 3)), holed, [], objects[2]]
    data = encode_archive(clouds, bpp=0.125)
    counts = [2048, 1500, 600, 40, 2048, 0, 2048]
    assert len(data) <= 0.125 * sum(counts) / 8 and open_either(data).head.counts == (3, 3, 1)
    decoded = list(Archive(data))
    assert [len(cloud) for cloud in decoded] == counts and (decoded[2].fields["red"] == 9).all()
    assert chamfer(decoded[1].xyz, clouds[1]) < 0.1 * 1000**2
    assert np.allclose(pccodec.decode(Archive(data).extract(6)).xyz, decoded[6].xyz, atol=1e-4)
    pccodec.verify(data)


def test_a_rate_too_low_names_one_that_works():
    clouds = {"a long name": ellipsoids(1)[0], "flat": np.zeros((100, 3), "f4")}
    with pytest.raises(BudgetError, match="with `names=False`") as refusal:
        encode_archive(clouds, bpp=0.01)
    lowest = refusal.value.lowest_bpp
    assert len(encode_archive(clouds, bpp=lowest)) <= lowest * 2148 / 8


def test_a_cloud_of_many_tiles(tile_points):
    tile_points(64)
    cloud = assorted()["a/coloured.ply"]
    got = Archive(encode_archive([cloud, cloud[:5]]))[0]
    assert np.array_equal(got.xyz, cloud.xyz) and np.array_equal(got.fields["red"], cloud.fields["red"])


def test_each_kind_of_file_says_which_it_is(shapes):
    for call in pccodec.decode, lambda data: pccodec.truncate(data, 1), lambda data: pccodec.decode_batch([data]):
        with pytest.raises(InputError, match="it is an archive"):
            call(shapes)
    with pytest.raises(InputError, match="single cloud, not an archive"):
        Archive(pccodec.encode(np.eye(3)))
    facts = pccodec.info(shapes)
    assert (facts["clouds"], facts["points"], facts["named"]) == (8, 8 * 2048, False)
    assert sum(facts["parts"].values()) == len(shapes)


def test_bad_inputs_are_named():
    with pytest.raises(InputError, match="at least one cloud"):
        encode_archive([])
    with pytest.raises(InputError, match=r"^cloud 1: coordinates must have shape"):
        encode_archive([np.eye(3), np.eye(4)])
    with pytest.raises(InputError, match=r"^there is no field 'rde'"):
        encode_archive({"a": assorted()["a/also.ply"], "b": np.eye(3)}, keep=["red", "rde"])
    with pytest.raises(InputError, match=r"^b: coordinates of 1e\+100"):
        encode_archive({"a": np.eye(3), "b": np.eye(3) * 1e200}, max_error=1)


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_data_loaders_workers_decode(shapes, tmp_path, start):
    (tmp_path / "set.vpc").write_bytes(shapes)
    archive = Archive(tmp_path / "set.vpc")
    expected = np.array(list(archive))
    loader = DataLoader(archive, 3, sampler=range(7, -1, -1), num_workers=1, multiprocessing_context=start, timeout=120)
    assert np.allclose(np.vstack([batch["xyz"] for batch in loader]), expected[::-1], atol=1e-4)


def test_a_transform_survives_pickling(shapes):
    assert pickle.loads(pickle.dumps(Archive(shapes, len)))[3] == 2048


def test_opening_needs_no_torch_and_info_no_numpy(shapes, tmp_path):
    (tmp_path / "set.vpc").write_bytes(shapes)
    script = """if True:
        import sys, pccodec, pccodec.cli
        assert pccodec.cli.run(["info", "set.vpc", "--names"]) == 0 and "numpy" not in sys.modules
        pccodec.verify("set.vpc", quick=True)
        assert len(pccodec.Archive("set.vpc")) == 8 and "torch" not in sys.modules
    """
    assert b"8 clouds" in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)


def test_an_archive_never_replaces_one_of_its_inputs(tmp_path):
    pccodec.write(cloud := tmp_path / "a.ply", np.eye(3))
    for clouds in (tmp_path, cloud, [cloud], {"a": str(cloud)}):
        with pytest.raises(InputError, match="would replace the input"):
            encode_archive(clouds, output=cloud)
    assert pccodec.read(cloud).xyz.tolist() == np.eye(3).tolist()


def test_fields_that_a_generator_names_are_kept_in_every_cloud():
    clouds = [PointCloud(np.eye(3), {"a": [1, 2, 3], "b": [4, 5, 6]})] * 2
    assert [list(cloud.fields) for cloud in Archive(encode_archive(clouds, keep=iter("a")))] == [["a"], ["a"]]
