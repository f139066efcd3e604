# The runtime with the SGLang engine. Build from the repository's root: docker build -f runtime/sglang.Dockerfile .
ARG BASE=docker.io/lmsysorg/sglang:v1.0.1

FROM ${BASE}
# Where packages come from, for builds behind a mirror.
ARG PIP_INDEX_URL SSL_CERT_FILE
USER 0
# torch looks up the user's name.
RUN grep -q ':65532:' /etc/passwd || echo 'truecast:x:65532:65532::/tmp:/usr/sbin/nologin' >>/etc/passwd

# Every package of the base image keeps its version.
COPY . /src/
RUN python3 -m pip list --format=freeze --exclude-editable >/src/base-versions.txt \
    && python3 -m pip install --no-cache-dir --break-system-packages --constraint /src/base-versions.txt '/src[server]'

# FlashInfer makes links inside its own package when it builds some kernels.
RUN python3 -c 'import importlib.util, os; package = importlib.util.find_spec("flashinfer_cubin"); \
    package and [(os.chown(folder, 65532, 0), os.chmod(folder, 0o775)) for folder, _, _ in os.walk(os.path.dirname(package.origin))]'

# SGLang keeps its compiled kernels under HOME. An arbitrary user ID has no name, and is in the group 0.
ENV HOME=/tmp USER=truecast
WORKDIR /tmp
USER 65532:65532
# `env` keeps an early SIGTERM waiting, which process 1 would lose. See truecast/signals.py.
ENTRYPOINT ["env", "--block-signal=TERM", "truecast"]
CMD []
