"""An estimator whose models are judged by how they rank all items."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from recspark.api.models import Given
from recspark.models.factors.spec import Factors
from recspark.spec.errors import ConfigError

if TYPE_CHECKING:
    from pyspark.ml._typing import ParamMap

_MODEL = "_recspark_model"
"""The attribute by which the output of `transform`, all that an evaluator gets, finds its model."""


class FullRankingModel(Model):
    """The fitted `model`, its `train` events, and the `recommender` to give to `evaluate`."""

    def __init__(self, model: Any, recommender: Given, train: DataFrame) -> None:
        super().__init__()
        self.model, self.recommender, self.train = model, recommender, train

    def _transform(self, dataset: DataFrame) -> DataFrame:
        held_out = dataset.select("*")
        setattr(held_out, _MODEL, self)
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


def model_behind(held_out: DataFrame) -> FullRankingModel | None:
    """The model whose `transform` returned these very events, if any did."""
    model: FullRankingModel | None = vars(held_out).get(_MODEL)
    return model


def _factors(model: Any, train: DataFrame) -> Factors:
    if not hasattr(model, "userFactors"):
        raise ConfigError(
            f"{type(model).__name__} is no ALS model. Give FullRanking the argument recommend: a "
            "function from the fitted model and its training events to lists or Factors."
        )
    return Factors.from_als(model)
