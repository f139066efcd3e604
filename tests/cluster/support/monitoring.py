"""A real Prometheus and a real Alertmanager in a pod, configured from PodMonitors and PrometheusRules."""

import base64
import contextlib
import json
import re
from pathlib import Path

import trustme

from tests.cluster.support.polling import until
from tests.monitoring.support import ROOT, RULES_FILE, TOOLS, load_yaml, program, with_short_waits
from tests.support.prerequisites import unavailable
from truecast_operator.kube.kinds import POD, is_ready

NAME = "monitoring"
PROMETHEUS, PLAIN_PROMETHEUS, ALERTMANAGER, PAGER, ADAPTER = 9090, 9091, 9093, 8080, 8443
EXAMPLES = ROOT / "examples/monitoring"


class Monitoring:
    def __init__(self, namespace):
        self._namespace = namespace

    @classmethod
    @contextlib.contextmanager
    def open(cls, namespace, monitors, rules, scrape_interval="1s"):
        """A second Prometheus runs the example configuration for clusters without Prometheus Operator."""
        cluster = namespace.cluster
        if (cluster.folder / "data/kind").exists():
            unavailable("A node that sees .tools/monitoring", "use the throwaway cluster instead of kind")
        program("alertmanager")
        authority = trustme.CA()
        certificate = authority.issue_cert(f"{NAME}.{namespace.name}.svc")
        files = _configuration(monitors, rules, certificate, scrape_interval)
        namespace.apply(_object("v1", "ServiceAccount"), _object("v1", "ConfigMap", data=files), _pod(), _service())
        shared = [*_pod_reader_rbac(namespace.name), _api_service(namespace.name, authority)]
        cluster.apply(*shared)
        try:
            until(
                lambda: is_ready(namespace.get(POD, NAME)), describe=lambda: namespace.kubectl("describe", "pod", NAME)
            )
            yield cls(namespace)
        finally:  # an APIService with nothing behind it would keep every namespace from being deleted
            cluster.kubectl("delete", *(f"{item['kind']}/{item['metadata']['name']}" for item in shared))

    def query(self, query, port=PROMETHEUS):
        """Returns the value of each series in the query's result."""
        return [float(series["value"][1]) for series in self._get(port, "api/v1/query", query=query)["data"]["result"]]

    def delivered(self, model):
        """Returns the alerts about a model that have reached the pager, by alert name."""
        about = {"namespace": model.namespace.name, "model": model.name}
        alerts = [alert for alert in self._get(PAGER, "") if about.items() <= alert["labels"].items()]
        return {alert["labels"]["alertname"]: alert for alert in alerts}

    def _get(self, port, path, **query):
        url = POD.path(self._namespace.name) + f"/{NAME}:{port}/proxy/{path}"
        return self._namespace.cluster.api.get(url, params=query).raise_for_status().json()


def scrape_config(monitor):
    """Converts a PodMonitor to a scrape config as Prometheus Operator does, for the fields that Truecast uses."""
    namespace, spec = monitor["metadata"]["namespace"], monitor["spec"]
    (endpoint,) = spec["podMetricsEndpoints"]
    assert spec.keys() == {"selector", "podMetricsEndpoints"}
    assert endpoint.keys() <= {"port", "interval", "honorLabels", "relabelings"}
    selector = ",".join(f"{label}={value}" for label, value in spec["selector"]["matchLabels"].items())
    own = [
        {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field): value for field, value in step.items()}
        for step in endpoint.get("relabelings", ())
    ]
    return {
        "job_name": f"{namespace}/{monitor['metadata']['name']}",
        "honor_labels": endpoint.get("honorLabels", False),
        "kubernetes_sd_configs": [
            {"role": "pod", "namespaces": {"names": [namespace]}, "selectors": [{"role": "pod", "label": selector}]}
        ],
        "relabel_configs": [
            {
                "source_labels": ["__meta_kubernetes_pod_container_port_name"],
                "regex": endpoint["port"],
                "action": "keep",
            },
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
            *own,
        ],
    }


