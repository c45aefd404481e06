"""The user's settings are as they were after a run, and a run needs none of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException

import recspark as rs
from recspark.spark.settings import ARROW_SETTINGS, quick_arrow, shuffle_partitions
from tests.helpers import PAIRS, SCORED, overall, pairs, ranked

pytestmark = pytest.mark.everywhere

RECORDS, BYTES = ARROW_SETTINGS


@pytest.fixture
def unchanged(spark):
    """The user has set one of the two."""
    spark.conf.set(RECORDS, "77")
    yield
    try:
        assert (spark.conf.get(RECORDS), spark.conf.get(BYTES, None)) == ("77", None)
    finally:
        spark.conf.unset(RECORDS)


def mrr(table, truth):
    return overall(rs.evaluate(table(SCORED, ranked(u="ab")), table(PAIRS, truth), ["mrr"]))["mrr"]


def test_after_two_threads_of_which_one_fails(table, unchanged):
    with ThreadPoolExecutor(2) as threads:
        good, bad = (threads.submit(mrr, table, truth) for truth in (pairs(u="b"), []))
    assert good.result() == 1 / 2
    assert isinstance(bad.exception(), rs.InputError)


def test_the_first_to_start_may_be_the_first_to_end(spark, unchanged):
    entered, ended = threading.Event(), threading.Event()

    def second():
        with quick_arrow(spark):
            entered.set()
            ended.wait()
            return {key: spark.conf.get(key) for key in ARROW_SETTINGS}

    with ThreadPoolExecutor(1) as thread:
        with quick_arrow(spark):
            during = thread.submit(second)
            entered.wait()
        ended.set()
    assert during.result() == ARROW_SETTINGS


def test_after_an_error_in_spark(spark, unchanged):
    broken = spark.range(1).selectExpr(
        "id user_id", "id item_id", "double(raise_error('no')) score"
    )
    with pytest.raises(Exception, match="no"):
        rs.evaluate(broken, broken, ["mrr"])


def test_a_platform_may_refuse_to_show_or_change_them(spark, table, monkeypatch):
    def refusing(method):
        def call(self, key, *rest):
            if key in (*ARROW_SETTINGS, "spark.sql.shuffle.partitions"):
                raise PySparkException("[CONFIG_NOT_AVAILABLE]")
            return method(self, key, *rest)

        return call

    for name in ("get", "set", "unset"):
        monkeypatch.setattr(type(spark.conf), name, refusing(getattr(type(spark.conf), name)))
    assert mrr(table, pairs(u="b")) == 1 / 2
    assert shuffle_partitions(spark) == 200
