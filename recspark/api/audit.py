"""What a run asks of its pass for `checks`, and the rows that it makes of the answers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from recspark.checks.counts import Counts
from recspark.checks.definitions import FOR_POLICIES, MESSAGES, WITHOUT_TRUTH, check_rows
from recspark.checks.duplicates import RepeatingUser, told_apart
from recspark.checks.faults import Faults
from recspark.checks.findings import SEGMENT_LOSS, Facts, finding_rows
from recspark.checks.id_formats import IdColumns, suspect_ids
from recspark.checks.labels import UnnamedLabels
from recspark.checks.leaks import made_late, split_counts
from recspark.checks.matching import Matching
from recspark.checks.overlap import Overlap, Overlaps, catalogue_name
from recspark.checks.padding import ListEnds
from recspark.checks.ranks import rank_messages
from recspark.checks.rivals import has_only_relevant_items, is_log
from recspark.io.normalize import is_unordered
from recspark.io.shapes import unused_numbers
from recspark.io.sources import Source
from recspark.models.passes import Passes, Totals
from recspark.rankers.context import model_input
from recspark.spec.segments import ALL
from recspark.spec.tables import CheckRow, ComparisonRow, MetricRow
from recspark.splits.notes import split_note, times_read
from recspark.stats.intervals import ENOUGH_USERS

_PADDED = (
    "Lists with the id {item!r} at an end, which neither the truth nor a catalogue has. It counts "
    "as a recommendation. If it is padding, set conventions.padding to {item!r}."
)
_OF_ORDER = ("ties_across_k", "rank_orders_nothing", "rank_contradicts_score")
_UNUSED = (
    "The array {column!r} does not order the lists: their items are taken as they stand, best "
    "first. To order by it, name it with columns.score or columns.rank. If the items are in "
    "order, set columns.score to null."
)
_LEAKED = (
    "Training events from the start of the test window on. The models have seen the future that "
    "they are judged on. Train them on the split's training part, and pass that as train."
)


class Audit:
    """The accumulators of `checks`. Ids that cannot be evaluated are refused before any pass."""

    def __init__(self, run: Passes, objective: int) -> None:
        self.number, self.objective = objective, run.objectives[objective]
        self.run, self.data, self.inputs = run, run.data, run.data.inputs
        self.models, self.note = self.inputs.models, split_note(self.inputs.truth.frame)
        self.lists = {name: model.lists for name, model in self.models.items() if model.lists}
        self.columns = {
            name: self.models[name].normalized_tables()[0].columns for name in self.lists
        }
        # A split keeps its parts apart, and under `seen: exclude` the removed items tell.
        kept = self.data.by_user("train") and run.spec.conventions.seen == "keep"
        self.counts = Counts(
            pairs_in_train=kept and not self.note,
            by_rank=[name for name, columns in self.columns.items() if "rank" in columns],
            own=[
                name
                for name, model in self.models.items()
                if not (model.is_baseline or model.is_policy)
            ],
            by_objective=self.objective is not None,
        )
        self.labels = UnnamedLabels([field.name for field in self.data.flags])
        self._telling: dict[str, list[str]] = {}
        self.faults, self.overlaps = Faults(), self._overlaps()
        self.ends, self.repeating = ListEnds([] if objective else list(self.lists)), RepeatingUser()
        self.accumulators = [self.counts, self.faults, self.overlaps, self.ends, self.repeating]
        self.accumulators.append(self.labels)
        given = [IdColumns(self.data.source(n), rows) for n, rows in self.data.given.items()]
        for model in self.models.values():
            given += map(IdColumns, model.sources, model.normalized_tables())
        self.suspects = suspect_ids(given)

    def _overlaps(self) -> Overlaps:
        sets = ["truth", "train", "blocked", "candidates", "items"]
        shuffle_inputs = [name for name in sets if self.data.by_user(name)]
        tables: dict[str, Sequence[str]] = {
            name: [name] for name in sets if name in self.data.frames and name not in shuffle_inputs
        }
        for name in self.models if self.data.needs_catalogue else ():
            catalogue = self.run.sources_of(name).catalogue
            tables[catalogue_name(catalogue)] = catalogue
        shuffle_inputs += [*["seen"] * self.inputs.validation_seen, *map(model_input, self.lists)]
        return Overlaps(
            shuffle_inputs, tables, [name for name in self.models if name not in self.lists]
        )

    def model_counts(self, totals: Totals) -> dict[str, Counter[str]]:
        """Each model's counts."""
        return {name: self.counts.result(totals[self.counts], name) for name in self.models}

    def telling_columns(self, totals: Totals, model: str) -> list[str]:
        """The columns that tell a model's repeated rows apart. Finding them takes a query."""
        if model not in self._telling:
            found = self.repeating.telling_columns(totals[self.repeating], model, self.lists[model])
            self._telling[model] = found
        return self._telling[model]

    def catalogue_sizes(self, totals: Totals) -> dict[str, int]:
        """The number of items in each model's catalogue."""
        overlap = self.overlaps.result(totals[self.overlaps])
        return {
            m: overlap.size(catalogue_name(self.run.sources_of(m).catalogue)) for m in self.models
        }

    def rows(
        self,
        totals: Totals,
        counts: Mapping[str, Mapping[str, int]],
        metrics: Sequence[MetricRow],
        comparisons: Sequence[ComparisonRow],
    ) -> list[CheckRow]:
        """All models' checks, and then their findings."""
        of_run = split_counts(self.inputs.truth, self.inputs.train)
        if self.inputs.logs:
            lacking = (own["all_relevant"] - own["truth_relevant"] for own in counts.values())
            of_run["truths_differ"] = max(lacking)
        # Other splits mix the times by design.
        errors = ["train_after_test"] if "start" in self.note else []
        overlap = self.overlaps.result(totals[self.overlaps])
        checks: list[CheckRow] = []
        findings: list[CheckRow] = []
        for name, model in self.models.items():
            found = {**counts[name], **of_run, **self.run.plans[name].counts}
            matching = Matching(name, found, overlap, self.data)
            found |= matching.checks() | {"small_samples": self._small_samples(name, metrics)}
            messages = {
                "unmatched_inputs": " ".join(matching.unmatched()),
                "event_times": times_read(self.note),
                "events_in_future": f"{MESSAGES['events_in_future']} {times_read(self.note)}",
            }
            messages |= dict.fromkeys(errors, _LEAKED)
            if model.lists:
                found |= self._of_scored_truth(counts[name])
            for check, count, message in self._explained(name, totals, found):
                found[check], messages[check] = count, message
            if model.lists and model.lists.is_retrieval:
                # Places in different channels tie, and so do all candidates without an order.
                merged = "in_other_channels" in found or is_unordered(model.lists)
                found = {k: v for k, v in found.items() if not (merged and k in _OF_ORDER)}
            if not self.inputs.has_truth:
                found = {check: count for check, count in found.items() if check in WITHOUT_TRUTH}
            if model.is_policy:
                found = {check: count for check, count in found.items() if check in FOR_POLICIES}
            checks += check_rows(name, found, self._features(name), messages, errors)
            if self.inputs.has_truth and not (model.is_baseline or model.is_policy):
                found |= self._evidence(name, overlap)
                findings += finding_rows(self._facts(name, found, metrics, comparisons))
            elif model.is_policy and not model.is_baseline:
                facts = self._facts(name, found, metrics, comparisons)
                findings += finding_rows(facts, [SEGMENT_LOSS])
        return checks + findings

    def _of_scored_truth(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The checks on a model whose rows are the truth's own."""
        spec, found = self.run.spec, {}
        is_stated = spec.conventions.unlisted or self.inputs.truth.columns.relevance is None
        if spec.of_order and not is_stated:
            found["only_relevant_items"] = int(has_only_relevant_items(counts))
        over_scored_rows = any(metric.definition.is_of_rows for metric in spec.of_order)
        if over_scored_rows and is_log(counts) and not spec.pointwise:
            found["true_pairs"] = counts["pairs_asked"]
            found["pairs_without_prediction"] = counts["pairs_skipped"]
        return found

    def _explained(
        self, model: str, totals: Totals, counts: Mapping[str, int]
    ) -> Iterator[tuple[str, int, str]]:
        """The checks whose message names what was found, each with its count."""
        labels = [source.label for source in self.models[model].sources]
        labels += [self.data.source(name).label for name in self.data.given]
        suspects = [one for label in dict.fromkeys(labels) for one in self.suspects.get(label, ())]
        message = " ".join(dict.fromkeys(one.message for one in suspects))
        yield "suspect_ids", sum(one.total for one in suspects), message
        if lists := self.lists.get(model):
            yield from self._of_lists(model, lists, totals, counts)

    def _of_lists(
        self, model: str, lists: Source, totals: Totals, counts: Mapping[str, int]
    ) -> Iterator[tuple[str, int, str]]:
        messages = rank_messages(lists, has_score="score" in self.columns[model])
        advice = told_apart(self.telling_columns(totals, model))
        messages |= {name: MESSAGES[name] + advice for name in ("duplicates", "repeated_lists")}
        yield from ((name, counts[name], text) for name, text in messages.items() if name in counts)

        served = counts["lists_served"]
        item, padded = self.ends.padding(totals[self.ends], model, served, self.data) or ("", 0)
        yield "padded_lists", padded, _PADDED.format(item=item)
        if unused := unused_numbers(lists):
            yield "unused_scores", len(unused), _UNUSED.format(column=unused[0])

    def _small_samples(self, model: str, metrics: Sequence[MetricRow]) -> int:
        spec = self.run.spec
        names = {metric.name for metric in (*spec.per_user, *spec.off_policy)}
        rows = (row for row in metrics if row.model == model and row.key.name in names)
        return sum(
            row.value is not None and (row.users < ENOUGH_USERS or row.ci_low is None)
            for row in rows
        )

    def _features(self, model: str) -> set[str]:
        """What decides which checks apply."""
        spec, frames = self.run.spec, self.data.frames
        has = {
            "restricted": "candidates" in frames or "blocked" in frames,
            "factors": self.models[model].own_items is not None,
            "pool": spec.needs_pool,
            "pointwise": spec.pointwise,
            "coverage": spec.catalogue,
            "cuts": spec.cuts,
            "requests": self.data.has_requests,
            "train": self.data.by_user("train"),
            "users": "users" in frames,
        }
        return {name for name, present in has.items() if present}

    def _evidence(self, name: str, overlap: Overlap) -> dict[str, int]:
        """What the findings need beyond the checks."""
        model, own, train = self.models[name], model_input(name), overlap.size("train")
        found = {"catalogue": train if model.own_items is None else overlap.size(own)}
        if "items" in self.data.frames:
            found["catalogue"] = overlap.size("items")
        if train and self.note.get("kind", "temporal") == "temporal":
            found |= {"new_items": overlap.new(own), "items": overlap.size(own)}
        late: Counter[str] = Counter()
        for table in () if self.inputs.labelled else model.sources:
            late.update(made_late(table, self.inputs.truth))
        return found | late

    def _facts(
        self,
        model: str,
        counts: Mapping[str, int],
        metrics: Sequence[MetricRow],
        comparisons: Sequence[ComparisonRow],
    ) -> Facts:
        key = model, ALL
        return Facts(
            self.run.spec,
            self.models,
            counts,
            [row for row in metrics if (row.model, row.segment) == key and row.view == "macro"],
            [row for row in comparisons if (row.model, row.segment) == key],
            self.note,
            has_train=self.data.by_user("train"),
            calibration=[
                row
                for row in metrics
                if (row.model, row.metric, row.view) == (model, "calibration", "micro")
            ],
            # Only a funnel's last stage is meant to win.
            all_comparisons=() if model in self.run.stages[:-1] else comparisons,
            model=model,
        )
