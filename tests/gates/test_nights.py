from datetime import date, timedelta

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.stats import norm

from recspark.gates.base import FinishedRun
from recspark.gates.registry import AnyGate
from recspark.gates.verdict import judge
from recspark.monitoring.snapshots import differences
from recspark.monitoring.volume_checks import volume_rows
from recspark.spec.tables import Tables, verdict_of
from tests.gates.nights import night, rows

USUAL = rows(de=(4000, 2000), fr=(1000, 500))
NO_DROP = {"kind": "no_drop", "metric": "hit_rate@5", "margin": 0.03}
RANGE = {"kind": "usual_range", "metric": "hit_rate@5"}


def outcome(settings, now, *nights):
    gate = TypeAdapter(AnyGate).validate_python({"model": "m", **settings})
    tables = Tables(now.metrics, [*now.checks, *volume_rows(now, nights)])
    return judge(gate, FinishedRun(tables, now, nights))


def split(**settings):
    return {"split": {"kind": "temporal", "evaluate_on": "test", "horizon": "1d", **settings}}


def note(start, end):
    return {"split_used": {"kind": "temporal", "start": start, "end": end}}


def truth(**partition):
    return {"truth": {"partition": partition}}


@pytest.mark.parametrize(
    ("then", "now", "why"),
    [
        (split(), split(horizon="3d"), "the window changed from 1 day to 3 days"),
        (split(), split(horizon=None), "the window changed from 1 day to no end"),
        (split(), split(cold_users="drop"), "split.cold_users from none to drop"),
        (split(), split(kind="leave_out"), "the split from temporal to leave_out"),
        (split(), note("2024-01-02T00:00+00:00", "2024-01-05T00:00+00:00"), "from 1 day to 3 days"),
        (truth(dt="2024-01-01"), truth(dt=["2024-01-01", "2024-01-02"]), "(dt: 2 values)"),
        (truth(land="de"), truth(land="fr"), "(land: de) to (land: fr)"),
        ({}, {"columns": {"weight": "w"}}, "columns.weight from none to w"),
        (split(cutoff="2024-01-01"), split(cutoff="2024-01-02", validation_seen=False), None),
        (split(train_window="7d"), split(horizon="24h", train_window="1w"), None),
        (split(), note("2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00"), None),
        (truth(dt="2024-01-01"), truth(dt="2024-01-02"), None),
    ],
)
def test_which_settings_leave_two_runs_comparable(then, now, why):
    first, last = night(1, USUAL, config=then), night(2, USUAL, config=now)
    found = outcome(NO_DROP, last, first)
    assert found.verdict == ("inconclusive" if why else "pass")
    assert why in found.evidence if why else not differences(first, last)


@pytest.mark.parametrize(
    ("hits", "verdict"), [(2100, "pass"), (1850, "inconclusive"), (1700, "fail")]
)
def test_a_drop_is_judged_with_both_runs_errors(hits, verdict):
    now = night(2, rows(de=(4000, hits), fr=(1000, 500)))
    found, value = outcome(NO_DROP, now, night(1, USUAL)), (hits + 500) / 5000
    margin = 1.96 * np.sqrt((0.25 + value * (1 - value)) / 5000)
    assert (found.verdict, found.bar) == (verdict, -0.03)
    assert (found.value, found.ci_high) == pytest.approx((value - 0.5, value - 0.5 + margin))


def test_a_longer_window_in_ready_made_truth_shows_and_is_no_yardstick_afterwards():
    first, odd = night(1, USUAL), night(2, USUAL, a_user=5)
    assert "from 2 relevant items a user to 5" in outcome(NO_DROP, odd, first).evidence
    assert "on 2024-01-01" in outcome(NO_DROP, night(3, USUAL), odd, first).evidence


def test_a_drop_in_one_segment_value_is_found_behind_a_steady_mean():
    now, gate = night(2, rows(de=(4000, 2200), fr=(1000, 300))), NO_DROP | {"segments": ["land"]}
    assert outcome(NO_DROP, now, night(1, USUAL)).verdict == "pass"
    found = outcome(gate, now, night(1, USUAL))
    assert (found.verdict, found.segment_value) == ("fail", "fr")
    assert outcome(gate | {"skip_below": 1001}, now, night(1, USUAL)).verdict == "pass"


@pytest.mark.parametrize(
    ("now", "a_user", "check", "named"),
    [
        (rows(de=(4900, 2450)), 2, "segments_lost", "land = fr (from 1,000 users to 0)"),
        (rows(de=(4800, 2400), fr=(200, 100)), 2, "segments_lost", "(from 1,000 users to 200)"),
        (rows(de=(2800, 1400), fr=(700, 350)), 3, "users_lost", "from 5,000 to 3,500"),
        (USUAL, 1, "truth_lost", "from 10,000 to 5,000"),
        (rows(de=(4000, 2000), fr=(1000, 250, 500)), 2, "lists_lost", "for land = fr"),
    ],
)
def test_what_has_gone_is_named_and_fails_its_gate(now, a_user, check, named):
    nights = night(2, now, a_user), night(1, USUAL)
    found = next(row for row in volume_rows(nights[0], nights[1:]) if row.severity == "warning")
    assert (found.check, named in found.message) == (check, True)
    assert outcome({"kind": "nothing_lost"}, *nights).verdict == "fail"


