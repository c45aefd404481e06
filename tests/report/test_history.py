"""Two nights of one job, through the command, and what is read back from them."""

import json
import shutil
from datetime import date
from pathlib import Path

import pytest

import recspark as rs
from tests.helpers import command, dashboard, inside

pytestmark = pytest.mark.platforms

NAME = "<img src=x onerror=alert(1)> $a^$ | [x](y) 新"
CONFIG = f"""\
name: home
truth: {{path: "truth-${{date}}.csv", format: csv}}
users: {{path: users.csv, format: csv}}
models:
  old: {{path: old.csv, format: csv}}
  "{NAME}": {{path: "new-${{date}}.csv", format: csv}}
metrics: [hit_rate@1, hit_rate@2]
segments: [tier]
funnel: {{stages: [old, "{NAME}"], n: 1, depths: [2]}}
gates:
  - {{kind: beats, model: "{NAME}", against: old, metric: hit_rate@1}}
  - {{kind: no_drop, model: "{NAME}", metric: hit_rate@1, margin: 0.01}}
output: {{path: out}}
report: [out/report.html, out/summary.json]
"""
# Each tier's users and hits. Both tiers improve, and the mean falls from 0.74 to 0.34.
REFERENCE_RUNS = {
    "2024-01-01": {"cold": (10, 2), "</svg>warm": (90, 72)},
    "2024-01-02": {"cold": (90, 25), "</svg>warm": (10, 9)},
}


@pytest.fixture(scope="module")
def nights(spark, tmp_path_factory):
    def write(name, header, rows):
        (folder / name).write_text("\n".join([header, *rows]))

    folder, ran = tmp_path_factory.mktemp("nights"), []
    (folder / "job.yaml").write_text(CONFIG, encoding="utf-8")
    everyone = [(f"{tier}{n}", tier) for tier in REFERENCE_RUNS["2024-01-01"] for n in range(90)]
    write("users.csv", "user_id,tier", map(",".join, everyone))
    old = (f"{user},{row}" for user, _ in everyone for row in ("b,1", "a,2", "c,3"))
    write("old.csv", "user_id,item_id,rank", old)
    with inside(folder):
        for day, tiers in REFERENCE_RUNS.items():
            users = {f"{t}{n}": n < hits for t, (size, hits) in tiers.items() for n in range(size)}
            write(f"truth-{day}.csv", "user_id,item_id", (f"{user},a" for user in users))
            lists = (f"{user},{'a' if hit else 'b'},1" for user, hit in users.items())
            write(f"new-{day}.csv", "user_id,item_id,rank", lists)
            ran.append(command("evaluate", "job.yaml", "--date", day))
    return folder, ran


@pytest.mark.everywhere
def test_a_failed_gate_exits_3_and_its_run_is_stored(nights):
    folder, ((first, _), (second, out)) = nights
    assert (first, second) == (0, 3)
    assert "Verdict: fail" in out
    runs = rs.History(folder / "out").runs().collect()
    assert [(str(run.run_date), run.verdict) for run in runs] == list(
        zip(REFERENCE_RUNS, ["pass", "fail"], strict=True)
    )
    summary = json.loads((folder / "out/summary.json").read_text())
    assert [gate["verdict"] for gate in summary["gates"]] == ["pass", "fail"]
    assert summary["comparisons"][0]["difference"] == pytest.approx(0.34)


@pytest.mark.everywhere
def test_a_falling_mean_is_traced_to_the_mix_of_users(nights):
    history = rs.History(nights[0] / "out", name="home")
    trend = history.trend("hit_rate@1", NAME).collect()
    assert [(r.run_date, r.value) for r in trend] == [
        (date(2024, 1, 1), 0.74),
        (date(2024, 1, 2), 0.34),
    ]
    total = next(row for row in history.change("hit_rate@1").collect() if row.model == NAME)
    within = 0.5 * (25 / 90 - 0.2) + 0.5 * (0.9 - 0.8)
    assert (total.change, total.within, total.mix) == pytest.approx((-0.4, within, -0.4 - within))


@pytest.mark.everywhere
def test_only_the_latest_runs_are_listed_on_request(nights):
    history = rs.History(nights[0] / "out")
    for last, days in ((1, [2]), (3, [1, 2])):
        assert [run.run_date.day for run in history.runs(last=last).collect()] == days
    assert [row.value for row in history.trend("hit_rate@1", NAME, last=1).collect()] == [0.34]
    for last in (0, -1, 1.5, "1"):
        with pytest.raises(rs.ConfigError, match="last is a number of runs"):
            history.runs(last=last)


