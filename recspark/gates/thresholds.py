"""Hold a value against a gate's bar, and put the evidence in words."""

from collections.abc import Iterable, Sequence

from recspark.gates.settings import Band, Floor, OnMetric, OverNights
from recspark.metrics import parse_metrics
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    ComparisonRow,
    MetricRow,
    Outcome,
    Verdict,
    counted,
    label_of,
    worst,
)

DIGITS = 12
NAMED = 5


def outcome(
    verdict: Verdict,
    evidence: str,
    row: MetricRow | ComparisonRow | None = None,
    ends: Sequence[float | None] = (None, None, None),
    bar: float | None = None,
) -> Outcome:
    """An outcome that does not yet name its gate. `ends` are a value and its interval."""
    value, low, high = ends
    found = Outcome("", verdict, evidence, value=value, ci_low=low, ci_high=high, bar=bar)
    return found._replace(segment=row.segment, segment_value=row.segment_value) if row else found


def against(
    gate: OnMetric, users: int, ends: Iterable[float | None], bar: float, *, strict: bool = False
) -> Verdict:
    """Pass if a whole interval is on the good side of the bar, and fail if it is on the other."""
    sign = direction(gate)
    leads = [round(sign * (end - bar), DIGITS) for end in ends if end is not None]
    if users < gate.min_users or not leads:
        return "inconclusive"
    good = [lead > 0 if strict else lead >= 0 for lead in leads]
    return "pass" if all(good) else "inconclusive" if any(good) else "fail"


def direction(gate: OnMetric) -> int:
    """1 if higher is better, and -1 if lower is."""
    (metric,) = parse_metrics(gate.base_metric)
    return metric.definition.direction


def on_users(gate: OnMetric, users: int) -> str:
    """The end of a sentence."""
    few = f", fewer than min_users ({gate.min_users})" if users < gate.min_users else ""
    return f"on {counted(users, 'user')}{few}."


def without_interval(gate: OnMetric, *rows: MetricRow) -> tuple[bool, str]:
    """Whether the rows can be judged, and why they have no interval if they lack one."""
    if all(row.ci_low is not None for row in rows):
        return True, ""
    (metric,) = parse_metrics(gate.base_metric)
    if metric.definition.views == "catalogue":
        return True, " It counts what these very users were shown, and so has no interval."
    return False, " These users' values give no interval."


def rows_of(
    gate: Floor | Band | OverNights, metrics: Iterable[MetricRow]
) -> dict[tuple[str, str], MetricRow]:
    """The gate's metric, overall and in the values of its segments."""
    key, segments = (gate.model, gate.metric, gate.view), (ALL, *getattr(gate, "segments", ()))
    return {
        (row.segment, row.segment_value): row
        for row in metrics
        if (row.model, label_of(row), row.view) == key and row.segment in segments
    }


def deciding(outcomes: Sequence[Outcome], skipped: int, skip_below: int) -> Outcome:
    """The outcome of several groups: the first with the worst verdict, and the others' evidence."""
    verdict = worst(each.verdict for each in outcomes)
    found = [each for each in outcomes if each.verdict == verdict]
    texts = [
        f"{each.segment} = {each.segment_value}: " * (each.segment not in (ALL, None))
        + each.evidence
        for each in found
    ]
    if verdict in ("pass", None):
        values = sum(each.segment != ALL for each in found)
        texts = [text for text, each in zip(texts, found, strict=True) if each.segment == ALL]
        texts += [f"It holds in {counted(values, 'segment value')}."] * bool(values or not texts)
    texts[NAMED:] = [f"And {len(texts) - NAMED:,} more."] * (len(texts) > NAMED)
    texts += [f"{skipped:,} with fewer than {skip_below:,} users were skipped."] * bool(skipped)
    return (found[0] if found else outcome("inconclusive", ""))._replace(evidence=" ".join(texts))
