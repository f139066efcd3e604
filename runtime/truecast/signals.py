"""Lets a container's first process be stopped while it starts.

Linux drops a signal for process 1 unless that process has a handler for it or blocks it, and kubelet sends SIGTERM only
once. Python needs a moment before it can have a handler. So each container starts it through HOLD_SIGTERM, which keeps
an early signal waiting until `exit_on_sigterm` is called.
"""

import os
import signal

HOLD_SIGTERM = ("env", "--block-signal=TERM")


def exit_on_sigterm() -> None:
    """Call it first in a program. The program may install a handler of its own later, to finish its work."""
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
