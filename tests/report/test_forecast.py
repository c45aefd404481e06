"""A lift in plain words."""

import pytest

from recspark.report.forecast import in_words


@pytest.mark.parametrize(
    ("estimate", "words"),
    [
        ((0.041, 0.022, 0.06), "about 4.1% more clicks, from 2.2% to 6.0%"),
        ((-0.041, -0.06, -0.022), "about 4.1% fewer clicks, from 2.2% to 6.0%"),
        ((0.02, -0.011, 0.05), "about 2.0% more clicks, from 1.1% fewer to 5.0% more"),
        ((0.004, 0.002, 0.006), "about 0.40% more clicks, from 0.20% to 0.60%"),
        ((0.204, 0.118, 0.291), "about 20% more clicks, from 12% to 29%"),
        ((0.04, None, None), "about 4.0% more clicks, on too few users for an interval"),
    ],
)
def test_a_lift_reads_as_a_forecast(estimate, words):
    assert in_words(*estimate, "clicks", "fewer") == words
