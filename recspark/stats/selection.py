"""Allow for choosing the best of several candidates, of which one may look good by luck."""

from recspark.stats.intervals import TAIL, Ends, t_quantile


def as_one_of_several(
    value: float | None, low: float | None, high: float | None, *, users: int, candidates: int
) -> Ends:
    """Stretch a 95% interval, so that those of all candidates hold together (Bonferroni)."""
    from scipy.special import stdtrit

    if value is None or low is None or high is None:
        return None, None
    if candidates == 1:
        return low, high
    stretch = float(stdtrit(users - 1, 1 - TAIL / candidates)) / t_quantile(users)
    return value - stretch * (value - low), value + stretch * (high - value)
