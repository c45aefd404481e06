"""Warnings about lists that mean something else than they seem to."""

import re

import pytest

import recspark as rs
from tests.helpers import PAIRS, REPAIRING, SCORED, counts, overall, pairs, ranked

RANKED = f"{SCORED}, rank int"
USERS = "uvw"


def with_ranks(*ranks):
    return [
        (u, item, -i, rank)
        for u in USERS
        for i, (item, rank) in enumerate(zip("abc", ranks, strict=True))
    ]


def arrays(*items):
    return "user_id string, item_id array<string>", [(user, items) for user in USERS]


MODELS = {
    "clean": (RANKED, with_ranks(1, 2, 3)[::-1]),
    "tied scores": (RANKED, [(u, i, 0, r) for u, i, _, r in with_ranks(0, 5, 9)]),
    "flat rank": (f"{PAIRS}, rank int", [(u, i, r) for u, i, _, r in with_ranks(1, 1, 1)]),
    "old rank": (RANKED, with_ranks(2, 1, 3)),
    "coarse rank": (RANKED, with_ranks(1, 1, 2)),
    "padded": arrays("a", "-1"),
    "padded often": arrays("a", "?x", "?x"),
    "unknown last": arrays("a", "q"),
    "twice": (SCORED, ranked(u="aq", v="aq") * 2),
    "merged": (
        f"{SCORED}, run int, algorithm string, shop string",
        [
            (*row, i + 10 * len(name), name, "x")
            for name in ("als", "bert")
            for i, row in enumerate(ranked(u="ab"))
        ],
    ),
    "other scores": (
        "user_id string, top array<string>, scores array<double>",
        [(user, ["b", "a"], [2, 1]) for user in USERS],
    ),
    "padded with zeros": (SCORED, [("u", "007", 1), ("u", "a", 2)]),
}


@pytest.fixture(scope="module")
def warnings(table):
    models = {name: table(*model) for name, model in MODELS.items()}
    truth = table(PAIRS, pairs(u="a", v="a", w="a"))
    checks = rs.evaluate(models, truth, ["mrr"], conventions=REPAIRING).checks
    usual = ("users_without_list", "too_few_users")
    rows = [r for r in checks.collect() if r.severity == "warning" and r.check not in usual]
    return {name: {row.check: row for row in rows if row.model == name} for name in MODELS}


@pytest.mark.everywhere
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        *((name, {}) for name in ("clean", "tied scores", "unknown last", "padded with zeros")),
        ("flat rank", {"rank_orders_nothing": "'rank' is the same in every row"}),
        ("old rank", {"rank_contradicts_score": "'rank' contradicts the score 'score'"}),
        ("coarse rank", {"rank_contradicts_score": "The rank decides"}),
        ("padded", {"padded_lists": "conventions.padding to '-1'"}),
        ("padded often", {"padded_lists": r"'\?x'", "duplicates": "closes up"}),
        ("twice", {"duplicates": "closes up"}),
        ("merged", {"duplicates": "closes up"}),
        ("other scores", {"unused_scores": "'scores' does not order"}),
    ],
)
def test_each_fault_and_no_other_is_a_warning_with_its_fix(warnings, model, expected):
    assert warnings[model].keys() == expected.keys()
    for check, message in expected.items():
        assert re.search(message, warnings[model][check].message)


@pytest.mark.parametrize("kind", ["int", "string"])
def test_named_padding_leaves_every_input(table, kind):
    def table_of(*rows):
        return table(f"user_id int, item_id array<{kind}>", list(enumerate(rows)))

    factors = rs.Factors.from_numpy([0], [[1]], [-1, 5, 6], [[3], [2], [1]])
    models = {"lists": table_of([5, -1, -1], [-1]), "factors": factors}
    result = rs.evaluate(
        models | {"popular": rs.baselines.Popular()},
        table_of([5, -1]),
        ["recall@1", "novelty@3"],
        train=table_of([-1], [5, -1], [5, 6, -1], [6, 5], [5]),
        conventions=rs.Conventions(padding=-1),
    )
    assert overall(result, model="lists") == {"recall@1": 1, "novelty@3": 0}
    for model in ("factors", "popular"):
        assert overall(result, model=model) == {"recall@1": 1, "novelty@3": 1 / 2}
    assert counts(result, "lists")["padding_removed"] == 3


@pytest.mark.parametrize(
    ("schema", "row", "role"),
    [
        ("item_id string", ["007"], "item"),
        ("user_id string, item_id int", ["01", 7], "user"),
        ("user_id int, item_id string", [1, "7"], None),
    ],
)
def test_a_block_list_that_matches_nothing_is_a_warning(table, schema, row, role):
    lists = table("user_id int, item_id int, rank int", [(1, 7, 1), (1, 8, 2)])
    options = {"blocked": table(schema, [row]), "conventions": rs.Conventions(ids="exact")}
    result = rs.evaluate(lists, lists.where("rank = 2"), ["mrr"], **options)
    found = {row.check: row.message for row in result.checks.collect() if row.severity == "warning"}
    assert set(found) == ({"unmatched_inputs", "suspect_ids"} if role else set())
    assert not role or f"blocked shares no {role} id" in found["unmatched_inputs"]


def test_validation_items_count_as_seen_or_are_a_finding(table):
    days = [("u", item, f"2024-01-0{day}") for day, item in enumerate("svt", 1)]
    events = table(f"{PAIRS}, timestamp date", days)
    split = rs.temporal_split(events, "2024-01-03", validation_window="1d")
    models = {"stale": table(SCORED, ranked(u="svt")), "fresh": table(SCORED, ranked(u="tv"))}
    models["factors"] = rs.Factors.from_numpy(["u"], [[1]], list("svt"), [[3], [2], [1]])

    def run(**more):
        result = rs.evaluate(models, split.test, ["mrr@1"], train=split.train, **more)
        found = (counts(result, name).get("validation_items_fill_lists") for name in models)
        return [overall(result, model=name)["mrr@1"] for name in models], list(found)

    assert run(validation_seen=False) == ([0, 1, 0], [1, 0, 1])
    assert run() == ([1, 1, 1], [None] * 3)
