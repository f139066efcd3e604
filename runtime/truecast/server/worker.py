"""What the further pods of a replica run. They hold part of the model, and only the first pod has the API."""

import logging
import multiprocessing
import os
import pkgutil
import signal
import socket
import threading
import time

from truecast.engines.interface import Nodes
from truecast.server.disk_cache import DiskCache
from truecast.server.failures import Reason, StartError
from truecast.server.loading import engine_config
from truecast.server.revision import RevisionFollower
from truecast.server.settings import ServerSettings
from truecast.server.weights import Weights

POLL_SECONDS = 1

logger = logging.getLogger(__name__)


def run_worker(settings: ServerSettings) -> None:
    """Raises StartError. After a signal it stays while the leader does, which needs it to finish its requests."""
    spec, nodes = settings.resource.spec, settings.nodes
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(
            number, lambda *_: threading.Thread(target=_end_after_the_leader, args=[nodes], daemon=True).start()
        )
    cache = DiskCache(settings.disk_cache, settings.disk_cache_bytes)
    weights = Weights(RevisionFollower(settings.revision_file).reload().weights, cache)
    config = engine_config(spec, nodes, weights)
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
