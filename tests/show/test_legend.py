import numpy as np
import pytest

from pccodec.show.legend import Legend


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([849_100.0, 849_500.2], ["849,100", "849,300", "849,500"]),
        ([7_027_198.37, 7_027_198.57], ["7,027,198.37", "7,027,198.47", "7,027,198.57"]),
        ([0, 0.0002], ["0", "0.0001", "0.0002"]),
        ([0, 3e-14], ["0", "1.5e-14", "3e-14"]),
        ([False, True], ["0", "0.5", "1"]),
        ([1.7e9, 1.7e9 + 0.1], ["1,700,000,000", "1,700,000,000.1"]),
        ([7, 7, np.nan, np.inf], ["7"]),
    ],
)
def test_ticks_are_plain_numbers_that_differ(values, ticks):
    assert Legend.of_values("field", np.array(values)).ticks() == ticks


def test_a_legend_says_when_it_is_clipped_and_what_lies_beyond():
    errors = np.append(np.full(999, 0.0002), 0.5)
    assert Legend.of_errors(errors, "m")[1:] == (
        0,
        0.0002,
        "Worst: 0.5. Clipped at the 99th percentile: pink is above it.",
    )
    assert Legend.of_errors(errors[:-1], "m").remark == "Worst: 0.0002."
    assert Legend.of_errors(0 * errors, "m").remark == "Every distance is 0."
    heights = np.append(-900, np.linspace(1, 2, 50))
    assert "Clipped" in Legend.of_values("z", heights).remark
    assert "-900 to 2" in Legend.of_values("z", heights).remark
    assert not Legend.of_values("z", heights[1:]).remark


@pytest.mark.parametrize("outliers", [[], [1e9], [-1e300, 1e300], 1e4 + np.arange(15), [-9999] * 700])
def test_outliers_leave_a_scale_as_it_was(outliers):
    assert Legend.of_values("field", np.append(np.linspace(1, 2, 1000), outliers))[1:3] == (1, 2)
