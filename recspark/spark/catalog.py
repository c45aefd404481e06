"""Look up catalog tables, also in a session without a metastore."""

from contextlib import suppress

from pyspark.sql import SparkSession

from recspark.spark.errors import SPARK_ERRORS
from recspark.spark.paths import exists
from recspark.spark.sql import literal, parts_of, quoted


def has_table(spark: SparkSession, name: str) -> bool:
    """Whether a table exists.

    Without a metastore, Spark keeps a table's files and forgets its name when it stops. Such a
    Delta table gets its name back here.
    """
    if spark.catalog.tableExists(name):
        return True
    warehouse = _warehouse_without_metastore(spark)
    if warehouse is None:
        return False
    parts = [part.lower() for part in parts_of(name)]
    if len(parts) == 1:
        parts.insert(0, spark.catalog.currentDatabase())
    if len(parts) == 2:
        parts.insert(0, spark.catalog.currentCatalog())
    catalog, schema, *_, table = parts
    folder = f"{warehouse}/{table}" if schema == "default" else f"{warehouse}/{schema}.db/{table}"
    if catalog != "spark_catalog" or not exists(spark, f"{folder}/_delta_log"):
        return False
    spark.sql(f"CREATE SCHEMA IF NOT EXISTS spark_catalog.{quoted(schema)}").collect()
    spark.sql(f"CREATE TABLE IF NOT EXISTS {name} USING delta LOCATION {literal(folder)}").collect()
    return True


def _warehouse_without_metastore(spark: SparkSession) -> str | None:
    with suppress(*SPARK_ERRORS):
        if spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
            return spark.conf.get("spark.sql.warehouse.dir")
    return None
