"""A cutoff that is a share of the events."""

from datetime import datetime

import numpy as np
import pytest

import recspark as rs
from recspark.splits.info import split_info
from tests.splits.streams import AT


@pytest.mark.everywhere
def test_a_share_cuts_at_numpys_quantile(table):
    rng = np.random.default_rng(0)
    times = [*(AT + rng.random(90)).tolist(), *(AT + rng.integers(0, 10**8, 10)).tolist()]
    events = table("timestamp double", [(time,) for time in times]).repartition(3)
    split = rs.temporal_split(events, 0.8, timezone="Europe/Berlin")
    assert sorted(row[0] for row in split.test.collect()) == sorted(times)[80:]
    start = datetime.fromisoformat(split_info(split.test)["start"]).timestamp()
    assert start == pytest.approx(np.quantile(times, 0.8, method="higher"), abs=1e-6, rel=0)


def test_equal_times_stay_together_and_must_leave_something_to_train_on(table):
    events = table("timestamp long", [(AT + time,) for time in (0, 0, 1, 1, 1, 2)])
    assert rs.rolling_splits(events, ["0.7"])["0.7"].train.count() == 2
    with pytest.raises(rs.InputError, match="nothing to train on"):
        rs.temporal_split(events, 0.1)


@pytest.mark.parametrize("cutoff", [0, 1.0, 80, "1.5", float("nan"), True])
def test_other_numbers_are_refused(cutoff):
    with pytest.raises(rs.ConfigError, match="between 0 and 1"):
        rs.temporal_split(None, cutoff)
