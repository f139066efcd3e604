"""Servers as processes of their own, for benchmarks that put Truecast beside another server."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass

import httpx
import psutil

from tests.support.server import NAME, manifest

START_SECONDS = 1800
# vLLM reports its use, and looks for its own address on the network, unless it is told not to.
_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}


@dataclass
class Running:
    port: int
    process: psutil.Process

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self, of_engine=False):
        """Of the server and all of its helpers, or else of vLLM's engine core and workers."""
        processes = [self.process, *self.process.children(recursive=True)]
        return sum(sum(each.cpu_times()[:2]) for each in processes if each.name().startswith("VLLM::") == of_engine)


@contextlib.contextmanager
def running(command, ready_path, **variables):
    """PORT in the command stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [str(port) if part == "PORT" else str(part) for part in command]
    environment = os.environ | _PRIVATE | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            deadline = time.monotonic() + START_SECONDS
            while (status := _status(f"http://127.0.0.1:{port}{ready_path}")) != 200:
                if status == 500 or process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command} did not start:\n{log.read().decode()[-4000:]}")
                time.sleep(0.5)
            yield Running(port, process)
        finally:
            _stop(process)


@contextlib.contextmanager
def manifest_file(spec):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(manifest(spec), file)
        file.flush()
        yield file.name


@contextlib.contextmanager
def truecast_serve(python, spec, **variables):
    with manifest_file(spec) as file:
        command = [python, "-c", "from truecast.cli.main import main; main()", "serve", file, "--port", "PORT"]
        with running(command, "/readyz", **variables) as server:
            yield server


def vllm_serve(python, model, *options, **variables):
    # vLLM's command fails in the build for CPUs, which has another name. This is the server that it starts.
    is_cpu_build = "PYTHONPATH" not in variables
    program = (
        ["vllm.entrypoints.openai.api_server", "--model"] if is_cpu_build else ["vllm.entrypoints.cli.main", "serve"]
    )
    command = [python, "-m", *program, model, "--served-model-name", NAME, *options]
    return running([*command, "--host", "127.0.0.1", "--port", "PORT"], "/health", **variables)


def _status(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url).status_code
    return None


def _stop(process):
    if process.poll() is not None:
        return
    family = [process, *process.children(recursive=True)]
    process.terminate()
    for survivor in psutil.wait_procs(family, timeout=20)[1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            survivor.kill()
