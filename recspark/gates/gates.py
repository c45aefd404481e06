"""Judge a run by its config's gates. See docs/decisions.md."""

from collections.abc import Collection, Sequence
from datetime import date

from recspark.checks.findings import SEGMENT_LOSS
from recspark.gates import history_gates, thresholds
from recspark.gates import settings as gates
from recspark.gates.history_gates import Earlier
from recspark.gates.thresholds import outcome
from recspark.gates.trust import why_untrusted
from recspark.monitoring.references import how_to_accept
from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CheckRow,
    ComparisonRow,
    MetricRow,
    Outcome,
    Tables,
    Verdict,
    label_of,
    model_errors,
    some_of,
    with_interval,
    worst,
)


def judge(
    gate: gates.Gate, tables: Tables, earlier: Sequence[Earlier] = (), day: date | None = None
) -> Outcome:
    """One gate's outcome. `earlier` has the latest run first, and `day` is this run's date."""
    errors = [r for r in tables.checks if r.severity == "error" and r.model in gate.models]
    found = _by_kind(gate, tables, earlier, day)
    # A count that is over its limit fails all the same, since no error makes it wrong.
    if errors and (isinstance(gate, gates.OnMetric) or found.verdict != "fail"):
        evidence = f"{errors[0].model}: {errors[0].message}"
        found = outcome("inconclusive", evidence)._replace(metric=found.metric)
    unsure = found.verdict == "inconclusive"
    excused = found.only_warns or (unsure and gate.if_inconclusive == "warn" and not errors)
    if unsure and gate.if_inconclusive == "fail" and not excused:
        evidence = f"{found.evidence} This is inconclusive, which is set to fail."
        found = found._replace(verdict="fail", evidence=evidence)
    return found._replace(
        gate=str(gate),
        only_warns=found.verdict != "pass" and (gate.warn_only or excused),
        kind=gate.kind,
        model=gate.model,
        against=getattr(gate, "against", None),
        metric=getattr(gate, "metric", found.metric),
    )


def _by_kind(
    gate: gates.Gate, tables: Tables, earlier: Sequence[Earlier], day: date | None
) -> Outcome:
    if isinstance(gate, gates.CheckLimit):
        return _check_limit(gate, tables)
    if isinstance(gate, gates.NothingLost):
        return _with_way_on(history_gates.nothing_lost(gate, tables), day)
    if reason := why_untrusted(gate, tables.checks):
        return outcome("inconclusive", reason)
    if isinstance(gate, gates.Floor):
        return _floor(gate, tables)
    if isinstance(gate, gates.Band):
        return _band(gate, tables)
    if isinstance(gate, gates.NoDrop):
        return _with_way_on(history_gates.no_drop(gate, tables, earlier), day)
    if isinstance(gate, gates.UsualRange):
        return _with_way_on(history_gates.usual_range(gate, tables, earlier), day)
    key = gate.model, gate.against, gate.metric
    rows = [row for row in tables.comparisons if (row.model, row.against, label_of(row)) == key]
    if isinstance(gate, gates.NoSegmentWorse):
        return _no_segment_worse(gate, rows)
    return _paired(gate, next((row for row in rows if row.segment == ALL), None), gate.by)


def _with_way_on(found: Outcome, day: date | None) -> Outcome:
    """A gate that an earlier run holds back says, once, how to accept this one."""
    if found.verdict == "pass" or not found.compared:
        return found
    advice = how_to_accept(day)
    return found._replace(evidence=found.evidence.replace(advice, "") + advice)


def judge_errors(tables: Tables, baselines: Collection[str]) -> Outcome | None:
    """The outcome that keeps a run with an error from passing, whatever gates it has."""
    if not (rows := model_errors(tables.checks, baselines)):
        return None
    named = some_of([f"{row.check} for {row.model}" for row in rows])
    return Outcome(
        "No check is an error", "inconclusive", f"{named}.", kind="errors", value=len(rows), bar=0
    )


def judge_checks(fail_on: str, tables: Tables, baselines: Collection[str]) -> Outcome:
    """The outcome of `fail_on`, which is `error` or `warning`. A baseline's warnings are noise."""
    rows = [
        row
        for row in tables.checks
        if row.severity == "error" or (row.severity == fail_on and row.model not in baselines)
        if not row.check.startswith(SEGMENT_LOSS)
    ]
    gate = "No check is an error" + " or a warning" * (fail_on == "warning")
    named = some_of([f"{row.check} for {row.model}" for row in rows]) or "None is"
    verdict: Verdict = "fail" if rows else "pass"
    return Outcome(gate, verdict, f"{named}.", kind="fail_on", value=len(rows), bar=0)


