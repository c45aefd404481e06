"""Off-policy estimates against their formulas, on real and on generated logs."""

import json

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import recspark as rs
from recspark.cli import main
from tests.helpers import counts, metric_rows, overall
from tests.servers import ROOT

COLUMNS = rs.Columns(request="r", relevance="click", position="at", propensity="q")
NAMES = ["ips", "snips", "dm", "dr", "ips[clip=3]", "dr[clip=3]"]
USERS, ITEMS = 60, 4
RNG = np.random.default_rng(0)
POLICY = RNG.dirichlet(np.ones(ITEMS), (USERS, 2))
PREDICTED, SCORES = RNG.random((USERS, ITEMS)), RNG.integers(0, 4, (USERS, ITEMS))
LOG = pd.DataFrame(
    [(u, r, at) for u in range(USERS) for r in range(1 + u % 5) for at in (1, 2)],
    columns=["user_id", "r", "at"],
)
LOG["item_id"] = RNG.choice(ITEMS, len(LOG), p=[0.4, 0.3, 0.2, 0.1])
LOG = LOG.assign(q=0.4 - 0.1 * LOG.item_id, click=1 * (RNG.random(len(LOG)) < 0.4), side=LOG.r % 2)


def formulas(chances, log=LOG):
    """`chances` is by user, position and item."""
    w = chances[log.user_id, log["at"] - 1, log.item_id] / log.q
    dm = (chances[log.user_id, log["at"] - 1] * PREDICTED[log.user_id]).sum(axis=1).mean()
    error = log.click - PREDICTED[log.user_id, log.item_id]
    ips, clipped = (w * log.click).mean(), w.clip(upper=3)
    values = [ips, ips / w.mean(), dm, dm + (w * error).mean(), (clipped * log.click).mean()]
    return dict(zip(NAMES, [*values, dm + (clipped * error).mean()], strict=True)), w


def of_order(scores):
    above = (scores[:, None, :] > scores[:, :, None]).sum(axis=2)
    tied = (scores[:, None, :] == scores[:, :, None]).sum(axis=2)
    return np.stack([((above < at) & (at <= above + tied)) / tied for at in (1, 2)], axis=1)


@pytest.fixture(scope="module")
def frames(table):
    cells = list(np.ndindex(USERS, ITEMS))
    return {
        "log": table(
            "user_id int, r int, at int, item_id int, q double, click int, side int",
            LOG.astype(object).values.tolist(),
        ),
        "policy": table(
            "user_id int, at int, item_id int, probability double",
            [(u, at + 1, i, POLICY[u, at, i]) for u, at, i in np.ndindex(POLICY.shape)],
        ),
        "rewards": table(
            "user_id int, item_id int, reward double", [(*c, PREDICTED[c]) for c in cells]
        ),
        "lists": table(
            "user_id int, item_id int, score int", [(*c, int(SCORES[c])) for c in cells]
        ),
        "train": table("user_id int, item_id int", [(-1, i) for i in (2, 2, 2, 0, 0, 1, 3)]),
    }


@pytest.fixture(scope="module")
def result(frames):
    shared = frames["policy"].where("user_id = 0").drop("user_id")
    models = {"own": rs.Policy(frames["policy"]), "shared": rs.Policy(shared)}
    models |= {"lists": frames["lists"], "chance": rs.baselines.Chance()}
    models |= {"popular": rs.baselines.Popular(), "best": rs.baselines.Ceiling()}
    models["factors"] = rs.Factors.from_numpy(range(USERS), SCORES, range(ITEMS), np.eye(ITEMS))
    return rs.evaluate(
        models,
        frames["log"],
        [*NAMES, "ndcg@2"],
        train=frames["train"],
        predicted_rewards=frames["rewards"],
        segments="side",
        columns=COLUMNS,
    )


@pytest.mark.everywhere
def test_every_kind_of_model_has_the_formulas_values(result):
    rows, chances = metric_rows(result), {"own": POLICY, "shared": POLICY[[0] * USERS]}
    chances |= dict.fromkeys(["lists", "factors"], of_order(SCORES))
    chances["chance"] = np.full(POLICY.shape, 1 / ITEMS)
    chances["popular"] = of_order(np.tile([2, 1, 3, 1], (USERS, 1)))
    for group, log in ((("all", "all"), LOG), (("side", "1"), LOG[LOG.side == 1])):
        expected = {name: formulas(own, log)[0] for name, own in chances.items()}
        expected |= {"logged": dict.fromkeys(NAMES, log.click.mean()), "best": dict.fromkeys(NAMES)}
        for model, values in expected.items():
            found = {name: rows[(model, *group, name, "micro")].value for name in NAMES}
            assert found == pytest.approx(values, abs=1e-9), model
    assert rows["own", "all", "all", "ndcg@2", "macro"].value is None


def test_the_checks_describe_the_weights_and_comparisons_are_with_the_log(result):
    values, w = formulas(POLICY)
    checks = {row.check: row for row in result.checks.where("model = 'own'").collect()}
    assert checks["effective_sample"].share == pytest.approx(w.sum() ** 2 / (w**2).sum() / len(w))
    assert checks["mean_weight"].share == pytest.approx(w.mean())
    assert checks["largest_weight"].share == pytest.approx(w.max() / w.sum())
    assert checks["unsupported_mass"].severity == checks["rows_without_policy"].severity == "ok"
    assert counts(result, "popular")["low_effective_sample"] == 1
    wanted = "segment = 'all' AND metric = 'snips'"
    for method in ("t", "bootstrap"):
        (row,) = result.compare("own", "logged", method=method).where(wanted).collect()
        assert (row.difference, row.users) == pytest.approx(
            (values["snips"] - LOG.click.mean(), USERS)
        )
        assert row.ci_low < row.difference < row.ci_high
    assert "How far the off-policy estimates hold" in result._report().render(".html")


