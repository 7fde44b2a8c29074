# Each target sets up what it needs in a virtual environment, and again when pyproject.toml changes.
PYTHON ?= python3
BIN := .venv/bin
LIGHT := .venv-demo
OLDEST := .venv-oldest
# Set TORCH to another requirement, or install it first, to choose a build.
TORCH ?= torch==2.13.0
PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist loadfile
SLOW := browser or models or processes or providers or servers
# Python compiles what it imports, and keeps that. Having pip compile everything takes minutes.
INSTALL := install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo console test test-slow lint test-oldest test-install bench

demo: $(LIGHT)/ready
	@$(LIGHT)/bin/python -m examples.demo

console: $(LIGHT)/ready
	@$(LIGHT)/bin/python -m examples.console

# make example-langchain_rag, and so on for each file in examples/.
example-%: .venv/ready
	@$(BIN)/python -m examples.$*

test: .venv/ready
	$(BIN)/pytest $(PARALLEL) -m "not ($(SLOW) or old_sdk)" $(PYTEST_FLAGS)

test-slow: .venv/ready
	$(BIN)/pytest $(PARALLEL) -m "($(SLOW)) and not old_sdk" $(PYTEST_FLAGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests again, on the oldest version that pyproject.toml allows of every direct dependency.
test-oldest: $(OLDEST)/ready
	$(OLDEST)/bin/pytest $(PARALLEL) -m "not providers" $(PYTEST_FLAGS)

test-install:
	PYTHON=$(PYTHON) bash tests/install/run

bench: .venv/ready
	$(BIN)/python -m benchmarks.speed $(DATA)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) --upgrade "pip>=25.1"
	$(BIN)/pip $(INSTALL) "$(TORCH)"
	$(BIN)/pip $(INSTALL) --editable ".[all]" --group dev
	touch $@

$(LIGHT)/ready: pyproject.toml
	$(PYTHON) -m venv $(LIGHT)
	$(LIGHT)/bin/pip $(INSTALL) --editable ".[langchain,server]" langchain-anthropic
	touch $@

$(OLDEST)/ready: pyproject.toml tests/oldest/beside.txt
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) tests/oldest/pins.py > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip $(INSTALL) --upgrade "pip>=25.1"
	$(OLDEST)/bin/pip $(INSTALL) "$(TORCH)"
	$(OLDEST)/bin/pip $(INSTALL) --editable ".[all]" \
		--requirement $(OLDEST)/pins.txt --requirement tests/oldest/beside.txt
	touch $@
