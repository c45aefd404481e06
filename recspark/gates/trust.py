"""When a metric's value is right, and yet no gate may rest on it. See docs/decisions.md."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from recspark.metrics.registry import Definition
from recspark.off_policy.position_checks import OF_SEGMENTS, unsupported_in
from recspark.spec.digits import Rounded
from recspark.spec.keys import MetricKey
from recspark.spec.tables import CheckRow

TOLERATED_SHARE = 0.01
"""Of two models' catalogues or truths, the part that may differ in a fair comparison."""

_ON_WEIGHTS = ("low_effective_sample", "unsupported_mass", "mean_weight")


def why_untrusted(
    key: MetricKey,
    metric: Definition,
    models: Collection[str],
    checks: Iterable[CheckRow],
    *,
    by_segment: bool,
) -> str | None:
    """The evidence that makes a gate on those models inconclusive whatever its value, if any."""
    if key.name == "dm":
        return (
            "The interval of dm leaves out its main error, that of the predicted rewards. Put the "
            "gate on dr, which corrects them by the log."
        )
    for row in checks:
        if row.model not in models or row.objective not in (None, key.objective):
            continue
        has_odd_weights = metric.needs == "log" and _warns_of_weights(row, by_segment=by_segment)
        breaks_click_model = metric.needs == "positions" and _warns_of_clicks(row)
        if (
            has_odd_weights
            or breaks_click_model
            or (len(models) > 1 and _makes_pair_unfair(row, metric))
        ):
            return as_evidence(row)
    return None


def too_low_estimates(
    key: MetricKey, models: Collection[str], checks: Sequence[CheckRow], *, by_segment: bool
) -> Iterator[CheckRow]:
    """The warnings that a model's `pbm` leaves out much of what it would show."""
    if key.name != "pbm":
        return
    for model in models:
        own = {row.name: row for row in checks if row.model == model}
        rows = unsupported_in(own), own.get(OF_SEGMENTS) if by_segment else None
        yield from (row for row in rows if row and row.severity == "warning")


def as_evidence(row: CheckRow) -> str:
    """A check's row as a gate's evidence."""
    share = "" if row.share is None else f" at {Rounded(row.share, percent=True)}"
    return f"{row.model} has {row.name}{share}. {row.message}"


def _warns_of_weights(row: CheckRow, *, by_segment: bool) -> bool:
    is_on_segments = by_segment and row.name == "low_effective_segments"
    return row.severity == "warning" and (row.name in _ON_WEIGHTS or is_on_segments)


def _warns_of_clicks(row: CheckRow) -> bool:
    return row.severity == "warning" and row.name == "stops_at_first_click"


def _makes_pair_unfair(row: CheckRow, metric: Definition) -> bool:
    is_on_catalogue = row.name == "catalogues_differ" and metric.needs == "candidates"
    return (row.name == "truths_differ" or is_on_catalogue) and (row.share or 0) > TOLERATED_SHARE
