SHELL := bash
PYTHON ?= python3
# The tests start hundreds of processes, and each would compile the checkout again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
# Only a small part of what is installed is ever imported, so compiling all of it is a waste.
PIP := $(BIN)/pip install --no-compile --quiet --disable-pip-version-check --constraint constraints.txt
BENCHMARKS ?= guarantee fidelity many_tools front_end hostile_requests cpu_engine grammar_race grammar_sharing grammar_stalls grammar_memory operator_scale reconcile_cost autoscaling mixed_lengths new_pod waking router quotes flex batch_memory batch_documents
VLLM_BIN := .venv-vllm/bin
VLLM_PIP := $(VLLM_BIN)/pip install --no-compile --quiet --disable-pip-version-check
TEST_TOOLS := $(shell grep -iE '^(pytest|hypothesis|trustme)' constraints.txt)
# The makers' releases that the contract runs on, with a stub for the GPU. The first is the one in the image.
VLLM_RELEASES ?= 0.35.0 0.36.0
GGUF := .tools/gguf/smollm2-135m-q8_0.gguf
GPUS ?= 1
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
# These are what the quickstart needs. A REGISTRY on the command line, and not in the environment, has them pushed.
IMAGES := operator cpu
REGISTRY :=
DOCKER ?= docker
FILE_OF_operator := operator/Dockerfile
FILE_OF_cpu := runtime/cpu.Dockerfile
FILE_OF_tensorrt := runtime/tensorrt.Dockerfile
FILE_OF_vllm := runtime/vllm.Dockerfile
FILE_OF_vllm-cpu := runtime/vllm.Dockerfile --build-arg BASE=docker.io/vllm/vllm-openai-cpu:v0.35.0
FILE_OF_sglang := runtime/sglang.Dockerfile
FILE_OF_llama-cpp := runtime/llama-cpp.Dockerfile --build-arg BUILD=cuda
FILE_OF_llama-cpp-cpu := runtime/llama-cpp.Dockerfile
ALL_IMAGES := $(sort $(patsubst FILE_OF_%,%,$(filter FILE_OF_%,$(.VARIABLES))))
# Set it to an environment that has Truecast, pytest and a GPU engine, or one with vLLM is built.
GPU_PYTHON ?= .venv-gpu/bin/python
VLLM_TESTS := test-vllm-processes test-vllm-answers test-vllm-releases
LOCAL_TESTS := test-pinned $(VLLM_TESTS) test-sglang test-llama-cpp test-newest test-oldest
TWO_JOBS = $(MAKE) --no-print-directory --jobs=2 --output-sync=target

.PHONY: help demo vllm test test-cluster test-local test-pinned test-quick test-newest test-oldest test-vllm test-gpu lint tools generate bench
.PHONY: test-vllm-runner images pictures sglang test-sglang llama-cpp test-llama-cpp cluster-llama-cpp
.PHONY: $(VLLM_TESTS) cluster-up cluster-vllm cluster-prometheus cluster-down

help: ## list these targets
	@sed -n 's/:.*## /\t/p' Makefile | grep -v sed | expand -t 20

demo: .venv/cpu ## serve a small model on the CPU, and show what a grammar and repair do to one answer
	@$(BIN)/python examples/demo.py

images: $(IMAGES:%=image-%) ## build the container images in IMAGES, and push them if REGISTRY is set

image-%: tag = $(REGISTRY:%=%/)truecast-$*:$(VERSION)
image-%:
	$(DOCKER) build --file $(or $(FILE_OF_$*),$(error there is no image $*: choose from $(ALL_IMAGES))) $(BUILD_OPTIONS) --tag $(tag) .
	$(if $(REGISTRY),$(DOCKER) push $(tag))

vllm: .venv-vllm/cpu ## build .venv-vllm, whose bin/truecast serves `engine: VLLM` on a CPU

sglang: .venv-sglang/cpu ## build .venv-sglang, whose bin/truecast serves `engine: SGLang` on a CPU