def test_mass_that_the_log_never_has_is_reported(frames):
    log = frames["log"].where("item_id != 0 OR at = 1")
    models = {
        "own": rs.Policy(frames["policy"].where("user_id > 0")),
        "chance": rs.baselines.Chance(),
    }
    result = rs.evaluate(models, log, "ips", items=frames["lists"], columns=COLUMNS)
    kept = LOG[(LOG.item_id != 0) | (LOG["at"] == 1)]
    second = kept[kept["at"] == 2].user_id
    shares = {
        r.model: r.share for r in result.checks.where("`check` = 'unsupported_mass'").collect()
    }
    expected = {"own": POLICY[second[second > 0], 1, 0].sum(), "chance": len(second) / ITEMS}
    assert shares == pytest.approx({name: mass / len(kept) for name, mass in expected.items()})
    assert counts(result, "own")["rows_without_policy"] == (kept.user_id == 0).sum()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("log", {"q": "nullif(q, 0.4)"}, "A propensity is missing"),
        ("log", {"q": "q * 0"}, "A propensity is 0 "),
        ("log", {"q": "-q"}, "A propensity is -0"),
        ("log", {"at": "at - 1"}, "The log has the position 0, and positions count from 1"),
        ("policy", {"probability": "probability / 2"}, "sum to 0.5 at position"),
        ("rewards", {"item_id": "item_id + 1"}, "lacks items that a model would show"),
    ],
)
def test_bad_chances_are_refused_with_their_cause(frames, name, change, message):
    own = frames | {name: frames[name].withColumns({c: F.expr(sql) for c, sql in change.items()})}
    options = dict(predicted_rewards=own["rewards"], columns=COLUMNS)
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(rs.Policy(own["policy"]), own["log"], "dr", **options)


@pytest.mark.platforms
def test_the_guides_config_estimates_the_uniform_policy(open_bandit, spark, tmp_path, monkeypatch):
    monkeypatch.setenv("RECSPARK_OPEN_BANDIT", str(open_bandit))
    monkeypatch.chdir(tmp_path)
    log = pd.read_csv(open_bandit / "bts.csv")
    uniform = log[["item_id", "position"]].drop_duplicates().assign(probability=1 / 34)
    uniform.to_csv("uniform.csv", index=False)
    more = ["report=r.json", "models.table={policy: {path: uniform.csv, format: csv}}"]
    main(["validate", str(ROOT / "conf/open_bandit.yaml"), "--set", *more])
    with pytest.raises(SystemExit, match="3"):
        main(["evaluate", str(ROOT / "conf/open_bandit.yaml"), "--set", *more])
    summary = json.loads((tmp_path / "r.json").read_text())
    found = {(row["model"], row["metric"]): row for row in summary["metrics"]}
    w = 1 / 34 / log.propensity_score
    for model in ("uniform", "table"):
        assert found[model, "ips"]["value"] == pytest.approx((w * log.click).mean(), abs=1e-12)
        assert found[model, "snips"]["value"] == pytest.approx(w @ log.click / w.sum(), abs=1e-12)
    observed = pd.read_csv(open_bandit / "random.csv").click.mean()
    assert found["uniform", "ips"]["ci_low"] < observed < found["uniform", "ips"]["ci_high"]
    assert found["logged", "ips"]["value"] == pytest.approx(log.click.mean())
    (gate,) = summary["gates"]
    assert (gate["verdict"], "worth" in gate["evidence"]) == ("inconclusive", True)


def test_debiased_metrics_weigh_items_by_propensity_position_and_popularity(table):
    truth = [("u", "a", 0.5, 1), ("u", "a", 0.25, 2), ("u", "b", 0.1, 3), ("u", "c", 0.2, 2)]
    result = rs.evaluate(
        table("user_id string, item_id array<string>", [("u", ["a", "x", "b", "c"])]),
        table("user_id string, item_id string, q double, at int", truth),
        [
            *("debiased_recall@3", "debiased_dcg@3", "debiased_recall[clip=4]@3"),
            *("debiased_recall[by=position]@1", "debiased_recall[by=popularity,power=1]@1"),
        ],
        train=table("user_id string, item_id string", [("x", item) for item in "aaaabb"]),
        examination={1: 1, 2: 0.5, 3: 0.25},
        columns=rs.Columns(propensity="q", position="at"),
    )
    assert list(overall(result).values()) == pytest.approx([12 / 17, 7 / 17, 6 / 10, 1 / 7, 1 / 7])


def test_examination_is_each_positions_rate_over_the_highest(frames):
    found = rs.estimate_examination(frames["log"], COLUMNS).toPandas()
    rates = LOG.groupby("at").click.mean()
    assert found.examination.tolist() == pytest.approx((rates / rates.max()).tolist())
    each = LOG.groupby(["user_id", "at"]).click.sum().unstack()
    influence = each[1] / each[1].sum() - each[2] / each[2].sum()
    (row,) = found.dropna().itertuples()
    margin = 2.000995378 * np.sqrt((influence**2).sum() * USERS / (USERS - 1))
    assert np.log(row.ci_high / row.examination) == pytest.approx(margin)
