"""The reconcile of the endpoint that the models of a namespace share."""

import asyncio
import copy

import pytest
from prometheus_client import REGISTRY

from tests.operator.simulation import Simulation
from tests.operator.support import KEY, SETTINGS
from truecast_operator.children.shared_routes import ROUTES_FILE, Routes, checksum
from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD_MONITOR, SERVICE, STRUCTURED_MODEL
from truecast_operator.names import SHARED_ENDPOINT
from truecast_operator.reconcile.plan import CONFIG_ANNOTATION
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints

ENDPOINT = KEY._replace(name=SHARED_ENDPOINT)


def resource(name, **spec):
    return {
        "metadata": {"namespace": KEY.namespace, "name": name, "uid": name},
        "spec": {"model": "org/base", "sharedEndpoint": True, **spec},
        "status": {"sharedEndpoint": "url"},
    }


class Namespace(Simulation):
    """Its models have joined under an earlier leader."""

    def __init__(self, monkeypatch, *models):
        super().__init__(monkeypatch)
        self.models, self.lists, self.queued, self.missing_crd = list(models), 0, set(), None
        self.shared = SharedEndpoints(self, SETTINGS, self.queued.add)

    async def find(self, kind, namespace, **query):
        if kind is self.missing_crd:
            raise ApiError(404, "no such kind")
        if kind is not STRUCTURED_MODEL:
            return await super().find(kind, namespace, **query)
        self.lists += 1
        listed = copy.deepcopy(self.models)
        await asyncio.sleep(0)
        return listed

    async def work(self):
        for _ in range(4):
            await self.shared.reconcile(KEY.namespace)
            self.run_controllers()
            self.run_kubelet()
        self.queued.discard(ENDPOINT)

    @property
    def file(self):
        return self.objects[CONFIG_MAP, ENDPOINT]["data"][ROUTES_FILE]

    @property
    def routed(self):
        return [route.model for route in Routes.model_validate_json(self.file).routes]


def gauge(name):
    return REGISTRY.get_sample_value(f"truecast_operator_shared_endpoint_{name}", {"namespace": KEY.namespace})


async def test_a_model_that_joins_or_leaves_replaces_no_pod_and_the_last_one_removes_everything(monkeypatch):
    world = Namespace(monkeypatch, resource("b"))
    await world.work()
    pods = list(world.pods)
    slow = {"autoscaling": {"minReplicas": 0, "maxReplicas": 1}, "pod": {"imagePullSecrets": [{"name": "own"}]}}
    assert await world.shared.join(resource("a", **slow)) is None
    assert world.queued == {ENDPOINT}
    await world.work()
    assert (world.routed, world.pods) == (["a", "b"], pods)
    assert [pod.annotations[CONFIG_ANNOTATION] for pod in pods] == [str(checksum(world.file))] * 2
    assert (gauge("ready_replicas"), gauge("routes_checksum")) == (2, checksum(world.file))

    world.shared.leave(KEY._replace(name="b"))
    await world.work()
    assert (world.routed, world.pods) == (["a"], pods)

    world.models = []
    world.shared.leave(KEY._replace(name="a"))
    await world.work()
    assert ([kind for kind, key in world.objects if key == ENDPOINT], gauge("ready_replicas")) == ([], None)


async def test_no_name_that_is_ambiguous_is_routed(monkeypatch):
    world = Namespace(monkeypatch, resource("orders", servedNames=["gpt", "tickets"]), resource("tickets"))
    await world.work()
    routes = Routes.model_validate_json(world.file)
    assert [route.url for route in routes.routes] == ["http://orders.shop.svc", "http://tickets.shop.svc"]
    assert routes.other_names == {"gpt": "orders"}


async def test_pods_that_do_not_start_get_the_pull_secrets_of_a_new_model(monkeypatch):
    world = Namespace(monkeypatch)
    await world.shared.join(resource("a"))
    await world.shared.join(resource("b", pod={"imagePullSecrets": [{"name": "own"}]}))
    await world.work()
    assert world.objects[DEPLOYMENT, ENDPOINT]["spec"]["template"]["spec"]["imagePullSecrets"] == [{"name": "own"}]


async def test_a_new_leader_lists_the_models_once_and_an_unchanged_one_costs_nothing(monkeypatch):
    world = Namespace(monkeypatch, *(resource(f"model-{number}") for number in range(50)))
    await world.shared.join(world.models[0])
    assert len(world.routed) == 50
    await world.work()
    world.objects = None  # any request would fail
    for each in world.models:
        await world.shared.join(each)
    world.shared.leave(KEY._replace(name="never-joined"))
    assert (world.lists, world.queued) == (1, set())


async def test_a_model_that_leaves_during_the_list_gets_no_route(monkeypatch):
    world = Namespace(monkeypatch, resource("a"), resource("b"), resource("unprotected") | {"status": {}})
    listing = asyncio.create_task(world.shared.reconcile(KEY.namespace))
    await asyncio.sleep(0)
    world.shared.leave(KEY._replace(name="a"))
    await listing
    assert world.routed == ["b"]


@pytest.mark.parametrize("kind", [SERVICE, CONFIG_MAP])
async def test_every_model_hears_of_a_conflict_and_of_its_end(monkeypatch, kind):
    world = Namespace(monkeypatch, resource("a"), resource("b"))
    world.objects[kind, ENDPOINT] = {"metadata": {}}
    assert (await world.shared.join(resource("a"))).reason == "NameConflict"
    assert (DEPLOYMENT, ENDPOINT) not in world.objects
    del world.objects[kind, ENDPOINT]
    await world.work()
    assert {key.name for key in world.queued} == {"a", "b"}
    assert await world.shared.join(resource("a")) is None


async def test_it_is_scraped_once_the_cluster_has_prometheus_operator(monkeypatch):
    world = Namespace(monkeypatch)
    world.missing_crd = POD_MONITOR
    assert await world.shared.join(resource("a")) is None
    assert (POD_MONITOR, ENDPOINT) not in world.objects
    world.missing_crd = None
    await world.work()
    selector = world.objects[POD_MONITOR, ENDPOINT]["spec"]["selector"]
    assert selector == world.objects[DEPLOYMENT, ENDPOINT]["spec"]["selector"]
