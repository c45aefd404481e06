"""Next-basket cases from the split to the report, against plain loops on seeded data with ties."""

import json
import random
from collections import Counter, defaultdict
from itertools import pairwise, product
from statistics import fmean

import pytest
from sklearn.metrics import roc_auc_score

import recspark as rs
from recspark.models.baselines import sequences as baselines
from tests import reference, sequences
from tests.helpers import command, counts, metric_rows, overall
from tests.splits.streams import AT, CUTOFF, HOUR

SCHEMA = "user_id int, cart int, item_id string, timestamp long"
ITEMS = "abcdefghijkl"
BRANDS = dict(zip(ITEMS, [*["acme"] * 4, *["zeta"] * 7, None], strict=True))
BY_REQUEST = rs.Columns(request="request_id")
KEEP = rs.Conventions(seen="keep")
K = 3

_draw = random.Random(0)
EVENTS = [
    (user, cart, item, AT + (cart - 3) * HOUR)
    for user in range(14)
    for cart in range(2 * (user % 5 == 0), 5)
    for item in _draw.choices(ITEMS, range(12, 0, -1), k=_draw.randint(1, 3))
]
ITEM_VECTORS = {item: [_draw.randint(0, 2), _draw.randint(0, 2)] for item in ITEMS}
TRAIN = sorted((user, at, item) for user, _, item, at in EVENTS if at < AT - HOUR)
BEFORE = sorted((user, at, item) for user, _, item, at in EVENTS if at < AT)
POPULARITY = Counter(item for *_, item in TRAIN)
TRANSITIONS = Counter((one[2], other[2]) for one, other in pairwise(TRAIN) if one[0] == other[0])
BASELINES = {
    "recent": rs.baselines.Recent(),
    "repeat": rs.baselines.Repeat(fill=True),
    "plain_repeat": rs.baselines.Repeat(),
    "next_item": rs.baselines.NextItem(),
}


def state_of(history):
    return [ord(history[-1]) % 3, len(history) % 2]


@pytest.fixture(scope="module")
def run(table):
    """The cases, and the arguments of a run on them. The last hour before them is validation."""
    split = rs.next_item_split(table(SCHEMA, EVENTS), CUTOFF, basket="cart", max_history=7)
    rows = split.test.collect()
    cases = defaultdict(set)
    for row in rows:
        cases[row.user_id, row.request_id, tuple(row.history)].add(row.item_id)
    states = [(user, request, state_of(history)) for user, request, history in cases]
    model = rs.Factors(
        table("user_id int, request_id string, factors array<float>", states),
        table("item_id string, factors array<float>", ITEM_VECTORS.items()),
    )
    arguments = {
        "truth": table(f"{SCHEMA}, request_id string, history array<string>", rows),
        "train": split.train.where(f"timestamp < {AT - HOUR}"),
        "validation": split.train.where(f"timestamp >= {AT - HOUR}"),
        "items": table("item_id string, brand string", BRANDS.items()),
        "columns": BY_REQUEST,
    }
    return cases, model, arguments


def past_of(user, history):
    """Each event once. A history ends with the basket before the case's."""
    own = sorted((at, item) for other, _, item, at in EVENTS if other == user)
    pasts = ([event for event in own if event[0] < start] for start in (AT, AT + HOUR))
    past = next(
        past for past in pasts if tuple(item for _, item in past[-len(history) :]) == history
    )
    return [*past[: -len(history)], *enumerate(history, 2 * AT)]


def scores_of(model, user, history):
    if model != "model":
        return sequences.scores_of(model, ITEMS, past_of(user, history), POPULARITY, TRANSITIONS)
    x, y = state_of(history)
    return {item: (x * a + y * b,) for item, (a, b) in ITEM_VECTORS.items()}


def values_of(model, user, history, relevant):
    scores = sequences.as_numbers(scores_of(model, user, history))
    top, past = reference.by_id(scores, "item_id")[:K], {item for _, item in past_of(user, history)}
    values = {
        "recall": sequences.recall(scores, relevant, K),
        "recall[history=repeat]": sequences.recall(scores, relevant & past, K),
        "recall[history=new]": sequences.recall(scores, relevant - past, K),
        "repeat_share": fmean(item in past for item in top),
        "exposure[history=new]": sequences.exposure(top, set(ITEMS) - past),
    }
    for brand in ("acme", "zeta", None):
        group = {item for item in ITEMS if BRANDS[item] == brand}
        values[f"exposure[brand={brand or '(unknown)'}]"] = sequences.exposure(top, group)
    return {f"{name}@{K}": value for name, value in values.items()}


