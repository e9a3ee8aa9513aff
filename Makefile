PYTHON ?= python3
BIN := .venv/bin
# Even an editable install takes a copy of the plugins.
INSTALLED_FROM := pyproject.toml $(wildcard plugins/*.py)
# Timeout parameters, background tasks in context managers, cancellation outranking an error,
# handlers that await nothing, httpx, path lookups, and the opt-in rules.
ASYNC_RULES_OFF := ASYNC109,ASYNC113,ASYNC114,ASYNC120,ASYNC124,ASYNC127,ASYNC240,ASYNC9
SOURCES := $(shell find src plugins -name '*.py')
# Tests wait for about half of their time, so it takes four to keep two cores busy.
PYTEST_ARGS ?= -q -n 4 --dist worksteal
LOWEST := .cache/lowest
NEWEST := .cache/newest
# Tests start trawl hundreds of times, and pytest rewrites every test file that it has not cached.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-lowest test-newest lint bench programs

demo: .venv/installed
	$(BIN)/trawl install-browser
	$(BIN)/trawl demo

quick: .venv/installed-dev
	$(BIN)/trawl install-browser
	$(MAKE) --no-print-directory lint
	$(BIN)/pytest -m 'not slow or smoke' $(PYTEST_ARGS)

test: .venv/installed-dev
	$(MAKE) --no-print-directory -j 2 lint programs
	$(BIN)/pytest $(PYTEST_ARGS)

test-lowest: programs
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --editable '.[dev]'
	@# In a step of its own, so that the test tools stay new and hold no dependency above its floor.
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --editable '.[all]' \
		--upgrade --resolution lowest-direct --compile-bytecode
	$(LOWEST)/bin/pytest $(PYTEST_ARGS)

test-newest: programs
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(NEWEST) \
		--override-channels --channel conda-forge python pip
	$(NEWEST)/bin/pip install --quiet --disable-pip-version-check --editable '.[all,dev]'
	$(NEWEST)/bin/pytest -W error::DeprecationWarning $(PYTEST_ARGS)

bench: programs
	$(BIN)/python -m tests.benchmarks

programs: .venv/installed-dev
	$(BIN)/trawl install-browser
	tests/setup.sh
	$(BIN)/python -m tests.pywb

lint: .venv/installed-dev .venv/async-checked
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# flake8-async is slow, so it reads only the files that changed since it last passed.
.venv/async-checked: $(SOURCES) Makefile .venv/installed-dev
	@touch $@.started
	@echo $(if $(filter-out %.py,$?),$(SOURCES),$?) | \
		xargs -n 20 -P 2 $(BIN)/flake8-async --disable=$(ASYNC_RULES_OFF)
	@mv $@.started $@

$(BIN)/pip:
	@# Debian and Ubuntu ship Python without the part that puts pip in a new environment.
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update --quiet && $$sudo apt-get install --yes --quiet python3-venv; }
	$(PYTHON) -m venv .venv

.venv/installed: $(INSTALLED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: $(INSTALLED_FROM) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[all,dev]'
	@# pip would compile on one core. Like pip, pass over files that do not compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	@touch $@
