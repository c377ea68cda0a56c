import numpy as np
import pytest

from pccodec.entropy.bulk.coder import TOTAL, BulkDecoder, BulkEncoder, normalise
from pccodec.entropy.bulk.counts import Counts
from pccodec.entropy.bulk.integers import code_list


def test_weights_fill_the_coders_range_exactly():
    masses = np.random.default_rng(0).integers(0, 1 << 26, (100, 16))
    masses[0] = 0
    assert (normalise(masses).astype(int).sum(1) == TOTAL - 16).all()


def test_short_streams_decode_and_waste_under_a_byte():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        weights = normalise(rng.integers(0, 30, (rng.integers(40), 5)) ** 4)
        symbols = rng.integers(0, 5, len(weights))
        encoder = BulkEncoder()
        encoder.symbols(weights, symbols)
        data = encoder.finish()
        assert (BulkDecoder(data).symbols(weights) == symbols).all()
        assert len(data) <= -np.log2((weights[np.arange(len(symbols)), symbols] + 1.0) / TOTAL).sum() / 8 + 1.01


@pytest.mark.parametrize("bits", [0, 3, 20, 64])
def test_integers_of_any_size_come_back(bits):
    rng = np.random.default_rng(bits)
    values = rng.integers(2**bits, size=5000, dtype=np.uint64) >> rng.integers(bits + 1, size=5000, dtype=np.uint64)
    code_list(encoder := BulkEncoder(), 5000, values)
    assert (code_list(BulkDecoder(encoder.finish()), 5000) == values).all()


def test_a_list_takes_little_more_than_its_entropy():
    values = np.random.default_rng(0).geometric(0.5, 20_000) - 1  # two bits each
    code_list(encoder := BulkEncoder(), 20_000, values)
    assert encoder.bits_used() < 2.02 * 20_000


def test_contexts_are_learned():
    encoder, counts = BulkEncoder(), Counts(np.full((8, 8), 32))
    for context in np.random.default_rng(0).integers(0, 8, (400, 50)):
        counts.code(encoder, context, context)
    assert len(encoder.finish()) < 60
