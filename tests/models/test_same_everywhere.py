"""The same bytes and points whatever the device, the threads and the caller's settings."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.clouds import blob, coloured, rows, voxels

import pccodec

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
JOBS = {
    "cells": lambda **how: pccodec.encode(coloured(5000), bpp=1.5, **how),
    "voxels": lambda **how: pccodec.encode(voxels(30), bpp=0.35, **how),
    "exact": lambda **how: pccodec.encode(voxels(30), any_order=True, **how),
}


@pytest.fixture(scope="module", params=JOBS)
def coded(request):
    data = JOBS[request.param](device="cpu")
    return data, rows(pccodec.decode(data, device="cpu"))


@pytest.fixture
def fast_and_loose():
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    torch.set_num_threads(3)
    torch.set_float32_matmul_precision("medium")  # TF32 or bfloat16, where there is one
    yield
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision(precision)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_autocast_and_loose_precision_decode_the_same_points(coded, device, fast_and_loose):
    with torch.autocast(device, torch.bfloat16):
        assert rows(pccodec.decode(coded[0], device=device)) == coded[1]
        assert torch.is_autocast_enabled(device)


@needs_cuda
@pytest.mark.parametrize("job", JOBS)
def test_a_file_from_the_gpu_decodes_alike_on_the_cpu(job):
    data = JOBS[job](device="cuda")
    assert rows(pccodec.decode(data, device="cpu")) == rows(pccodec.decode(data, device="cuda"))


def test_a_missing_gpu_is_named():
    with pytest.raises(pccodec.UnsupportedError, match="GPU"):
        pccodec.encode(blob(10), device="cuda:99")


def test_earlier_and_concurrent_calls_change_nothing():
    a, b = blob(2000), blob(3000, seed=1) * 5
    first = pccodec.encode(a, bpp=0.5)
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda xyz: pccodec.encode(xyz, bpp=0.5), [a, b, a, b, a]))
    assert again[::2] == [first] * 3


def test_the_callers_settings_and_random_states_are_untouched():
    def state():
        settings = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_float32_matmul_precision()
        return settings, torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), np.geterr()

    from pccodec.models.storage import shared_network

    shared_network.cache_clear()
    before = state()
    pccodec.decode(pccodec.encode(blob(2048), bpp=0.35))
    assert state() == before


def test_doubles_as_torchs_default_type_change_nothing():
    data = pccodec.encode(blob(2048), bpp=0.35)
    torch.set_default_dtype(torch.float64)
    try:
        assert pccodec.encode(blob(2048), bpp=0.35) == data
    finally:
        torch.set_default_dtype(torch.float32)
