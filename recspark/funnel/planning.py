"""What a funnel asks of its run."""

from collections.abc import Mapping
from dataclasses import replace

from recspark.funnel.aggregator import StageMeasures
from recspark.funnel.channels import channels_of
from recspark.funnel.stages import Funnel, with_funnel
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model
from recspark.models.factors.model import FactorModel
from recspark.models.inputs import Inputs
from recspark.models.lists.model import ListModel


def request_for(spec: MetricSpec, funnel: Funnel | None, models: Mapping[str, Model]) -> MetricSpec:
    """The request with what any funnel reports, unless its stages are not among the models."""
    lists = [name for name, model in models.items() if model.lists]
    factors = [name for name, model in models.items() if isinstance(model, FactorModel)]
    return with_funnel(spec, funnel, lists, factors)


def traced(inputs: Inputs, funnel: Funnel, spec: MetricSpec) -> tuple[Inputs, StageMeasures]:
    """The inputs with retrieval's channels, and the funnel's accumulator."""
    models, channels = dict(inputs.models), list[str]()
    if isinstance(retrieval := models[funnel.stages[0]], ListModel):
        channels, bits = channels_of(retrieval.source)
        models[funnel.stages[0]] = replace(retrieval, more=bits)
    others = [
        name
        for name, model in models.items()
        if name not in funnel.stages and model.control in (None, "popular") and not model.is_policy
    ]
    tracing = StageMeasures(funnel.stages, funnel.n, channels, others, spec.depth)
    return replace(inputs, models=models, log=None), tracing
