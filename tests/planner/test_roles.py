"""Validation events are seen wherever they can be."""

import pytest

import recspark as rs
from recspark.io.sources import Source
from recspark.models.run_inputs import Inputs
from recspark.planner.roles import assign_roles
from tests.splits.streams import CUTOFF, EVENTS, LENGTHS, SCHEMA


def seen(split, given, *, without=()):
    parts = {"truth": split.test, "train": split.train, "validation": split.validation}
    tables = {n: Source(rows, n, rs.Columns()) for n, rows in parts.items() if n not in without}
    return assign_roles(Inputs({}, tables), (), validation_seen=given).validation_seen


def test_validation_is_seen_if_the_truth_has_users(table):
    events = table(SCHEMA, EVENTS)
    split = rs.temporal_split(events, CUTOFF, **LENGTHS)
    assert [seen(split, given) for given in (None, True, False)] == [True, True, False]
    assert seen(split, None, without=["validation"]) is False
    assert seen(
        rs.next_item_split(events.drop("user_id"), CUTOFF, session="visit", **LENGTHS), None
    )
    related = rs.related_items_split(events, CUTOFF, **LENGTHS)
    assert [seen(related, None), seen(related, None, without=["train"])] == [False, False]
    with pytest.raises(rs.InputError, match="the truth has no users"):
        seen(related, True)
