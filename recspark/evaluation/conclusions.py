"""Put a run's small tables together, with its findings and its funnel."""

from collections.abc import Sequence

from recspark.decisions.findings import Facts, finding_rows
from recspark.funnel.diagnosis import Diagnosis
from recspark.funnel.stages import Funnel
from recspark.spec.segments import ALL
from recspark.spec.tables import ComparisonRow, Tables
from recspark.splits.notes import split_note
from recspark.stages.evidence import gather
from recspark.stages.plan import Plan
from recspark.stages.summary import Summary
from recspark.stages.trace import trace


def conclude(
    plan: Plan, summary: Summary, comparisons: Sequence[ComparisonRow], funnel: Funnel | None
) -> Tables:
    """The tables of a run whose metrics and comparisons are known."""
    checks, window = list(summary.checks), split_note(plan.inputs.truth.frame)
    for model, counts in gather(plan).items():
        key = model, ALL
        facts = Facts(
            plan.request,
            plan.inputs.models,
            {**summary.counts[model], **counts},
            [r for r in summary.metrics if (r.model, r.segment) == key and r.view == "macro"],
            [r for r in comparisons if (r.model, r.segment) == key],
            window,
        )
        checks += finding_rows(model, facts)
    if funnel is None:
        return Tables(summary.metrics, checks, comparisons)
    found = Diagnosis(funnel, trace(plan, funnel), summary.metrics, comparisons)
    return Tables(summary.metrics, [*checks, *found.checks()], comparisons, list(found.rows()))
