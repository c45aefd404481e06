"""A lift in plain words."""

import pytest

from recspark.report.forecast import in_words


@pytest.mark.parametrize(
    ("estimate", "words"),
    [
        ((0.041, 0.022, 0.06), "about 4% more clicks, from 2% to 6%"),
        ((-0.041, -0.06, -0.022), "about 4% fewer clicks, from 2% to 6%"),
        ((0.02, -0.011, 0.05), "about 2% more clicks, from 1% fewer to 5% more"),
        ((0.004, 0.002, 0.006), "about 0.4% more clicks, from 0.2% to 0.6%"),
        ((0.04, 0.038, 0.042), "about 4.0% more clicks, from 3.8% to 4.2%"),
        ((0.04, None, None), "about 4% more clicks, on too few users for an interval"),
    ],
)
def test_a_lift_reads_as_a_forecast(estimate, words):
    assert in_words(*estimate, "clicks", "fewer") == words
