"""The operator's performance with 50 and 500 resources, as the chart installs it on the test cluster."""

import json
import time
from collections.abc import Callable
from http import HTTPStatus
from statistics import median

from benchmarks.stand_in import percentile, print_table
from tests.cluster.support.add_ons import installed
from tests.cluster.support.client import Client, content
from tests.cluster.support.cluster import Cluster
from tests.cluster.support.namespace import SERVING, UNSCHEDULABLE, Namespace, manifest
from tests.cluster.support.operator import (
    METRICS_PORT,
    leader,
    leader_write_count,
    replace_leader,
    wait_for_idle_leader,
)
from tests.cluster.support.polling import until
from tests.cluster.support.provision import cluster_folder
from truecast_operator.children.shared_endpoint import POD_SELECTOR, shared_url
from truecast_operator.kube.kinds import (
    DEPLOYMENT,
    POD,
    POD_MONITOR,
    SERVICE,
    STRUCTURED_MODEL,
    Kind,
    Object,
    condition_of,
)
from truecast_operator.names import SHARED_ENDPOINT

SIZES = (50, 500)
SAMPLES = 20
SCHEMA_EDITS = JOINS = 5
REST_SECONDS = 65  # longer than the operator's audit interval


class Fleet:
    """A set of models. Each has its own schema, a PodMonitor, and a pod that cannot be scheduled."""

    def __init__(self, namespace: Namespace, client: Client) -> None:
        self.namespace, self.cluster, self.client = namespace, namespace.cluster, client
        self.size = 0

    def create(self, kind: Kind, item: Object) -> None:
        self.cluster.api.post(kind.path(self.namespace.name), json=item).raise_for_status()

    def delete(self, kind: Kind, name: str) -> None:
        self.cluster.api.delete(kind.path(self.namespace.name, name)).raise_for_status()

    def add_model(self, name: str) -> None:
        properties = {name: {"type": "string", "pattern": "^[A-Z]{1,5}$"}, "shares": {"type": "integer", "minimum": 1}}
        schema = json.dumps({"type": "object", "properties": properties, "required": list(properties)})
        self.create(
            STRUCTURED_MODEL, manifest(name, UNSCHEDULABLE | {"schemas": [{"name": "order", "jsonSchema": schema}]})
        )

    def grow_to(self, size: int) -> None:
        for number in range(self.size, size):
            self.add_model(f"model-{number}")
        self.size = size
        while not all(condition_of(each, "Ready").get("reason") == "Unschedulable" for each in self._models()):
            time.sleep(1)
        self.settle()

    def settle(self) -> None:
        wait_for_idle_leader(self.cluster, self.client, seconds=600)

    def operator(self, metric: str) -> float:
        return float(self.client.metric(leader(self.cluster), metric, port=METRICS_PORT))

    def working_set_megabytes(self) -> float:
        """Return the working set of the leader's container, including its workers, as `kubectl top` shows it."""
        pod = leader(self.cluster)
        summary = self.cluster.api.get(f"/api/v1/nodes/{pod['spec']['nodeName']}/proxy/stats/summary").json()
        [stats] = [each for each in summary["pods"] if each["podRef"]["uid"] == pod["metadata"]["uid"]]
        return float(stats["containers"][0]["memory"]["workingSetBytes"] / 1e6)

    def _models(self) -> list[Object]:
        return list(self.namespace.find(STRUCTURED_MODEL))


class SharedFleet(Fleet):
    """Its models have no schema, and all use the namespace's shared endpoint."""

    def add_model(self, name: str) -> None:
        self.create(STRUCTURED_MODEL, manifest(name, UNSCHEDULABLE | {"sharedEndpoint": True}))

    def proxies(self) -> set[str]:
        self.namespace.kubectl("rollout", "status", f"deployment/{SHARED_ENDPOINT}")
        return {pod["metadata"]["name"] for pod in self.namespace.find(POD, labelSelector=POD_SELECTOR)}

    def is_routed(self, name: str) -> bool:
        """The model has no ready pod, so a 503 shows that the shared endpoint knows it."""
        url = f"{shared_url(self.namespace.name)}/models/{name}"
        return bool(self.client.request("GET", url).status_code == HTTPStatus.SERVICE_UNAVAILABLE)


def seconds_until(action: Callable[[], object], condition: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    until(condition, pause=0.01)
    return time.monotonic() - started


def one_more_model(fleet: Fleet, name: str) -> float:
    seconds = seconds_until(lambda: fleet.add_model(name), lambda: fleet.namespace.get(DEPLOYMENT, name))
    fleet.settle()
    fleet.delete(STRUCTURED_MODEL, name)
    return seconds


def one_more_deployment(fleet: Fleet, name: str) -> float:
    """Time the baseline: Kubernetes' Deployment controller, which creates one child and compiles no schema."""
    labels = {"baseline": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}}
    item = {
        "metadata": {"name": name},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }
    seconds = seconds_until(
        lambda: fleet.create(DEPLOYMENT, item),
        lambda: fleet.namespace.get(DEPLOYMENT, name).get("status", {}).get("observedGeneration"),
    )
    fleet.delete(DEPLOYMENT, name)
    return seconds