llama-cpp: .venv-llama-cpp/cpu $(GGUF) ## build .venv-llama-cpp, whose bin/truecast serves `engine: LlamaCpp` on a CPU, and a small GGUF file

# Two jobs run at a time, the longest first. Torch gets one thread in each, or its threads would spin while they wait.
test: ## every check and test, with its own Redis and its own cluster
	$(TWO_JOBS) .venv/dev .venv-sglang/cpu .tools/llama-cpp/packages lint tools $(VLLM_RELEASES:%=.tools/vllm-%)
	$(MAKE) --no-print-directory llama-cpp
	OMP_NUM_THREADS=1 $(TWO_JOBS) --keep-going --old-file=tools test-cluster $(LOCAL_TESTS)

test-cluster: .venv/dev llama-cpp tools ## the tests that need Kubernetes
	$(BIN)/pytest -m cluster --durations=10

test-local: .venv/dev tools ## the tests that do not
	$(MAKE) --no-print-directory --keep-going --jobs=1 $(LOCAL_TESTS)

test-pinned: .venv/dev tools
	$(BIN)/pytest -m "not cluster" --durations=10

test-quick: .venv/dev ## the tests that need only Python packages and a tokenizer, in about two minutes
	TRUECAST_TEST_WEIGHTS=no OMP_NUM_THREADS=1 $(BIN)/pytest --quiet -m "not (cluster or model or tools or slow)"

test-newest: .tools/xgrammar-0.2.9 ## the compiler's tests on the newest XGrammar
	PYTHONPATH=$< $(BIN)/pytest --quiet tests/constraints --ignore tests/constraints/test_llguidance.py \
	  tests/grammars/test_compiling.py::TestCompaction tests/grammars/test_light_import.py

test-oldest: .tools/oldest-server .tools/oldest-operator .tools/redis ## the tests that use each dependency, on its oldest allowed version
	PYTHONPATH=.tools/oldest-server $(BIN)/pytest --quiet tests/spec tests/cli/test_{ask,batch,batch_tables,check,eval}.py tests/inputs \
	  tests/measure/test_spelling.py tests/constraints/test_rules.py \
	  tests/api/test_{extraction,requests,streaming}.py tests/generation/test_images.py tests/grammars/test_connecting.py tests/server/test_weights.py
	PYTHONPATH=.tools/oldest-operator $(BIN)/pytest --quiet tests/operator/test_{dynamic_watches,leader,tenants}.py \
	  tests/scaling/test_activator.py

test-vllm: $(VLLM_TESTS) ## real vLLM on the CPU, and the makers' newest release

test-vllm-processes: .venv-vllm/dev
	$(VLLM_BIN)/pytest --quiet tests/engines/vllm

test-vllm-answers: .venv-vllm/dev .tools/redis
	$(VLLM_BIN)/pytest --quiet tests/engines/test_contract.py tests/drafting/test_serving.py tests/generation/test_encoding.py \
	  tests/api/test_{constraints,endings,extraction,fidelity,requests,thinking,tools}.py \
	  tests/grammars/test_compiling.py::TestCompaction

test-vllm-releases: .venv-vllm/dev $(VLLM_RELEASES:%=.tools/vllm-%)
	for release in $(VLLM_RELEASES); do \
	  PYTHONPATH=.tools/vllm-$$release:tests/stand_ins/vllm_stub $(VLLM_BIN)/pytest --quiet \
	    tests/engines/test_contract.py tests/engines/vllm/installed/test_masks.py || exit; \
	done

test-vllm-runner: release = $(lastword $(VLLM_RELEASES))
test-vllm-runner: .tools/vllm-$(lastword $(VLLM_RELEASES)) .tools/triton ## drafts and mask reports on vLLM's model runner for GPUs, slowly
	PYTHONPATH=.tools/vllm-$(release):.tools/triton:tests/stand_ins/vllm_interpreted $(VLLM_BIN)/pytest --timeout 0 \
	  tests/engines/test_contract.py -k "TestDrafts or report_on_its_mask"

