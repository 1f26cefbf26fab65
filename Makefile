PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

# Most installed modules are never imported, and the tests start many processes: compile each once, when it is used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-core test-servers test-frameworks test-stores test-drills quick lint docs bench

demo: $(VENV)/.installed
	@$(BIN)/deedlog demo

# Many tests fork, which is slow in a process that has imported every framework. So each part has processes of its own.
# They also wait a good deal, so several parts run at once.
DRILLS = tests/testing
SERVERS = tests/service tests/client tests/relay tests/notifications
STORES = tests/storage tests/simulation
IMPORTS = '^(from|import) (langgraph|langchain|agents|openai|anthropic|pydantic_ai|mcp|tests\.adapters|deedlog\.adapters)'
FRAMEWORKS = tests/adapters tests/providers tests/release tests/soak tests/test_docs.py \
	$(shell grep -rlE $(IMPORTS) tests --include 'test_*.py' $(addprefix --exclude-dir ,adapters providers release testing))
# glibc would give freed memory back at once, and fetching it again is slow in a virtual machine.
PYTEST = MALLOC_TOP_PAD_=16777216 MALLOC_MMAP_THRESHOLD_=16777216 $(BIN)/pytest --quiet
IN_TWO = --numprocesses 2 --dist loadgroup
without = $(addprefix --ignore ,$(1))

test: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory --keep-going --jobs 3 test-core test-servers test-frameworks test-stores test-drills

test-core: $(VENV)/.installed-dev
	@$(PYTEST) $(IN_TWO) $(call without,$(DRILLS) $(SERVERS) $(STORES) $(FRAMEWORKS))

test-servers: $(VENV)/.installed-dev
	@$(PYTEST) $(SERVERS) $(call without,$(FRAMEWORKS))

test-frameworks: $(VENV)/.installed-dev
	@$(PYTEST) $(FRAMEWORKS)

test-stores: $(VENV)/.installed-dev
	@$(PYTEST) $(IN_TWO) $(STORES) $(call without,$(FRAMEWORKS))

test-drills: $(VENV)/.installed-dev
	@$(PYTEST) $(DRILLS)

quick: $(VENV)/.installed-dev
	@$(PYTEST) $(IN_TWO) -m "not slow and not postgres and not s3" $(call without,$(SERVERS) $(FRAMEWORKS))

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