def one_repair(fleet: Fleet, name: str) -> float:
    return seconds_until(lambda: fleet.delete(SERVICE, name), lambda: fleet.namespace.get(SERVICE, name))


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s / {percentile(seconds, 100):.2f} s"


def measure(fleet: Fleet, size: int) -> dict[str, object]:
    cluster, client, added = fleet.cluster, fleet.client, size - fleet.size
    started, cpu_before = time.monotonic(), fleet.operator("process_cpu_seconds_total")
    fleet.grow_to(size)
    elapsed, cpu = time.monotonic() - started, fleet.operator("process_cpu_seconds_total") - cpu_before
    figures: dict[str, object] = {
        "Applied all at once, until all have settled, per resource": f"{elapsed / added:.2f} s",
        "The operator's CPU for that, per resource": f"{cpu / added:.3f} s",
    }
    timings = {
        "One more resource, until its Deployment": [one_more_model(fleet, f"more-{size}-{n}") for n in range(SAMPLES)],
        "Baseline: one more Deployment, until its controller has acted": [
            one_more_deployment(fleet, f"plain-{size}-{n}") for n in range(SAMPLES)
        ],
        "A deleted Service, until it is back": [one_repair(fleet, f"model-{n}") for n in range(SAMPLES)],
    }
    figures |= {f"{name} (median / worst)": spread(seconds) for name, seconds in timings.items()}

    fleet.settle()
    writes = leader_write_count(cluster, client)
    time.sleep(REST_SECONDS)
    figures[f"Writes in {REST_SECONDS} s at rest"] = int(leader_write_count(cluster, client) - writes)
    figures["Memory of the leader's container"] = f"{fleet.working_set_megabytes():.0f} MB"

    replace_leader(cluster)
    started = time.monotonic()
    until(lambda: fleet.operator("truecast_operator_reconciles_total") >= size, seconds=600, pause=0.2)
    figures["A new leader checks every resource in"] = f"{time.monotonic() - started:.1f} s"
    fleet.settle()
    figures["Writes by the new leader"] = int(leader_write_count(cluster, client))
    cluster.system.kubectl("rollout", "status", "deployment/truecast-operator")
    return figures


def measure_shared(fleet: SharedFleet, size: int) -> dict[str, object]:
    def join(name: str) -> float:
        return seconds_until(lambda: fleet.add_model(name), lambda: fleet.is_routed(name))

    def work() -> tuple[float, float]:
        return fleet.operator("process_cpu_seconds_total"), fleet.operator("truecast_operator_reconciles_total")

    added, before = size - fleet.size, work()
    fleet.grow_to(size)
    cpu, reconciles = (now - then for now, then in zip(work(), before, strict=True))
    proxies = fleet.proxies()
    joins = [join(f"joining-{size}-{number}") for number in range(JOINS)]
    return {
        "The operator's CPU per resource, when all are applied at once": f"{cpu / added:.3f} s",
        "The same per reconcile": f"{cpu / reconciles * 1000:.0f} ms",
        "One more resource, until it is routed (median / worst)": spread(joins),
        "Pods of the shared endpoint that those replaced": len(proxies - fleet.proxies()),
    }


def print_sizes(title: str, columns: list[dict[str, object]]) -> None:
    rows: list[list[object]] = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(title, ["Resources", *map(str, SIZES)], *rows)


def schema_edits(namespace: Namespace, client: Client) -> list[float]:
    model = namespace.model("live", SERVING | {"replicas": 2, "schemas": [{"name": "word", "choices": ["first"]}]})
    model.wait("RolledOut", seconds=300)
    urls = [f"http://{pod['status']['podIP']}:8000" for pod in model.pods()]

    def edit(word: str) -> float:
        return seconds_until(
            lambda: model.patch(schemas=[{"name": "word", "choices": [word]}]),
            lambda: all(content(client.chat(url, "live/word")) == word for url in urls),
        )

    return [edit(f"word{number}") for number in range(SCHEMA_EDITS)]


def main() -> None:
    with (
        cluster_folder() as folder,
        Cluster.open(folder) as cluster,
        installed(cluster, POD_MONITOR),
        cluster.new_namespace("fleet") as namespace,
        Client.open(namespace) as client,
    ):
        with cluster.new_namespace("live") as live:
            edits = schema_edits(live, client)
        fleet = Fleet(namespace, client)
        print_sizes("The operator at scale", [measure(fleet, size) for size in SIZES])
        namespace.kubectl("delete", "structuredmodels", "--all")
        fleet.settle()
        shared = SharedFleet(namespace, client)
        print_sizes("With a shared endpoint", [measure_shared(shared, size) for size in SIZES])
    print_table("An edited schema, until both of two pods use it", ["Median / worst"], [spread(edits)])


if __name__ == "__main__":
    main()
