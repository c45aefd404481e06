import html
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import recspark as rs
from tests.helpers import label, overall

pytestmark = pytest.mark.everywhere

LOG = "user_id long, item_id long, score double, relevance double"


@pytest.fixture(scope="module")
def result(table):
    """Two logs with the same labels. `old` lacks the last users' worst item."""
    rng = np.random.default_rng(0)
    labels = np.hstack([np.ones((60, 1)), np.zeros((60, 1)), rng.random((60, 4)) < 0.3])
    logs = {
        name: [
            (user, item, 0.1 + skill * labels[user, item] + 0.5 * rng.random(), labels[user, item])
            for user, item in np.ndindex(labels.shape)
            if name == "new" or user < 30 or item < 5
        ]
        for name, skill in (("old", 0.05), ("new", 0.3))
    }
    return rs.evaluate(
        {name: table(LOG, rows) for name, rows in logs.items()},
        metrics=["ndcg@3", "logloss", "gauc"],
        users=table("user_id long, land string", [(u, "ab"[u % 2]) for u in range(60)]),
        segments=["land"],
    )


@pytest.mark.parametrize("pair", [("new", "old"), ("old", "new")], ids=["stored", "computed"])
def test_each_segments_comparison_is_scipys(result, pair):
    users = result.per_user.toPandas().sort_values("user_id")
    rows = result.compare(*pair).collect()
    assert len(rows) == 3 * 3
    for row in (row for row in rows if row.metric == "ndcg"):
        part = users[(users.land == row.segment_value) | (row.segment == "all")]
        a, b = (part[part.model == name][label(row)].to_numpy() for name in pair)
        theirs, better = stats.ttest_rel(a, b), a > b
        assert (row.difference, row.lift, row.ci_low, row.ci_high, row.p_value) == pytest.approx(
            ((a - b).mean(), a.mean() / b.mean() - 1, *theirs.confidence_interval(), theirs.pvalue)
        )
        assert (row.wins, row.ties, row.users) == (better.sum(), (a == b).sum(), len(a))
        assert row.wins + row.ties + row.losses == row.users
    first = min(rows, key=lambda row: row.p_value)
    assert first.p_adjusted == pytest.approx(9 * first.p_value)


def test_the_bootstrap_is_seeded_and_keeps_the_weights_of_gauc(result):
    def drawn(seed):
        return result.compare("old", "new", method="bootstrap", seed=seed).collect()

    rows, by_t = drawn(1), result.comparisons.collect()
    assert [row.ci_low for row in rows] == pytest.approx([row.ci_low for row in drawn(1)])
    assert rows[0].ci_low != drawn(2)[0].ci_low
    assert rows[0].ci_low == pytest.approx(-by_t[0].ci_high, rel=0.1)
    old, new = (overall(result, model=name)["gauc"] for name in ("old", "new"))
    assert (rows[2].metric, rows[2].difference) == ("gauc", pytest.approx(old - new))


def test_a_wrong_argument_is_named(result):
    with pytest.raises(rs.ConfigError, match="Did you mean 'new'"):
        result.compare("nwe", "old")
    with pytest.raises(rs.ConfigError, match="Did you mean 'bootstrap'"):
        result.compare("new", "old", method="boostrap")


def test_a_result_reports_itself_in_a_file_and_in_a_notebook(result, tmp_path):
    page = Path(result.report(tmp_path / "new/report.html")).read_text()
    assert "No verdict" in page
    assert "ndcg@3 by land" in page
    assert html.escape(page) in result._repr_html_()
    with pytest.raises(rs.ConfigError, match="must end in"):
        result.report(tmp_path / "report.pdf")
