"""Batches keep the promises of single calls."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.clouds import assorted, chamfer, ellipsoids, rows
from support.small_files import KINDS, small_file

import pccodec
from pccodec import BudgetError, CorruptStreamError, InputError, decode_batch, encode_batch
from pccodec.format.file import open_vpc
from pccodec.work.tasks import work_on


@pytest.fixture
def networks():
    return work_on("auto", None).networks


def batch_sizes(module, call):
    sizes = []
    with module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        return call(), sizes


def test_objects_at_low_rates_are_analysed_together(networks):
    objects = ellipsoids(4)
    files, sizes = batch_sizes(networks.shape.encoder, lambda: encode_batch(torch.from_numpy(objects), 0.1))
    assert sizes == [4] and all(len(file) <= 25 for file in files)
    clouds = decode_batch(files)
    alone = pccodec.decode(pccodec.encode(objects[0], 0.1))
    assert chamfer(clouds[0].xyz, objects[0]) < 1.5 * chamfer(alone.xyz, objects[0])


def test_objects_at_higher_rates_get_the_files_that_they_would_alone():
    objects = list(ellipsoids(2))
    assert encode_batch(objects, 1) == [pccodec.encode(xyz, 1) for xyz in objects]


def test_files_of_every_kind_decode_as_they_do_alone():
    files = [small_file(kind) for kind in KINDS]
    assert list(map(rows, decode_batch(files))) == [rows(pccodec.decode(file)) for file in files]


def test_a_bad_stream_in_a_batch_is_named_and_leaves_torch_as_it_was():
    draft = open_vpc(small_file("cells")).read_whole()
    bad = replace(draft, tiles=[draft.tiles[0]._replace(tile=replace(draft.tiles[0].tile, prefix=10**6))]).to_bytes()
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
