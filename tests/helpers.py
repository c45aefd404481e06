"""Short ways to state inputs and read results."""

import contextlib
import io
import re
from pathlib import Path

import pytest

import recspark as rs
from recspark.checks.registry import all_checks
from recspark.cli import main

FINDINGS = [check.name for check in all_checks() if check.is_finding]
SCORED = "user_id string, item_id string, score double"
PAIRS = "user_id string, item_id string"
GRADED = "user_id string, item_id string, relevance double"
# In a table of a few rows, one bad row is already more than a run repairs unasked.
REPAIRS = {"duplicates": "keep_best", "invalid_scores": "drop", "missing_values": "drop"}
REPAIRING = rs.Conventions(**REPAIRS)


def ranked(**lists):
    """Scored rows from one string of one-letter items a user, best first."""
    return [(u, item, float(-i)) for u, items in lists.items() for i, item in enumerate(items)]


def pairs(**items):
    return [(user, item) for user, letters in items.items() for item in letters]


def label(row):
    return f"{row.metric}@{row.k}" if row.k else row.metric


def metric_rows(result):
    """The rows of `metrics` by (model, segment, segment value, metric, view)."""
    rows = result.metrics.collect()
    return {(r.model, r.segment, r.segment_value, label(r), r.view): r for r in rows}


def overall(result, view="macro", model="model", field="value"):
    rows = metric_rows(result)
    wanted = (model, "all", "all", view)
    return {key[3]: row[field] for key, row in rows.items() if (*key[:3], key[4]) == wanted}


def counts(result, model="model"):
    return {row.check: row["count"] for row in result.checks.collect() if row.model == model}


def warnings_in(checks):
    """The names of the checks that are warnings or errors."""
    return {row.check for row in checks.collect() if row.severity in ("warning", "error")}


# What is true of a sound run on real ratings. Any other warning would be a false alarm.
ORDINARY = {"users_without_list", "short_lists", "ties_across_k", "k_caps_precision"}
ORDINARY |= {"no_better_than_chance", "no_better_than_popular", "too_few_users", "segment_loss"}
ORDINARY |= {"no_better_than_recent", "no_better_than_repeat", "no_better_than_next_item"}


def command(*arguments):
    """The status of `recspark` in this process, and what it printed."""
    out, status = io.StringIO(), 0
    with contextlib.redirect_stdout(out):
        try:
            main(arguments)
        except SystemExit as stopped:
            status = stopped.code
    return status, out.getvalue()


def dashboard(spark, query, folder):
    """The rows of a query of `dashboards` on the tables in a folder."""
    sql = (Path(__file__).parents[1] / f"dashboards/{query}.sql").read_text()
    return spark.sql(re.sub(r"evaluation\.(\w+)", rf"delta.`{folder}/\1`", sql)).collect()


@contextlib.contextmanager
def inside(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield
