"""Each program that runs as a container's first process ends on one SIGTERM, however early that comes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cluster.support.polling import until
from tests.scaling.support import free_port, model, settings
from tests.support.haproxy import FOLDER, server
from tests.support.prerequisites import unavailable
from tests.support.release import ROOT
from tests.support.server import manifest
from truecast_operator.children.activator import activator
from truecast_operator.children.haproxy import RouterConfig
from truecast_operator.children.router import SUPERVISOR
from truecast_operator.children.shared_endpoint import Member, shared_children
from truecast_operator.kube.kinds import DEPLOYMENT

pytestmark = pytest.mark.slow

UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
# Far above what a start takes. A process that has lost the signal never ends.
SECONDS = 60


def entry_point(dockerfile):
    return json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / dockerfile).read_text(), re.MULTILINE)[1])


def command_of(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]["command"]


@pytest.fixture
def silent_url():
    """It stands for the API server and for the hub, and never answers, so that no program gets past its start."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def programs(tmp_path, silent_url):
    """The commands by name, and the variables that all of them get."""
    listen = {"host": "127.0.0.1", "port": free_port(), "admin_port": free_port()}
    config = RouterConfig("a/b", [], server("direct", free_port()), 1024, 60, **listen)
    (tmp_path / "haproxy.cfg").write_text(config.text)
    (tmp_path / "model.json").write_text(json.dumps(manifest({"model": "a/b", "engine": "Transformers"})))
    kubeconfig = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": silent_url}}],
        "users": [{"name": "a", "user": {"token": "a"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    idle = model(autoscaling={"minReplicas": 0, "maxReplicas": 1})
    member = Member("a", {}, frozenset(), 1, frozenset())
    (routes := tmp_path / "routes.json").write_text("{}")
    serve = ["serve", tmp_path / "model.json", f"--port={listen['port']}"]
    commands = {
        "activator": command_of(activator(idle, idle.autoscaling, settings())),
        "shared endpoint": command_of(shared_children("a", [member], settings())[DEPLOYMENT]),
        "router": ["sh", "-c", SUPERVISOR, "router", tmp_path / "haproxy.cfg"],
        "operator": entry_point("operator/Dockerfile"),
        **{name: entry_point(f"runtime/{name}.Dockerfile") + serve for name in ("cpu", "vllm", "tensorrt")},
    }
    own = listen | {"upstream": silent_url, "routes": routes, "master_key": "k" * 32, "runtime_images": "{}"}
    own |= dict.fromkeys(("hold_seconds", "answer_seconds", "max_held_requests"), 600)
    own |= dict.fromkeys(("namespace", "pod_name", "lease_name"), "a")
    variables = {f"TRUECAST_{name.upper()}": str(value) for name, value in own.items()}
    variables |= {"PATH": f"{Path(sys.executable).parent}:{FOLDER}:{os.environ['PATH']}"}
    variables |= dict.fromkeys(("TMPDIR", "HOME"), str(tmp_path)) | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    variables |= {"HF_ENDPOINT": silent_url, "HF_HUB_DISABLE_TELEMETRY": "1"}
    return commands, variables


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_started(process):
    """Whether it is past `unshare` and `env`, which take a millisecond, and a shell has read its first line."""
    if process.name() == "sh":
        return bool(process.children())
    return process.name() not in ("unshare", "env")


@pytest.mark.parametrize("moment", ["at once", "once it listens"])
@pytest.mark.parametrize("name", ["activator", "shared endpoint", "router", "operator", "cpu", "vllm", "tensorrt"])
def test_one_sigterm_ends_it(programs, name, moment):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        unavailable("A PID namespace", "allow unprivileged user namespaces, or run as root")
    if name == "router" and not (FOLDER / "haproxy").exists():
        unavailable("HAProxy", "run `make tools`")
    commands, variables = programs
    with psutil.Popen([*UNSHARE, *commands[name]], env=variables) as parent:
        try:
            while not (children := parent.children()) or not has_started(children[0]):
                assert parent.poll() is None
            if moment == "once it listens":
                until(lambda: is_listening(int(variables["TRUECAST_PORT"])), SECONDS)
            children[0].send_signal(signal.SIGTERM)
            assert parent.wait(SECONDS) in (0, 128 + signal.SIGTERM)
        finally:
            if parent.poll() is None:
                parent.kill()
