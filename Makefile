PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-gpu lint bench bench-gpu replication

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/python launch.py -m experiment=quickstart
	$(BIN)/lewis-hydra report

test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile --durations 8

test-gpu: setup
	$(BIN)/pytest -m gpu

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/step.py
	$(BIN)/python benchmarks/scoring.py

bench-gpu: setup
	$(BIN)/python benchmarks/gpu.py

replication: setup
	$(BIN)/lewis-hydra report --csv docs/replication/*.csv --to outputs/replication
	$(BIN)/lewis-hydra report --csv docs/replication/*.csv --to outputs/replication/grid \
		--where agent.hidden=48
	for figure in docs/replication/*.png; do \
		cp outputs/replication/grid/figures/$$(basename $$figure) $$figure || exit 1; \
	done
