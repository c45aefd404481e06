"""A run's small tables over all its objectives."""

from collections.abc import Sequence

from recspark.aggregators.comparisons import Pair, adjusted
from recspark.api.problems import problems_of
from recspark.api.summary import Summary
from recspark.checks.definitions import SAME_FOR_ALL_OBJECTIVES
from recspark.checks.refusals import refuse
from recspark.checks.spelling import spelling_problems
from recspark.models.passes import Passes, Totals
from recspark.rankers.evaluated import ForObjective
from recspark.spec.keys import with_objective
from recspark.spec.tables import CheckRow, Tables
from recspark.stats.differences import Method


class Objectives:
    """A `Summary` for each objective, all from one pass. A run without any has one, unnamed."""

    def __init__(self, run: Passes, pairs: Sequence[Pair], method: Method) -> None:
        self.run = run
        self.summaries = {
            name: Summary(run, run.comparisons(pairs, method), number)
            for number, name in enumerate(run.objectives)
        }
        self.accumulators = [
            ForObjective(accumulator, number)
            for number, summary in enumerate(self.summaries.values())
            for accumulator in summary.accumulators
        ]

    def tables(self, totals: Totals) -> Tables:
        """With each objective in the names of its metrics and checks, unless an input is bad."""
        own = {wrapped.accumulator: totals[wrapped] for wrapped in self.accumulators}
        problems = list(spelling_problems(self.run.data))
        for summary in self.summaries.values():
            problems += problems_of(summary.audit, own)
        refuse(problems)
        each = {name: summary.tables(own) for name, summary in self.summaries.items()}
        metrics, compared, reliability = [], [], []
        checks: dict[tuple[str, str], CheckRow] = {}
        for name, tables in each.items():
            metrics += [r._replace(metric=with_objective(r.metric, name)) for r in tables.metrics]
            compared += [
                r._replace(metric=with_objective(r.metric, name)) for r in tables.comparisons
            ]
            reliability += [row._replace(objective=name) for row in tables.reliability]
            for row in tables.checks:
                shared = row.check in SAME_FOR_ALL_OBJECTIVES
                check = row.check if shared else with_objective(row.check, name)
                checks.setdefault((row.model, check), row._replace(check=check))
        return Tables(metrics, list(checks.values()), adjusted(compared), reliability=reliability)
