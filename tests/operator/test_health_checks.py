"""The health checks for Argo CD and Flux, run by interpreters of Lua and CEL on statuses that the operator builds."""

from pathlib import Path

import celpy
import pytest
from lupa.lua51 import LuaRuntime

from tests.operator.support import NOW, model, pod, running
from truecast.spec.documents import parse_documents
from truecast_operator.status.facts import Outcome, RolloutReport
from truecast_operator.status.findings import Finding
from truecast_operator.status.report import report

EXAMPLES = Path(__file__).parents[2] / "examples/gitops"
NO_NODE = {"type": "PodScheduled", "reason": "Unschedulable", "message": "no nodes available to schedule pods"}
CRASHED = {"lastState": {"terminated": {"exitCode": 1}}}


def example(name):
    return parse_documents((EXAMPLES / name).read_text())[0]


def argo_health(resource):
    (script,) = example("argocd-cm.yaml")["data"].values()
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(resource, recursive=True)
    return lua.execute(script)["status"]


def flux_health(resource):
    """Flux takes the first of these that is true."""
    (check,) = example("flux-kustomization.yaml")["spec"]["healthCheckExprs"]
    environment, variables = celpy.Environment(), {name: celpy.json_to_cel(part) for name, part in resource.items()}
    true = (
        name
        for name in ("inProgress", "failed", "current")
        if environment.program(environment.compile(check[name])).evaluate(variables)
    )
    return next(true, "inProgress")


def resource(pods=None, generation=1, spec=None, **outcome):
    observed = running(model(**spec or {}), pods)
    status = report(observed, Outcome(**outcome), NOW).status
    given = {name: observed.resource["spec"][name] for name in ("paused", "suspend")}
    return {"metadata": {"generation": generation}, "spec": given, "status": status}


def release(reason):
    return RolloutReport("Canary", (), finding=Finding(reason, "why"))


@pytest.mark.parametrize(
    ("given", "argo", "flux"),
    [
        (resource(), "Healthy", "current"),
        (resource(generation=2), "Progressing", "inProgress"),
        (resource([pod(model(), ready=False)]), "Progressing", "inProgress"),
        (resource(rollout=release("RunningCanary")), "Progressing", "inProgress"),
        (resource(rollout=release("CanaryNeedsRequests")), "Progressing", "inProgress"),
        (resource(rollout=release("AcceptanceFailed")), "Degraded", "failed"),
        (resource([pod(model(), ready=False, **CRASHED)]), "Degraded", "failed"),
        (resource([pod(model(), ready=False, conditions=[NO_NODE])]), "Progressing", "inProgress"),
        (resource(other_blocker=Finding("CrdMissing", "why")), "Degraded", "failed"),
        (resource([], spec={"suspend": True}), "Suspended", "current"),
        (resource(spec={"paused": True}, pod_blocker=Finding("Paused", "why")), "Suspended", "current"),
    ],
)
def test_each_tool_reads_the_status_rightly(given, argo, flux):
    assert (argo_health(given), flux_health(given)) == (argo, flux)


def test_a_resource_without_a_status_is_progressing():
    assert argo_health({"metadata": {"generation": 1}, "spec": {}}) == "Progressing"
