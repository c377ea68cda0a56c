"""Batches keep the promises of single calls, and really share passes through the networks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.clouds import assorted, blob, chamfer, depth_camera, ellipsoids, rows
from support.small_files import KINDS, small_file

import pccodec
from pccodec import BudgetError, CorruptStreamError, InputError, decode_batch, encode_batch
from pccodec.api import work_on
from pccodec.container.file import open_vpc


@pytest.fixture
def networks():
    return work_on("auto", None).networks


def batch_sizes(module, call):
    sizes = []
    with module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        return call(), sizes


def test_objects_go_through_the_networks_together(networks):
    objects = ellipsoids(4)
    files, sizes = batch_sizes(networks.shape.encoder, lambda: encode_batch(torch.from_numpy(objects), 0.1))
    assert sizes == [4] and all(len(file) <= 25 for file in files)
    clouds, sizes = batch_sizes(networks.shape.decoder, lambda: decode_batch(files))
    assert sizes == [4]
    assert all(np.allclose(cloud.xyz, pccodec.decode(file).xyz, atol=1e-4) for cloud, file in zip(clouds, files))
    alone = pccodec.decode(pccodec.encode(objects[0], 0.1))
    assert chamfer(clouds[0].xyz, objects[0]) < 1.5 * chamfer(alone.xyz, objects[0])


def test_cells_share_a_pass_and_decode_to_the_same_points(networks):
    objects = ellipsoids(2)
    files = [pccodec.encode(objects[0], 1), pccodec.encode(objects[1, :900].astype("f8") * 50 + 1e6, 3)]
    assert [pccodec.info(file)["mode"] for file in files] == ["cells"] * 2
    clouds, sizes = batch_sizes(networks.cells.synthesis.blocks[0], lambda: decode_batch(files))
    assert len(sizes) == 1
    for cloud, alone in zip(clouds, map(pccodec.decode, files), strict=True):
        assert cloud.xyz.dtype == alone.xyz.dtype and np.array_equal(cloud.xyz, alone.xyz)


def test_objects_at_higher_rates_share_every_network(networks):
    objects = list(ellipsoids(6))
    for module in (networks.cells.analysis, networks.cells.synthesis):
        _, alone = batch_sizes(module, lambda: [pccodec.encode(xyz, 1) for xyz in objects[:2]])
        files, together = batch_sizes(module, lambda: encode_batch(objects, 1))
        assert len(together) < 2 * len(alone)
    assert all(0.97 * 256 <= len(file) <= 256 for file in files)
    assert chamfer(pccodec.decode(files[0]).xyz, objects[0]) == pytest.approx(
        chamfer(pccodec.decode(pccodec.encode(objects[0], 1)).xyz, objects[0]), rel=0.05
    )


def test_cells_of_any_depth_and_with_fields_are_read_together(networks):
    files = [small_file(kind) for kind in KINDS] + [pccodec.encode(x, 3) for x in (depth_camera()[::8], blob(9000))]
    alone, passes = batch_sizes(networks.cells.synthesis, lambda: list(map(pccodec.decode, files)))
    together, shared_passes = batch_sizes(networks.cells.synthesis, lambda: decode_batch(files))
    assert len(shared_passes) < 0.7 * len(passes)
    assert [rows(cloud) for cloud in together[1:]] == [rows(cloud) for cloud in alone[1:]]


def test_a_bad_stream_in_a_shared_pass_is_named_and_leaves_torch_as_it_was():
    draft = open_vpc(small_file("cells")).read_whole()
    bad = replace(draft, tiles=[draft.tiles[0]._replace(geometry=b"")]).to_bytes()
    with pytest.raises(CorruptStreamError, match=r"^file 1: "):
        decode_batch([small_file("voxels"), bad, small_file("cells")])
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def test_other_clouds_are_coded_as_they_are_alone_and_stay_in_order():
    clouds = [*assorted().values(), np.arange(120_000.0).reshape(-1, 3), np.eye(3)]
    files = encode_batch(clouds)
    assert files == [pccodec.encode(cloud) for cloud in clouds]
    for got, cloud in zip(decode_batch(files), clouds, strict=True):
        assert np.array_equal(got, cloud) and got.fields.keys() == getattr(cloud, "fields", {}).keys()
    assert encode_batch([], 1) == decode_batch([]) == []


def test_errors_say_which_cloud():
    with pytest.raises(BudgetError, match=r"^cloud 1: "):
        encode_batch([ellipsoids(1)[0], np.eye(3)], 0.1)
    file = pccodec.encode(np.eye(3))
    with pytest.raises(CorruptStreamError, match=r"^file 1: "):
        decode_batch([file, file[:-1]])
    with pytest.raises(InputError, match="expected a sequence"):
        decode_batch(file)
