# Needs Python 3.11 or later, and make. docs/contributing.md explains the targets.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),.cache/uv/bin/uv)
BIN := .venv/bin
INSTALLED := .venv/.installed

# The tests start hundreds of Python processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs demo test test-all test-fast bench faults fuzz deploy-checks lint lock install

# Without a terminal nobody could stop the demo, so it ends by itself.
demo: $(INSTALLED)
	@if [ -t 0 ]; then exec $(BIN)/syncline demo $(ARGS); else exec $(BIN)/syncline demo --exit $(ARGS); fi

# Twice as many processes as a small machine has cores, because tests often wait.
test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-all:
	$(MAKE) test ARGS="--all-variants $(ARGS)"

test-fast: $(INSTALLED)
	$(BIN)/python -m pytest -p tests.without_servers --numprocesses 2 --dist loadfile --quiet -rfE $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

faults: $(INSTALLED)
	$(BIN)/python -m tests.faults $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/python -m tests.fuzz $(ARGS)

# These start a Kubernetes API server and MongoDB clusters, which takes too long for every change.
deploy-checks: $(INSTALLED)
	$(BIN)/python -m pytest deploy/checks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python -m syncline_connectors.reference docs/connectors/reference

lock: $(filter .cache/uv/bin/uv,$(UV))
	$(UV) pip compile pyproject.toml --quiet --all-extras --group dev --universal --python-version 3.11 \
		--generate-hashes --custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

install: $(INSTALLED)

install_with = $(1) --quiet --no-deps --require-hashes -r requirements.lock && \
	$(1) --quiet --no-deps --no-build-isolation --editable .

# uv is far quicker, but may be missing, and does not read pip's settings.
$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Syncline needs Python 3.11 or later. Name one: make PYTHON=python3.13")'
	@test -x $(BIN)/python || $(PYTHON) -m venv --without-pip .venv
	@echo "Installing the locked packages into .venv"
	@{ command -v $(UV) >/dev/null && $(call install_with,$(UV) pip install --python $(BIN)/python); } || \
		{ $(PYTHON) -m venv .venv && $(call install_with,$(BIN)/python -m pip install --disable-pip-version-check); }
	@touch $@

.cache/uv/bin/uv:
	$(PYTHON) -m venv .cache/uv
	.cache/uv/bin/python -m pip install --quiet --disable-pip-version-check uv
