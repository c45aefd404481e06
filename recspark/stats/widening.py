"""Add a further error, such as that of an estimated examination curve, to a finished interval."""

import math

from recspark.stats.intervals import TAIL, Bounds, Ends


def widened(
    value: float | None, low: float | None, high: float | None, error: float, bounds: Bounds
) -> Ends:
    """The interval with an independent standard error added to each side, in quadrature."""
    from scipy.special import ndtri

    if value is None or low is None or high is None:
        return None, None
    margin = float(ndtri(1 - TAIL)) * error
    low, high = value - math.hypot(value - low, margin), value + math.hypot(high - value, margin)
    return max(low, bounds[0]), min(high, bounds[1])


def raised_p_value(
    p_value: float | None, value: float | None, low: float | None, high: float | None, error: float
) -> float | None:
    """The p-value for a true value of 0, with an independent standard error added to its own."""
    from scipy.special import ndtr, ndtri

    if p_value is None or p_value >= 1 or not (value and error) or low is None or high is None:
        return p_value
    # A p-value too small for a float no longer tells its standard error, but the interval does.
    own = value / ndtri(p_value / 2) if p_value else (high - low) / 2 / ndtri(TAIL)
    return 2 * float(ndtr(-abs(value) / math.hypot(own, error)))