def test_the_commands_read_the_runs_back_and_warn_of_other_conventions(spark, nights, tmp_path):
    shutil.copytree(nights[0] / "out", tmp_path / "out")
    spark.sql(
        f"UPDATE delta.`{tmp_path}/out/runs` SET conventions = replace(conventions, 'exclude', "
        "'keep') WHERE verdict = 'pass'"
    )
    with inside(tmp_path):
        status, out = command("history", str(nights[0] / "job.yaml"), "--metric", "hit_rate@1")
        assert (status, out.count("conventions changed: seen from keep to exclude")) == (0, 1)
        assert " -0.40 " in out
        assert (
            command("report", "--path", "out", "--date", "2024-01-01", "--output", "a.md")[0] == 0
        )
        assert command("report", "--path", "out", "--name", "hom")[0] == 2
    text = (tmp_path / "a.md").read_text()
    assert text.startswith("## home, 2024-01-01: pass")
    assert not {"<", "[", "$"} & set(text)
    assert {line.count("|") for line in text.splitlines() if "0.74 | 0.6" in line} == {6}


@pytest.fixture
def format_1(tmp_path):
    """The tables of the two nights above, as the first release wrote them. Never replace it."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.tar.gz", tmp_path)
    return tmp_path / "out"


@pytest.mark.everywhere
def test_tables_of_format_1_are_read_whole_and_written_to(spark, table, format_1):
    history = rs.History(format_1)
    assert [row.value for row in history.trend("hit_rate@1", NAME).collect()] == [0.74, 0.34]
    summary = json.loads(Path(history.report(format_1 / "summary.json")).read_text())
    assert (summary["verdict"], summary["funnel"][0]["model"]) == ("fail", NAME)
    assert summary["comparisons"][0]["wins"] == 34

    lists = table("user_id int, item_id int, rank int", [(1, 1, 1)])
    result = rs.evaluate({"a": lists, "b": lists}, lists, "mrr", funnel=rs.Funnel(["a", "b"]))
    result.write(format_1, name="home", run_date="2024-01-03")
    assert spark.read.format("delta").load(str(format_1 / "per_user")).count() == 2 * 2 * 100 + 2

    log = table("user_id int, r int, item_id int, score double, y int", [(1, 7, 1, 0.5, 1)])
    options = dict(objectives={"click": "y"}, columns=rs.Columns(request="r"))
    rs.evaluate(log, None, ["mrr", "ece"], **options).write(
        format_1, name="home", run_date="2024-01-04"
    )
    stored = spark.read.format("delta").load(str(format_1 / "per_user"))
    assert dict(stored.groupBy("request_id").count().collect()) == {None: 402, "7": 1}
    assert history.trend("mrr[objective=click]").first().lists == 1


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("trend", {"model": NAME, "run_date": date(2024, 1, 1), "value": 0.74}),
        ("latest_verdicts", {"name": "home", "verdict": "fail", "gate_verdict": "fail"}),
        ("worst_segments", {"segment_value": "cold", "difference": pytest.approx(25 / 90 - 1)}),
        ("causes", {"model": NAME, "kind": "change", "value": pytest.approx(-0.4)}),
        ("nights", {"run_date": date(2024, 1, 2), "verdict": "fail"}),
        (
            "funnel",
            {"stage": "old", "metric": "funnel_ceiling", "segment_value": "cold", "value": 1},
        ),
        ("open_findings", {"model": NAME, "check": "short_lists", "count": 100}),
    ],
)
def test_the_dashboard_queries(spark, nights, query, wanted):
    rows = dashboard(spark, query, nights[0] / "out")
    assert wanted in [{key: row[key] for key in wanted} for row in rows]


def test_the_dashboard_knows_the_direction_of_a_custom_metric(spark, table):
    rs.register_metric("wait", lower_is_better=True)(lambda ranks, k: ranks.first_hit(abs, k))
    users = table("user_id int, item_id int, plan string", [(n, 0, "all") for n in range(40)])
    slow = users.selectExpr(
        "user_id", "if(user_id % 2 = 0, array(1, 0), array(1, 2, 0)) AS item_id"
    )
    models = {"slow": slow, "fast": users.selectExpr("user_id", "array(0) AS item_id")}
    options = {"segments": ["plan"], "conventions": rs.Conventions(unlisted="rejected")}
    result = rs.evaluate(models, users, ["wait@5"], users=users, **options)
    key = "'n' AS name", "1 AS run_date", "1 AS run_id"
    spark.range(1).selectExpr(*key).createOrReplaceTempView("own_runs")
    sql = (Path(__file__).parents[2] / "dashboards/worst_segments.sql").read_text()
    for pair, losers in ((("fast", "slow"), []), (("slow", "fast"), ["slow"])):
        result.compare(*pair).selectExpr(*key, "*").createOrReplaceTempView("own_comparisons")
        assert [
            row.model for row in spark.sql(sql.replace("evaluation.", "own_")).collect()
        ] == losers
