import threading

import numpy as np
import pytest
import torch
from support.clouds import blob

import pccodec
from pccodec.models import Networks
from pccodec.models.exact import by_rows
from pccodec.models.storage import shared_network


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_operations_take_one_thread_and_other_threads_keep_their_setting(two_threads):
    seen = []
    with Networks().running():
        other = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        other.start()
        other.join()
        seen.append(torch.get_num_threads())
    assert [*seen, torch.get_num_threads()] == [2, 1, 2]


def test_large_work_runs_side_by_side(two_threads):
    both = threading.Barrier(2, timeout=30)

    def work(rows):
        if rows.start in (1, 2):
            both.wait()
        return torch.tensor([rows.start * torch.get_num_threads()])

    with Networks().running():
        assert by_rows(work, 9, torch.device("cpu"), cached=1).tolist() == list(range(9))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("bpp", [0.1, 2])
def test_the_default_dtype_changes_nothing(dtype, bpp):
    expected = pccodec.encode(blob(2048), bpp)
    points = pccodec.decode(expected)
    shared_network.cache_clear()
    torch.set_default_dtype(dtype)
    try:
        assert pccodec.encode(blob(2048), bpp) == expected
        assert np.array_equal(pccodec.decode(expected), points)
    finally:
        torch.set_default_dtype(torch.float32)
        shared_network.cache_clear()
