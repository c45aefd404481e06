"""When a metric's value is right, and yet no gate may rest on it. See docs/decisions.md."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from recspark.gates.settings import NoSegmentWorse, OnMetric, Paired
from recspark.metrics import parse_metrics
from recspark.metrics.registry import Definition
from recspark.spec.tables import CheckRow

TOLERATED_SHARE = 0.01
"""Of two models' catalogues or truths, the part that may differ in a fair comparison."""

_UNTRUSTED_METRICS = {
    "dm": "The interval of dm leaves out its main error, that of the predicted rewards. Put the "
    "gate on dr, which corrects them by the log.",
}


class _Doubt(NamedTuple):
    """A check that makes some gates inconclusive, when it fires for one of their models."""

    check: str
    fires: Callable[[CheckRow], bool]
    concerns: Callable[[OnMetric, Definition], bool]


def _warns(row: CheckRow) -> bool:
    return row.severity == "warning"


def _is_large(row: CheckRow) -> bool:
    return (row.share or 0) > TOLERATED_SHARE


def _off_policy(gate: OnMetric, metric: Definition) -> bool:
    return metric.needs == "log"


def _off_policy_by_segment(gate: OnMetric, metric: Definition) -> bool:
    by_segment = isinstance(gate, NoSegmentWorse) or bool(getattr(gate, "segments", ()))
    return by_segment and _off_policy(gate, metric)


def _paired(gate: OnMetric, metric: Definition) -> bool:
    return isinstance(gate, Paired)


def _paired_over_catalogue(gate: OnMetric, metric: Definition) -> bool:
    return _paired(gate, metric) and metric.needs == "candidates"


_DOUBTS = (
    _Doubt("low_effective_sample", _warns, _off_policy),
    _Doubt("low_effective_segments", _warns, _off_policy_by_segment),
    _Doubt("unsupported_mass", _warns, _off_policy),
    _Doubt("mean_weight", _warns, _off_policy),
    _Doubt("catalogues_differ", _is_large, _paired_over_catalogue),
    _Doubt("truths_differ", _is_large, _paired),
)


def why_untrusted(gate: OnMetric, checks: Iterable[CheckRow]) -> str | None:
    """The evidence that makes a gate inconclusive whatever its value, if there is any."""
    (metric,) = parse_metrics(gate.base_metric)
    if reason := _UNTRUSTED_METRICS.get(metric.name):
        return reason
    doubts = {doubt.check: doubt for doubt in _DOUBTS if doubt.concerns(gate, metric.definition)}
    for row in checks:
        name, _, objective = row.check.partition("[objective=")
        is_relevant = row.model in gate.models and (
            not objective or f"[objective={objective}" in gate.metric
        )
        if is_relevant and name in doubts and doubts[name].fires(row):
            share = "" if row.share is None else f" at {row.share:.1%}"
            return f"{row.model} has {name}{share}. {row.message}"
    return None
