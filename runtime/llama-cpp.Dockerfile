# The runtime with the llama.cpp engine. Build from the repository's root: docker build -f runtime/llama-cpp.Dockerfile .
# That is for CPUs. For NVIDIA's GPUs, add --build-arg BUILD=cuda.
ARG BASE=docker.io/library/python:3.11-slim
ARG BUILD=portable

FROM docker.io/library/buildpack-deps:jammy AS portable-tools
FROM docker.io/nvidia/cuda:12.8.1-devel-ubuntu22.04 AS cuda-tools

# `--build-context build=.tools/llama-cpp` replaces this stage by what `make llama-cpp` has built.
FROM ${BUILD}-tools AS build
ARG BUILD PIP_INDEX_URL
RUN apt-get update && apt-get install --yes --no-install-recommends cmake python3-venv \
    && python3 -m venv /opt/pip && /opt/pip/bin/pip install --quiet --upgrade pip
COPY pyproject.toml /src/
COPY scripts/build-llama-cpp.sh /src/scripts/
RUN PYTHON=/opt/pip/bin/python /src/scripts/build-llama-cpp.sh /llama-cpp "$BUILD" && mv /llama-cpp/packages /

# These layers are those of cpu.Dockerfile, so a node that has both images stores torch once.
FROM ${BASE}
ARG PIP_INDEX_URL SSL_CERT_FILE TORCH_SOURCE=--torch-backend=cpu
ENV VIRTUAL_ENV=/opt/truecast PATH=/opt/truecast/bin:$PATH

COPY pyproject.toml constraints.txt scripts/image-dependencies.sh /src/
RUN /src/image-dependencies.sh cpu 'transformers.models.llama.modeling_llama, xgrammar, uvicorn, redis.asyncio' ${TORCH_SOURCE}
COPY . /src/
RUN pip install --quiet --no-cache-dir --no-deps /src

COPY --from=build /packages /opt/llama-cpp
ENV PYTHONPATH=/opt/llama-cpp NVIDIA_DRIVER_CAPABILITIES=compute,utility USER=truecast
USER 65532:65532
ENTRYPOINT ["env", "--block-signal=TERM", "truecast"]
