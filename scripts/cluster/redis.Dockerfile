# With no registry in reach, image.sh passes a base that has Debian's Redis in it.
ARG BASE=docker.io/library/redis:8.2-alpine
FROM ${BASE}
USER 999:999
