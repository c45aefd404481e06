"""What the package declares, against what it imports and what is tested."""

import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

tomllib = pytest.importorskip("tomllib")

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(r.name): r for r in map(Requirement, PROJECT["dependencies"])}
# pyspark pins its own py4j.
EXTRA_OF = {"pyspark": "local", "py4j": "local", "numba": "fast", "mlflow": "mlflow"}
EXTRA_OF |= {"cryptography": "encryption"}


def imported_modules():
    for file in ROOT.glob("recspark/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_import_is_declared():
    providers = packages_distributions()
    modules = set(imported_modules()) - sys.stdlib_module_names - {"recspark", *EXTRA_OF}
    undeclared = {
        module
        for module in modules
        if not REQUIRED.keys() & set(map(canonicalize_name, providers[module]))
    }
    assert not undeclared
    assert set(EXTRA_OF.values()) <= PROJECT["optional-dependencies"].keys()


def test_no_major_release_of_pandas_is_allowed_beyond_the_tested_one():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    next_major = int(pins["pandas"].partition(".")[0]) + 1
    assert pins["pandas"] in REQUIRED["pandas"].specifier
    assert f"{next_major}.0.0" not in REQUIRED["pandas"].specifier
