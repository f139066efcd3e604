"""The reasons why a server cannot start or has to stop. The operator copies them to the resource's status."""

import json
import logging
import os
from enum import StrEnum
from pathlib import Path

# Kubernetes keeps 4096 bytes of a termination message, and JSON that is cut short cannot be read.
_MAX_MESSAGE_BYTES = 3800


class Reason(StrEnum):
    CONFIG_INVALID = "ConfigInvalid"
    SCHEMA_INVALID = "SchemaInvalid"
    MODEL_GATED = "ModelGated"
    MODEL_NOT_FOUND = "ModelNotFound"
    STORAGE_DENIED = "StorageDenied"
    DOWNLOAD_FAILED = "DownloadFailed"
    WEIGHTS_CHANGED = "WeightsChanged"
    MODEL_LOAD_FAILED = "ModelLoadFailed"
    ENGINE_FAILED = "EngineFailed"


class StartError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def report(error: StartError) -> None:
    """Say why the process ends, in its log and for the resource's status."""
    logging.getLogger(__name__).error(error, extra={"reason": error.reason})
    write_termination_log(error)


def write_termination_log(error: StartError) -> None:
    if path := os.environ.get("TRUECAST_TERMINATION_LOG"):
        message = str(error)[:_MAX_MESSAGE_BYTES]
        while len(json.dumps(message)) > _MAX_MESSAGE_BYTES:
            message = message[: len(message) * 3 // 4]
        Path(path).write_text(json.dumps({"reason": error.reason, "message": message}))
