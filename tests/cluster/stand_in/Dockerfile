ARG BASE=docker.io/library/python:3.11-slim
FROM ${BASE}
COPY hub.py runtime.py /
USER 65532:65532
ENTRYPOINT ["python3", "/runtime.py"]
