import pytest
from pydantic import TypeAdapter

from recspark.gates.base import FinishedRun
from recspark.gates.registry import AnyGate
from recspark.gates.verdict import judge, judge_errors
from recspark.spec.tables import CheckRow, ComparisonRow, MetricRow, Tables, verdict_of, worst


def value(metric, k, low, high, users=100):
    middle = high if low is None else (low + high) / 2
    return MetricRow("new", "all", "all", metric, k, "macro", middle, users, low, low and high)


def paired(metric, segment, name, low, high, users=100):
    ends = (low + high) / 2, low, high
    numbers = users, *ends, *(10 * end for end in ends), 0, 0, 0, 0, 0
    return ComparisonRow("new", "old", segment, name, metric, None, *numbers, "t")


TABLES = Tables(
    [
        value("mrr", None, 0.2, 0.3),
        value("logloss", None, 0.4, 0.5)._replace(view="micro"),
        value("gini", 5, None, 0.7),
    ],
    [CheckRow("new", "users_without_list", 6, 0.06, "warning", "")],
    [
        paired("mrr", "all", "all", 0.01, 0.03),
        paired("mrr", "land", "big", -0.01, 0.02),
        paired("mrr", "land", "tiny", 0.1, 0.2, users=3),
        paired("mrr", "tier", "cold", -0.08, -0.04),
        paired("logloss", "all", "all", -0.03, -0.01),
        paired("auc", "all", "all", 0, 0),
    ],
)
BEATS = {"kind": "beats", "against": "old"}
SEGMENTS = {"kind": "no_segment_worse", "against": "old"}


def outcome(settings, tables=TABLES):
    metric = {} if settings["kind"] == "check" else {"metric": "mrr"}
    gate = TypeAdapter(AnyGate).validate_python({"model": "new", **metric, **settings})
    return judge(gate, FinishedRun(tables))


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({"kind": "floor", "value": 0.2}, "pass"),
        ({"kind": "band", "low": 0.2, "high": 0.3}, "pass"),
        ({"kind": "band", "low": 0.1, "high": 0.29}, "inconclusive"),
        ({"kind": "band", "low": 0.1, "high": 0.19}, "fail"),
        ({"kind": "band", "low": 0.31, "high": 0.4}, "fail"),
        ({"kind": "floor", "value": 0.24}, "inconclusive"),
        ({"kind": "floor", "value": 0.31}, "fail"),
        ({"kind": "floor", "value": 0.1, "min_users": 101}, "inconclusive"),
        ({"kind": "floor", "metric": "logloss", "value": 0.6}, "pass"),
        ({"kind": "floor", "metric": "logloss", "value": 0.3}, "fail"),
        ({"kind": "floor", "metric": "gini@5", "value": 0.69}, "fail"),
        (BEATS, "pass"),
        (BEATS | {"by": 0.015}, "inconclusive"),
        (BEATS | {"by": 0.04}, "fail"),
        (BEATS | {"by": 0.04, "relative": True}, "pass"),
        (BEATS | {"metric": "logloss", "by": 0.005}, "pass"),
        (BEATS | {"metric": "auc"}, "fail"),
        (SEGMENTS | {"margin": 0.02}, "fail"),
        (SEGMENTS | {"margin": 0.1}, "inconclusive"),
        (SEGMENTS | {"margin": 0.05, "skip_below": 30}, "inconclusive"),
        (SEGMENTS | {"margin": 0.02, "skip_below": 30, "segments": ["land"]}, "pass"),
        (SEGMENTS | {"margin": 1, "skip_below": 1000}, "inconclusive"),
        ({"kind": "check", "check": "users_without_list", "max_share": 0.05}, "fail"),
        ({"kind": "check", "check": "users_without_list", "max_count": 6}, "pass"),
        ({"kind": "check", "check": "cold_users", "max_count": 0}, "inconclusive"),
    ],
)
def test_a_gate_passes_only_on_a_whole_interval(settings, verdict):
    assert outcome(settings).verdict == verdict


def test_a_failing_segment_is_named():
    assert outcome(SEGMENTS | {"margin": 0.02}).evidence.startswith("tier = cold: ")


def test_beating_a_model_with_foreign_ids_proves_nothing():
    broken = CheckRow("old", "no_item_overlap", 1, None, "error", "No item is in both.")
    assert outcome(BEATS, Tables([], [broken], TABLES.comparisons)).verdict == "inconclusive"


def test_an_outcome_has_its_numbers_as_fields():
    found = outcome(SEGMENTS | {"margin": 0.02})._asdict()
    wanted = {"kind": "no_segment_worse", "model": "new", "against": "old", "metric": "mrr"}
    wanted |= {"segment": "tier", "segment_value": "cold", "ci_low": -0.08, "ci_high": -0.04}
    assert found.items() >= (wanted | {"value": -0.06, "bar": -0.02}).items()
    assert outcome(BEATS | {"metric": "logloss", "by": 0.005}).bar == -0.005


