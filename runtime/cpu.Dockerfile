# The runtime with the Transformers engine. Build from the repository's root: docker build -f runtime/cpu.Dockerfile .
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS installer
# Where packages come from, for builds behind a mirror.
ARG PIP_INDEX_URL UV_DEFAULT_INDEX SSL_CERT_FILE
ENV VIRTUAL_ENV=/opt/truecast PATH=/opt/truecast/bin:$PATH UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN python3 -m venv /opt/truecast && pip install --no-cache-dir uv==0.13.15 \
    && useradd --uid 65532 --user-group --no-create-home --no-log-init --home-dir /tmp truecast

# Resolved apart, so that the packages are installed again only when their list changes.
FROM installer AS requirements
ARG UV_DEFAULT_INDEX SSL_CERT_FILE
# The uv option that finds a CPU build of torch: the default build brings gigabytes of CUDA.
ARG TORCH_SOURCE=--torch-backend=cpu
COPY pyproject.toml constraints.txt /src/
# XGrammar asks for triton, and uses it only on a GPU.
RUN uv pip compile /src/pyproject.toml --extra cpu --constraints /src/constraints.txt ${TORCH_SOURCE} \
    --no-emit-package triton --quiet --no-header --no-annotate --output-file /requirements.txt

FROM installer
ARG UV_DEFAULT_INDEX SSL_CERT_FILE
ARG TORCH_SOURCE=--torch-backend=cpu
COPY --from=requirements /requirements.txt /src/
RUN uv pip install --quiet --no-deps --requirements /src/requirements.txt ${TORCH_SOURCE} \
    && cd /opt/truecast/lib/python3*/site-packages/torch && rm -rf include test
COPY . /src/
RUN uv pip install --quiet --no-deps /src
USER 65532:65532
ENTRYPOINT ["truecast"]
