PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS)
PYTEST := $(BIN)/pytest -q -rsf --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: run demo test lint test-thorough test-cluster bench pictures

run: $(VENV)/.app
	$(BIN)/logtop watch sample_logs/access.log

demo: $(VENV)/.app
	$(BIN)/logtop demo

test: $(VENV)/.test
	$(PYTEST)

test-thorough: $(VENV)/.test
	$(PYTEST) -m thorough

test-cluster: $(VENV)/.all
	$(BIN)/pytest -q -m cluster

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

pictures: $(VENV)/.app
	$(BIN)/python -m scripts.make_pictures

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "logtop needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(BIN); exit 1; }

$(VENV)/.app: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable . && touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[test]' && touch $@

$(VENV)/.all: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[test,dev,spark]' && touch $@

$(VENV)/.bench: $(VENV)/.all
	$(INSTALL) --editable '.[bench]' && touch $@
