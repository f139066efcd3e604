"""A worker process: runs one job after another, each under limits that the kernel enforces even in native code."""

import os
import pickle
import resource
import signal
import socket
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from truecast.isolation.messages import Raised, Returned, Setup, encode, receive

OUT_OF_TIME = -signal.SIGPROF
"""The exit code of a worker whose job used up its processor time."""

LOW_PRIORITY = 10


def serve(connection: socket.socket, setup: Setup) -> None:
    """Answer jobs until the connection closes."""
    if setup.low_priority:
        os.nice(LOW_PRIORITY)
    _limit_memory(setup.memory_bytes)
    connection.sendall(encode(Returned(os.getpid())))
    while True:
        connection.sendall(_answer(receive(connection), setup.seconds))


def sendable(error: Exception) -> Raised:
    """The error with its traceback as a note, or a description of it if it would not survive pickling."""
    trace = "".join(traceback.format_tb(error.__traceback__, limit=-20))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"Raised in a worker process:\n{trace}")
    return Raised(error)


def _answer(job: bytearray, seconds: float) -> bytes:
    try:
        function, arguments = pickle.loads(job)
        return encode(Returned(_call_within(seconds, function, arguments)))
    except Exception as error:
        return encode(sendable(error))


def _call_within(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _limit_memory(allowance: int) -> None:
    """Allow this much beyond what the initializer mapped. Only Linux enforces such a limit."""
    sizes = Path("/proc/self/statm")
    if sizes.exists():
        limit = int(sizes.read_text().split()[0]) * resource.getpagesize() + allowance
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(resource.RLIMIT_AS, (limit, ceiling))
