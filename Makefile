PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
BENCHMARKS ?= guarantee streams cpu_engine grammar_race grammar_sharing grammar_stalls grammar_memory operator_scale autoscaling

.PHONY: help demo test test-quick test-newest lint tools generate bench cluster-up cluster-down

help: ## list these targets
	@sed -n 's/:.*## /\t/p' Makefile | grep -v sed | expand -t 14

demo: .venv/cpu ## serve a small model on the CPU, and ask it with and without a schema
	@$(BIN)/python examples/demo.py

test: lint tools test-newest ## every check and test, with its own Redis and its own cluster
	$(BIN)/pytest

test-quick: lint tools ## the same without the cluster, the real model's answers and the slow tests
	$(BIN)/pytest -m "not cluster and not model and not slow"

test-newest: .tools/xgrammar-0.2.9 ## the compiler's tests on the newest XGrammar
	PYTHONPATH=$< $(BIN)/pytest --quiet tests/constraints

lint: .venv/dev ## style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo runtime/.importlinter
	$(BIN)/lint-imports --no-logo operator/.importlinter

generate: .venv/dev ## rewrite the CRD, the alert rules and the resource's reference from the code
	$(BIN)/python -m truecast_operator.codegen

bench: .venv/bench .tools/redis ## every benchmark, or those in BENCHMARKS
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

cluster-up: .venv/dev ## a throwaway Kubernetes with the chart installed; use it through .cluster/in
	scripts/cluster/up.sh

cluster-down: ## remove that cluster
	scripts/cluster/down.sh

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Truecast needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/cpu .venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "installing truecast[$(@F)] into .venv (minutes, the first time)"
	@$(PIP) --editable '.[$(@F)]'
	@touch $@

# Only Llama 3's vocabulary file is read from llama-models.
.venv/bench: .venv/dev
	$(PIP) jsonschema llguidance
	$(PIP) --no-deps llama-models
	@touch $@

.tools/xgrammar-%: | .venv/dev
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --target $@ xgrammar==$* apache-tvm-ffi==0.1.16

# Where one of these fails, the tests that need it say so.
tools: .tools/redis
	-scripts/monitoring-tools.sh

.tools/redis:
	-"$$(scripts/micromamba.sh)" create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge redis-server=8.8.0
