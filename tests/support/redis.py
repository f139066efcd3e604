"""A real redis-server on a free port, which a test can kill, freeze and start again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis

from tests.support.prerequisites import unavailable

INSTALLED = Path(__file__).parents[2] / ".tools/redis/bin"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """A context manager. Each argument is a line of its configuration file."""

    def __init__(self, *configuration, password=None, sentinel=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password, protocol=2, retry=None)
        self._folder = tempfile.TemporaryDirectory(prefix="redis-")
        self._configuration = [f"port {self.port}", "bind 127.0.0.1", *configuration]
        self._configuration += [] if sentinel else ['save ""']
        self._configuration += [f"requirepass {password}"] if password else []
        self._options = ["--sentinel"] if sentinel else []
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        self._folder.cleanup()

    def start(self):
        """Start empty, on the same port as before, and wait until it listens."""
        program = shutil.which("redis-server", path=os.pathsep.join([str(INSTALLED), os.environ["PATH"]]))
        if program is None:
            unavailable("redis-server", "run `make test`, which installs it")
        folder = Path(self._folder.name)
        (folder / "redis.conf").write_text("\n".join(self._configuration) + "\n")
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [program, "redis.conf", *self._options], cwd=folder, stdout=log, stderr=log
            )
        while not self._listens():
            assert self._process.poll() is None, (folder / "log").read_text()
            time.sleep(0.01)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        """Connections are still accepted, but nothing is answered."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
