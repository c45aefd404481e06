"""Which inputs a run needs. These checks take no Spark."""

from collections.abc import Collection, Iterable

from recspark.core.facts import POPULARITY
from recspark.metrics.spec import MetricSpec
from recspark.models.base import Model
from recspark.spec.errors import ConfigError


def check_needs(spec: MetricSpec, models: Iterable[Model], has: Collection[str]) -> bool:
    """Refuse a run that lacks an input, and say whether it needs a catalogue.

    `has` names the inputs that are given, and `factors` if any model is given so.
    """
    for needing, source in ((spec.reads_items, "items"), (spec.needing(POPULARITY), "train")):
        if needing and source not in has:
            raise ConfigError(f"{needing[0]} needs the input {source}.")
    if spec.reads_rewards and "predicted_rewards" not in has:
        raise ConfigError(f"{spec.reads_rewards[0].label} needs the input predicted_rewards.")
    if (label := spec.observed_by.get("position")) and not (
        spec.examination or "examination" in has
    ):
        raise ConfigError(f"{label} needs examination: the chance that each position is looked at.")
    catalogue = any(source in has for source in ("items", "train", "factors"))
    for model in models:
        model.check_needs(spec, has)

    needing_catalogue = spec.catalogue + [
        m for m in spec.metrics if m.definition.needs == "candidates" and "candidates" not in has
    ]
    if needing_catalogue and not catalogue:
        more = "" if spec.catalogue else ", or candidates. list_auc needs none of them"
        raise ConfigError(
            f"{needing_catalogue[0].label} needs a catalogue. Give the input items, or train{more}."
        )
    names = {metric.name for metric in spec.metrics}
    return bool(needing_catalogue) or "serendipity" in names
