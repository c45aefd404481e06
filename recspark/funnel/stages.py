"""A chain of models, from retrieval to the list that is shown. See docs/funnel.md."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from recspark.metrics import parse_metrics
from recspark.metrics.funnel import NAMES
from recspark.metrics.registry import MAX_TOP_K, Metric, definition_of
from recspark.metrics.spec import MetricSpec
from recspark.spec.errors import ConfigError, suggest
from recspark.spec.keys import MetricKey


@dataclass(frozen=True)
class Funnel:
    """Which models of a run are the stages of one recommender.

    Args:
        stages: The models' names, retrieval first. Retrieval may be rows without an order, a dict
            of tables by channel, or `Factors`. Later stages are lists.
        n: How many items of the last stage are shown.
        depths: The values of k at which retrieval's recall is reported. The candidates of
            `Factors` are as many as the largest.
    """

    stages: Sequence[str]
    n: int = 10
    depths: Sequence[int] = (10, 50, 200)

    def __post_init__(self) -> None:
        stages = [self.stages] if isinstance(self.stages, str) else list(self.stages)
        if not 2 <= len(stages) == len(set(stages)):
            raise ConfigError(
                f"A funnel's stages are two or more different models, retrieval first: {stages}."
            )
        if not all(isinstance(k, int) and k > 0 for k in (self.n, *self.depths)):
            raise ConfigError("A funnel's n and depths must be whole numbers from 1 up.")


def with_funnel(
    spec: MetricSpec, funnel: Funnel | None, lists: Collection[str], factors: Collection[str]
) -> MetricSpec:
    """The request with what a funnel reports. `lists` and `factors` name the models by kind."""
    if funnel is None:
        return spec
    if funnel.stages[0] in factors:
        spec = replace(spec, depth=max(funnel.n, *funnel.depths, 1))
        if spec.depth > MAX_TOP_K:
            raise ConfigError(f"With factors as retrieval, a depth may be {MAX_TOP_K:,} at most.")
    for stage in funnel.stages[funnel.stages[0] in factors :]:
        if stage not in lists:
            raise ConfigError(
                f"The funnel's stage {stage!r} is no model given as lists, and only retrieval may "
                f"be given as factors. {suggest(stage, lists)}"
            )
    if spec.conventions.population != "with_truth":
        raise ConfigError(
            "A funnel measures its stages on the same users. Set conventions.population to "
            "with_truth."
        )
    if spec.conventions.average != "list":
        raise ConfigError("A funnel follows lists. Set conventions.average to list.")
    recalls = parse_metrics(f"recall@{k}" for k in sorted({funnel.n, *funnel.depths}))
    metrics = tuple(dict.fromkeys([*spec.metrics, *recalls]))
    kinds = filter(None, map(definition_of, NAMES))
    traced = tuple(
        Metric(kind, MetricKey(kind.name, None if kind.cut == "none" else funnel.n))
        for kind in kinds
    )
    return replace(spec, metrics=metrics, traced=traced)


def stage_pairs(funnel: Funnel | None) -> list[tuple[str, str]]:
    """Each later stage against retrieval, and against the stage before it."""
    stages = list(funnel.stages) if funnel else []
    return [(stages[s], stages[t]) for s in range(1, len(stages)) for t in (0, s - 1)]
