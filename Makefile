PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-ptx lint benchmark benchmark-gpu

demo: $(VENV)/.installed
	$(BIN)/torch-iou demo
	$(BIN)/python examples/quick_start.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n 2

test-ptx: $(VENV)/.installed-test
	PTXSIM=90 $(BIN)/python -m pytest -q -n 2 -k 'triton or ptxsim'

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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
