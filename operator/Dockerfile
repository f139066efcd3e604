# The operator. Build from the repository's root: docker build -f operator/Dockerfile .
# Python 3.12 and 3.13 cannot parse JSON that is nested as deeply as the API server allows.
ARG BASE=docker.io/library/python:3.11-slim
FROM ${BASE}
# Where packages come from, for builds behind a mirror.
ARG PIP_INDEX_URL SSL_CERT_FILE
ENV VIRTUAL_ENV=/opt/truecast PATH=/opt/truecast/bin:$PATH

COPY pyproject.toml constraints.txt scripts/image-dependencies.sh /src/
RUN /src/image-dependencies.sh operator 'aiohttp.web, kopf, kubernetes.aio.config, pydantic.main, redis.asyncio'
COPY . /src/
RUN pip install --quiet --no-cache-dir --no-deps /src && python -c 'import truecast_operator.__main__'

# Kopf and torch ask for the user's name, and an arbitrary user ID has none.
ENV USER=truecast
USER 65532:65532
# `env` keeps an early SIGTERM waiting, which process 1 would lose. See truecast/signals.py.
ENTRYPOINT ["env", "--block-signal=TERM", "python", "-m", "truecast_operator"]