@pytest.mark.parametrize(
    ("then", "now", "named", "lost"),
    [
        ({"x": (1, 1)}, {}, "pass", "pass"),
        ({}, {"x": (1, 0)}, "pass", "pass"),
        ({"x": (1, 1)}, {"x": (1, 0, 0)}, "pass", "pass"),
        ({"x": (20, 10)}, {}, "pass", "pass"),
        ({"x": (40, 20)}, {}, "inconclusive", "fail"),
        (dict.fromkeys("xyz", (25, 12)), {}, "inconclusive", "fail"),
    ],
)
def test_only_stray_users_may_come_and_go(then, now, named, lost):
    first, last = (rows(de=(5000, 2500), **lands) for lands in (then, now))
    nights = night(2, last), night(1, first)
    assert outcome(NO_DROP, *nights).verdict == "pass"
    assert outcome(NO_DROP | {"segments": ["land"]}, *nights).verdict == named
    assert outcome({"kind": "nothing_lost"}, *nights).verdict == lost


def test_one_busy_night_does_not_make_the_next_a_loss():
    busy = night(3, rows(de=(8000, 4000), fr=(2000, 1000)))
    nights = night(4, USUAL), busy, night(2, USUAL), night(1, USUAL)
    assert outcome({"kind": "nothing_lost"}, *nights).verdict == "pass"


def drawn(rng, rate=0.3):
    """With a swing from night to night, and lands so small that they come and go."""
    rate += rng.normal(0, 0.01)
    sizes = zip("abcde", rng.poisson([3000, 1000, 100, 8, 1]).tolist(), strict=True)
    return rows(**{name: (n, int(rng.binomial(n, rate))) for name, n in sizes if n})


def test_healthy_nights_seldom_raise_an_alarm_and_a_worse_model_does():
    rng, alarms, caught = np.random.default_rng(0), [], []
    gates = RANGE | {"segments": ["land"], "skip_below": 50}, {"kind": "nothing_lost"}
    for _ in range(150):
        nights = [night(day, drawn(rng)) for day in range(15, 0, -1)]
        alarms += [outcome(gate, *nights).verdict != "pass" for gate in gates]
        # An earlier bad night must not widen the range.
        nights[3] = night(12, drawn(rng, 0.1))
        caught.append(outcome(RANGE, night(15, drawn(rng, 0.22)), *nights[1:]).verdict == "fail")
    assert np.mean(alarms) <= 0.015
    assert np.mean(caught) >= 0.95


@pytest.mark.parametrize(("spread", "users"), [(0.04, 500_000), (0.02, 20_000), (0.01, 2000)])
def test_the_usual_range_nears_the_normal_prediction_bound(spread, users):
    rng, bars = np.random.default_rng(0), []
    for _ in range(20):
        hits = rng.binomial(users, 0.3 * rng.normal(1, spread, 57))
        days = (date(2024, 6, 1) - timedelta(n) for n in range(57))
        nights = [night(1, rows(de=(users, h)), date=d) for d, h in zip(days, hits, strict=True)]
        bars.append(outcome(RANGE, *nights).bar)
    deviation = np.sqrt((0.21 / users + (0.3 * spread) ** 2) * (1 + 1 / 28))
    assert 0.3 - np.mean(bars) == pytest.approx(norm.ppf(0.996) * deviation, rel=0.15)


def test_min_drop_is_the_least_width_of_the_range():
    def bar(users, **settings):
        nights = [night(day, rows(de=(users, users // 2))) for day in range(20, 0, -1)]
        return outcome(RANGE | {"relative": True, **settings}, *nights).bar

    assert bar(500_000, min_drop=0.1) == pytest.approx(0.45)
    assert bar(200, min_drop=0.1) == bar(200) == pytest.approx(bar(200, margin=0.1) + 0.05)


def test_a_young_range_claims_no_pass():
    young = outcome(RANGE, *(night(day, USUAL) for day in range(5, 0, -1)))
    assert (young.verdict, verdict_of([young])) == ("inconclusive", None)


def test_a_check_on_a_baseline_reads_the_volume_of_the_other_models():
    gate = {"kind": "check", "model": "popular", "check": "users_lost", "max_share": 0.2}
    assert outcome(gate, night(2, rows(de=(2000, 1000))), night(1, USUAL)).verdict == "fail"
