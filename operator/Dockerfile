# The operator. Build from the repository's root: docker build -f operator/Dockerfile .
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
COPY pyproject.toml constraints.txt /src/
RUN uv pip compile /src/pyproject.toml --extra operator --constraints /src/constraints.txt \
    --quiet --no-header --no-annotate --output-file /requirements.txt

FROM installer
ARG UV_DEFAULT_INDEX SSL_CERT_FILE
COPY --from=requirements /requirements.txt /src/
RUN uv pip install --quiet --no-deps --requirements /src/requirements.txt
COPY . /src/
RUN uv pip install --quiet --no-deps /src
USER 65532:65532
ENTRYPOINT ["python", "-m", "truecast_operator"]
