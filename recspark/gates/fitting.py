"""Whether gates fit a run. This takes no Spark."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from recspark.gates.settings import (
    Band,
    Gate,
    NoSegmentWorse,
    OnMetric,
    OverNights,
    Paired,
    reads_earlier_runs,
)
from recspark.metrics.spec import MetricSpec
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.keys import with_objective


def read_gates(given: Iterable[Mapping[str, Any]]) -> list[Gate]:
    """Gates from Python, written as in a config."""
    try:
        gates = TypeAdapter(list[Gate]).validate_python(given)
    except ValidationError as error:
        problems = (
            ".".join(str(key) for key in ("gates", *found["loc"]) if not str(key).startswith("("))
            + f": {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()
        )
        raise ConfigError("\n".join(problems)) from None
    for gate in filter(reads_earlier_runs, gates):
        name = getattr(gate, "check", gate.kind)
        raise ConfigError(f"The gate {name} reads stored runs, and so is for a config.")
    return gates


def gate_problems(
    gates: Sequence[Gate],
    spec: MetricSpec,
    models: Collection[str],
    segments: Collection[str],
    objectives: Collection[str],
) -> list[str]:
    """Each thing that a gate names and the run lacks."""
    problems = []
    for gate in gates:
        for name in (name for name in gate.models if name not in models):
            problems.append(f"there is no model {name!r}. {suggest(name, models)}")
        if isinstance(gate, OnMetric):
            problems += _of_metric(gate, spec, objectives)
        if isinstance(gate, NoSegmentWorse) and not segments:
            problems.append("the gate no_segment_worse needs segments.")
        elif isinstance(gate, NoSegmentWorse | Band | OverNights):
            for name in (name for name in gate.segments if name not in segments):
                problems.append(f"there is no segment {name!r}. {suggest(name, segments)}")
    return list(dict.fromkeys(problems))


def _of_metric(gate: OnMetric, spec: MetricSpec, objectives: Collection[str]) -> Iterator[str]:
    paired = [*spec.per_user, *spec.off_policy]
    single = [*spec.metrics, *spec.traced]
    known = {m.label: m for m in (paired if isinstance(gate, Paired) else single)}
    if (metric := known.get(gate.base_metric)) is None:
        yield (
            f"a {getattr(gate, 'kind', '')} gate cannot take {gate.metric!r}. It must be in "
            f"metrics and, to pair two models, be per user. {suggest(gate.metric, known)}"
        )
        return
    name, at, k = gate.base_metric.partition("@")
    endings = tuple(with_objective("", objective) + at + k for objective in objectives)
    if not gate.metric.endswith(endings) and (objectives or "[objective=" in gate.metric):
        choices = [name + ending for ending in endings] or [gate.base_metric]
        yield f"there is no metric {gate.metric!r}. {suggest(gate.metric, choices)}"
    if not metric.definition.direction and not isinstance(gate, Band):
        yield f"{gate.metric} is best at 1. Use a band gate for it."
    if getattr(gate, "view", "") == "micro" and metric.definition.views in (
        "weighted",
        "catalogue",
        "funnel",
    ):
        yield f"{gate.metric} has no micro view."
