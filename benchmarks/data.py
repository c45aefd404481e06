"""Synthetic inputs in Parquet. No item repeats and no scores tie: peers have no rule for either."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import recspark as rs

USERS, ITEMS = 200_000, 50_000
LISTED, RELEVANT, SEEN, COUNTRIES = 100, 10, 20, 6

_ITEM = f"pmod(pmod(xxhash64(user_id), {ITEMS}) + slot * 37, {ITEMS}) AS item_id"
_ROWS_A_FILE = 2_500_000


@dataclass(frozen=True)
class Tables:
    """A folder of Parquet tables."""

    spark: SparkSession
    folder: Path

    def __getitem__(self, name: str) -> DataFrame:
        return self.spark.read.parquet(str(self.folder / name))

    def __setitem__(self, name: str, rows: DataFrame) -> None:
        rows.write.parquet(str(self.folder / name))

    def input(self, name: str) -> rs.Input:
        """A table's files, for recspark to open."""
        return rs.Input(path=str(self.folder / name), format="parquet")

    def part(self, name: str) -> "Tables":
        """The tables of a subfolder."""
        return Tables(self.spark, self.folder / name)


def scored_rows(spark: SparkSession, users: int, seed: int = 1, listed: int = LISTED) -> DataFrame:
    """Rows grouped by user, in no order of score."""
    user, slot = f"id div {listed}", f"id % {listed}"
    score = f"pmod(xxhash64(id, {seed}), 1000000000000000) / 1e15 AS score"
    return _rows(spark, users * listed, user, slot).selectExpr("user_id", _ITEM, score)


def truth(spark: SparkSession, users: int) -> DataFrame:
    """A third of the relevant items are in the user's list."""
    return _one_in(spark, users, RELEVANT, step=30)


def history(spark: SparkSession, users: int) -> DataFrame:
    """A quarter of the seen items are in the user's list, and some are in the truth."""
    return _one_in(spark, users, SEEN, step=20)


def countries(spark: SparkSession, users: int) -> DataFrame:
    """Each user's segment value."""
    country = f"concat('country ', pmod(xxhash64(id, 2), {COUNTRIES})) AS country"
    return spark.range(users, numPartitions=2).selectExpr("id AS user_id", country)


def generate(tables: Tables, users: int = USERS) -> Tables:
    """Write `lists` and `truth`."""
    tables["lists"] = scored_rows(tables.spark, users)
    tables["truth"] = truth(tables.spark, users)
    return tables


def reshaped(tables: Tables, shape: str) -> Tables:
    """The same `lists` and `truth` in one of the `SHAPES`."""
    new = tables.part(shape)
    for name in ("lists", "truth"):
        new[name] = SHAPES[shape](tables[name])
    return new


def _as_text(rows: DataFrame) -> DataFrame:
    def uuid(name: str) -> str:
        digits = f"md5(string({name}))"
        cuts = ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
        return f"concat_ws('-', {', '.join(f'substr({digits}, {a}, {n})' for a, n in cuts)})"

    return rows.withColumns({name: F.expr(uuid(name)) for name in ("user_id", "item_id")})


def _as_arrays(rows: DataFrame) -> DataFrame:
    if "score" not in rows.columns:
        return rows
    best_first = "sort_array(collect_list(struct(score, item_id)), false).item_id"
    return rows.groupBy("user_id").agg(F.expr(f"{best_first} AS item_id")).repartition(8)


SHAPES: dict[str, Callable[[DataFrame], DataFrame]] = {
    "text": _as_text,
    "arrays": _as_arrays,
}


def _one_in(spark: SparkSession, users: int, each: int, step: int) -> DataFrame:
    slot = f"id % {each} * {step} + pmod(xxhash64(id), {step})"
    return _rows(spark, users * each, f"id div {each}", slot).selectExpr("user_id", _ITEM)


def _rows(spark: SparkSession, count: int, user: str, slot: str) -> DataFrame:
    rows = spark.range(count, numPartitions=max(count // _ROWS_A_FILE, 2))
    return rows.selectExpr("id", f"{user} AS user_id", f"{slot} AS slot")
