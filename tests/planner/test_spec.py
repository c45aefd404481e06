"""What an `EvalSpec` refuses and works out, before any table is opened."""

import pytest
from pydantic import TypeAdapter

import recspark as rs
from recspark.gates.registry import AnyGate
from recspark.job.config import Config
from recspark.models.lists.spec import Lists
from recspark.planner.problems import Problems
from recspark.planner.spec import EvalSpec
from recspark.spec.errors import MissingInputError

TABLE = rs.Input(table="t")
BEATS = {"kind": "beats", "model": "m", "against": "popular", "metric": "ndcg@5"}
NO_REPEATS = {"kind": "check", "model": "m", "check": "duplicates", "max_count": 0}


def spec(*, tables=("truth",), gates=(), **more):
    fields = {"models": {"m": Lists(TABLE)}, "metrics": ["ndcg@5"]} | more
    gates = TypeAdapter(list[AnyGate]).validate_python(gates)
    return EvalSpec(tables=dict.fromkeys(tables, TABLE), gates=gates, **fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": {}}, "models is empty"),
        ({"metrics": ["auc"]}, "auc needs a catalogue"),
        ({"metrics": ["novelty@5"]}, "novelty@5 needs the input train"),
        ({"metrics": ["dr"]}, "dr needs the input predicted_rewards"),
        ({"models": {"p": rs.baselines.Popular()}}, "Give the input train"),
        ({"models": {"p": rs.Policy(TABLE)}}, "Ask for ips"),
        ({"models": {"logged": Lists(TABLE)}, "metrics": ["ips"]}, "the logging policy"),
        ({"objectives": {"a@b": "clicked"}}, "may not hold"),
        ({"funnel": rs.Funnel(["m", "x"])}, "stage 'x' is no model"),
        ({"sample": 5}, "share of the users"),
        ({"sample": 0}, "share of the users"),
        (
            {"sample": 0.5, "metrics": ["gini@5"], "per_item": 5, "tables": ("truth", "items")},
            "number of users: gini@5, per_item",
        ),
        ({"sample": 0.5, "gates": [NO_REPEATS]}, "max_count in the gate on duplicates"),
        ({"reference": "n"}, "no model 'n'"),
        ({"gates": [BEATS | {"metric": "mrr"}]}, "(?s)no model 'popular'.*cannot take 'mrr'"),
        ({"gates": [BEATS], "objectives": {"a": "b"}}, r"ndcg\[objective=a\]@5"),
    ],
)
def test_what_cannot_run_is_refused_by_name(arguments, message):
    with pytest.raises(rs.ConfigError, match=message):
        spec(**arguments)


def test_vectors_bring_a_catalogue():
    assert spec(models={"f": rs.Factors(TABLE, TABLE)}, metrics=["auc"]).metric_spec.needs_pool


def test_baselines_are_added_under_free_names_where_their_kind_is_lacking():
    models = {"chance": Lists(TABLE), "p": rs.baselines.Popular()}
    run = spec(models=models, tables=["truth", "train"], baselines=True)
    assert run.added_models(has_train=True) == {"chance_baseline": rs.baselines.Chance()}
    assert run.added_models(has_train=False) == {}


def test_a_config_builds_the_spec_that_python_does():
    keys = {"metrics": ["ndcg@5"], "segments": ["activity"], "per_item": 3, "baselines": True}
    inputs = {"truth": {"table": "t"}, "train": TABLE, "output": {"path": "out"}}
    models = {"m": {"user_factors": {"table": "t"}, "item_factors": TABLE}}
    config = Config(name="n", models=models, gates=[BEATS], **inputs, **keys)
    assert config.spec == spec(
        models={"m": rs.Factors(TABLE, TABLE)},
        tables=["truth", "train"],
        gates=[BEATS],
        repeats=[],
        item_groups=[],
        **keys,
    )
    assert config.spec.pairs == [("m", "popular")]


def test_one_problem_keeps_its_class_and_several_are_listed():
    problems = Problems()
    problems.raise_any()
    with problems.of("truth"):
        raise MissingInputError("truth does not exist.")
    with pytest.raises(MissingInputError):
        problems.raise_any()
    with problems.of("users"):
        raise rs.ConfigError("users lacks a column.")
    with pytest.raises(rs.InputError, match=r"2 problems.\n1. truth does.*\n2. users lacks"):
        problems.raise_any()
