PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

# Most installed modules are never imported, and the tests start many processes: compile each once, when it is used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs bench

demo: $(VENV)/.installed
	@$(BIN)/deedlog demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The outer layers are left out, since only importing their frameworks takes a quarter of the minute.
quick: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 -m "not slow and not postgres and not s3" \
		$(addprefix --ignore tests/,adapters client relay release service)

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
