"""All that stops a run once its pass is done, gathered so that one message can list it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from recspark.api.audit import Audit
from recspark.checks import labels, ranks, repairs, rivals
from recspark.checks.duplicates import merged_lists
from recspark.checks.faults import empty_of_relevant
from recspark.io.shapes import unused_numbers
from recspark.io.sources import Source
from recspark.models.passes import Totals

ModelCounts = Mapping[str, Counter[str]]


def problems_of(audit: Audit, totals: Totals) -> Iterator[str]:
    """The problems of the inputs and of every model, under the audit's objective."""
    counts = audit.model_counts(totals)
    if audit.inputs.has_truth:
        yield from _of_truth(audit, totals, counts)
    for name, model in audit.models.items():
        yield from repairs.dropped_from_inputs(counts[name], audit.data)
        if model.lists and not counts[name]["list_rows"]:
            yield f"{model.lists.label} has no recommendations."
        elif model.lists:
            yield from _of_lists(audit, totals, counts, name, model.lists)
        yield from audit.faults.messages(
            totals[audit.faults], name, model.label_as(name), requests=audit.data.has_requests
        )


def _of_truth(audit: Audit, totals: Totals, counts: ModelCounts) -> Iterator[str]:
    inputs, spec = audit.inputs, audit.run.spec
    for name, model in audit.models.items():
        truth = (model.lists if name in inputs.logs else None) or inputs.truth
        if audit.objective:
            truth = replace(truth, label=f"For the objective {audit.objective!r}, {truth.label}")
        yield from empty_of_relevant(truth, counts[name])
    if not (inputs.objectives or inputs.labelled):
        logs = (lists.label for name, lists in audit.lists.items() if rivals.is_log(counts[name]))
        yield from audit.labels.problems(totals[audit.labels], inputs.truth, next(logs, None))
        yield from labels.unnamed_label_arrays(inputs.truth)
    if spec.probabilities:
        grades = audit.data.grades[audit.number]
        yield from labels.ambiguous_grades(inputs.truth.label, grades, spec.probabilities[0].label)


def _of_lists(
    audit: Audit, totals: Totals, counts: ModelCounts, name: str, lists: Source
) -> Iterator[str]:
    data, own = audit.data, counts[name]
    spec, conventions = data.spec, data.spec.conventions
    yield from repairs.dropped_from_model(lists.label, own, data)
    if spec.of_lists or spec.of_order or spec.off_policy:
        yield from ranks.rank_problems(lists, own)
        yield from ranks.unsorted_arrays(lists, unused_numbers(lists))

    # Metrics of rows take each row of a log as it is, and merge nothing.
    merges = spec.of_lists or spec.off_policy or not data.has_own_labels(lists)
    if merges and conventions.duplicates is None:
        if rivals.is_log(own):  # A log spans days.
            own = Counter({**own, "mixed_versions": 0})
        versions = [field.name for field in data.versions.get(name, ())]
        yield from merged_lists(lists, own, audit.telling_columns(totals, name), versions)

    if spec.of_order and conventions.unlisted is None:
        stages = audit.run.stages
        others = {
            other: counts[other]
            for other, model in audit.models.items()
            if other != name and not model.is_policy and model.control != "ceiling"
            if not (name in stages and other in stages)
        }
        from_logs = bool(data.inputs.labelled)
        yield from rivals.unfair_comparison(lists.label, own, others, from_logs=from_logs)