@pytest.mark.parametrize(
    ("bar", "options", "of_gate", "of_run"),
    [
        (0.31, {"warn_only": True}, "fail", "pass"),
        (0.24, {"warn_only": True}, "inconclusive", "pass"),
        (0.24, {}, "inconclusive", "inconclusive"),
        (0.24, {"if_inconclusive": "warn"}, "inconclusive", "pass"),
        (0.31, {"if_inconclusive": "warn"}, "fail", "fail"),
        (0.24, {"if_inconclusive": "fail"}, "fail", "fail"),
    ],
)
def test_a_gate_says_what_its_outcome_does_to_the_run(bar, options, of_gate, of_run):
    found = outcome({"kind": "floor", "value": bar, **options})
    assert (found.verdict, verdict_of([found])) == (of_gate, of_run)


def test_an_error_in_checks_is_not_excused_as_inconclusive():
    broken = CheckRow("new", "no_item_overlap", 1, None, "error", "No item is in both.")
    gate = {"kind": "floor", "value": 0, "if_inconclusive": "warn"}
    assert verdict_of([outcome(gate, Tables(TABLES.metrics, [broken]))]) == "inconclusive"


def test_the_worst_gate_decides():
    assert worst(["pass", "fail", "inconclusive"]) == "fail"
    assert worst(["pass", "inconclusive"]) == "inconclusive"


def test_a_value_without_an_interval_is_judged_only_if_its_metric_never_has_one():
    tables = Tables([value("dcg", 5, None, 0.7), value("gini", 5, None, 0.7)], [])
    floor = {"kind": "floor", "value": 0.7}
    assert outcome(floor | {"metric": "dcg@5"}, tables).verdict == "inconclusive"
    found = outcome(floor | {"metric": "gini@5"}, tables)
    assert (found.verdict, "has no interval" in found.evidence) == ("pass", True)


def test_a_floor_may_take_the_micro_view():
    tables = Tables(
        [value("auc", None, 0.8, 0.9), value("auc", None, 0.6, 0.8)._replace(view="micro")], []
    )
    floor = {"kind": "floor", "metric": "auc", "value": 0.7}
    verdicts = [outcome(floor | {"view": view}, tables).verdict for view in ("macro", "micro")]
    assert verdicts == ["pass", "inconclusive"]


@pytest.mark.parametrize(("limit", "verdict"), [(6, "inconclusive"), (5, "fail")])
def test_a_check_gate_does_not_pass_beside_an_error(limit, verdict):
    checks = [*TABLES.checks, CheckRow("new", "no_item_overlap", 1, None, "error", "")]
    gate = {"kind": "check", "check": "users_without_list", "max_count": limit}
    assert outcome(gate, Tables([], checks)).verdict == verdict


@pytest.mark.parametrize(
    ("baselines", "verdict"),
    [([], "inconclusive"), (["old"], None), (["old", "new"], "inconclusive")],
)
def test_an_error_holds_up_a_run_without_gates_unless_it_is_a_baselines(baselines, verdict):
    checks = [*TABLES.checks, CheckRow("old", "no_item_overlap", 1, None, "error", "")]
    assert verdict_of(filter(None, [judge_errors(Tables([], checks), baselines)])) == verdict


@pytest.mark.parametrize(
    ("gate", "check", "share", "severity", "verdict"),
    [
        ({"metric": "dm"}, "users", None, "info", "inconclusive"),
        ({"metric": "dr"}, "unsupported_mass", 0.001, "info", "pass"),
        ({"metric": "dr"}, "unsupported_mass", 0.3, "warning", "inconclusive"),
        ({"metric": "ips[clip=10]"}, "mean_weight", 0.5, "warning", "inconclusive"),
        ({"metric": "snips"}, "low_effective_sample", 0.05, "warning", "inconclusive"),
        ({"metric": "snips"}, "low_effective_segments", 0.5, "warning", "pass"),
        ({"metric": "mrr"}, "mean_weight", 0.5, "warning", "pass"),
        ({"metric": "auc"}, "catalogues_differ", 0.02, "warning", "inconclusive"),
        ({"metric": "auc"}, "catalogues_differ", 0.01, "warning", "pass"),
        ({"metric": "mrr"}, "catalogues_differ", 0.5, "warning", "pass"),
        ({"metric": "mrr"}, "truths_differ", 0.02, "warning", "inconclusive"),
        ({"metric": "mrr"}, "truths_differ", 0.01, "warning", "pass"),
    ],
)
def test_a_clear_lead_that_cannot_be_trusted_is_inconclusive(gate, check, share, severity, verdict):
    checks = [CheckRow("old", check, 1, share, severity, "")]
    tables = Tables([], checks, [paired(gate["metric"], "all", "all", 0.01, 0.03)])
    assert outcome(BEATS | gate, tables).verdict == verdict


@pytest.mark.parametrize(
    ("name", "users", "verdict"),
    [
        ("typo", 1, "pass"),
        ("(null)", 100, "pass"),
        ("(null)", 101, "inconclusive"),
        ("LU", 40, "inconclusive"),
    ],
)
def test_stray_users_in_a_segment_hold_up_no_gate(name, users, verdict):
    rows = [paired("mrr", *group, 0.01, 0.03, 10_000) for group in (("all", "all"), ("land", "DE"))]
    tables = Tables([], [], [*rows, paired("mrr", "land", name, -0.5, 0.5, users)])
    assert outcome(SEGMENTS | {"margin": 0.02}, tables).verdict == verdict
