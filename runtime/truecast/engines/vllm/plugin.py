"""The entry point that vLLM calls in each of its processes. It does nothing outside an engine that Truecast started."""

import contextlib
import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from multiprocessing.process import BaseProcess
from pathlib import Path

from truecast import logs
from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.reporter import Reporter
from truecast.engines.vllm.masks import transport

NAME = "truecast"
"""Of the entry point, in the group vllm.general_plugins."""

FOLDER_VARIABLE = "TRUECAST_VLLM_FOLDER"
SERVER_VARIABLE = "TRUECAST_VLLM_SERVER"
SCOPE_VARIABLE = "TRUECAST_VLLM_SCOPE"


def register() -> None:
    parent = multiprocessing.parent_process()
    if FOLDER_VARIABLE not in os.environ or parent is None or os.environ[SERVER_VARIABLE] == str(os.getpid()):
        return
    logs.configure()
    from truecast.engines.vllm.drafts import options as drafts

    drafts.register()
    folder = HookFolder(Path(os.environ[FOLDER_VARIABLE]))
    reporter = Reporter(folder)
    logging.getLogger("vllm").addHandler(_FaultReporter(reporter))
    if os.environ[SERVER_VARIABLE] != str(parent.pid):
        return  # a worker, which only runs the model
    _follow_the_server(parent)
    with contextlib.suppress(ImportError, AttributeError):  # the server's test of the reports then fails
        transport.install()
    with reporter.updating() as report:
        try:
            from truecast.engines.vllm.backend import install

            install(folder, os.environ[SCOPE_VARIABLE], reporter)
            report.scope = os.environ[SCOPE_VARIABLE]
        except (ImportError, AttributeError) as error:
            report.problem = str(error)


def _follow_the_server(server: BaseProcess) -> None:
    """Ctrl-C must reach only the server, which drains first. And when the server is killed, the engine must go too."""
    os.setpgid(0, 0)

    def end_with_the_server() -> None:
        server.join()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_the_server, daemon=True).start()


class _FaultReporter(logging.Handler):
    """vLLM tells the server only that the engine is dead. The cause is the last exception that a process logged."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__(logging.ERROR)
        self._reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if error and not record.name.startswith("vllm.v1.structured_output"):  # those fail only one request
            with self._reporter.updating() as report:
                report.fault = traceback.format_exception_only(error)[0].strip()
                report.fault_time = time.monotonic()