def _configuration(monitors, rules, certificate, scrape_interval):
    global_config = {"global": {"scrape_interval": scrape_interval}}
    webhook = {"name": "pager", "webhook_configs": [{"url": f"http://127.0.0.1:{PAGER}/", "send_resolved": False}]}
    documents = {
        "prometheus.json": global_config
        | {
            "scrape_configs": list(map(scrape_config, monitors)),
            "rule_files": ["fast-rules.json"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{ALERTMANAGER}"]}]}]},
        },
        "fast-rules.json": {
            "groups": [group for rule in rules for group in with_short_waits(rule["spec"]["groups"], "3s")]
        },
        "plain.json": load_yaml(EXAMPLES / "prometheus.yaml") | global_config,
        "alertmanager.json": {
            "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [webhook],
        },
        "adapter-rule.json": load_yaml(EXAMPLES / "prometheus-adapter-values.yaml")["rules"]["custom"][0],
    }
    return {name: json.dumps(document) for name, document in documents.items()} | {
        "rules.yaml": RULES_FILE.read_text(),
        "adapter.pem": certificate.private_key_and_cert_chain_pem.bytes().decode(),
        "stand_in.py": (Path(__file__).parents[1] / "stand_in/monitoring.py").read_text(),
    }


def _pod():
    # The keys are mount paths. Debian's Alertmanager looks for its templates in a fixed place.
    volumes = {
        "/config": {"name": "config", "configMap": {"name": NAME}},
        "/tools": {"name": "tools", "hostPath": {"path": str(TOOLS / "bin")}},
        "/usr/share/prometheus": {"name": "templates", "hostPath": {"path": str(TOOLS / "share")}},
    }

    def container(name, port, path, *command):
        return {
            "name": name,
            "image": "localhost/truecast-operator:dev",
            "command": command,
            "workingDir": "/tmp",
            "volumeMounts": [
                {"name": volume["name"], "mountPath": at, "readOnly": True} for at, volume in volumes.items()
            ],
            "readinessProbe": {"httpGet": {"port": port, "path": path}, "periodSeconds": 1, "timeoutSeconds": 5},
        }

    def tool(name, port, binary, *options):
        configured = [f"--config.file=/config/{name}.json", f"--web.listen-address=:{port}", *options]
        return container(name, port, "/-/ready", f"/tools/{binary}", *configured)

    containers = [
        tool("prometheus", PROMETHEUS, "prometheus"),
        tool("plain", PLAIN_PROMETHEUS, "prometheus"),
        tool("alertmanager", ALERTMANAGER, "alertmanager", "--cluster.listen-address=", "--storage.path=/tmp"),
        container("stand-in", PAGER, "/", "python", "/config/stand_in.py"),
    ]
    spec = {"containers": containers, "volumes": list(volumes.values()), "serviceAccountName": NAME}
    pod = _object("v1", "Pod", spec=spec | {"terminationGracePeriodSeconds": 0})
    pod["metadata"]["labels"] = {"app": NAME}
    return pod


def _service():
    return _object("v1", "Service", spec={"selector": {"app": NAME}, "ports": [{"port": ADAPTER}]})


def _pod_reader_rbac(namespace):
    group = "rbac.authorization.k8s.io"
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    yield _object(f"{group}/v1", "ClusterRole", namespace, rules=rules)
    role = {"apiGroup": group, "kind": "ClusterRole", "name": namespace}
    subjects = [{"kind": "ServiceAccount", "namespace": namespace, "name": NAME}]
    yield _object(f"{group}/v1", "ClusterRoleBinding", namespace, roleRef=role, subjects=subjects)


def _api_service(namespace, authority):
    spec = {
        "group": "custom.metrics.k8s.io",
        "version": "v1beta2",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": namespace, "name": NAME, "port": ADAPTER},
        "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
    }
    return _object("apiregistration.k8s.io/v1", "APIService", "v1beta2.custom.metrics.k8s.io", spec=spec)


def _object(api_version, kind, name=NAME, **content):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **content}