@pytest.mark.everywhere
def test_values_segments_comparisons_and_gates_match_plain_loops(run):
    cases, model, arguments = run
    acme = f"exposure[brand=acme]@{K}"
    band = {"kind": "band", "model": "next_item", "metric": acme, "min_users": 5}
    result = rs.evaluate(
        {"model": model, **BASELINES},
        metrics=[f"recall@{K}", f"repeat_share@{K}", f"exposure@{K}"],
        item_groups=["history", "brand"],
        segments="activity",
        conventions=KEEP,
        gates=[band | {"low": 0.05, "high": 1}, band | {"low": 0, "high": 0.05}],
        **arguments,
    )
    rows, means = metric_rows(result), {}
    assert f"exposure@{K}" not in overall(result)
    for name in ("model", *BASELINES):
        expected = {case: values_of(name, case[0], case[2], own) for case, own in cases.items()}
        for label in next(iter(expected.values())):
            known = {case: own[label] for case, own in expected.items() if own[label] is not None}
            means[name, label] = fmean(known.values())
            row = rows[name, "all", "all", label, "macro"]
            assert (row.value, row.lists) == (pytest.approx(means[name, label]), len(known)), label
            assert row.users == len({user for user, *_ in known})
            cold = fmean(value for case, value in known.items() if case[0] % 5 == 0)
            assert rows[name, "activity", "cold", label, "macro"].value == pytest.approx(cold)
    compared = result.comparisons.where("segment = 'all' AND against = 'recent'").collect()
    differences = {f"{row.metric}@{row.k}": row for row in compared}
    for label in (acme, f"recall[history=new]@{K}", f"repeat_share@{K}"):
        expected = means["model", label] - means["recent", label]
        assert differences[label].difference == pytest.approx(expected)
    assert differences[acme].lower_is_better is None
    assert [row.verdict for row in result.gates] == ["pass", "fail"]
    assert {f"no_better_than_{name}" for name in ("recent", "repeat", "next_item")} <= set(
        counts(result)
    )


@pytest.mark.everywhere
def test_exclude_history_hides_it_from_vectors_and_baselines(run):
    cases, model, arguments = run
    result = rs.evaluate(
        {"model": model, "next_item": BASELINES["next_item"]},
        metrics=[f"recall@{K}", "auc"],
        conventions=rs.Conventions(seen="exclude_history"),
        **arguments,
    )
    for name in ("model", "next_item"):
        recalls, pooled = [], {}
        for (user, request, history), relevant in cases.items():
            past = {item for _, item in past_of(user, history)}
            scores = {i: s for i, s in scores_of(name, user, history).items() if i not in past}
            if relevant - past:
                recalls.append(sequences.recall(scores, relevant - past, K))
                pooled |= {(request, i, i in relevant): score for i, score in scores.items()}
        auc = roc_auc_score([key[2] for key in pooled], [*sequences.as_numbers(pooled).values()])
        assert overall(result, model=name)[f"recall@{K}"] == pytest.approx(fmean(recalls))
        assert overall(result, "micro", name)["auc"] == pytest.approx(auc)


def test_without_a_history_the_past_ends_in_the_users_last_event(table, monkeypatch):
    """With room for few transitions, those that happened once are left out."""
    frequent = Counter({pair: times for pair, times in TRANSITIONS.items() if times > 1})
    monkeypatch.setattr(baselines, "MAX_TRANSITIONS", len(TRANSITIONS) - 1)
    truth = {user: {item for u, _, item in BEFORE if u == user} for user in range(14)}
    result = rs.evaluate(
        BASELINES,
        table("user_id int, item_id string", [(u, i) for u in truth for i in truth[u]]),
        f"recall@{K}",
        train=table("user_id int, timestamp long, item_id string", TRAIN),
        conventions=KEEP,
        gates=[
            {"kind": "beats", "model": "recent", "against": name, "metric": f"recall@{K}"}
            for name in ("next_item", "repeat")
        ],
    )
    for name in BASELINES:
        recalls = []
        for user, relevant in truth.items():
            past = [(at, item) for other, at, item in TRAIN if other == user]
            scores = sequences.scores_of(name, POPULARITY, past, POPULARITY, frequent)
            recalls.append(sequences.recall(scores, relevant, K))
        assert overall(result, model=name)[f"recall@{K}"] == pytest.approx(fmean(recalls)), name
    assert counts(result, "next_item")["transitions_capped"] == len(TRANSITIONS) - len(frequent)
    assert ["rarest pairs" in gate.evidence for gate in result.gates[:2]] == [True, False]
    assert result.gates[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("kind", "histories", "message"),
    [
        ("string", ["a,b"], "'history' is string, but must hold an array of the request's earlier"),
        ("array<string>", [["a"], ["b"]], "in 1 list, the rows differ in the column 'history'"),
        (None, [None], "exclude_history needs each request's earlier items"),
    ],
)
def test_a_bad_history_is_refused(table, kind, histories, message):
    schema = f"user_id int, item_id string, history {kind or 'int'}"
    truth = table(schema, [(1, "c", history) for history in histories])
    lists = table("user_id int, item_id string, rank int", [(1, "c", 1)])
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(
            lists,
            truth if kind else truth.drop("history"),
            "mrr",
            conventions=rs.Conventions(seen="exclude_history"),
        )


