# The first of these that is supported makes the environment.
PYTHON ?= python3 python3.13 python3.12 python3.11
VENV ?= .venv
BIN := $(VENV)/bin
# TORCH_INDEX is the address of another build of torch, such as that for CPUs only.
FROM_INDEX := $(if $(TORCH_INDEX),--index-url '$(TORCH_INDEX)')

SUPPORTED := -c "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))" 2>/dev/null

.PHONY: venv setup demo docs kernels test quick test-gpu lint bench bench-gpu replication

setup: $(VENV)/installed

# An environment of an unsupported Python is made anew. If there is no supported one, uv fetches it.
venv:
	@$(BIN)/python $(SUPPORTED) && exit; \
	clear=$$(test -f $(VENV)/pyvenv.cfg && echo --clear); \
	for python in $(PYTHON); do \
		$$python $(SUPPORTED) && exec $$python -m venv $$clear $(VENV); \
	done; \
	command -v uv >/dev/null && exec uv venv $$clear --seed --python 3.13 $(VENV); \
	echo "lewis-hydra needs Python 3.11, 3.12 or 3.13, which is none of: $(PYTHON)." \
		"Install one, or uv, or name yours as in: make demo PYTHON=/path/to/python" >&2; exit 1

# The tested releases have no builds for older systems. There, pip takes what pyproject.toml allows.
$(VENV)/installed: pyproject.toml constraints.txt | venv
	@echo "On Linux, the usual build of torch brings CUDA, and is a download of about 3 GB." \
		"For a far smaller one, see 'Which torch' in docs/guide/cluster.md."
	@if $(BIN)/pip install torch==2.13.0 $(FROM_INDEX); then \
		$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"; \
	else \
		echo "That torch could not be installed, so other releases are tried."; \
		$(BIN)/pip install torch $(FROM_INDEX) && $(BIN)/pip install --editable ".[dev]"; \
	fi
	touch $@

demo: setup
	$(BIN)/python launch.py -m experiment=quickstart
	$(BIN)/lewis-hydra report
	@echo "To see the runs and their languages in a browser: $(BIN)/lewis-hydra view"

# Sphinx reports a broken link only in a page that it reads, so it starts afresh.
docs: setup
	$(BIN)/python docs/reference/generate.py
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Open site/index.html"

kernels: setup
	$(BIN)/python -m tests.support.kernels

test: kernels
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 8

# One package's tests but for the slow ones, as in `make quick PACKAGE=store`.
quick: setup
	$(BIN)/pytest -m 'not slow' tests/$(PACKAGE)

test-gpu: setup
	$(BIN)/pytest -m gpu

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/step.py
	$(BIN)/python benchmarks/dialogue.py
	$(BIN)/python benchmarks/scoring.py

bench-gpu: setup
	$(BIN)/python benchmarks/gpu.py

replication: setup
	$(BIN)/python docs/results/rebuild.py
