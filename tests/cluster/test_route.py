"""An optional CRD that is absent, and then arrives.

TRUECAST_TEST_CRDS names a folder with Gateway API's own CRD. Without it, one that takes any content stands in.
"""

import os
from pathlib import Path

import pytest

from tests.cluster.support.namespace import PARKED
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import DEPLOYMENT, HTTP_ROUTE

CRD_NAME = "httproutes.gateway.networking.k8s.io"
ANY_CONTENT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
STAND_IN = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": CRD_NAME, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
    "spec": {
        "group": "gateway.networking.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": HTTP_ROUTE.name, "plural": HTTP_ROUTE.plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": ANY_CONTENT}],
    },
}


@pytest.fixture
def install_crd(cluster):
    def install():
        if folder := os.environ.get("TRUECAST_TEST_CRDS"):
            cluster.kubectl("create", "--filename", Path(folder) / "gateway.networking.k8s.io_httproutes.yaml")
        else:
            cluster.apply(STAND_IN)

    assert not cluster.kubectl("get", "crd", CRD_NAME, "--ignore-not-found"), "this test needs a cluster without it"
    yield install
    cluster.kubectl("delete", "crd", CRD_NAME, "--ignore-not-found")


def test_a_route_waits_for_its_crd_and_holds_up_nothing(namespace, install_crd):
    route = {"parentRefs": [{"name": "gateway", "namespace": "edge"}], "hostnames": ["orders.example.com"]}
    model = namespace.model("routed", PARKED | {"route": route})
    assert "Gateway API" in model.wait("Reconciled", "False", "CrdMissing")["message"]
    assert model.child(DEPLOYMENT)

    install_crd()
    model.wait("Reconciled")
    spec = model.child(HTTP_ROUTE)["spec"]
    assert (spec["hostnames"], spec["rules"][0]["backendRefs"][0]["name"]) == (route["hostnames"], "routed")

    namespace.cluster.api.delete(HTTP_ROUTE.path(namespace.name, "routed")).raise_for_status()
    until(lambda: model.child(HTTP_ROUTE), seconds=30)
    model.patch(route=None)
    until(lambda: not model.child(HTTP_ROUTE))