def _floor(gate: gates.Floor, tables: Tables) -> Outcome:
    row = thresholds.rows_of(gate, tables.metrics).get((ALL, ALL))
    if row is None or row.value is None:
        return outcome("inconclusive", "The run has no such value.", bar=gate.value)
    ends = row.value, row.ci_low, row.ci_high
    known, why = thresholds.without_interval(gate, row)
    verdict = thresholds.against(gate, row.users, ends if known else (), gate.value)
    evidence = f"It is {with_interval(*ends)}, {thresholds.on_users(gate, row.users)}{why}"
    return outcome(verdict, evidence, row, ends, gate.value)


def _band(gate: gates.Band, tables: Tables) -> Outcome:
    rows = list(thresholds.rows_of(gate, tables.metrics).values())
    found = [_in_band(gate, r) for r in rows if r.segment == ALL or r.users >= gate.skip_below]
    found = found or [outcome("inconclusive", "The run has no such value.")]
    decided = thresholds.deciding(found, max(len(rows) - len(found), 0), gate.skip_below)
    return decided._replace(bar=gate.low, bar_high=gate.high)


def _in_band(gate: gates.Band, row: MetricRow) -> Outcome:
    known, why = thresholds.without_interval(gate, row)
    shown = row.value, row.ci_low, row.ci_high
    ends = [round(end, thresholds.DIGITS) for end in shown if end is not None]
    verdict: Verdict = "inconclusive"
    if known and ends and row.users >= gate.min_users:
        inside = gate.low <= min(ends) and max(ends) <= gate.high
        outside = max(ends) < gate.low or min(ends) > gate.high
        verdict = "pass" if inside else "fail" if outside else verdict
    evidence = f"It is {with_interval(*shown)}, {thresholds.on_users(gate, row.users)}{why}"
    return outcome(verdict, evidence, row, shown)


def _paired(gate: gates.Paired, row: ComparisonRow | None, lead: float) -> Outcome:
    bar = thresholds.direction(gate) * lead + 0.0
    if row is None:
        return outcome("inconclusive", "The two models have no user in common.", bar=bar)
    name, ends = "difference", (row.difference, row.ci_low, row.ci_high)
    if gate.relative:
        name, ends = "lift", (row.lift, row.lift_low, row.lift_high)
    # Two equal models differ by exactly 0, which beats nothing and is worse by nothing.
    verdict = thresholds.against(
        gate, row.users, ends[1:], bar, strict=isinstance(gate, gates.Beats)
    )
    evidence = f"The {name} is {with_interval(*ends)}, {thresholds.on_users(gate, row.users)}"
    return outcome(verdict, evidence, row, ends, bar)


def _no_segment_worse(gate: gates.NoSegmentWorse, rows: Sequence[ComparisonRow]) -> Outcome:
    rows = [row for row in rows if row.segment in (gate.segments or {row.segment} - {ALL})]
    found = [_paired(gate, row, -gate.margin) for row in rows if row.users >= gate.skip_below]
    found.sort(key=lambda each: thresholds.direction(gate) * (each.value or 0))
    return thresholds.deciding(found, len(rows) - len(found), gate.skip_below)


def _check_limit(gate: gates.CheckLimit, tables: Tables) -> Outcome:
    own = [row for row in tables.checks if row.model == gate.model]
    own = [row for row in own if gate.check in (row.check, row.name)]
    found = [_within_limit(gate, row)._replace(metric=row.check) for row in own]
    verdict = worst(each.verdict for each in found)
    absent = outcome("inconclusive", "This run has no such check.")
    if gates.reads_earlier_runs(gate):
        absent = history_gates.NO_HISTORY
    absent = absent._replace(metric=gate.check)
    return next((each for each in found if each.verdict == verdict), absent)


def _within_limit(gate: gates.CheckLimit, row: CheckRow) -> Outcome:
    if gate.max_share is not None and row.share is None and row.total:
        return outcome("inconclusive", "This check has no share. Give max_count.")
    given = (row.total, gate.max_count), (row.share or 0, gate.max_share)
    limits = [(value, limit) for value, limit in given if limit is not None]
    value, limit = max(limits, key=lambda pair: pair[0] > pair[1])
    share = "" if row.share is None else f", a share of {row.share:.4g}"
    evidence = f"The count is {row.total:,}{share}."
    return outcome("fail" if value > limit else "pass", evidence, None, (value, None, None), limit)
