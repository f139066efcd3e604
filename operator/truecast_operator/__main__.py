"""python -m truecast_operator"""

import asyncio
import json
import logging
import sys

from truecast import logs
from truecast.environment import SettingsError
from truecast.signals import exit_on_sigterm
from truecast_operator.control.controller import run
from truecast_operator.settings import Settings

MAX_JSON_DEPTH = 10_000
"""The deepest nesting that the API server accepts."""

logger = logging.getLogger(__name__)


def allow_deep_json() -> None:
    """Python's parser recurses. If it fails in Kopf's watch, one deep object stops the operator for every tenant."""
    sys.setrecursionlimit(MAX_JSON_DEPTH + 2_000)
    try:
        json.loads("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH)
    except RecursionError:  # Python 3.12 and 3.13 have a fixed limit for C code
        logger.warning("a deeply nested StructuredModel can stop the operator on this Python; use the image's 3.11")


def main() -> None:
    exit_on_sigterm()
    logs.configure()
    allow_deep_json()
    logging.getLogger("kopf").setLevel(logging.WARNING)  # below that, it logs every event
    try:
        settings = Settings.from_environment()
    except SettingsError as error:
        sys.exit(str(error))
    asyncio.run(run(settings))


if __name__ == "__main__":
    main()
