"""`pbm` through Spark: every kind of model against the formula, a whole job, and bad input."""

import json

import numpy as np
import pandas as pd
import pytest

import recspark as rs
from recspark.synthetic import click_log
from tests.click_study import curve_of, forecast
from tests.helpers import command, inside, metric_rows, warnings_in

COLUMNS = rs.Columns(request="request_id", relevance="click", position="position")
WORLD = click_log(0, users=200, queries=3, shown=4)
USERS, ITEMS, LOOKS = 200, 12, np.array(list(WORLD.examination.values()))
LOG = WORLD.log.assign(
    revenue=np.where(WORLD.log.click, WORLD.log.item_id + 0.5, np.nan),
    weight=1.0 + WORLD.log.request_id % 3,
    q=0.5,
)
SCORES = np.random.default_rng(0).integers(0, 6, (USERS, ITEMS))
POLICY = np.random.default_rng(1).dirichlet(np.ones(ITEMS), 4)


def looks_of(scores, k):
    """`(lists, items)`: each item's mean e over the ranks of its tie."""
    above = (scores[:, None, :] > scores[:, :, None]).sum(axis=2)
    tied = (scores[:, None, :] == scores[:, :, None]).sum(axis=2)
    return sum(e * ((above <= r) & (r < above + tied)) for r, e in enumerate(LOOKS[:k])) / tied


def looks_by_model(k):
    """`(rows,)` for each model: the e that it gives the row's item."""
    by_user = looks_of(SCORES, k)[LOG.user_id, LOG.item_id]
    return {
        "new": looks_of(LOG.p_new.to_numpy().reshape(-1, 4), k).ravel(),
        "lists": by_user,
        "factors": by_user,
        "chance": np.full(len(LOG), LOOKS[:k].sum() / ITEMS),
        "policy": (LOOKS[:k] @ POLICY[:k])[LOG.item_id],
        "logged": LOOKS[LOG.position - 1] * (LOG.position <= k),
    }


@pytest.mark.everywhere
def test_every_kind_of_model_has_the_formulas_value_and_its_unsupported_mass(spark):
    users, items = np.indices(SCORES.shape).reshape(2, -1)
    places = {"position": np.repeat([1, 2, 3, 4], ITEMS), "item_id": np.tile(range(ITEMS), 4)}
    models = {
        "new": rs.Scores(LOG, "p_new"),
        "lists": pd.DataFrame({"user_id": users, "item_id": items, "score": SCORES.ravel()}),
        "factors": rs.Factors.from_numpy(range(USERS), SCORES, range(ITEMS), np.eye(ITEMS)),
        "chance": rs.baselines.Chance(),
        "policy": rs.Policy(pd.DataFrame({**places, "probability": POLICY.ravel()})),
    }
    result = rs.evaluate(
        models,
        LOG,
        ["pbm@3"],
        examination=WORLD.examination,
        objectives={"click": "click", "revenue": "revenue"},
        segments="query",
        columns=rs.Columns(request="request_id", position="position", weight="weight"),
        gates=[
            {"kind": "beats", "model": "new", "against": name, "metric": "pbm[objective=click]@3"}
            for name in ("logged", "lists")
        ],
    )
    rows = metric_rows(result)
    shares = {r.model: r.share for r in result.checks.collect() if r.check == "unsupported_mass"}
    for model, looks in looks_by_model(3).items():
        for group, own in ((("all", "all"), LOG.weight), (("query", "1"), LOG["query"] == 1)):
            weights = LOG.weight * (own > 0)
            for name in ("click", "revenue"):
                earned = LOG[name].fillna(0) * looks / LOOKS[LOG.position - 1]
                found = rows[(model, *group, f"pbm[objective={name}]@3", "macro")].value
                assert found == pytest.approx(4 * np.average(earned, weights=weights)), model
        supported = 4 * np.average(looks, weights=LOG.weight) / LOOKS[:3].sum()
        assert shares.get(model, 0) == pytest.approx(1 - supported, abs=1e-9), model
    assert "lists has unsupported_mass" in result.gates[1].evidence
    assert "unsupported" not in result.gates[0].evidence
    page = result._report().render(".html")
    assert "revenue for each request" in page
    assert "That is too low" in page


