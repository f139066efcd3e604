"""Failures of the operator, its RBAC permissions and the bundled Redis."""

import base64
import json
import time

import pytest

from tests.cluster.support.cluster import SYSTEM_NAMESPACE, CommandError
from tests.cluster.support.namespace import UNSCHEDULABLE, Model, manifest
from tests.cluster.support.operator import (
    leader,
    leader_write_count,
    operator_pods,
    replace_leader,
    wait_for_idle_leader,
)
from tests.cluster.support.polling import until
from tests.support.prerequisites import unavailable
from truecast_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, STRUCTURED_MODEL
from truecast_operator.names import TENANT_SECRET

OPERATOR = f"system:serviceaccount:{SYSTEM_NAMESPACE}:truecast-operator"
SCHEMAS = [{"name": "a", "jsonSchema": '{"type": "integer", "minimum": 3}'}]


def allowed(cluster, user, *request):
    try:
        return cluster.kubectl("auth", "can-i", *request, f"--as={user}").strip() == "yes"
    except CommandError as error:
        assert str(error).startswith("no"), error
        return False


def versions(model):
    items = [model.get(), *(model.child(kind) for kind in (DEPLOYMENT, SERVICE, CONFIG_MAP))]
    return [item["metadata"]["resourceVersion"] for item in items]


def test_only_the_holder_of_the_lease_leads(cluster, client):
    leading = until(lambda: leader(cluster))["metadata"]["name"]
    gauges = {
        pod["metadata"]["name"]: client.metric(pod, "truecast_operator_leader", port=8080)
        for pod in operator_pods(cluster)
    }
    assert gauges.pop(leading) == 1 and list(gauges.values()) == [0]


def test_a_leader_that_dies_in_the_middle_of_its_work_loses_nothing(cluster, namespace):
    pod = until(lambda: leader(cluster))
    killed, container = pod["metadata"]["name"], pod["status"]["containerStatuses"][0]["containerID"]
    models = [Model(namespace, f"model-{number}") for number in range(12)]
    *early, late = (manifest(model.name, UNSCHEDULABLE | {"schemas": SCHEMAS, "replicas": 0}) for model in models)
    namespace.apply(*early)
    cluster.run(cluster.folder / "ctr", "tasks", "kill", "--signal=KILL", container.removeprefix("containerd://"))
    cluster.system.kubectl("delete", "pod", killed, "--wait=false")  # otherwise it would restart and keep the Lease
    namespace.apply(late)  # so that work is left, even if the leader was quick

    for model in models:
        model.wait("Reconciled")
        assert model.child(DEPLOYMENT) and model.child(SERVICE)
    assert until(lambda: leader(cluster))["metadata"]["name"] != killed


def test_a_new_leader_writes_nothing_to_unchanged_models(cluster, namespace, client):
    model = namespace.model("resting", UNSCHEDULABLE | {"schemas": SCHEMAS, "replicas": 2})
    model.wait("Ready", "False", "Unschedulable")
    cluster.system.kubectl("rollout", "status", "deployment/truecast-operator")
    wait_for_idle_leader(cluster, client)
    before, events = versions(model), model.events()

    replace_leader(cluster)
    wait_for_idle_leader(cluster, client)

    assert (versions(model), model.events()) == (before, events)
    assert leader_write_count(cluster, client) == 0


def test_a_restart_of_the_api_server_loses_nothing(cluster, namespace):
    restart = cluster.folder / "restart-api-server"
    if not restart.exists():
        unavailable("Restarting the API server", "use the throwaway cluster instead of kind")
    model = namespace.model("survivor", UNSCHEDULABLE)
    cluster.run(restart)
    time.sleep(1)
    until(lambda: cluster.api.get("/readyz").status_code == 200)

    model.patch(replicas=3)
    model.wait("Reconciled")
    assert model.child(DEPLOYMENT)["spec"]["replicas"] == 3
    namespace.kubectl("delete", "service/survivor")
    until(lambda: model.child(SERVICE))


