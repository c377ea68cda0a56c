import numpy as np
import pytest

from pccodec.entropy.adaptive import AdaptiveIntegers, unzigzag, zigzag
from pccodec.entropy.coder import TOTAL, Decoder, Encoder, normalise


def test_weights_fill_the_coders_range_exactly():
    masses = np.random.default_rng(0).integers(0, 1 << 26, (100, 16))
    masses[0] = 0
    assert (normalise(masses).astype(int).sum(1) == TOTAL - 16).all()


def test_short_streams_decode_and_waste_under_a_byte():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        weights = normalise(rng.integers(0, 30, (rng.integers(40), 5)) ** 4)
        symbols = rng.integers(0, 5, len(weights))
        encoder = Encoder()
        encoder.symbols(weights, symbols)
        data = encoder.finish()
        assert (Decoder(data).symbols(weights) == symbols).all()
        assert len(data) <= -np.log2((weights[np.arange(len(symbols)), symbols] + 1.0) / TOTAL).sum() / 8 + 1.01


@pytest.mark.parametrize("bits", [0, 3, 20, 63])
def test_integers_of_any_size_come_back(bits):
    rng = np.random.default_rng(bits)
    values = rng.integers(-(2**bits), 2**bits, 5000) >> rng.integers(0, bits + 1, 5000)
    context = rng.integers(0, 4, 5000)
    encoder = Encoder()
    AdaptiveIntegers(encoder, 4, int(zigzag(values).max())).code(context, zigzag(values))
    assert (unzigzag(AdaptiveIntegers(Decoder(encoder.finish()), 4).code(context)) == values).all()


def test_contexts_are_learned():
    context = np.random.default_rng(0).integers(0, 8, 20_000)
    encoder = Encoder()
    AdaptiveIntegers(encoder, 8, 7).code(context, context.astype(np.uint64))
    assert len(encoder.finish()) < 60
