"""A real HAProxy, run by the router's own script with the router's own configuration."""

import json
import os
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.support.polling import until
from tests.scaling.support import free_port
from tests.support.prerequisites import unavailable
from truecast_operator.children.haproxy import RouterConfig, Server
from truecast_operator.children.router import SUPERVISOR

FOLDER = Path(os.environ.get("TRUECAST_TEST_HAPROXY") or Path(__file__).parents[2] / ".tools/haproxy/bin")


def server(name, port):
    return Server(name, "127.0.0.1", port)


class Router:
    """A context manager. `tls` is a folder with tls.crt and tls.key, and `fields` are those of RouterConfig."""

    def __init__(self, pods, direct=None, tls=None, **fields):
        if not (FOLDER / "haproxy").exists():
            unavailable("HAProxy", "run `make tools` on Debian or Ubuntu, or name its folder in TRUECAST_TEST_HAPROXY")
        self._folder = tempfile.TemporaryDirectory()
        self._file, self._tls = Path(self._folder.name, "haproxy.cfg"), tls
        listen = {"host": "127.0.0.1", "port": free_port(), "admin_port": free_port()}
        defaults = {"resource": "None/orders", "prefix_bytes": 1024, "wait_seconds": 60, **listen}
        self.config = RouterConfig(pods=pods, direct=direct or server("direct", free_port()), **defaults | fields)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.config.port}"
        self.admin_url = f"http://127.0.0.1:{self.config.admin_port}"
        self._pids = []

    def __enter__(self):
        self._file.write_text(self.config.text)
        variables = {"PATH": f"{FOLDER}:{os.environ['PATH']}", "TMPDIR": self._folder.name}
        files = [self._file]
        if self._tls:
            variables["TRUECAST_TLS_DIR"] = str(self._tls)
            files.append(self._tls / "tls.crt")
        with self._file.with_name("log").open("a") as log:
            self._supervisor = subprocess.Popen(["sh", "-c", SUPERVISOR, "router", *files], env=variables, stdout=log)
        try:
            self.wait_for_a_new_process()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._supervisor.kill()
        self._supervisor.wait()
        for process in self._pids:
            if process.is_running():
                process.send_signal(signal.SIGKILL)
        self._folder.cleanup()

    @property
    def log(self):
        return [json.loads(line) for line in self._file.with_name("log").read_text().splitlines()]

    def metric(self, *names):
        """The sum of these metrics' samples."""
        families = text_string_to_metric_families(httpx.get(f"{self.admin_url}/metrics").text)
        return sum(sample.value for family in families for sample in family.samples if sample.name in names)

    def change(self, **fields):
        self.config = replace(self.config, **fields)
        self._file.with_suffix(".new").write_text(self.config.text)
        self._file.with_suffix(".new").replace(self._file)
        self.wait_for_a_new_process()

    def wait_for_a_new_process(self):
        def new_pid():
            file = Path(self._folder.name, "pid")
            text = file.read_text().strip() if file.exists() else ""
            return text and int(text) not in [each.pid for each in self._pids] and int(text)

        self._pids.append(psutil.Process(until(new_pid, 20)))
        until(lambda: httpx.get(f"{self.admin_url}/healthz").is_success)
