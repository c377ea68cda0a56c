import numpy as np
import pytest

from pccodec.entropy.serial.network import new_nets
from pccodec.entropy.serial.numbers import code_number
from pccodec.entropy.serial.streams import SerialCoder
from pccodec.entropy.serial.symbols import code_symbol, new_counts
from pccodec.errors import CorruptStreamError
from pccodec.jit.compiling import compiled
from pccodec.jit.maths import cos_sin, lean, size

EXTREMES = [0, -1, 1, 2**63 - 1, -(2**63), 2**62, -(2**62), 2**53 + 1, 33, 34, -34, 2**20, -(2**21)]


@compiled
def walk(coder, net, values, base):
    last = step = 0.0
    for row in range(len(values)):
        net.x[0], net.x[1], net.x[2] = 1, size(step), lean(step, 1)
        for part in range(4):
            net.centre[part], net.base[part] = last, base
        values[row] = code_number(coder, net, values[row])
        last, step = float(values[row]), values[row] - last


@compiled
def label(coder, counts, values, width):
    last = 0
    for row in range(len(values)):
        last = values[row] = code_symbol(coder, counts, last, width, values[row], last, row & 3, 0, 0)


def numbers(coder, values, base=1.0):
    walk(coder.state, new_nets(1)[0], values, base)


def symbols(coder, values, width=8):
    label(coder.state, new_counts(1, len(values))[0], values, width)


def round_trip(code, values, fast, *options):
    """The bits that a value took."""
    encoder = SerialCoder.encoder(len(values), fast)
    code(encoder, np.array(values), *options)
    data = encoder.finish()
    decoder, back = SerialCoder.decoder(data, fast), np.zeros(len(values), np.int64)
    code(decoder, back, *options)
    decoder.finish()
    assert np.array_equal(back, values)
    return 8 * len(data) / len(values)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("sigma", [1, 7, 300, 1e9])
def test_numbers_cost_little_over_their_entropy(sigma, fast):
    values = np.cumsum(np.rint(np.random.default_rng(0).normal(0, sigma, 20_000))).astype(np.int64)
    entropy = np.log2(2 * np.pi * np.e * (sigma**2 + 1 / 12)) / 2
    assert round_trip(numbers, values, fast, np.log2(sigma)) < entropy + 0.12


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("base", [-30.0, 0.0, 17.0, 70.0, np.nan])
def test_any_number_survives_any_prediction(base, fast):
    random = np.random.default_rng(1)
    wild = random.integers(-(2**63), 2**63, 3000) >> random.integers(0, 64, 3000)
    round_trip(numbers, np.r_[EXTREMES, wild, np.zeros(100, int), random.choice(EXTREMES, 500)], fast, base)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("code", [numbers, symbols])
def test_certain_values_cost_almost_nothing(code, fast):
    assert round_trip(code, np.full(50_000, 7), fast) < 0.01


@pytest.mark.parametrize("width", [1, 5, 16])
def test_symbols_learn_their_contexts(width):
    random = np.random.default_rng(2)
    values = np.where(random.random(20_000) < 0.01, random.integers(0, 1 << width, 20_000), np.arange(20_000) & 1)
    assert round_trip(symbols, values, False, width) < 0.5


def test_side_information_comes_back():
    encoder = SerialCoder.encoder()
    encoder.number(9, 9), encoder.integers(len(EXTREMES), EXTREMES), encoder.floats(2, [np.pi, -0.0])
    decoder = SerialCoder.decoder(encoder.finish())
    assert decoder.number(9) == 9
    assert decoder.integers(len(EXTREMES)).tolist() == EXTREMES
    assert decoder.floats(2).tolist() == [np.pi, 0]
    decoder.finish()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("code", [numbers, symbols])
def test_a_stream_that_ends_early_is_reported(code, fast):
    decoder = SerialCoder.decoder(np.random.default_rng(3).bytes(20), fast)
    code(decoder, np.zeros(300_000, np.int64))
    with pytest.raises(CorruptStreamError):
        decoder.finish()


def test_polynomial_sines_match_the_library():
    turns = np.linspace(-2, 2, 10_001)
    assert np.allclose(cos_sin(turns), [np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], rtol=0, atol=3e-15)
