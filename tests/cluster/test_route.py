"""An optional CRD that is missing at first and is installed later."""

import json

from tests.cluster.support.add_ons import installed
from tests.cluster.support.namespace import UNSCHEDULABLE, Model, manifest
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import BACKEND_TLS_POLICY, DEPLOYMENT, HTTP_ROUTE, INFERENCE_POOL


def test_a_route_waits_for_its_crd_and_blocks_no_other_child(cluster, namespace):
    route = {"parentRefs": [{"name": "gateway", "namespace": "edge"}], "hostnames": ["orders.example.com"]}
    model = namespace.model("routed", UNSCHEDULABLE | {"route": route})
    assert "Gateway API" in model.wait("Reconciled", "False", "CrdMissing")["message"]
    assert model.child(DEPLOYMENT)

    with installed(cluster, HTTP_ROUTE):
        model.wait("Reconciled")
        spec = model.child(HTTP_ROUTE)["spec"]
        assert (spec["hostnames"], spec["rules"][0]["backendRefs"][0]["name"]) == (route["hostnames"], "routed")

        namespace.cluster.api.delete(HTTP_ROUTE.path(namespace.name, "routed")).raise_for_status()
        until(lambda: model.child(HTTP_ROUTE), seconds=30)
        model.patch(route=None)
        until(lambda: not model.child(HTTP_ROUTE))


def test_of_two_models_that_are_applied_together_only_one_gets_a_host_name(cluster, namespace):
    gateway = {"name": "gateway", "namespace": "edge"}
    spec = UNSCHEDULABLE | {"route": {"parentRefs": [gateway]}}
    with installed(cluster, HTTP_ROUTE), cluster.new_namespace("other") as other:
        models = [Model(each, "routed") for each in (namespace, other)]
        items = [manifest("routed", spec) for _ in models]
        for item, model in zip(items, models, strict=True):
            item["metadata"]["namespace"] = model.namespace.name
        cluster.apply(*items)
        until(lambda: all("status" in model.get() for model in models))
        [winner] = [model for model in models if model.child(HTTP_ROUTE)]
        [loser] = [model for model in models if model is not winner]
        assert f"{winner.namespace.name}/routed" in loser.wait("Reconciled", "False", "RouteConflict")["message"]
        loser.patch(route={"hostnames": ["other.example.com"]})
        loser.wait("Reconciled", "True", "RoutePending")

        refusal = {"type": "Accepted", "status": "False", "reason": "NotAllowedByListeners", "message": "no"}
        parent = {"parentRef": gateway, "controllerName": "example.com/gateway"}
        status = {"parents": [parent | {"conditions": [refusal | {"lastTransitionTime": "2030-01-01T00:00:00Z"}]}]}
        patch = ["--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})]
        winner.namespace.kubectl("patch", "httproute/routed", *patch)
        assert "NotAllowedByListeners" in winner.wait("Reconciled", "False", "RouteRejected")["message"]


def test_a_route_gets_its_inference_pool_and_its_tls_policy(cluster, namespace):
    route = {"parentRefs": [{"name": "gateway"}], "inferencePool": {"endpointPickerName": "picker"}}
    with installed(cluster, HTTP_ROUTE, INFERENCE_POOL, BACKEND_TLS_POLICY):
        model = namespace.model("pooled", UNSCHEDULABLE | {"route": route, "access": {"tlsSecretName": "tls"}})
        until(lambda: model.child(INFERENCE_POOL) and model.child(BACKEND_TLS_POLICY))
        model.wait("Reconciled")
        model.patch(route=None)
        until(lambda: not any(map(model.child, (HTTP_ROUTE, INFERENCE_POOL, BACKEND_TLS_POLICY))))
