"""A model given as embeddings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyspark.sql import SparkSession

from recspark.io.input import Input
from recspark.io.opening.arrow_tables import to_spark
from recspark.io.opening.tables import Table
from recspark.io.sources import Source
from recspark.models.base import Model, ModelSpec
from recspark.models.factors.model import FactorModel
from recspark.models.kinds import ModelSection
from recspark.spec.errors import ConfigError, InputError, suggest
from recspark.spec.sections import Section

Scoring = Literal["dot", "cosine"]

_ID_TYPES = {"integer": pa.int64(), "string": pa.string()}


@dataclass(frozen=True)
class Factors(ModelSpec):
    """A model that scores every item for a user: dot product or cosine, plus both biases.

    Each Spark or pandas DataFrame has the user or item column (or `id`), an array or a Spark ML
    vector `factors` (or `features`), and optionally `bias`. A user table with the request column
    has a vector for each request, such as the state of a sequence model.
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
        tables = (
            _table("user", user_ids, user_factors, user_biases),
            _table("item", item_ids, item_factors, item_biases),
        )
        if spark is None or spark is SparkSession.getActiveSession():
            return cls(*tables, scoring)
        users, items = (to_spark(spark, table)[0] for table in tables)
        return cls(users, items, scoring)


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


def _table(side: str, ids: ArrayLike, factors: ArrayLike, biases: ArrayLike | None) -> pa.Table:
    """The arrays as an Arrow table, which shares no memory with them."""
    try:
        matrix = np.array(factors, np.float32, order="C")
    except ValueError:
        raise InputError(f"{side}_factors must be numbers, in rows of equal length.") from None
    columns: dict[str, Any] = {"id": np.array(ids)}
    if biases is not None:
        columns["bias"] = np.array(biases, np.float32)
    if matrix.ndim != 2 or any(part.shape != matrix.shape[:1] for part in columns.values()):
        shapes = ", ".join(f"{name} {part.shape}" for name, part in columns.items())
        raise InputError(
            f"{side}_factors must be a matrix with one row for each id and bias, but its shape is "
            f"{matrix.shape}, beside {shapes}."
        )
    kind = _ID_TYPES.get(pd.api.types.infer_dtype(columns["id"], skipna=True))
    if kind is None:
        raise InputError(f"{side}_ids must be all integers or all text.")
    columns["id"] = pa.array(columns["id"], kind)
    # An Arrow array of lists holds under 2^31 numbers.
    parts = np.array_split(matrix, matrix.size // 2**30 + 1)
    vectors = [
        pa.ListArray.from_arrays(
            np.arange(len(part) + 1, dtype=np.int32) * matrix.shape[1], part.ravel()
        )
        for part in parts
    ]
    return pa.table(columns | {"factors": pa.chunked_array(vectors)})
