PYTHON ?= python3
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

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@ .venv/.run
