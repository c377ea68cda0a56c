"""Every path keeps its tensors on the device that it was given."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from support import conformance
from support.clouds import blob, chamfer, coloured, depth_camera, voxels
from support.pretend_gpu import GPU, pretend_gpu

import pccodec
from pccodec.models import Networks, exact, fallback, self_test


def test_the_stand_in_refuses_what_cuda_would():
    with pretend_gpu():
        there = torch.ones(2, device=GPU) * 2
        assert there.cpu().numpy().tolist() == [2, 2]
        with pytest.raises(AssertionError, match="mixes devices"):
            there + torch.ones(2)
        with pytest.raises(AssertionError, match="goes to numpy"):
            there.numpy()


@pytest.mark.parametrize(
    "name", ["archive-mixed", "archive-learners", "cut-latents", "lattice-4", "masks", "shape-many-points", "segmented"]
)
def test_conformance_files_decode(name):
    with pretend_gpu():
        conformance.check(conformance.VERSION_1 / f"valid/{name}.vpc", "cuda")


@pytest.mark.parametrize(
    ("cloud", "options"),
    [
        (blob(2048), {"bpp": 0.35}),
        (coloured(3000), {"bpp": 4}),
        (voxels(20), {"bpp": 0.3}),
        (depth_camera().astype(np.int32), {"any_order": True}),
    ],
    ids=["object", "fields", "voxels", "masks"],
)
def test_encoding_does_as_well_as_on_the_cpu(cloud, options):
    with pretend_gpu():
        data = pccodec.encode(cloud, device="cuda", **options)
    expected = pccodec.encode(cloud, device="cpu", **options)
    assert chamfer(cloud, pccodec.decode(data)) == pytest.approx(chamfer(cloud, pccodec.decode(expected)), rel=0.1)


def test_batches_archives_previews_and_truncation():
    clouds = [blob(2048), blob(1500) * [1, 2, 3], blob(6000)]
    with pretend_gpu():
        files = pccodec.encode_batch(clouds, 1.5, device="cuda")
        decoded = pccodec.decode_batch(files, device="cuda")
        archive = pccodec.Archive(pccodec.encode_archive(clouds[:2], 0.1, device="cuda"), device="cuda")
        assert list(map(len, archive)) == [2048, 1500]
        assert len(pccodec.decode(files[2], bpp=0.1, device="cuda")) == 600
        assert len(pccodec.truncate(files[2], 1.4, device="cuda")) <= 1050
    for cloud, file in zip(decoded, files):
        assert np.array_equal(cloud, pccodec.decode(file, device="cpu"))


@pytest.mark.parametrize("fault", [0, 1])
def test_a_gpu_is_used_only_if_it_decodes_as_the_cpu_does(fault, monkeypatch):
    product = exact._float_product
    monkeypatch.setattr(exact, "_float_product", lambda x, weight: product(x, weight) + fault)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(fallback, "_gpu_answers", fallback._gpu_answers.__wrapped__)
    monkeypatch.setattr(self_test, "matches_the_cpu", self_test.matches_the_cpu.__wrapped__)
    with pretend_gpu():
        assert Networks("auto").device.type == ("cpu" if fault else "cuda")
        with pytest.raises(pccodec.UnsupportedError, match="other points than the CPU") if fault else nullcontext():
            Networks.checked("cuda", None)
