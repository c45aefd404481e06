"""A model given as embeddings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pyspark.sql import DataFrame, SparkSession

from recspark.io.input import Input
from recspark.io.sources import Source
from recspark.io.tables import Table
from recspark.models.base import Model, ModelSpec
from recspark.models.factors.model import FactorModel
from recspark.models.kinds import ModelSection
from recspark.spark.session import current_session
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.spec.sections import Section

Scoring = Literal["dot", "cosine"]


@dataclass(frozen=True)
class Factors(ModelSpec):
    """A model that scores every item for a user: dot product or cosine, plus both biases.

    Each Spark or pandas DataFrame has the user or item column (or `id`), an array or a Spark ML
    vector `factors` (or `features`), and optionally `bias`.
    """

    user_factors: Table
    item_factors: Table
    scoring: Scoring = "dot"
    form = "vectors"

    def __post_init__(self) -> None:
        if self.scoring not in get_args(Scoring):
            choices = suggest(self.scoring, get_args(Scoring))
            raise ConfigError(f"Unknown scoring {self.scoring!r}. {choices}")

    @property
    def tables(self) -> Mapping[str, Table]:
        return {"user_factors": self.user_factors, "item_factors": self.item_factors}

    def open(self, label: str, sources: Mapping[str, Source]) -> Model:
        users, items = sources["user_factors"], sources["item_factors"]
        return FactorModel(label, users, items, cosine=self.scoring == "cosine")

    @classmethod
    def from_als(cls, model: Any, scoring: Scoring = "dot") -> "Factors":
        """The factors of a fitted `pyspark.ml` ALS model."""
        return cls(model.userFactors, model.itemFactors, scoring)

    @classmethod
    def from_numpy(
        cls,
        user_ids: ArrayLike,
        user_factors: ArrayLike,
        item_ids: ArrayLike,
        item_factors: ArrayLike,
        *,
        user_biases: ArrayLike | None = None,
        item_biases: ArrayLike | None = None,
        scoring: Scoring = "dot",
        spark: SparkSession | None = None,
    ) -> "Factors":
        """Matrices with one row for each id, as LightFM and implicit hold them."""
        spark = spark or current_session()
        return cls(
            _table(spark, "user", user_ids, user_factors, user_biases),
            _table(spark, "item", item_ids, item_factors, item_biases),
            scoring,
        )


class FactorsSection(ModelSection, Section):
    """In a config, an input for each side's vectors."""

    user_factors: Input
    item_factors: Input
    scoring: Scoring = "dot"

    @classmethod
    def is_named_by(cls, keys: Collection[str]) -> bool:
        return any("factors" in key for key in keys)

    @property
    def spec(self) -> ModelSpec:
        return Factors(self.user_factors, self.item_factors, self.scoring)


def _table(
    spark: SparkSession, side: str, ids: ArrayLike, factors: ArrayLike, biases: ArrayLike | None
) -> DataFrame:
    try:
        matrix = np.asarray(factors, np.float32)
    except ValueError:
        raise InputError(f"{side}_factors must be numbers, in rows of equal length.") from None
    columns: dict[str, Any] = {"id": np.asarray(ids)}
    if biases is not None:
        columns["bias"] = np.asarray(biases, np.float32)
    if matrix.ndim != 2 or any(part.shape != matrix.shape[:1] for part in columns.values()):
        shapes = ", ".join(f"{name} {part.shape}" for name, part in columns.items())
        raise InputError(
            f"{side}_factors must be a matrix with one row for each id and bias, but its shape is "
            f"{matrix.shape}, beside {shapes}."
        )
    kind = {"integer": "long", "string": "string"}.get(pd.api.types.infer_dtype(columns["id"]))
    if kind is None:
        raise InputError(f"{side}_ids must be all integers or all text.")
    schema = f"id {kind}, {'bias float, ' if biases is not None else ''}factors array<float>"
    rows = zip(*(part.tolist() for part in (*columns.values(), matrix)), strict=True)
    return spark.createDataFrame(list(rows), schema)
