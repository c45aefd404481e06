"""Run the declared refusals and checks on a finished pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from recspark.aggregators.base import Totals, once
from recspark.checks.base import CHECKS, REFUSALS, Check, Evidence
from recspark.checks.counts import CountAggregator
from recspark.spec.discovery import import_modules
from recspark.spec.tables import CheckRow, Tables


def all_checks() -> list[Check]:
    """Every check of this package, in the order of the table: by name, and the findings last."""
    import_modules("recspark.checks")
    import_modules("recspark.off_policy")
    return sorted(CHECKS.values(), key=lambda check: (check.is_finding, check.name))


def problems_in(totals: Totals) -> Iterator[str]:
    """Every reason to stop the run, under one objective."""
    refusals = sorted(REFUSALS, key=lambda test: (test.__module__, test.__name__))
    for evidence in evidence_of(totals):
        for test in refusals:
            yield from test(evidence)


def check_rows(totals: Totals, tables: Tables) -> Iterator[CheckRow]:
    """Each model's rows of `checks` under one objective, given its metrics and comparisons."""
    checks = all_checks()
    for evidence in evidence_of(totals):
        yield from rows_for(replace(evidence, tables=tables), checks)


def rows_for(evidence: Evidence, checks: Iterable[Check]) -> Iterator[CheckRow]:
    """The rows of those of the checks that apply to one model."""
    return filter(None, (check.row(evidence) for check in checks))


@once
def evidence_of(totals: Totals) -> list[Evidence]:
    """What the pass has shown about each model."""
    passes, inputs = totals.run.passes, totals.run.passes.data.inputs
    aggregator, sums = totals.of(CountAggregator)
    counts = {
        name: Counter({**aggregator.result(sums, name), **plan.counts})
        for name, plan in passes.plans.items()
    }
    has = {
        "truth": inputs.has_truth,
        "train": passes.data.by_user("train"),
        "requests": passes.data.has_requests,
        **{name: name in passes.data.frames for name in ("users", "candidates", "blocked")},
    }
    return [
        Evidence(
            name=name,
            spec=passes.spec,
            models=inputs.models,
            all_counts=counts,
            has={feature for feature, is_present in has.items() if is_present},
            split=inputs.split,
            objective=totals.run.objective,
            stages=passes.stages,
            _totals=totals,
        )
        for name in inputs.models
    ]