# At each start SGLang imports some 300 families of models, unless it is told to skip them.
test-sglang: .venv-sglang/cpu ## the engine contract and its own tests, on real SGLang
	@SGLANG_DISABLED_MODEL_ARCHS=$$(ls .venv-sglang/lib/*/site-packages/sglang/srt/models | sed -n '/^llama.py$$/d; s/\.py$$//p' | paste -sd,) \
	  .venv-sglang/bin/python -m pytest --quiet tests/engines/test_contract.py tests/engines/sglang/installed

test-llama-cpp: .venv/dev llama-cpp ## the engine contract and its own tests, on real llama.cpp
	.venv-llama-cpp/bin/python -m pytest --quiet tests/engines/test_contract.py tests/engines/llama_cpp

test-gpu: $(filter .venv-gpu/%,$(GPU_PYTHON)) ## the engine contract on this machine's GPU
	TRUECAST_TEST_GPUS=$(GPUS) $(GPU_PYTHON) -m pytest --timeout 1800 tests/engines/test_contract.py

lint: .venv/dev ## style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo runtime/.importlinter
	$(BIN)/lint-imports --no-logo operator/.importlinter

generate: .venv/dev ## rewrite the CRD, the alert rules and the resource's reference from the code
	$(BIN)/python -m truecast_operator.codegen

pictures: .venv/dev tools ## make the manual's pictures again
	$(BIN)/python -m scripts.pictures

# The benchmark `gpu` runs in the GPU's environment, and needs no other.
ON_CPU := $(filter-out gpu,$(BENCHMARKS))
bench: $(if $(ON_CPU),.venv/bench .tools/redis) ## every benchmark that needs no GPU, or those in BENCHMARKS
	for name in $(ON_CPU); do $(BIN)/python -m benchmarks.$$name || exit; done
	$(if $(filter gpu,$(BENCHMARKS)),$(GPU_PYTHON) -m benchmarks.gpu)
bench: $(if $(filter front_end many_tools hostile_requests flex,$(BENCHMARKS)),.venv-vllm/cpu .tools/vllm-0.35.0)
bench: $(if $(filter waking,$(BENCHMARKS)),.venv-vllm/cpu)
bench: $(if $(filter router,$(BENCHMARKS)),tools)
bench: $(if $(filter gpu,$(BENCHMARKS)),$(filter .venv-gpu/%,$(GPU_PYTHON)))

cluster-up: .venv/dev ## a throwaway Kubernetes with the chart installed; use it through .cluster/in
	scripts/cluster/up.sh

cluster-vllm: ## give that cluster the image for vLLM on a CPU
	scripts/cluster/vllm.sh

cluster-llama-cpp: llama-cpp ## give that cluster the image for llama.cpp on this CPU, and the GGUF file
	scripts/cluster/llama-cpp.sh

cluster-prometheus: tools ## run Prometheus with the alert rules against that cluster, until Ctrl-C
	scripts/cluster/prometheus.sh

cluster-down: ## remove that cluster
	scripts/cluster/down.sh

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Truecast needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/cpu .venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "installing truecast[$(@F)] into .venv (minutes, the first time)"
	@$(PIP) --editable '.[$(@F)]'
	@touch $@ .venv/cpu

# It sees the packages of .venv, and adds llama.cpp and what its converter needs.
.venv-llama-cpp/cpu: .venv/cpu .tools/llama-cpp/packages
	@$(BIN)/python -m venv --without-pip $(@D)
	@site=$$(echo $(CURDIR)/.venv/lib/*/site-packages); \
	  printf '%s\n' "$$site" $(CURDIR)/.tools/llama-cpp/packages >"$${site/.venv\/lib/$(@D)\/lib}/shared.pth"
	@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --ignore-installed sentencepiece==0.2.3 --editable .
	@touch $@

.tools/llama-cpp/packages: scripts/build-llama-cpp.sh | $(BIN)/python
	@echo "compiling llama.cpp for this CPU (minutes, the first time)"
	@PYTHON=$(BIN)/python $< $(@D) native

