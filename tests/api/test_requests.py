"""Request logs against scikit-learn, statsmodels and plain pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import recspark as rs
from recspark.synthetic import feed_log
from tests.helpers import REPAIRING, counts, metric_rows, overall, warnings_in

LOG = feed_log(3, users=400, shown=5).assign(
    w=lambda t: 1.0 + t.request_id % 3,
    p_old=lambda t: t.p_old.round(2),
    request_id=lambda t: t.groupby("user_id").request_id.rank("dense").astype(int),
)
KEY, OBJECTIVES = ["user_id", "request_id"], {"click": "clicked", "revenue": "revenue"}
COLUMNS = rs.Columns(request="request_id", weight="w")
KEYED = "user_id string, request_id string, item_id string"


@pytest.fixture(scope="module")
def log(spark):
    return spark.createDataFrame(LOG.sample(frac=1, random_state=0))


def by_list(score, label):
    lists = LOG.groupby(KEY).agg({"w": "first", "surface": "first", label: list, score: list})
    lists = lists[lists[label].map(max) > 0].reset_index()
    pairs = zip(lists[label], lists[score], strict=True)
    return lists.assign(value=[sk.ndcg_score([y], [p], k=3) for y, p in pairs])


def clustered(lists, values):
    import statsmodels.api as sm

    model = sm.WLS(np.asarray(values, float), np.ones(len(lists)), weights=lists.w.to_numpy())
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": lists.user_id.to_numpy()}, use_t=True)
    return fit.params[0], *fit.conf_int()[0], fit.pvalues[0]


@pytest.fixture(scope="module")
def ranked(log):
    models = {"old": rs.Scores(log, "p_old")}
    models["new"] = rs.Scores(log, {"revenue": "p_old", "click": "p_new"})
    return rs.evaluate(
        models, metrics="ndcg@3", objectives=OBJECTIVES, segments="surface", columns=COLUMNS
    )


def test_weighted_means_and_their_intervals_are_statsmodels_clustered_ones(ranked):
    rows = metric_rows(ranked)
    for objective, score in (("click", "p_new"), ("revenue", "p_old")):
        lists = by_list(score, OBJECTIVES[objective])
        for group, own in [
            (("all", "all"), lists),
            (("surface", "home"), lists[lists.surface == "home"]),
        ]:
            row = rows[("new", *group, f"ndcg[objective={objective}]@3", "macro")]
            expected = clustered(own, own.value)[:3]
            assert (row.value, row.ci_low, row.ci_high) == pytest.approx(expected, abs=1e-9)
            assert (row.users, row.lists) == (own.user_id.nunique(), len(own))


def test_comparisons_and_the_bootstrap_are_clustered_by_user(ranked):
    new, old = by_list("p_new", "clicked"), by_list("p_old", "clicked")
    wanted = "segment = 'all' AND metric = 'ndcg[objective=click]'"
    (row,) = ranked.comparisons.where(wanted).collect()
    expected = clustered(new, new.value - old.value)
    assert (row.difference, row.ci_low, row.ci_high, row.p_value) == pytest.approx(
        expected, abs=1e-9
    )
    gaps = ((new.value - old.value) * new.w).groupby(new.user_id).sum()
    assert (row.users, row.wins) == (len(gaps), (gaps > 1e-9).sum())
    (drawn,) = ranked.compare("new", "old", method="bootstrap").where(wanted).collect()
    assert drawn.ci_high - drawn.ci_low == pytest.approx(row.ci_high - row.ci_low, rel=0.1)


def test_per_user_has_each_list_and_checks_count_users_and_lists(ranked):
    lists = by_list("p_new", "clicked")
    rows = ranked.per_user.where("model = 'new'").toPandas().sort_values(KEY)
    assert rows[[*KEY, "surface"]].values.tolist() == lists[[*KEY, "surface"]].values.tolist()
    assert rows["ndcg[objective=click]@3"].tolist() == pytest.approx(lists.value.tolist(), abs=1e-9)
    assert rows["ndcg[objective=revenue]@3"].count() == len(by_list("p_old", "revenue"))
    found = counts(ranked, "new")
    assert (found["users"], found["lists"]) == (400, LOG.groupby(KEY).ngroups)
    assert (found["list_rows"], found["duplicates"]) == (len(LOG), 0)
    assert found["users_with_truth[objective=click]"] == lists.user_id.nunique()


def test_the_metrics_of_probabilities_are_scikit_learns(log):
    names = ["brier", "calibration", "normalized_entropy", "ece", "pr_auc", "list_auc"]
    result = rs.evaluate(
        {"old": rs.Scores(log, "p_old"), "new": rs.Scores(log, "p_new")},
        metrics=names,
        segments="surface",
        columns=rs.Columns(request="request_id", weight="w", relevance="clicked"),
        conventions=rs.Conventions(population="all"),
    )
    rows, bins = metric_rows(result), result.reliability.toPandas()
    for model in ("old", "new"):
        for group, own in [
            (("all", "all"), LOG),
            (("surface", "search"), LOG[LOG.surface == "search"]),
        ]:
            y, p, w = own.clicked, own[f"p_{model}"], {"sample_weight": own.w}
            constant = np.full(len(y), np.average(y, weights=own.w))
            cut = np.searchsorted(np.linspace(0, 1, 11)[1:-1], p)
            expected = [
                sk.brier_score_loss(y, p, **w),
                (p @ own.w) / (y @ own.w),
                sk.log_loss(y, p, **w) / sk.log_loss(y, constant, **w),
                ((p - y) * own.w).groupby(cut).sum().abs().sum() / own.w.sum(),
                sk.average_precision_score(y, p, **w),
                sk.roc_auc_score(y, p, **w),
            ]
            found = [rows[(model, *group, name, "micro")] for name in names]
            assert [row.value for row in found] == pytest.approx(expected, abs=1e-9)
            assert all(row.ci_low < row.value < row.ci_high for row in found)
            assert {row.users for row in found} == {own.user_id.nunique()}
            stored = bins[(bins.model == model) & (bins.segment_value == group[1])]
            rates = (y * own.w).groupby(cut).sum() / own.w.groupby(cut).sum()
            assert stored.observed.tolist() == pytest.approx(rates.tolist())
            assert stored.rows.sum() == len(own)
    (finding,) = result.checks.where("`check` = 'miscalibrated' AND count > 0").collect()
    assert (finding.model, "surface = search" in finding.message) == ("new", True)
    assert "surface = home" not in finding.message
    assert "<h3>Calibration</h3>" in result._report().render(".html")


def test_users_can_be_averaged_first_and_requests_can_stand_in_for_users(log):
    lists, clicks = by_list("p_new", "clicked"), dict(request="request_id", relevance="clicked")
    by_user = rs.Conventions(average="user")
    result = rs.evaluate(
        rs.Scores(log, "p_new"), None, "ndcg@3", columns=rs.Columns(**clicks), conventions=by_user
    )
    assert overall(result)["ndcg@3"] == pytest.approx(lists.groupby("user_id").value.mean().mean())
    nameless = log.selectExpr(
        "concat_ws('/', user_id, request_id) AS request_id", "item_id", "clicked", "p_new AS score"
    )
    result = rs.evaluate(nameless, None, "ndcg@3", columns=rs.Columns(**clicks))
    assert overall(result)["ndcg@3"] == pytest.approx(lists.value.mean())
    assert overall(result, field="users")["ndcg@3"] == len(lists)


@pytest.mark.everywhere
def test_truth_without_requests_is_for_each_list_whatever_the_other_models_ask(table):
    schema = "user_id string, request_id string, item_id array<string>, surface string"
    one = [("u", "1", ["a", "b"], "home"), ("u", "2", ["b", "a"], "cart"), ("u", None, ["a"], "x")]
    other = [("u", "9", ["a"], "home"), ("v", "1", ["a"], "home"), ("v", "2", ["c", "a"], "home")]
    result = rs.evaluate(
        {
            "one": table(schema, one),
            "other": table(schema, other),
            "popular": rs.baselines.Popular(),
        },
        table("user_id string, item_id string", [("u", "a"), ("v", "a")]),
        "mrr",
        train=table("user_id string, item_id string", [("x", "c"), ("y", "c"), ("x", "a")]),
        segments="surface",
        columns=rs.Columns(request="request_id"),
        conventions=REPAIRING,
    )
    assert {tuple(row) for row in result.per_user.where("model != 'other'").collect()} == {
        ("one", "u", "1", "home", 1),
        ("one", "u", "2", "cart", 0.5),
        ("one", "v", None, "(unknown)", 0),
        ("popular", "u", None, "(unknown)", 0.5),
        ("popular", "v", None, "(unknown)", 0.5),
    }
    found = counts(result, "one")
    assert (found["null_ids"], found["users_without_list"], found["repeated_lists"]) == (1, 1, 0)
    rows = result.comparisons.where("segment = 'all' AND model = 'other'").collect()
    # v, whom `one` does not serve, scores 0 on both of the other's requests.
    assert {row.against: row.difference for row in rows} == pytest.approx(
        {"one": 2.5 / 3 - 1.5 / 4, "popular": 2.5 / 3 - 0.5}
    )


def test_baselines_factors_candidates_and_funnels_work_for_each_request(table):
    def scored(*lists):
        rows = [("u", r, i, -n) for r, items in enumerate(lists) for n, i in enumerate(items)]
        return table(f"{KEYED}, score double", rows)

    retrieval = scored("abc", "bcd")
    models = {"retrieval": retrieval, "ranker": scored("cb", "cb"), "chance": rs.baselines.Chance()}
    models["factors"] = rs.Factors.from_numpy(["u"], [[1]], list("abcd"), [[1], [2], [3], [4]])
    result = rs.evaluate(
        models,
        table(KEYED, [("u", 0, "c"), ("u", 1, "d"), ("u", 2, "a")]),
        "mrr",
        candidates=retrieval.drop("score"),
        funnel=rs.Funnel(["retrieval", "ranker"], n=1, depths=[3]),
        columns=rs.Columns(request="request_id"),
    )
    found = {name: overall(result, model=name)["mrr"] * 3 for name in models}
    assert found == pytest.approx(dict(retrieval=2 / 3, ranker=1, chance=11 / 9, factors=2))
    funnel = {row.measure: row.value for row in result.funnel.collect()}
    assert (funnel["ceiling"], funnel["shown"]) == pytest.approx((2 / 3, 1 / 3))
    assert counts(result, "ranker")["requests_without_list"] == 1


def test_repeated_pairs_without_a_request_point_to_it(log):
    twice = log.union(log.withColumn("request_id", log.request_id + 1000))
    with pytest.raises(rs.InputError, match=r'rs.Columns\(request="request_id"\)'):
        rs.evaluate(rs.Scores(twice, "p_new"), None, "mrr", columns=rs.Columns(relevance="clicked"))


def test_a_sound_log_has_no_warning(ranked):
    assert {name.partition("[")[0] for name in warnings_in(ranked.checks)} <= {"ties_across_k"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": "-w"}, {}, "The weight is missing, negative or infinite"),
        ({"w": "p_new"}, {}, "differ in the weight"),
        ({}, {"segments": "item_id"}, "differ in 'item_id'"),
        ({"p_new": "p_new * 3"}, {"metrics": "ece"}, "ece cannot be taken.*outside 0 to 1"),
        ({"revenue": "0"}, {}, "For the objective 'revenue'.*no relevant item"),
        ({}, {"objectives": {"cart": "carted"}}, "no column 'carted'"),
        ({}, {"columns": rs.Columns(request="req")}, "no column 'req'"),
        ({}, {"columns": rs.Columns(weight="wt")}, "has the column 'wt'"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(log, change, options, message):
    from pyspark.sql import functions as F

    bad = log.withColumns({name: F.expr(sql) for name, sql in change.items()})
    arguments = dict(metrics="mrr", objectives=OBJECTIVES, columns=COLUMNS) | options
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(rs.Scores(bad, "p_new"), **arguments)


def test_item_knn_reads_each_cases_history_and_each_anchor(spark):
    past = [
        (u, item, "2024-01-01T00:00")
        for u, items in enumerate(["ab", "ab", "cd", "cd"])
        for item in items
    ]
    later = [(9, item, f"2024-02-0{1 + n // 2}T00:0{n % 2}") for n, item in enumerate("abcd")]
    events = spark.createDataFrame(
        pd.DataFrame(past + later, columns=["user_id", "item_id", "timestamp"])
    )
    for make, cases, chance in ((rs.next_item_split, 2, 1 / 4), (rs.related_items_split, 4, 1 / 3)):
        split = make(events, "2024-01-15", gap="30min")
        if make is rs.next_item_split:
            visits = events.selectExpr(
                "user_id || left(timestamp, 10) AS s", "item_id", "timestamp"
            )
            nameless = make(visits, "2024-01-15", session="s")
            knn = rs.evaluate(rs.baselines.ItemKNN(), nameless.test, "mrr", train=nameless.train)
            assert overall(knn) == {"mrr": 1}
        models = {"knn": rs.baselines.ItemKNN(), "popular": rs.baselines.Popular()}
        result = rs.evaluate(models, split.test, "hit_rate@1", train=split.train)
        assert overall(result, model="knn") == {"hit_rate@1": 1}
        assert overall(result, model="popular") == {"hit_rate@1": pytest.approx(chance)}
        assert overall(result, model="knn", field="lists") == {"hit_rate@1": cases}
