"""Tune a model with Spark ML's tuners: the evaluator, and a wrapper that ranks all items."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args
from weakref import WeakKeyDictionary

from pyspark.ml import Estimator, Model, evaluation
from pyspark.sql import DataFrame

from recspark.api.evaluate import evaluate
from recspark.api.models import Given
from recspark.api.result import Result
from recspark.metrics import parse_metrics
from recspark.models.factors.spec import Factors
from recspark.models.lists.spec import Scores
from recspark.spec.columns import Columns
from recspark.spec.conventions import Conventions
from recspark.spec.errors import ConfigError, InputError, suggest

if TYPE_CHECKING:
    from pyspark.ml._typing import ParamMap

_FITTED: "WeakKeyDictionary[DataFrame, FullRankingModel]" = WeakKeyDictionary()
"""The model behind each output of `transform`, since a tuner gives an evaluator only that."""


class FullRankingModel(Model):
    """The fitted `model`, its `train` events, and the `recommender` to give to `evaluate`."""

    def __init__(self, model: Any, recommender: Given, train: DataFrame) -> None:
        super().__init__()
        self.model, self.recommender, self.train = model, recommender, train

    def _transform(self, dataset: DataFrame) -> DataFrame:
        held_out = dataset.select("*")
        _FITTED[held_out] = self
        return held_out


class FullRanking(Estimator[FullRankingModel]):
    """Wraps an estimator, so that `Evaluator` ranks all items that a user has not had in training.

    Args:
        estimator: Such as ALS. The parameter grid names its parameters.
        recommend: From the fitted model and its training events to lists or `Factors`. By default,
            the factors of an ALS model.
    """

    def __init__(
        self,
        estimator: Estimator[Any],
        recommend: Callable[[Any, DataFrame], Given] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(estimator, Estimator):
            raise ConfigError(f"estimator must be a pyspark.ml Estimator, not {estimator!r}.")
        self.estimator, self.recommend = estimator, recommend or _factors

    def copy(self, extra: "ParamMap | None" = None) -> "FullRanking":
        """A copy whose estimator has the extra parameters."""
        return FullRanking(self.estimator.copy(extra), self.recommend)

    def _fit(self, dataset: DataFrame) -> FullRankingModel:
        model = self.estimator.fit(dataset)
        return FullRankingModel(model, self.recommend(model, dataset), dataset)


def _factors(model: Any, train: DataFrame) -> Factors:
    if not hasattr(model, "userFactors"):
        raise ConfigError(
            f"{type(model).__name__} is no ALS model. Give FullRanking the argument recommend: a "
            "function from the fitted model and its training events to lists or Factors."
        )
    return Factors.from_als(model)


View = Literal["macro", "micro"]

_MODEL, _NO_HIT = "model", "no_item_overlap"


class Evaluator(evaluation.Evaluator):
    """One metric, for `CrossValidator` and `TrainValidationSplit`. See docs/tuning.md.

    Args:
        metric: A name such as `ndcg@10`.
        view: `macro` or `micro`.
        impressions: Whether the rows are all that each user was shown, with a label each. Only
            then can a model without `FullRanking` be tuned on a ranking metric.
        prediction: The column of such a model's scores.
        items: As in `evaluate`, and so are the other arguments.
    """

    def __init__(
        self,
        metric: str,
        *,
        view: View = "macro",
        impressions: bool = False,
        prediction: str = "prediction",
        items: DataFrame | None = None,
        candidates: DataFrame | None = None,
        blocked: DataFrame | None = None,
        columns: Columns | None = None,
        conventions: Conventions | str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(metric, str):
            raise ConfigError(f"metric must be one name, such as 'ndcg@10', not {metric!r}.")
        (self.metric,) = parse_metrics(metric)
        if not self.metric.definition.direction:
            raise ConfigError(
                f"Neither a higher nor a lower {self.metric.label} is better, so it cannot choose "
                "a model. Tune on another metric."
            )
        if view not in get_args(View):
            raise ConfigError(f"view cannot be {view!r}. {suggest(view, get_args(View))}")
        self.view, self.impressions, self.prediction = view, impressions, prediction
        self.columns = columns or Columns()
        self._options: dict[str, Any] = {"columns": self.columns, "conventions": conventions}
        self._options |= {"items": items, "candidates": candidates, "blocked": blocked}

    def isLargerBetter(self) -> bool:
        """Whether a higher value of the metric is better."""
        return self.metric.definition.direction > 0

    def _evaluate(self, dataset: DataFrame) -> float:
        label = self.metric.label
        result = self._result(dataset)
        for check in result._tables.checks:
            # A model without a hit is merely the worst, which its value of 0 says.
            if (check.model, check.severity) == (_MODEL, "error") and check.check != _NO_HIT:
                raise InputError(f"{label} cannot choose a model here. {check.message}")
        values = {row.view: row.value for row in result._tables.metrics if row.model == _MODEL}
        if self.view not in values:
            raise ConfigError(f"{label} has no {self.view} view. It has: {', '.join(values)}.")
        if (value := values[self.view]) is None:
            raise InputError(f"{label} has no value for any user of these held-out events.")
        return float(value)

    def _result(self, dataset: DataFrame) -> Result:
        label = self.metric.label
        if fitted := _FITTED.get(dataset):
            # A tuner draws its folds at random, so their order in time is not worth a check.
            truth = dataset.drop(self.columns.time)
            return evaluate(fitted.recommender, truth, label, train=fitted.train, **self._options)
        if not self.impressions and self.metric.definition.needs != "predictions":
            raise ConfigError(
                f"{label} would rank only each user's held-out rows, among which any model finds "
                "hits. Wrap the estimator in recspark.FullRanking, as the last stage of any "
                "pipeline. If the rows are all that the users were shown, set impressions=True."
            )
        rules = self._options["conventions"] or Conventions()
        rules = Conventions.preset(rules) if isinstance(rules, str) else rules
        rules = replace(rules, unlisted=rules.unlisted or "not_offered")
        options: dict[str, Any] = self._options | {"conventions": rules}
        return evaluate(Scores(dataset, self.prediction), None, label, **options)
