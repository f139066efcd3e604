"""Runs every command of every runbook as it is written, on a cluster that has no add-on. Changes are dry runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.support.cluster import SYSTEM_NAMESPACE, CommandError
from tests.cluster.support.namespace import SERVING
from tests.cluster.support.polling import until
from tests.monitoring.support import RUNBOOKS, blocks
from truecast_operator.names import ACTIVATOR_COMPONENT

ONLY_WITH_AUTOSCALING = {
    "TruecastActivatorDegraded",
    "TruecastAtMaxReplicas",
    "TruecastAutoscalerFailing",
    "TruecastWakeFailing",
}


def commands(runbook):
    for part, option in zip(runbook.read_text().split("## Mitigation"), ("", " --dry-run=server"), strict=True):
        yield from (line.strip() + option for block in blocks(part, "sh") for line in block.splitlines())


@pytest.fixture(scope="module")
def orders(module_namespace):
    module_namespace.model("fixed-on-gpu", {"model": "Qwen/Qwen3-8B", "suspend": True})
    model = module_namespace.model("orders", SERVING)
    model.wait("Ready", seconds=180)
    return model


@pytest.mark.parametrize("autoscaling", [None, {"minReplicas": 0, "maxReplicas": 2}], ids=["fixed", "autoscaled"])
def test_every_command_in_a_runbook_runs(cluster, orders, autoscaling):
    orders.patch(autoscaling=autoscaling)
    orders.wait("Reconciled")
    if autoscaling:  # `kubectl logs` fails for a container that has not started
        until(lambda: len(orders.ready_pods(ACTIVATOR_COMPONENT)) == 2)
    preamble = f"""
        set -o errexit -o nounset -o pipefail
        NS={orders.namespace.name} MODEL={orders.name} SYSTEM={SYSTEM_NAMESPACE}
        grep() {{ command grep "$@" || [[ $? == 1 ]]; }}
        kubectl() {{ command kubectl --warnings-as-errors "$@"; }}
    """

    def failure(command):
        # The CPU's engine refuses the first of these, and a model with autoscaling the second.
        model = "MODEL=fixed-on-gpu; " if "kvCache" in command or "scale sm" in command else ""
        try:
            # The published images have bash, and the smaller base of the test cluster's does not.
            cluster.run("bash", "-c", preamble + model + command.replace("-- bash", "-- sh"))
        except CommandError as error:
            return command, str(error)
        return None

    runbooks = [each for each in RUNBOOKS if autoscaling or each.stem not in ONLY_WITH_AUTOSCALING]
    chosen = {command for runbook in runbooks for command in commands(runbook)}
    with ThreadPoolExecutor(3) as threads:
        assert list(filter(None, threads.map(failure, sorted(chosen)))) == []


def test_a_runbook_can_be_read_through_the_api_server(cluster):
    path = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/services/truecast-operator:8080/proxy/runbooks/{RUNBOOKS[0].name}"
    assert cluster.kubectl("get", "--raw", path) == RUNBOOKS[0].read_text()
