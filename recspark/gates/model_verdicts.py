"""Each model's own verdict, for a registry that takes or leaves models one by one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from recspark.gates.base import FinishedRun
from recspark.gates.verdict import judge_run
from recspark.spec.tables import Outcome, Tables, Verdict, verdict_of


def model_verdicts(
    models: Iterable[str],
    outcomes: Sequence[Outcome],
    tables: Tables,
    fail_on: str | None,
    baselines: Collection[str],
) -> dict[str, Verdict | None]:
    """For each model, the worst of its gates' outcomes, and of its own errors or `fail_on`.

    A model that the run has added by itself, such as a baseline, is listed if a gate is on it.
    """
    verdicts = {}
    for model in dict.fromkeys([*models, *(each.model for each in outcomes if each.model)]):
        own_checks = replace(tables, checks=[row for row in tables.checks if row.model == model])
        on_checks = judge_run(FinishedRun(own_checks), (), fail_on, baselines)
        on_gates = [each for each in outcomes if each.model == model]
        verdicts[model] = verdict_of([*on_gates, *on_checks])
    return verdicts
