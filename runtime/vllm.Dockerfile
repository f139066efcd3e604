# The runtime with the vLLM engine. Build from the repository's root: docker build -f runtime/vllm.Dockerfile .
# For `gpus: 0`, add --build-arg BASE=docker.io/vllm/vllm-openai-cpu:v0.35.0
ARG BASE=docker.io/vllm/vllm-openai:v0.35.0

FROM ${BASE}
# Where packages come from, for builds behind a mirror.
ARG PIP_INDEX_URL SSL_CERT_FILE
USER 0
# torch looks up the user's name.
RUN grep -q ':65532:' /etc/passwd || echo 'truecast:x:65532:65532::/tmp:/usr/sbin/nologin' >>/etc/passwd

# A pod cannot write bytecode, so without this each of its processes would compile torch and vLLM again. It is skipped
# for a base that has the engine's. Some packages hold files that are not valid Python, which compileall counts as a failure.
RUN packages="$(python3 -c 'import importlib.util, os; print(os.path.dirname(os.path.dirname(importlib.util.find_spec("vllm").origin)))')" \
    && { ls "$packages"/vllm/v1/engine/__pycache__/async_llm.* >/dev/null 2>&1 || python3 -m compileall -qq -j0 "$packages" || true; }

# Every package of the base image keeps its version. Its builds of torch and triton are in no index.
COPY . /src/
RUN export UV_PYTHON="$(command -v python3)" UV_NO_CACHE=1 UV_BREAK_SYSTEM_PACKAGES=1 \
    && uv pip list --format=freeze >/src/base-versions.txt \
    && printf 'torch\ntriton\n' >/src/excluded.txt \
    && uv pip compile /src/pyproject.toml --quiet --extra server --constraints /src/base-versions.txt \
        --excludes /src/excluded.txt ${PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"} >/src/requirements.txt \
    && uv pip install --no-deps --requirements /src/requirements.txt /src ${PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"} \
    && python3 -m compileall -q "$(python3 -c 'import truecast; print(*truecast.__path__)')" \
    && python3 -c 'import truecast.cli.main, truecast.server.lifecycle'

# FlashInfer makes links inside its own package when it builds some kernels.
RUN python3 -c 'import importlib.util, os; package = importlib.util.find_spec("flashinfer_cubin"); \
    package and [(os.chown(folder, 65532, 0), os.chmod(folder, 0o775)) for folder, _, _ in os.walk(os.path.dirname(package.origin))]'

# vLLM keeps its compiled kernels under HOME. An arbitrary user ID has no name, and is in the group 0.
ENV HOME=/tmp USER=truecast
WORKDIR /tmp
USER 65532:65532
# `env` keeps an early SIGTERM waiting, which process 1 would lose. See truecast/signals.py.
ENTRYPOINT ["env", "--block-signal=TERM", "truecast"]
CMD []
