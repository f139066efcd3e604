# The runtime with the TensorRT-LLM engine. Build from the repository's root: docker build -f runtime/tensorrt.Dockerfile .
ARG BASE=nvcr.io/nvidia/tensorrt-llm/release:1.2.1

FROM ${BASE}
# Where packages come from, for builds behind a mirror.
ARG PIP_INDEX_URL SSL_CERT_FILE
# NVIDIA's image runs as root, and so does this one, unless spec.pod.securityContext names this user.
USER root
RUN id 65532 >/dev/null 2>&1 || useradd --uid 65532 --user-group --no-create-home --no-log-init --home-dir /tmp truecast

# The dependencies first, for a layer that outlives source changes. Every package of the base image keeps its version,
# except llguidance: the engine's own backend for it is never used, and the release that it pins is too old for ours.
COPY pyproject.toml /opt/truecast/
RUN cd /opt/truecast \
    && python3 -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
extras = project["optional-dependencies"]; wanted = project["dependencies"] + extras["server"] + extras["tensorrt"]; \
print(*(line for line in wanted if not line.startswith("truecast")), sep="\n")' >requirements.txt \
    && python3 -m pip list --format=freeze --exclude llguidance >base-versions.txt \
    && python3 -m pip install --no-cache-dir --constraint base-versions.txt --requirement requirements.txt
COPY . /opt/truecast/
RUN python3 -m pip install --no-cache-dir --no-deps /opt/truecast

# Through bash, because BASH_ENV completes the image's library path. The limits are those of NVIDIA's Docker options.
# `env` keeps an early SIGTERM waiting, which process 1 would lose. See truecast/signals.py.
ENTRYPOINT ["env", "--block-signal=TERM", "bash", "-c", "ulimit -S -s 65536; ulimit -S -l hard; exec truecast \"$@\"", "truecast"]
