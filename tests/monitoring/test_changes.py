import numpy as np
import pytest

from recspark import InputError
from recspark.monitoring.causes import cause_rows
from recspark.monitoring.changes import split_change
from recspark.spec.tables import MetricRow
from tests.gates.nights import night, rows


def total(before, after):
    return split_change("hit_rate@5", before, after)[0]


def test_lost_lists_are_not_booked_as_a_worse_model():
    before, after = rows(de=(800, 400), fr=(200, 60)), rows(de=(800, 400), fr=(200, 0, 0))
    found = total(before, after)
    assert (found.mix, found.unserved, found.quality) == pytest.approx((0, -0.06, 0))
    assert (found.unserved_before, found.unserved_after) == (0, 200)
    without_segments = total(before[:1], after[:1])
    assert without_segments.unserved == pytest.approx(-0.2 * (0.46 + 0.5) / 2)


def test_one_cold_user_does_not_swing_the_split():
    after = rows(warm=(500, 250), cold=(500, 25))
    for hit in (0, 1):
        found = total(rows(warm=(999, 500), cold=(1, hit)), after)
        assert (found.mix, found.within) == pytest.approx((-0.225, 0), abs=0.003)


def test_the_intervals_cover_the_true_parts():
    rng, covered = np.random.default_rng(0), []

    def drawn(shares, served, rates):
        users = rng.multinomial(2000, shares)
        served = rng.binomial(users, served)
        counts = zip(
            users.tolist(), rng.binomial(served, rates).tolist(), served.tolist(), strict=True
        )
        return rows(**dict(zip("ab", counts, strict=True)))

    # The values go from 0.4 and 0.1 to 0.3 and 0.05, and the mean shares are 0.6 and 0.4.
    true = {"mix": -0.2 * (0.35 - 0.075), "unserved": 0.4 * -0.5 * 0.1, "quality": 0.6 * -0.1}
    for _ in range(200):
        found = total(drawn([0.7, 0.3], 1, [0.4, 0.1]), drawn([0.5, 0.5], [1, 0.5], [0.3, 0.1]))
        covered.append([found.part(p)[1] <= true[p] <= found.part(p)[2] for p in true])
    assert (np.abs(np.mean(covered, 0) - 0.95) <= 0.035).all()


def of_the_first_release(**values):
    return [
        MetricRow("m", "all" if v == "all" else "s", v, "hit_rate", 5, "macro", *n)
        for v, n in values.items()
    ]


def test_a_segment_value_that_is_new_is_all_mix():
    before = of_the_first_release(all=(0.5, 10), a=(0.5, 10))
    found = total(before, of_the_first_release(all=(0.3, 20), a=(0.5, 10), b=(0.1, 10)))
    assert (found.mix, found.within, found.quality) == (pytest.approx(-0.2), pytest.approx(0), None)
    with pytest.raises(InputError, match="no plain mean"):
        total(before, of_the_first_release(all=(0.9, 20), a=(0.5, 10), b=(0.6, 10)))


def test_a_segment_value_called_all_is_not_the_total_of_a_change():
    found = split_change("hit_rate@5", rows(all=(1, 0), b=(1, 0)), rows(all=(1, 1), b=(1, 1)))
    assert {r.segment_value: r.change for r in found} == {"all": 1, '"all"': 1 / 2, "b": 1 / 2}


def test_the_inputs_and_settings_that_changed_stand_beside_the_change():
    def run(day, lists, version, share):
        config = {"truth": {"path": f"t/2024010{day}"}, "models": {"m": {"path": lists}}}
        inputs = {"truth": {}, "models.m": {}, "users": {"source": "u", "version": version}}
        return night(day, rows(de=(100, 50)), config=config | {"head_share": share}, inputs=inputs)

    found = cause_rows([], run(1, "v1", 3, 0.2), run(2, "v2", 4, 0.3))
    assert [(row.kind, row.message) for row in found] == [
        ("input", "users went from version 3 to 4."),
        ("input", "models.m.path went from v1 to v2."),
        ("setting", "head_share went from 0.2 to 0.3."),
    ]
