PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

# Most installed modules are never imported, and the tests start many processes: compile each once, when it is used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs bench

demo: $(VENV)/.installed
	@$(BIN)/deedlog demo

# Many tests fork, which is slow in a process that has imported every framework. So each part has processes of its own.
DRILLS = tests/testing
SERVERS = tests/service tests/client tests/relay tests/notifications
STORES = tests/storage tests/simulation
IMPORTS = '^(from|import) (langgraph|langchain|agents|openai|anthropic|pydantic_ai|mcp|tests\.adapters|deedlog\.adapters)'
FRAMEWORKS = tests/adapters tests/providers tests/release tests/soak tests/test_docs.py \
	$(shell grep -rlE $(IMPORTS) tests --include 'test_*.py' $(addprefix --exclude-dir ,adapters providers release testing))
PYTEST = $(BIN)/pytest --numprocesses 2 --dist loadgroup
without = $(addprefix --ignore ,$(1))

test: $(VENV)/.installed-dev
	@status=0; \
	$(PYTEST) $(call without,$(DRILLS) $(SERVERS) $(STORES) $(FRAMEWORKS)) || status=1; \
	$(PYTEST) $(STORES) $(call without,$(FRAMEWORKS)) || status=1; \
	$(PYTEST) $(DRILLS) || status=1; \
	$(PYTEST) $(FRAMEWORKS) || status=1; \
	$(PYTEST) $(SERVERS) $(call without,$(FRAMEWORKS)) || status=1; \
	exit $$status

quick: $(VENV)/.installed-dev
	@$(PYTEST) -m "not slow and not postgres and not s3" $(call without,$(SERVERS) $(FRAMEWORKS))

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "deedlog needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@echo "Installing deedlog into $(VENV) ..." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(PIP) hatchling editables
	@$(PIP) --no-build-isolation --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed requirements-dev.txt
	@$(PIP) --no-build-isolation --editable ".[all]" --requirement requirements-dev.txt
	@touch $@