def test_a_namespace_is_confined_to_its_own_keys_also_after_redis_restarts(cluster, namespace):
    namespace.model("tenant", UNSCHEDULABLE).wait("Reconciled")
    secret = {
        name: base64.b64decode(value).decode() for name, value in namespace.get(SECRET, TENANT_SECRET)["data"].items()
    }
    user = [
        "--user",
        secret["TRUECAST_REDIS_USERNAME"],
        "--pass",
        secret["TRUECAST_REDIS_PASSWORD"],
        "--no-auth-warning",
    ]
    own_key = secret["TRUECAST_CACHE_PREFIX"] + "key"

    def redis(*command):
        try:
            return cluster.system.kubectl(
                "exec", "deployment/truecast-redis", "--", "redis-cli", *user, *command
            ).strip()
        except CommandError as error:
            return str(error)

    cluster.system.kubectl("delete", "pod", "--selector=app.kubernetes.io/component=redis")
    until(lambda: redis("set", own_key, "1") == "OK")
    assert redis("set", "truecast:another:key", "1").startswith("NOPERM")
    assert redis("keys", "*").startswith("NOPERM")


@pytest.mark.parametrize(
    "request_",
    [
        "patch secrets/another",
        "get secrets/another",
        "create secrets",
        "create pods",
        "create pods --subresource=exec",
        "patch structuredmodels",
        "update leases/another --namespace=truecast-system",
        "create clusterrolebindings --all-namespaces",
    ],
)
def test_the_operator_lacks_permissions_that_it_does_not_need(cluster, request_):
    assert not allowed(cluster, OPERATOR, *request_.split())


def test_the_built_in_roles_cover_models(cluster, namespace):
    for role in ("view", "edit"):
        namespace.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}er")
    here = f"--namespace={namespace.name}"
    until(lambda: allowed(cluster, "editer", "create", "structuredmodels", here))
    assert allowed(cluster, "viewer", "list", "structuredmodels", here)
    assert not allowed(cluster, "viewer", "create", "structuredmodels", here)
    assert not allowed(cluster, "editer", "patch", "structuredmodels", "--subresource=status", here)


def costly_schema(name):
    """Proving that these branches exclude each other takes about a second. The name keeps caches from helping."""
    branches = [{"type": "string", "pattern": f"^[ab]*a[ab]{{{n}}}{name}$"} for n in range(7, 13)]
    return {"name": name, "jsonSchema": json.dumps({"oneOf": branches})}


def test_a_costly_schema_does_not_hold_up_another_model(namespace):
    slow = namespace.model("slow", UNSCHEDULABLE | {"schemas": [costly_schema(f"s{n}") for n in range(100)]})
    slow.wait("SchemasValid", "Unknown", "ExaminingSchemas")
    quick = namespace.model("quick", UNSCHEDULABLE | {"schemas": SCHEMAS})
    quick.wait("Reconciled")
    quick.wait("SchemasValid")
    slow.wait("SchemasValid", "Unknown", "ExaminingSchemas", seconds=0)


def test_no_object_that_the_api_server_accepts_stops_the_operator(cluster, namespace):
    def restarts():
        return {
            pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"]
            for pod in operator_pods(cluster)
        }

    def send(method, path, body):
        cluster.api.request(method, path, content=body, headers={"content-type": "application/json"}).raise_for_status()

    before, shared = restarts(), {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}}
    namespace.apply(shared | {"data": {"s": '{"const": 1}'}})
    schemas = [{"name": "a", "configMapKeyRef": {"name": "shared", "key": "s"}}]
    model = namespace.model("orders", UNSCHEDULABLE | {"schemas": schemas})
    model.wait("SchemasValid")
    send("PUT", CONFIG_MAP.path(namespace.name, "shared"), json.dumps(shared | {"data": {"s": "<" * 800_000}}))
    model.wait("SchemasValid", "False", "SchemaInvalid")

    deep = json.dumps(manifest("deep", UNSCHEDULABLE | {"tuning": {"engineOptions": {"a": "NESTED"}}}))
    send("POST", STRUCTURED_MODEL.path(namespace.name), deep.replace('"NESTED"', "[" * 9_900 + "]" * 9_900))
    namespace.model("later", UNSCHEDULABLE).wait("Reconciled")
    time.sleep(3)  # a crash would take that long to show
    assert restarts() == before
