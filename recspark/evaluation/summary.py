"""What a run asks of its pass, and the small tables that it makes of the answers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial

from recspark.checks.counts import Counts
from recspark.checks.definitions import check_rows
from recspark.checks.faults import Faults, refuse_bad_truth
from recspark.checks.leaks import made_late, split_counts
from recspark.checks.overlap import Overlap, Overlaps
from recspark.core.groups import OVERALL, Group
from recspark.core.ragged import Array
from recspark.core.sums import Accumulator, Sums
from recspark.decisions.comparisons import Comparisons
from recspark.decisions.findings import Facts, finding_rows
from recspark.evaluation.run import Run
from recspark.rankers.measured import Measured
from recspark.spec.errors import InputError
from recspark.spec.segments import ALL, value_order
from recspark.spec.tables import CheckRow, ComparisonRow, MetricRow, Tables
from recspark.splits.notes import split_note
from recspark.stats.estimates import Estimate
from recspark.totals.binned import refined
from recspark.totals.coverage import Exposure, Spread
from recspark.totals.means import Estimates, GroupSizes, Means
from recspark.totals.pooled import Curve, Curves, Ranks, RankSums, pooled_auc

Totals = Mapping[Accumulator[Measured], Sums]


class Summary:
    """The accumulators of `metrics`, `checks` and `comparisons`."""

    def __init__(self, run: Run, comparisons: Comparisons | None) -> None:
        self.run, self.request, self.inputs = run, run.request, run.data.inputs
        self.models, self.note = self.inputs.models, split_note(self.inputs.truth.frame)
        # A split keeps its parts apart, and under `seen: exclude` the removed items tell.
        kept = bool(self.inputs.train) and self.request.conventions.seen == "keep"
        self.counts = Counts(pairs_in_train=kept and not self.note)
        lists = [name for name, model in self.models.items() if model.lists]
        self.sizes, self.overlaps = GroupSizes(run.segments), Overlaps(list(self.models), lists)
        self.means, self.faults, self.comparisons = Means(self.request), Faults(), comparisons
        self.curves, self.ranks = Curves(), RankSums()
        self.exposure = Exposure(sorted({metric.k or 0 for metric in self.request.catalogue}))

    @property
    def accumulators(self) -> Iterator[Accumulator[Measured]]:
        """Those that the run needs."""
        yield from (self.sizes, self.counts, self.faults, self.overlaps, self.means)
        yield from (self.curves, self.ranks) if self.request.pooled else ()
        yield from (self.exposure,) if self.request.catalogue else ()
        yield from self.comparisons.accumulators if self.comparisons else ()

    def tables(self, totals: Totals) -> Tables:
        """The tables, unless the input is bad."""
        counts = {name: self.counts.result(totals[self.counts], name) for name in self.models}
        refuse_bad_truth(self.inputs.truth, next(iter(counts.values())))
        for name, model in self.models.items():
            if model.lists and not counts[name]["list_rows"]:
                raise InputError(f"{model.lists.label} has no recommendations.")
            self.faults.refuse(totals[self.faults], name, model.label_as(name))

        sizes = {(name, OVERALL, ALL): 0 for name in self.models}
        sizes |= self.sizes.result(totals[self.sizes])
        place = {name: number for number, name in enumerate(self.models)}
        groups = sorted(sizes, key=lambda g: (place[g[0]], g[1], *value_order(g[2])))
        inputs, offered = self.overlaps.result(totals[self.overlaps])
        values = self.means.result(totals[self.means], groups)
        if self.request.pooled:
            values |= self._pooled(totals, sizes)
        if self.request.catalogue:
            values |= self._spreads(totals, sizes, inputs["catalogue"].size, counts)
        metrics = [
            MetricRow(
                *(group[0], self.run.segments.name(group[1]), group[2]),
                *(metric.definition.name, metric.k, view),
                *astuple(values[group, metric, view]),
            )
            for group in groups
            for metric in self.request.metrics
            for view in ("macro", "micro")
            if (group, metric, view) in values
        ]
        compared: list[ComparisonRow] = []
        if self.comparisons:
            own = [totals[accumulator] for accumulator in self.comparisons.accumulators]
            compared = self.comparisons.result(own, self.run.segments)

        of_split = split_counts(self.inputs.truth, self.inputs.train)
        checks: list[CheckRow] = []
        findings: list[CheckRow] = []
        for name, model in self.models.items():
            found = {**counts[name], **of_split, **self.run.plans[name].counts}
            found |= self._id_checks(name, found, inputs, offered[name])
            checks += check_rows(name, found, self._features(name))
            if not model.is_baseline:
                found |= self._evidence(name, inputs, offered[name])
                findings += self._findings(name, found, metrics, compared)
        return Tables(metrics, checks + findings, compared)

    def _pooled(self, totals: Totals, sizes: Mapping[Group, int]) -> Estimates:
        curves, ranks = (
            self.curves.result(totals[self.curves]),
            self.ranks.result(totals[self.ranks]),
        )
        for name, plan in self.run.plans.items():
            if plan.with_edges:
                own = {group: sums for group, sums in ranks.items() if group[0] == name}
                curves |= dict(refined(curves, own, partial(self._binning_pass, name)))
        values = {}
        for group, size in sizes.items():
            sums = ranks.get(group, Ranks())
            for metric in self.request.pooled:
                unscored = metric.definition.needs == "candidates"
                value, bound = pooled_auc(curves.get(group, Curve()), sums, unscored=unscored)
                users = size if unscored else int(sums.users_with_scores)
                values[group, metric, "micro"] = Estimate(value, users, error_bound=bound)
        return values

    def _binning_pass(self, model: str, edges: Array | None, wanted: Accumulator[Measured]) -> Sums:
        with_edges = self.run.plans[model].with_edges
        assert with_edges is not None
        return self.run.pass_of({model: with_edges(edges)}).totals([wanted])[0]

    def _spreads(
        self, totals: Totals, sizes: Mapping[Group, int], size: int, counts: dict[str, Counter[str]]
    ) -> Estimates:
        """Also adds each model's counts of top items to `counts`."""
        spreads, values = self.exposure.result(totals[self.exposure], size), {}
        for group, users in sizes.items():
            for metric in self.request.catalogue:
                spread = spreads.get((group, metric.k or 0), Spread())
                found = spread._asdict() | {"coverage": spread.covered / size}
                value = Estimate(found[metric.definition.name], users)
                has_value = self.models[group[0]].names_items
                values[group, metric, "macro"] = value if has_value else Estimate(None, 0)
        for name in self.models:
            covered, outside, *_ = spreads.get(
                ((name, OVERALL, ALL), self.exposure.cuts[-1]), Spread()
            )
            counts[name].update(items_outside_catalogue=outside, top_items=outside + covered)
        return values

    def _features(self, model: str) -> set[str]:
        """What decides which checks apply."""
        request, frames = self.request, self.run.data.frames
        has = {
            "restricted": "candidates" in frames or "blocked" in frames,
            "factors": self.models[model].own_items is not None,
            "pool": request.needs_pool,
            "pointwise": request.pointwise,
            "coverage": request.catalogue,
            "cuts": request.cuts,
        }
        return {name for name, present in has.items() if present} | set(frames)

    def _id_checks(
        self, model: str, counts: Mapping[str, int], inputs: Mapping[str, Overlap], own: Overlap
    ) -> dict[str, int]:
        """1 for each input that shares no id with the others."""
        seen = counts["seen_items_removed"] or counts["truth_seen_removed"]
        shares_items = inputs["truth"].in_train or own.in_train
        found = {
            "no_user_overlap": not counts["users_in_both"],
            "no_item_overlap": not (counts["hits"] or own.in_truth),
            "no_train_overlap": not (seen or (counts["users_in_train"] and shares_items)),
        }
        if "restricted" in self._features(model):
            barred = counts["relevant_outside_candidates"]
            found["no_candidate_overlap"] = barred == counts["truth_relevant"]
        counted = {name: int(fires) for name, fires in found.items()}
        if catalogue := self.run.sources.catalogue:
            counted["no_catalogue_overlap"] = int(not inputs["truth"].in_catalogue)
            if len(catalogue) > 1 and self.models[model].own_items is not None:
                counted["catalogue_from_other_models"] = inputs["catalogue"].size - own.in_catalogue
        return counted

    def _evidence(self, name: str, inputs: Mapping[str, Overlap], own: Overlap) -> dict[str, int]:
        """What the findings need beyond the checks."""
        model, train = self.models[name], inputs["train"].size
        found = {"catalogue": train if model.own_items is None else own.size}
        if "items" in self.run.data.frames:
            found["catalogue"] = inputs["items"].size
        if train and self.note.get("kind", "temporal") == "temporal":
            found |= {"new_items": own.new, "items": own.size}
        return found | (made_late(model.lists, self.note) if model.lists else {})

    def _findings(
        self,
        model: str,
        counts: Mapping[str, int],
        metrics: Sequence[MetricRow],
        comparisons: Sequence[ComparisonRow],
    ) -> Iterator[CheckRow]:
        key = model, ALL
        facts = Facts(
            self.request,
            self.models,
            counts,
            [row for row in metrics if (row.model, row.segment) == key and row.view == "macro"],
            [row for row in comparisons if (row.model, row.segment) == key],
            self.note,
            has_train=bool(self.inputs.train),
        )
        return finding_rows(model, facts)
