import numpy as np
import pytest
from pydantic import TypeAdapter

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


def test_a_vanished_segment_value_cannot_pass_for_no_drop():
    assert (
        outcome(NO_DROP, night(2, rows(de=(4900, 2450))), night(1, USUAL)).verdict == "inconclusive"
    )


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
    for _ in range(300):
        nights = [night(day, drawn(rng)) for day in range(15, 0, -1)]
        alarms += [outcome(gate, *nights).verdict != "pass" for gate in gates]
        # An earlier bad night must not widen the range.
        nights[3] = night(12, drawn(rng, 0.1))
        caught.append(outcome(RANGE, night(15, drawn(rng, 0.22)), *nights[1:]).verdict == "fail")
    assert np.mean(alarms) <= 0.015
    assert np.mean(caught) >= 0.95


def test_the_usual_range_is_students_prediction_bound():
    from scipy.stats import t

    hits = np.array([2400, 2500, 2600, 2450, 2550])
    nights = [night(9 - n, rows(de=(5000, int(h)))) for n, h in enumerate(hits)]
    found = outcome(RANGE, night(10, USUAL), *nights)
    assert found.bar == pytest.approx(
        0.5 - t.ppf(0.995, 4) * np.std(hits / 5000, ddof=1) * 1.2**0.5
    )
    young = outcome(RANGE, night(10, USUAL), *nights[:4])
    assert (young.verdict, verdict_of([young])) == ("inconclusive", None)
