import pytest

import recspark as rs
from tests.helpers import REPAIRING, SCORED, counts, overall

BIG = 2**53


@pytest.mark.parametrize("ties", ["average", "item_id"])
def test_text_equals_an_integer_only_when_spelled_the_same(table, ties):
    items = ["007", "7.0", "seven", "+7", "7"]
    lists = table(SCORED, [("7", item, -i) for i, item in enumerate(items)] + [("07", "7", 9)])
    truth = table("user_id int, item_id decimal(20, 0)", [(7, 7)])
    result = rs.evaluate(lists, truth, ["mrr"], conventions=rs.Conventions(ties=ties, ids="exact"))
    assert overall(result) == {"mrr": 1 / 5}
    assert counts(result)["users_without_truth"] == 1


def test_large_ids_survive_nulls(table):
    rows = [(BIG + 1, BIG, 2), (BIG + 1, None, 3), (BIG + 1, BIG + 1, 1), (None, BIG, 1)]
    lists = table("user_id long, item_id long, score double", rows)
    truth = table("user_id long, item_id long", [(BIG + 1, BIG + 1), (BIG, BIG)])
    result = rs.evaluate(lists, truth, ["mrr"], conventions=REPAIRING)
    found = {row.user_id: row.mrr for row in result.per_user.collect()}
    assert found == {BIG + 1: 1 / 2, BIG: 0}


@pytest.mark.parametrize("kind", [int, str])
def test_ties_by_id_order_numbers_by_value_even_as_text(table, kind):
    ids = f"user_id long, item_id {'long' if kind is int else 'string'}"
    lists = table(f"{ids}, score double", [(1, kind(item), 1) for item in (100, 10, 9, -2, -10)])
    rules = rs.Conventions(ties="item_id")
    result = rs.evaluate(lists, table(ids, [(1, kind(9))]), ["mrr"], conventions=rules)
    assert overall(result) == {"mrr": 1 / 3}
