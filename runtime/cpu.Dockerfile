# The runtime with the Transformers engine. Build from the repository's root: docker build -f runtime/cpu.Dockerfile .
ARG BASE=docker.io/library/python:3.11-slim
FROM ${BASE}
# Where packages come from, for builds behind a mirror. The default build of torch would bring gigabytes of CUDA.
ARG PIP_INDEX_URL SSL_CERT_FILE TORCH_SOURCE=--torch-backend=cpu
ENV VIRTUAL_ENV=/opt/truecast PATH=/opt/truecast/bin:$PATH

COPY pyproject.toml constraints.txt scripts/image-dependencies.sh /src/
RUN /src/image-dependencies.sh cpu 'transformers.models.llama.modeling_llama, xgrammar, uvicorn, redis.asyncio' ${TORCH_SOURCE}
COPY . /src/
RUN pip install --quiet --no-cache-dir --no-deps /src

# Kopf and torch ask for the user's name, and an arbitrary user ID has none.
ENV USER=truecast
USER 65532:65532
# `env` keeps an early SIGTERM waiting, which process 1 would lose. See truecast/signals.py.
ENTRYPOINT ["env", "--block-signal=TERM", "truecast"]
