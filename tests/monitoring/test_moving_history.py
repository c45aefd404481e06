"""Jobs whose gates on earlier runs could never find one."""

import pytest
import yaml

import recspark as rs
from recspark.job.config import Config
from recspark.job.config_file import load_config

CONFIG = {
    "name": "home",
    "truth": {"table": "truth_${date}"},
    "models": {"m": {"table": "lists"}},
    "metrics": ["mrr"],
    "gates": [{"kind": "nothing_lost", "model": "m"}],
    "output": {"path": "out"},
}
DAY = "2024-03-01"


def load(folder, *overrides, **keys):
    (folder / "job.yaml").write_text(yaml.safe_dump(CONFIG | keys))
    return load_config(Config, folder / "job.yaml", DAY, overrides)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "home-${date}"},
        {"name": "${truth.table}"},
        {"output": {"path": "out/${date_plus:-1,%d%m}"}},
        {"output": {"schema": "eval_${date_plus:0,%Y%m%d}"}},
    ],
)
def test_a_place_that_moves_with_the_date_is_refused(tmp_path, keys):
    with pytest.raises(rs.ConfigError, match=f"never find one.*part of {next(iter(keys))}"):
        load(tmp_path, **keys)
    load(tmp_path, **keys, gates=[])


@pytest.mark.parametrize("name", [f"launch-{DAY}", "home-${date_plus:0,%Y-%m}"])
def test_a_name_that_later_nights_share_is_sound(tmp_path, name):
    load(tmp_path, name=name)


def test_a_date_that_a_program_filled_in_is_refused_too(tmp_path):
    with pytest.raises(rs.ConfigError, match="never find one"):
        load(tmp_path, "name=home_20240301")
    with pytest.raises(rs.ConfigError, match="never find one"):
        rs.run(CONFIG | {"output": {"path": f"out/{DAY}"}}, DAY)
