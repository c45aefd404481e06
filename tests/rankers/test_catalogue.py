import numpy as np
import pytest

from recspark import InputError
from recspark.rankers import catalogue
from recspark.rankers.catalogue import BARRED, IN_POOL, OUTSIDE_POOL, Catalogue, ItemSources
from tests import local

LETTERS = {BARRED: "b", OUTSIDE_POOL: "o", IN_POOL: "p"}


def catalogue_of(tables, **sources):
    shared = local.SharedTables({name: local.item_columns(ids) for name, ids in tables.items()})
    return Catalogue(shared, ItemSources(**sources))


@pytest.mark.parametrize(
    ("tables", "pool", "statuses", "size"),
    [
        ({}, [], "pppp", 0),
        ({"blocked": [1]}, [], "pbpp", 0),
        ({"items": [0, 1, 9]}, ["items"], "ppoo", 3),
        ({"items": [0, 1], "blocked": [1, 2]}, ["items"], "pbbo", 1),
        ({"candidates": [0, 1], "blocked": [1]}, ["candidates"], "pbbb", 1),
        ({"one": [0, 1], "two": [1, 2]}, ["one", "two"], "pppo", 3),
    ],
)
def test_an_items_status(tables, pool, statuses, size):
    found = catalogue_of(tables, pool=pool)
    assert "".join(map(LETTERS.get, found.status(np.arange(4)))) == statuses
    assert found.pool_size == size


@pytest.mark.parametrize("ids", [[-3, 9, 10, 11], ["-3", "9", "10", "010", "a"]])
def test_baselines_get_the_unblocked_items_in_the_order_of_their_ids(ids):
    tables = {"train": ids[:1:-1], "truth": ids[:3], "blocked": ids[1:2]}
    found = catalogue_of(tables, baselines=["train"]).baseline_pool("truth").ids
    assert found.tolist() == local.item_columns([ids[0], *ids[2:]])["item"].tolist()


def test_too_many_items_for_a_baseline_are_refused(monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match="A baseline takes up to 2 items"):
        catalogue_of({"items": [1, 2, 3]}, baselines=["items"]).baseline_pool()
