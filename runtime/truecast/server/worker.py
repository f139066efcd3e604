"""What the further pods of a replica run. They hold part of the model, and only the first pod has the API."""

import logging
import multiprocessing
import os
import pkgutil
import signal
import socket
import threading
import time
from pathlib import Path

from truecast.engines.interface import Nodes
from truecast.server.failures import Reason, StartError
from truecast.server.loading import engine_config
from truecast.server.revision import RevisionFollower
from truecast.server.weights import Weights
from truecast.spec.resource import ModelSpec

POLL_SECONDS = 1

logger = logging.getLogger(__name__)


def run_worker(spec: ModelSpec, nodes: Nodes, revision_file: Path | None) -> None:
    """Raises StartError. After a signal it stays while the leader does, which needs it to finish its requests."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(
            number, lambda *_: threading.Thread(target=_end_after_the_leader, args=[nodes], daemon=True).start()
        )
    config = engine_config(spec, nodes, Weights(RevisionFollower(revision_file).reload().weights))
    assert spec.profile.worker_function
    logger.info("joining the leader", extra={"leader": nodes.leader_address, "rank": nodes.rank})
    try:
        pkgutil.resolve_name(spec.profile.worker_function)(config)
    except Exception as error:
        logger.exception("the worker failed")
        raise StartError(Reason.MODEL_LOAD_FAILED, f"the worker on node {nodes.rank} failed: {error}") from None
    raise StartError(Reason.ENGINE_FAILED, f"the engine's process on node {nodes.rank} has ended")


def _end_after_the_leader(nodes: Nodes) -> None:
    while _is_listening(nodes):
        time.sleep(POLL_SECONDS)
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)


def _is_listening(nodes: Nodes) -> bool:
    try:
        socket.create_connection((nodes.leader_address, nodes.port), timeout=5 * POLL_SECONDS).close()
    except OSError:
        return False
    return True
