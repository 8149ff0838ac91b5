PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile

.PHONY: demo test quick lint format bench chaos servers bytecode clean

demo: $(VENV)/.installed  ## Run the story of a few real files
	$(BIN)/activedata demo

test: lint servers bytecode  ## Everything that CI runs
	$(PYTEST)

quick: bytecode  ## The fast tests only
	$(BIN)/ruff check .
	$(PYTEST) -q -m "not slow"

# mypy and import-linter need the package in its installed shape, so they get a tree of links.
lint: $(VENV)/.developed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/shape && mkdir -p build/shape/activedata
	cd build/shape/activedata && ln -s ../../../activedata/* ../../../taggers ../../../adapters .
	cd build/shape && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p activedata
	cd build/shape && ../../$(BIN)/lint-imports --no-logo --no-cache ../../pyproject.toml

format: $(VENV)/.developed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: servers bytecode  ## Measure the speed targets; ONLY="name ..." picks some
	$(BIN)/python -m tests.benchmarks $(ONLY)

chaos: servers bytecode  ## The long fault run; SEED=number repeats a schedule
	$(BIN)/python -m tests.chaos $(if $(SEED),--seed $(SEED))

servers:  ## Install RabbitMQ, PostgreSQL, rsync, rclone, Chromium, a JDK and Maven for the tests, where that is possible
	@scripts/install-servers

# An editable install compiles nothing. Under PYTHONDONTWRITEBYTECODE, each process that a test starts would do it anew.
bytecode: $(VENV)/.developed
	$(BIN)/python -m compileall -q activedata adapters taggers tests

clean:
	rm -rf $(VENV) build dist *.egg-info .hypothesis .pytest_cache .ruff_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "activedata needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/.installed
