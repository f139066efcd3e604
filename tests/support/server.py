"""A real `truecast serve` process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

TRUECAST = str(Path(sys.executable).with_name("truecast"))
NAME = "orders"


def manifest(spec):
    return {"apiVersion": "truecast.dev/v1alpha1", "kind": "StructuredModel", "metadata": {"name": NAME}, "spec": spec}


def metric(url, name, **labels):
    """The sum of the samples that have these labels."""
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=30).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    assert samples, f"{name} is not exported"
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class ServerProcess:
    """A context manager that waits until the server is ready. `start` and `wait_until_ready` do that in two steps."""

    def __init__(self, spec, *options, **variables):
        """`options` go on the command line, and `variables` in the environment. A text as `spec` is only a model."""
        self._folder = tempfile.TemporaryDirectory(prefix="truecast-")
        self._log = Path(self._folder.name, "log")
        self.manifest = Path(self._folder.name, "model.json")
        self.manifest.write_text(json.dumps(manifest(spec)))
        self._command = [
            TRUECAST,
            "serve",
            spec if isinstance(spec, str) else str(self.manifest),
            "--port",
            "0",
            *map(str, options),
        ]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRUECAST_")}
        self._variables = inherited | {name: str(value) for name, value in variables.items()}
        self.process = None
        self.url = None

    def __enter__(self):
        self.start()
        try:
            return self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, env=self._variables, stdout=log, stderr=log)
        return self

    def wait_until_ready(self, seconds=280):
        deadline = time.monotonic() + seconds
        while not (ready := self.logged("ready")):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.05)
        self.url = f"http://127.0.0.1:{ready[0]['port']}"
        return self

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, message):
        lines = [line for line in self.log.splitlines(keepends=True) if line.startswith("{") and line.endswith("}\n")]
        return [entry for entry in map(json.loads, lines) if entry.get("message") == message]

    def metric(self, name, **labels):
        return metric(self.url, name, **labels)
