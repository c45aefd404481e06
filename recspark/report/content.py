"""All that a report knows of a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from recspark.spec.segments import ALL
from recspark.spec.tables import (
    CheckRow,
    ComparisonRow,
    MetricRow,
    Outcome,
    Tables,
    Verdict,
    error_sentences,
    label_of,
)


@dataclass(frozen=True)
class ReportContent:
    """A run. `trend` has the overall rows of the runs up to it, by date."""

    tables: Tables
    baselines: Sequence[str]
    conventions: Mapping[str, Any]
    run_date: date
    name: str = "Evaluation"
    verdict: Verdict | None = None
    gates: Sequence[Outcome] = ()
    trend: Mapping[date, Sequence[MetricRow]] = field(default_factory=dict)
    cautions: Sequence[str] = ()
    run_id: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    """As `runs` stores it. Its `split_used` is the truth's note, which runs of 0.1.0 lack."""
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The `source` and Delta `version` of each input of a config."""
    items: Sequence[Mapping[str, Any]] = ()
    """The rows of `Result.item_gaps`."""
    single_users: Mapping[str, int] = field(default_factory=dict)
    """For each segment, how many values were taken out because they stand for a single user."""

    @cached_property
    def models(self) -> list[str]:
        """The models' names, with the baselines last."""
        names = dict.fromkeys(row.model for row in self.tables.metrics)
        return sorted(names, key=self.baselines.__contains__)

    @cached_property
    def own_models(self) -> list[str]:
        """Those that are no baselines, unless all are."""
        return [name for name in self.models if name not in self.baselines] or self.models

    @cached_property
    def findings(self) -> list[CheckRow]:
        """The checks that need a look, errors first. A baseline's are noise beside a model's."""
        own = (row for row in self.tables.checks if row.model in self.own_models)
        rows = [row for row in own if row.severity in ("warning", "error")]
        return sorted(rows, key=lambda row: row.severity)

    @cached_property
    def errors(self) -> list[str]:
        """The sentences that lead every form, if checks are errors."""
        return error_sentences(row for row in self.findings if row.severity == "error")

    @cached_property
    def overall(self) -> dict[str, list[MetricRow]]:
        """For each metric, the models' macro values."""
        found = defaultdict(list)
        for row in self.tables.metrics:
            if (row.segment, row.view) == (ALL, "macro") and row.value is not None:
                found[label_of(row)].append(row)
        return {k: sorted(v, key=lambda r: self.models.index(r.model)) for k, v in found.items()}

    @cached_property
    def comparisons(self) -> list[ComparisonRow]:
        """The overall comparisons."""
        return [row for row in self.tables.comparisons if row.segment == ALL and row.users]
