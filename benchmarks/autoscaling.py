"""Times scaling up after a load step, compared with the HPA, and scaling from zero, compared with a manual start."""

import contextlib
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.stand_in import print_table
from tests.cluster.support.client import Client, content
from tests.cluster.support.cluster import Cluster
from tests.cluster.support.monitoring import Monitoring
from tests.cluster.support.namespace import SERVING, Model
from tests.cluster.support.polling import until
from tests.cluster.support.provision import cluster_folder
from truecast.spec.resource import ModelSpec
from truecast_operator.children.model import Model as Resource
from truecast_operator.children.monitoring import pod_monitor
from truecast_operator.kube.kinds import DEPLOYMENT, HPA, POD, Key, condition_of
from truecast_operator.settings import MonitoringValues

STEPS, COLD_STARTS, CLIENTS = 3, 3, 4
ONE_OR_TWO = {"minReplicas": 1, "maxReplicas": 2, "targetConcurrency": 2, "scaleDownDelaySeconds": 1}
PAUSE_SECONDS = 0.02


def replicas(model: Model) -> int:
    return int(model.child(DEPLOYMENT)["spec"]["replicas"])


def seconds_to_decide(model: Model, clients: list[Client], period: float) -> Iterator[float]:
    """Yield the time from each load step to the new replica count. Steps start at random within `period`."""

    decided = threading.Event()

    def call(client: Client) -> None:
        while not decided.is_set():
            content(client.chat(model.url, model.name, "Count to a hundred.", max_tokens=16))

    for _ in range(STEPS):
        until(lambda: replicas(model) == 1)
        time.sleep(2 + random.uniform(0, period))
        decided.clear()
        with ThreadPoolExecutor(CLIENTS) as threads:
            started = time.monotonic()
            calling = threads.map(call, clients)
            try:
                until(lambda: replicas(model) == 2, pause=PAUSE_SECONDS)
            finally:
                decided.set()
            yield time.monotonic() - started
            list(calling)


def load_steps(model: Model, client: Client) -> dict[str, list[float]]:
    values = MonitoringValues()
    as_built = Resource(Key(model.namespace.name, model.name), "", ModelSpec.model_validate(SERVING))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(client.another()) for _ in range(CLIENTS)]
        for each in clients:
            content(each.chat(model.url, model.name, max_tokens=1))
        built_in = list(seconds_to_decide(model, clients, period=1))

        model.patch(autoscaling={"mode": "HPA"})
        stack.enter_context(
            Monitoring.open(model.namespace, [pod_monitor(as_built, values)], [], values.scrape_interval)
        )
        until(lambda: condition_of(model.child(HPA), "ScalingActive").get("status") == "True")
        through_hpa = list(seconds_to_decide(model, clients, period=15))
    return {"Load step to decision, built in": built_in, "Load step to decision, HPA": through_hpa}


def wait_for_no_pods(model: Model) -> None:
    selector = model.get()["status"]["selector"]
    until(lambda: not replicas(model) and not model.namespace.find(POD, labelSelector=selector))


def scale_from_zero(model: Model, client: Client) -> dict[str, list[float]]:
    decided, answered, after_ready = [], [], []
    model.patch(autoscaling={"mode": "BuiltIn", "minReplicas": 0, "scaleDownDelaySeconds": 3})
    for _ in range(COLD_STARTS):
        wait_for_no_pods(model)
        with ThreadPoolExecutor(1) as thread:
            started = time.monotonic()
            answer = thread.submit(client.chat, model.url, model.name, max_tokens=1)
            until(lambda: replicas(model), pause=PAUSE_SECONDS)
            decided.append(time.monotonic() - started)
            until(lambda: model.get()["status"]["readyReplicas"], 180)
            ready = time.monotonic()
            content(answer.result())
        answered.append(time.monotonic() - started)
        after_ready.append(time.monotonic() - ready)
    return {
        "At zero: request to decision": decided,
        "At zero: ready pod to answer": after_ready,
        "At zero: request to answer": answered,
    }


def manual_starts(model: Model, client: Client) -> dict[str, list[float]]:
    seconds = []
    for _ in range(COLD_STARTS):
        model.patch(autoscaling=None, replicas=0)
        wait_for_no_pods(model)
        started = time.monotonic()
        model.patch(replicas=1)
        until(lambda: client.chat(model.url, model.name, max_tokens=1).status_code == 200, 180)
        seconds.append(time.monotonic() - started)
    return {"By hand: replicas 1 to the first answer of a client who retries": seconds}


def main() -> None:
    with (
        cluster_folder() as folder,
        Cluster.open(folder) as cluster,
        cluster.new_namespace("bench") as namespace,
        Client.open(namespace) as client,
    ):
        model = namespace.model("orders", SERVING | {"autoscaling": ONE_OR_TWO})
        model.wait("Ready", seconds=180)
        results = load_steps(model, client) | scale_from_zero(model, client) | manual_starts(model, client)
    rows = [[name, len(each), *(f"{pick(each):.1f}" for pick in (min, median, max))] for name, each in results.items()]
    print_table("Autoscaling", ["Seconds", "Samples", "Least", "Median", "Most"], *rows)


if __name__ == "__main__":
    main()
