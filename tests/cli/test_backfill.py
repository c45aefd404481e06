import pytest

from recspark.cli import commands, main

CONFIG = """\
name: home
truth: {table: clicks, partition: {dt: "${date}"}}
train: {table: events}
models:
  live: {table: recs, partition: {dt: "${date_plus:-1}"}}
  top: {baseline: popular}
metrics: [mrr]
output: {path: out}
report: night.md
"""
SPLIT = ["truth=null", "train=null", "interactions={table: events}"]
FACTORS = "models.live={user_factors: {table: 'u${date}'}, item_factors: {table: i}}"


class StartedError(Exception):
    pass


@pytest.fixture
def backfill(tmp_path, monkeypatch):
    def start(*arguments):
        raise StartedError

    monkeypatch.setattr(commands, "_session", start)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(CONFIG)
    days = "--from", "2024-01-02", "--to", "2024-01-02"
    return lambda overrides: main(["evaluate", "job.yaml", *days, "--set", "name=n", *overrides])


@pytest.mark.parametrize(
    ("overrides", "named", "owner"),
    [
        (["models.live={table: recs}"], "models.live (recs)", "live"),
        (["models.live={policy: {table: p}}", "metrics=[ips]"], "models.live.policy (p)", "live"),
        ([FACTORS], "models.live.item_factors (i)", "live"),
        (["truth.partition.dt=2024-01-02"], "truth (clicks)", "truth"),
        ([*SPLIT, "split={cutoff: 2024-01-01}"], "interactions (events)", "truth"),
    ],
)
def test_an_input_without_the_date_is_refused(backfill, tmp_path, capsys, overrides, named, owner):
    with pytest.raises(SystemExit, match="2"):
        backfill(overrides)
    message = capsys.readouterr().err
    assert f"on the date: {named}." in message
    assert f"frozen: [{owner}]" in message
    assert not (tmp_path / "night.md").exists()
    with pytest.raises(StartedError):
        backfill([*overrides, f"frozen=[{owner}]"])


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["models.live={table: recs, version: 3}"],
        ["models.live.partition.dt=${date_plus:0,'%Y'}"],
        [*SPLIT, "split={cutoff: '${date}'}"],
    ],
)
def test_dated_and_pinned_inputs_are_backfilled(backfill, overrides):
    with pytest.raises(StartedError):
        backfill(overrides)
