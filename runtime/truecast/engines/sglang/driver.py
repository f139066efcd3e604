"""The driver's process, from its start to its end. It never outlives the server, and no scheduler outlives it."""

import contextlib
import logging
import os
import pickle
import select
import signal
import socket
import sys
import threading
import traceback
from typing import NoReturn

from truecast import logs
from truecast.engines.interface import EngineError
from truecast.engines.sglang.messages import Stopped
from truecast.isolation.messages import encode, receive

logger = logging.getLogger(__name__)


def main() -> None:
    logs.configure()
    logging.getLogger("sglang").setLevel(logging.WARNING)
    server = socket.socket(fileno=int(sys.argv[1]))
    server.set_inheritable(False)
    threading.Thread(target=_end_with_the_server, args=[server], daemon=True).start()
    try:
        _serve(server)
    except Exception as error:
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        if not isinstance(error, EngineError | EOFError):
            logger.exception("SGLang has failed")
        cause = str(error) if isinstance(error, EngineError) else traceback.format_exception_only(error)[0].strip()
        with contextlib.suppress(OSError):
            server.sendall(encode(Stopped(cause)))
    finally:
        _end_all()


def _serve(server: socket.socket) -> NoReturn:
    order = pickle.loads(receive(server))
    # Here, so that the server hears why SGLang cannot be imported.
    from truecast.engines.sglang.launch import launch
    from truecast.engines.sglang.relay import Relay

    schedulers = launch(order)
    relay = Relay(server, schedulers)
    server.sendall(encode(schedulers.ready))
    relay.run()


def _end_with_the_server(server: socket.socket) -> None:
    watch = select.poll()
    watch.register(server, select.POLLHUP)
    watch.poll()
    _end_all()


def _end_all() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