@pytest.mark.parametrize(
    ("metric", "groups", "gated", "message"),
    [
        ("exposure@5", [], None, "exposure@5 needs item_groups"),
        ("repeat_share@5", [], None, "repeat_share@5 needs .* Set conventions.seen to keep"),
        ("recall@5", ["history"], None, "the item group 'history' needs .* to keep"),
        ("exposure@5", ["brand"], "exposure@5", r"as in exposure\[brand=VALUE\]@5"),
        ("exposure@5", ["brand"], "exposure[bran=a]@5", "no item group 'bran'"),
    ],
)
def test_a_run_that_cannot_work_is_refused_without_spark(metric, groups, gated, message):
    path = rs.Input(path="unread", format="parquet")
    gates = [{"kind": "band", "model": "m", "metric": gated, "low": 0, "high": 1}] if gated else []
    with pytest.raises(rs.ConfigError, match=message):
        rs.evaluate({"m": path}, path, metric, items=path, item_groups=groups, gates=gates)


@pytest.mark.platforms
def test_the_command_reports_a_lead_that_comes_from_repeats(spark, table, tmp_path):
    """Each user buys a favourite again, and a common item that is new. The model only replays."""
    events = [(user, 0, 100 + user, AT - 2 * HOUR) for user in range(40)]
    events += [(user, 1, item, AT) for user in range(40) for item in (100 + user, user % 4)]
    events += [(99, 0, 0, AT - HOUR)] * 3
    table(SCHEMA.replace("string", "int"), events).write.parquet(f"{tmp_path}/events")
    sellers = [(item, "big" if item < 110 else "small") for item in [*range(4), *range(100, 140)]]
    table("item_id int, seller string", sellers).write.parquet(f"{tmp_path}/items")
    small = "exposure[seller=small]@1"
    job = {
        "name": "baskets",
        "interactions": {"path": f"{tmp_path}/events", "format": "parquet"},
        "items": {"path": f"{tmp_path}/items", "format": "parquet"},
        "split": {"kind": "next_item", "cutoff": CUTOFF, "basket": "cart"}
        | {"store": {"path": f"{tmp_path}/split"}},
        "models": {"m": {"path": f"{tmp_path}/lists", "format": "parquet"}}
        | {"latest": {"baseline": "recent"}},
        "metrics": ["recall@1", "repeat_share@1", "exposure@1"],
        "item_groups": ["history", "seller"],
        "conventions": {"seen": "keep"},
        "gates": [
            {"kind": "beats", "model": "m", "against": "popular", "metric": "recall@1"},
            {"kind": "band", "model": "m", "metric": small, "low": 0.5, "high": 0.95},
        ],
        "output": {"path": f"{tmp_path}/out"},
        "report": [f"{tmp_path}/report.html", f"{tmp_path}/report.md"],
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    assert command("split", f"{tmp_path}/job.yaml")[0] == 0
    cases = spark.read.format("delta").load(f"{tmp_path}/split").where("split_part = 'test'")
    lists = cases.selectExpr("request_id", "history[0] AS item_id", "1 AS rank").distinct()
    lists.write.parquet(f"{tmp_path}/lists")
    assert command("evaluate", f"{tmp_path}/job.yaml")[0] == 0

    def stored(name):
        return spark.read.format("delta").load(f"{tmp_path}/out/{name}")

    values = {
        (r.model, r.metric): r.value for r in stored("metrics").where("view = 'macro'").collect()
    }
    assert {model for model, _ in values} == {
        "m",
        "latest",
        "chance",
        "popular",
        "next_item",
        "repeat",
    }
    names = "recall[history=repeat]", "recall[history=new]", "repeat_share", small[:-2]
    assert [values["m", name] for name in names] == [1, 0, 1, 30 / 40]
    assert values["popular", "recall[history=new]"] == 1 / 4
    found = {row.check for row in stored("checks").where("model = 'm' AND count > 0").collect()}
    assert {"lead_from_repeats", "no_better_than_repeat", "no_better_than_recent"} <= found
    assert "no_better_than_next_item" not in found
    sentence = "The lead of m over popular in recall@1 comes from repeats alone"
    assert (tmp_path / "report.md").read_text().count(sentence) == 2  # Summary and findings.
    rs.History(tmp_path / "out").report(tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text().count(sentence) == 2


def test_the_rules_follow_the_splits_order_in_sessions_without_users(table):
    """In training, 3 follows 5 twice. The times are equal, and the ids have the other order."""
    visits = {1: [5, 3], 2: [5, 3], 3: [4, 4, 4], 4: [5, 3, 5]}
    rows = [
        (visit, step, item, AT - HOUR * (visit < 4))
        for visit, items in visits.items()
        for step, item in enumerate(items)
    ]
    events = table("visit int, step int, item_id int, timestamp long", rows)
    split = rs.next_item_split(events, CUTOFF, session="visit", order="step")
    given = {"train": split.train, "conventions": KEEP, "baselines": True}
    result = rs.evaluate({"recent": rs.baselines.Recent()}, split.test, "mrr", **given)
    # After [5] comes 3, and after [5, 3] comes 5. Item 4 is the most popular.
    expected = {"recent": (1 / 3 + 1 / 2) / 2, "next_item": (1 + (1 / 2 + 1 / 3) / 2) / 2}
    expected["repeat"] = (1 / 3 + (1 + 1 / 2) / 2) / 2
    assert {name: overall(result, model=name)["mrr"] for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "sessions", [{"gap": "90min"}, pytest.param({"session": "visit"}, marks=pytest.mark.slow)]
)
def test_repeat_tells_a_session_that_spans_the_cutoff_from_a_new_one_alike(table, sessions):
    """Both users have had x twice, then y, and choose x. Only the first y of the second is new."""
    early = [(0, "x", -9), (0, "x", -8)]
    visits = {
        1: [*early, (1, "y", -1), (1, "x", 0)],
        2: [*early, (1, "y", -4), (2, "y", 1), (2, "x", 2)],
    }
    rows = [(user, *row[:2], AT + row[2] * HOUR) for user, own in visits.items() for row in own]
    events = table("user_id int, visit int, item_id string, timestamp long", rows)
    split = rs.next_item_split(events, CUTOFF, **sessions)
    result = rs.evaluate(
        rs.baselines.Repeat(), split.test, "recall@1", train=split.train, conventions=KEEP
    )
    assert overall(result) == {"recall@1": (1 + 1 / 2) / 2}


@pytest.mark.slow
@pytest.mark.parametrize("max_history", [4, 5])
def test_repeat_counts_each_event_once_where_a_history_starts_within_a_basket(table, max_history):
    split = rs.next_item_split(
        table(SCHEMA, EVENTS), CUTOFF, basket="cart", max_history=max_history
    )
    result = rs.evaluate(
        rs.baselines.Repeat(),
        split.test,
        f"recall@{K}",
        train=split.train,
        items=table("item_id string", zip(ITEMS)),
        conventions=KEEP,
    )
    recalls = []
    for user, cart in product(range(14), (3, 4)):
        own = [(other, item) for who, other, item, _ in EVENTS if who == user]
        scores = sequences.scores_of("plain_repeat", ITEMS, [e for e in own if e[0] < cart], (), ())
        recalls.append(sequences.recall(scores, {item for at, item in own if at == cart}, K))
    assert overall(result) == {f"recall@{K}": pytest.approx(fmean(recalls))}


@pytest.mark.slow
@pytest.mark.parametrize("third", ["timestamp int", "timestamp string", "other int"])
def test_repeat_counts_once_what_a_history_of_ones_own_shares_with_train(table, third):
    """The user has had x three times, and y twice. The history holds both events with y."""
    times = list("abcde") if "string" in third else range(5)
    train = table(
        f"user_id int, item_id string, {third}", zip([1] * 5, "xxxyy", times, strict=True)
    )
    truth = table("user_id int, item_id string, history array<string>", [(1, "x", ["y", "y"])])
    result = rs.evaluate(rs.baselines.Repeat(), truth, "recall@1", train=train, conventions=KEEP)
    assert overall(result) == {"recall@1": 1}
