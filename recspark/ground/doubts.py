"""Gather what the pass has shown about each gate's pair of models."""

from collections.abc import Iterator, Sequence

from recspark.aggregators.base import Totals
from recspark.aggregators.facts import Contest, RunFacts
from recspark.checks.base import Evidence
from recspark.checks.findings import order_looks_reversed
from recspark.checks.registry import counts_of
from recspark.checks.rivals import has_easier_task
from recspark.ground.base import GroundTest
from recspark.ground.comparisons import common_comparisons
from recspark.spec.tables import CheckRow, ComparisonRow, Doubt, Ground


def grounds_of(totals: Totals, checks: Sequence[CheckRow]) -> Iterator[Ground]:
    """The ground of each comparison that a gate judges, under one objective."""
    run, evidence = totals.run, _evidence_of(totals)
    tests = [each for each in totals.aggregators if isinstance(each, GroundTest)]
    for contest in run.contests:
        doubts = list(_reversed_rival(contest, run, checks))
        for test in tests:
            if test.contest == contest and len(totals[test]):
                doubts += test.doubts(totals[test], evidence)
        yield Ground(
            model=contest.model,
            against=contest.against,
            metric=str(contest.metric.key.for_objective(run.objective)),
            candidates=_candidates(contest, run),
            doubts=doubts,
            comparisons=common_comparisons(totals, contest),
        )


def _evidence_of(totals: Totals) -> dict[str, Evidence]:
    return {name: Evidence(name, totals, counts_of(totals)) for name in totals.run.models}


def _reversed_rival(contest: Contest, run: RunFacts, checks: Sequence[CheckRow]) -> Iterator[Doubt]:
    """A rival whose best items come last had no chance."""
    if contest.metric.definition.reads_top or contest.metric in run.spec.probabilities:
        return
    for row in checks:
        if (row.model, row.check) == (contest.against, order_looks_reversed.__name__) and row.total:
            yield Doubt(f"But {contest.against} had no chance. {row.message}", contest.model)


def _candidates(contest: Contest, run: RunFacts) -> int:
    """The models that could stand in the place of the gate's.

    They are the user's own models, or for a baseline also its other settings. A model that a gate
    names as the one to beat is no candidate, and neither is an early stage of a funnel.
    """
    models = run.models
    kind = models[contest.model].kind
    names = {name for name, model in models.items() if not model.is_baseline or model.kind == kind}
    names -= {each.against for each in run.contests} | set(run.stages[:-1])
    return len(names | {contest.model})


def without_unfair_baselines(rows: Sequence[ComparisonRow], totals: Totals) -> list[ComparisonRow]:
    """Leave out a model's differences to the added baselines if it was given its items to order.

    Those baselines rank the whole catalogue, so even random scores on a log would beat them.
    """
    run, evidence = totals.run, _evidence_of(totals).values()
    unfair = {
        (own.name, name) for own in evidence for name in run.added if has_easier_task(own, name)
    }
    unfair -= {contest.pair for contest in run.contests}
    return [row for row in rows if (row.model, row.against) not in unfair]
