"""A quick share of the benchmark `verdicts`."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from benchmarks.verdicts.job import gates_of, shipped_gates
from benchmarks.verdicts.nights import FALL, Healthy, Series, lively


def test_the_guide_ships_the_gates_of_the_job():
    text = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    config = yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", text)[0])
    assert gates_of(config["gates"]) == shipped_gates()


@pytest.mark.parametrize("users", [2000, 20_000, 500_000])
def test_healthy_nights_pass_and_falls_and_declines_stop(users):
    found = Healthy()
    for seed in (0, 4, 5):
        found.add(Series.start(lively(users), seed), nights=31)
    assert max(found.early_stops) <= 1
    assert sum(found.stops) <= 2
    assert np.mean(found.falls.throughout) >= 8 / 9
    assert max(found.losses) < FALL