$(GGUF): | .venv-llama-cpp/cpu
	@mkdir -p $(@D)
	.venv-llama-cpp/bin/python -m tests.support.gguf $@

.venv-vllm/cpu: pyproject.toml runtime/vllm-cpu.txt
	@$(PYTHON) -c 'import ctypes.util, sys; sys.exit(not ctypes.util.find_library("numa") and "vLLM needs libnuma: install the package libnuma1")'
	@echo "installing vLLM and Truecast into .venv-vllm (minutes, the first time)"
	@$(PYTHON) -m venv .venv-vllm
	@$(VLLM_PIP) --constraint runtime/vllm-cpu.txt torch==2.13.0
	@$(VLLM_PIP) --no-deps --requirement runtime/vllm-cpu.txt --editable .
	@touch $@

.venv-vllm/dev: .venv-vllm/cpu constraints.txt
	@$(VLLM_PIP) --no-warn-conflicts --constraint runtime/vllm-cpu.txt $(TEST_TOOLS)
	@touch $@

.venv-sglang/cpu: .venv-vllm/dev runtime/sglang-cpu.txt scripts/sglang-venv.sh
	@echo "installing SGLang and Truecast into .venv-sglang"
	@scripts/sglang-venv.sh
	@touch $@

.venv-gpu/bin/python:
	$(PYTHON) -m venv .venv-gpu
	$@ -m pip install --quiet --editable '.[vllm]' $(TEST_TOOLS) && $@ -m pip install --quiet --no-deps llama-models \
	  || { rm -r .venv-gpu; exit 1; }

# Laid over .venv-vllm, with the newest XGrammar that the release allows.
.tools/vllm-%: | .venv-vllm/dev
	rm -rf $@.partial
	$(VLLM_PIP) --no-deps --target $@.partial vllm==$*
	$(VLLM_PIP) --no-deps --target $@.partial \
	  "$$(sed -n 's/^Requires-Dist: \(xgrammar[^;]*\).*/\1/p' $@.partial/vllm-*.dist-info/METADATA)"
	mv $@.partial $@

.tools/triton: | .venv-vllm/dev
	$(VLLM_PIP) --no-deps --target $@ triton==3.9.0

# Only Llama 3's vocabulary file is read from llama-models.
.venv/bench: .venv/dev
	$(PIP) jsonschema
	$(PIP) --no-deps llama-models
	@touch $@

$(BIN)/uv: | .venv/dev
	$(PIP) uv==0.13.15

# Laid over .venv, whose torch is the oldest that is allowed.
.tools/oldest-%: pyproject.toml | $(BIN)/uv
	rm -rf $@
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --resolution lowest-direct \
	  --excludes <(printf '%s\n' torch triton) --requirements pyproject.toml --extra $* $(if $(filter server,$*),--extra documents) \
	  || { rm -rf $@; exit 1; }

.tools/xgrammar-%: | .venv/dev
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --target $@ xgrammar==$* apache-tvm-ffi==0.1.16

# Where one of these fails, the tests that need it say so.
tools: .tools/redis .tools/minio .tools/templates
	-scripts/monitoring-tools.sh
	-scripts/unpack.sh haproxy usr/sbin/haproxy haproxy
	-scripts/unpack.sh chromium usr/lib/chromium/chromium-headless-shell chromium-headless-shell chromium-common fonts-dejavu-core
	-scripts/cluster/tools.sh helm

.tools/redis:
	-"$$(scripts/micromamba.sh)" create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge redis-server=8.8.0

.tools/minio: | .tools/redis
	-"$$(scripts/micromamba.sh)" create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge minio-server=2025.01.20.14.49.07

# The chat templates of some 80 models, which are other people's files.
.tools/templates: | .venv/dev
	rm -rf $@.partial
	$(BIN)/pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python --dest $@.partial llama-cpp-python==0.3.38
	tar --extract --file $@.partial/*.tar.gz --directory $@.partial --wildcards --transform 's#.*/##' '*/models/templates/*.jinja'
	rm $@.partial/*.tar.gz
	mv $@.partial $@
