PYTHON ?= python3
PROCESSES ?= 5
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: install demo test lint chaos bench bench-series services services-stop check-install generated models

install: .venv/.runtime

demo: .venv/.runtime
	$(BIN)/ctronline demo

test: .venv/.development
	$(BIN)/pytest --numprocesses $(PROCESSES) --dist worksteal $(TESTS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

chaos: .venv/.development
	$(BIN)/pytest tests/faults --chaos --fault-seed $(or $(SEED),$(shell date +%s))

bench: .venv/.development
	$(BIN)/python -m benchmarks $(NAMES)

bench-series: .venv/.development
	$(BIN)/python -m benchmarks.series $(FOLDER)

services: .venv/.runtime
	$(BIN)/python -m devtools.services start

services-stop: .venv/.runtime
	$(BIN)/python -m devtools.services stop

check-install: .venv/.development
	devtools/check-install.sh

generated: .venv/.runtime
	$(BIN)/python -m devtools.generated

models: .venv/.runtime
	$(BIN)/python -m devtools.default_models

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ctronline needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch .venv/.runtime $@