@pytest.mark.everywhere
def test_an_estimated_curve_brings_its_error_and_ips_may_stand_beside(spark):
    clicks = click_log(0, users=300, queries=8, shown=4).log
    log = clicks.assign(item_id="item " + clicks.item_id.astype(str), q=0.5)
    looks = rs.estimate_examination(log, COLUMNS, context=["query"])
    result = rs.evaluate(
        {"new": rs.Scores(log, "p_new")},
        metrics=["pbm@4", "ips"],
        examination=looks,
        columns=rs.Columns(**vars(COLUMNS) | {"propensity": "q"}),
    )
    value, pair = forecast(clicks, curve_of(clicks), "pbm@4")
    row = metric_rows(result)["new", "all", "all", "pbm@4", "macro"]
    assert (row.value, row.ci_low) == pytest.approx((value.value, value.ci_low))
    (row,) = result.compare("new", "logged").where("metric = 'pbm'").collect()
    assert (row.lift, row.lift_high) == pytest.approx((pair.lift, pair.lift_high))
    (row,) = result.compare("logged", "new", method="bootstrap").where("metric = 'pbm'").collect()
    assert row.ci_high - row.ci_low == pytest.approx(pair.ci_high - pair.ci_low, rel=0.1)
    assert result.checks.where("`check` = 'unsupported_mass_pbm'").first().severity == "ok"


@pytest.mark.parametrize(
    ("log", "looks", "message"),
    [
        (LOG.assign(position=LOG.position - 1), WORLD.examination, "positions count from 1"),
        (LOG.assign(position=LOG.position.clip(upper=3)), WORLD.examination, "position twice"),
        (LOG, WORLD.examination | {4: 0}, "position 4, where examination is 0"),
        (LOG, {1: 1, 2: 0.5, 4: 0.2}, "lacks the position 3, where pbm@3"),
        (LOG, {0: 1, 1: 0.5}, "examination has the position 0"),
        (LOG[LOG.version == 0], {"context": ["query"]}, "has no swaps"),
    ],
)
def test_bad_input_is_refused_with_its_cause(spark, log, looks, message):
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(rs.Scores(log, "p_new"), log, "pbm@3", examination=looks, columns=COLUMNS)


def test_what_pbm_needs_is_named(spark):
    model, looks = rs.Scores(LOG, "p_new"), WORLD.examination
    with pytest.raises(rs.ConfigError, match="pbm@3 needs examination"):
        rs.evaluate(model, LOG, "pbm@3", columns=COLUMNS)
    with pytest.raises(rs.ConfigError, match="pbm@3 needs the log's position"):
        rs.evaluate(model, LOG, "pbm@3", examination=looks, columns=rs.Columns(relevance="click"))
    with pytest.raises(rs.ConfigError, match=r"ips needs the log's propensity.*use pbm@k"):
        rs.evaluate(model, LOG, "ips", columns=COLUMNS)
    two_logs = {"a": model, "b": rs.Scores(LOG.copy(), "p_old")}
    with pytest.raises(rs.ConfigError, match="pbm@3 is estimated from one log"):
        rs.evaluate(two_logs, metrics="pbm@3", examination=looks, columns=COLUMNS)


CONFIG = """\
name: search
columns: {request: request_id, relevance: click, position: position}
truth: {path: log.parquet, format: parquet}
examination: {context: [query]}
models:
  new: {path: log.parquet, format: parquet, scores: p_new}
metrics: [pbm@10]
gates:
  - {kind: beats, model: new, against: logged, metric: pbm@10}
output: {path: out}
report: [report.html, report.json]
"""


@pytest.mark.platforms
def test_one_job_goes_from_a_raw_log_to_a_verdict(spark, tmp_path):
    log = click_log(1, users=3000, new_noise=0.2).log
    log.to_parquet(tmp_path / "log.parquet")
    (tmp_path / "job.yaml").write_text(CONFIG)
    with inside(tmp_path):
        assert command("validate", "job.yaml")[0] == 0
        status, printed = command("evaluate", "job.yaml")
        assert command("report", "job.yaml", "--output", "stored.html")[0] == 0
    assert status == 0
    curve = curve_of(log)
    _, pair = forecast(log, curve)
    words = (
        f"about {pair.lift:.1%} more clicks for each request, from {pair.lift_low:.1%} to "
        f"{pair.lift_high:.1%}."
    )
    for name in ("report.html", "stored.html"):
        page = (tmp_path / name).read_text(encoding="utf-8")
        for text in (words, "depends only on", "Examination by position", "its error is in the"):
            assert text in page
    summary = json.loads((tmp_path / "report.json").read_text())
    assert [row["examination"] for row in summary["examination"]] == pytest.approx(curve.by_rank)
    assert summary["comparisons"][0]["lift_low"] == pytest.approx(pair.lift_low)
    assert "Verdict: pass" in printed
    checks = spark.read.format("delta").load(str(tmp_path / "out/checks"))
    assert not warnings_in(checks.where("model = 'new'"))
