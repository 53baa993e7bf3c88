PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
BIN := $(VENV)/bin

.PHONY: demo test test-quick test-ptx test-oldest lint benchmark benchmark-gpu

demo: $(VENV)/.installed
	$(BIN)/torch-iou demo
	$(BIN)/python examples/quick_start.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n 2

test-quick: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n 2 -m 'not slow'

test-ptx: $(VENV)/.installed-test
	PTXSIM=90 $(BIN)/python -m pytest -q -n 2 -k 'triton or ptxsim'

test-oldest:
	$(PYTHON) -m venv $(OLDEST)
	sed -n '/^dependencies/,/^\[project.scripts/p' pyproject.toml | grep -oE '[][A-Za-z_-]+>=[0-9.]+' \
		| sed 's/\[.*\]//; s/>=/==/' > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install -q -c $(OLDEST)/floors.txt -e ".[test]"
	$(OLDEST)/bin/python -m pytest -q -n 2

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks run
	$(BIN)/python -m benchmarks publish

benchmark-gpu: $(VENV)/.installed-test
	$(BIN)/python -m benchmarks gpu
	$(BIN)/python -m benchmarks publish

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
