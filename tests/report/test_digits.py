"""A number has the digits that its interval supports."""

import numpy as np
import pytest

from recspark.gates.thresholds import rounding_note
from recspark.spec.digits import Rounded


@pytest.mark.parametrize(
    ("shown", "text", "interval"),
    [
        (Rounded(0.20784, 0.19712, 0.21856), "0.208", "0.197 to 0.219"),
        (Rounded(0.20784, 0.20771, 0.20797), "0.2078", "0.2077 to 0.2080"),
        (Rounded(0.025607, 0.025585, 0.025629), "0.0256", "0.0256 to 0.0256"),
        (Rounded(0.000123, 0.000112, 0.000134), "0.00012", "0.00011 to 0.00013"),
        (Rounded(0.74, 0.6431, 0.8169), "0.74", "0.64 to 0.82"),
        (Rounded(1234.56, 1100.1, 1369.0), "1,235", "1,100 to 1,369"),
        (Rounded(-0.08879, -0.1079, -0.0697, signed=True), "-0.089", "-0.108 to -0.070"),
        (Rounded(-5.339e-05, -0.0081, 0.008, signed=True), "0.000", "-0.008 to +0.008"),
        (Rounded(0.0553, 0.032, 0.0771, signed=True, percent=True), "+5.5%", "+3.2% to +7.7%"),
        (Rounded(0.0102, 0.0002, 0.0202), "0.0102", "0.0002 to 0.0202"),
        (Rounded(-3.29e-18, -4e-17, 3e-17, signed=True), "0", ""),
        (Rounded(0.16), "0.1600", ""),
        (Rounded(5.339e-05), "0.000053", ""),
        (Rounded(123456.789), "123,457", ""),
        (Rounded(0.0003, percent=True), "0.030%", ""),
        (Rounded(None), "n/a", ""),
    ],
)
def test_digits_follow_the_width_of_the_interval(shown, text, interval):
    assert (shown.text, shown.interval) == (text, interval)


def test_a_gate_says_when_rounding_hides_the_side_of_its_threshold():
    shown = Rounded(*np.array([0.35, 0.2996, 0.41]))
    assert rounding_note(shown, 0.3) == " Before rounding, 0.30 is just below the threshold."
    assert rounding_note(shown, 0.29) == rounding_note(Rounded(0.35, 0.3, 0.41), 0.3) == ""
