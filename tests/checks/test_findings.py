"""Every finding fires in a run that has its fault, and stays quiet in a sound one."""

import pytest

import recspark as rs
from tests.helpers import FINDINGS, PAIRS, SCORED, pairs, ranked

EVENTS = "user_id long, item_id long, timestamp string"
LISTS = "user_id long, item_id long, rank int, created_at string"
USERS = range(40)
CHOSEN = rs.Conventions(unlisted="rejected")


def run(table, items, test_items, last_day, lists, created, metrics):
    """Everyone trains on the items 0 and 1, and one more user on all the others."""
    train = [(u, i) for u in USERS for i in (0, 1)] + [(99, i) for i in range(2, items)]
    events = [(*pair, "2024-01-01") for pair in train]
    events += [(u, item, f"2024-02-{last_day}") for u in USERS for item in test_items(u)]
    split = rs.temporal_split(table(EVENTS, events), "2024-02-01", "20d")
    rows = [(u, item, rank, created) for u in USERS for rank, item in enumerate(lists(u))]
    models = {"model": table(LISTS, rows)}
    models |= {"chance": rs.baselines.Chance(), "popular": rs.baselines.Popular()}
    result = rs.evaluate(models, split.test, metrics, train=split.train, conventions=CHOSEN)
    return {row.check: row for row in result.checks.collect() if row.model == "model"}


@pytest.fixture(scope="module")
def sound(table):
    def wanted(user):
        return [10 + user, 60 + user]

    return run(table, 200, wanted, 20, wanted, "2024-01-31T23:59", ["precision@2", "auc"])


@pytest.fixture(scope="module")
def faulty(table):
    """One user in four gets their item within k, and the others just below."""

    def lists(user):
        return [0, 1, 77, 30, 31, 32, *[33] * (user % 4 > 0), 10 + user % 5]

    def wanted(user):
        return [0, 10 + user % 5, *[77] * (user == 0)]

    return run(table, 40, wanted, 10, lists, "2024-02-11T00:01", ["precision@5"])


@pytest.mark.parametrize("name", FINDINGS)
def test_a_sound_run_has_no_finding(sound, name):
    of_sequences = ("no_better_than_recent", "no_better_than_repeat", "no_better_than_next_item")
    of_sequences += ("lead_from_repeats",)
    if name in ("validation_items_fill_lists", "miscalibrated", "segment_loss", *of_sequences):
        assert name not in sound
    else:
        assert (sound[name].severity, sound[name]["count"]) == ("ok", 0)


@pytest.mark.everywhere
@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("no_better_than_chance", "not shown to be better than chance: precision@5 differs"),
        ("no_better_than_popular", "not shown to be better than popular"),
        ("too_few_users", "40 users cannot tell"),
        ("k_large_share", "k = 5 is 12.5% of the 40 items"),
        ("k_caps_precision", f"precision@5 can reach {41 / 40 / 5:.3g} at most"),
        ("train_test_overlap", "40 of the truth's 81 pairs"),
        ("seen_items_fill_lists", "80 of 310 recommendations"),
        ("lists_after_cutoff", "41 of the 41 relevant events happened before"),
        ("incomplete_test_window", "the last event is at 2024-02-10"),
    ],
)
def test_a_fault_is_found_with_its_evidence(faulty, name, evidence):
    assert faulty[name].severity == ("error" if name == "lists_after_cutoff" else "warning")
    assert evidence in faulty[name].message


def test_a_high_auc_over_a_poor_top_and_a_leak_under_kept_items_are_found(table):
    truth = table(PAIRS, pairs(u="c"))
    result = rs.evaluate(
        table(SCORED, ranked(u="abcdefghijklmnopqrstu")),
        truth,
        ["list_auc", "ndcg@2"],
        train=truth,
        conventions=rs.Conventions(seen="keep"),
    )
    found = {row.check: row.message for row in result.checks.collect() if row["count"]}
    assert f"list_auc is {18 / 20:.4f} and ndcg@2 is 0." in found["auc_hides_poor_top"]
    assert "1 of the truth's 1 pairs" in found["train_test_overlap"]
