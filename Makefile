VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-slurm lint bench

run: .venv/.run
	$(BIN)/renobench run -m model=cnn,fno,sno,bfno

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -q

# Needs root and Slurm's programs. The cluster lives in a network namespace with only loopback,
# where its daemons need a second address to resolve their own.
test-slurm: .venv/.dev
	unshare --net sh -c 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && \
		$(BIN)/pytest -q -m slurm tests/cli/test_slurm.py'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY="models sweep" picks sections.
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

.venv/.python: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || { \
		echo "renobench needs Python $(VERSION), and $(PYTHON) is missing or another version."; \
		echo "Install it (uv python install $(VERSION), or pyenv install $(VERSION)), or name yours:"; \
		echo "make PYTHON=/path/to/python$(VERSION)"; exit 1; } >&2
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.run: pyproject.toml constraints.txt .venv/.python
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt .venv/.python
	$(INSTALL) '.[$*]'
	touch $@ .venv/.run
