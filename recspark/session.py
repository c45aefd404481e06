"""A Spark session with Delta, for notebooks and scripts."""

from recspark.spark.session import SMALL_DATA, get_session

__all__ = ["SMALL_DATA", "get_session"]
