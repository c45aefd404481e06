PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: setup demo test lint movielens baselines benchmark constraints

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[local,dev]'
	touch $@

demo: $(READY)
	$(BIN)/recspark demo

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

movielens: $(READY)
	$(BIN)/python examples/train_movielens.py --date 2015-01-01
	$(BIN)/recspark evaluate conf/movielens.yaml --date 2015-01-01

baselines: $(READY)
	$(BIN)/recspark split conf/movielens_baselines.yaml
	$(BIN)/python -m examples.train_on_split out/movielens_baselines
	$(BIN)/recspark evaluate conf/movielens_baselines.yaml

benchmark: $(READY)
	$(BIN)/python -m benchmarks

# Pin what .venv holds now.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude recspark --exclude pip --exclude setuptools > constraints.txt
