"""The promises, on clouds and options that hypothesis makes up."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.clouds import blob, chamfer, rows

import pccodec
from pccodec import PointCloud

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
scales = st.integers(-6, 6).map(lambda exponent: 10.0**exponent)


@st.composite
def clouds(draw):
    xyz = blob(draw(st.integers(1, 300)), draw(st.integers(0, 9))) * draw(st.tuples(*[st.sampled_from([0, 1, 30])] * 3))
    xyz = xyz.round(draw(st.sampled_from([0, 2, 12])))
    return ((xyz + draw(st.sampled_from([0, -50, 4e5]))) * draw(scales)).astype(draw(st.sampled_from(["f4", "f8"])))


def within_or_lowest(make, bpp):
    try:
        return make(bpp), bpp
    except pccodec.BudgetError as refusal:
        assert refusal.lowest_bpp > bpp
        return make(refusal.lowest_bpp), refusal.lowest_bpp


@quick
@given(clouds(), st.floats(0.05, 60), st.floats(0.1, 1))
def test_budget_and_count_hold_before_and_after_truncation(xyz, bpp, share):
    data, bpp = within_or_lowest(lambda rate: pccodec.encode(xyz, bpp=rate), bpp)
    smaller, lower = within_or_lowest(lambda rate: pccodec.truncate(data, rate), bpp * share)
    for each, rate in ((data, bpp), (smaller, lower)):
        decoded = pccodec.decode(each).xyz
        assert len(each) <= rate * len(xyz) / 8
        assert decoded.shape == xyz.shape and np.isfinite(decoded).all()


@quick
@given(clouds(), scales, st.floats(1, 10))
def test_the_error_bound_holds(xyz, scale, digits):
    decoded = pccodec.decode(pccodec.encode(xyz, max_error=scale * digits)).xyz
    assert np.linalg.norm(decoded.astype(float) - xyz, axis=1).max() <= scale * digits


@quick
@given(st.data(), st.integers(0, 40), st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i8", "u8"]), st.booleans())
def test_any_values_come_back_bit_for_bit(data, count, dtype, any_order):
    field = data.draw(arrays(data.draw(st.sampled_from(["f4", "f8", "i4", "u8", "?"])), count))
    cloud = PointCloud(data.draw(arrays(dtype, (count, 3))), {"value": field})
    arrange = sorted if any_order else list
    assert arrange(rows(pccodec.decode(pccodec.encode(cloud, any_order=any_order)))) == arrange(rows(cloud))


@settings(quick, max_examples=6)
@given(scales, st.floats(-1e5, 1e5))
def test_relative_error_is_independent_of_units_and_offset(scale, offset):
    xyz = blob(3000)
    moved = pccodec.decode(pccodec.encode((xyz + offset) * scale, bpp=1)).xyz / scale - offset
    assert 0.85 < chamfer(xyz, moved) / chamfer(xyz, pccodec.decode(pccodec.encode(xyz, bpp=1))) < 1.15
