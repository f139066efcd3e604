"""Acceptance and a canary, with real pods under steady load. The tests share one model, and run in order."""

import json
import re

import pytest

from tests.cluster.support.client import content
from tests.cluster.support.cluster import ROOT
from tests.cluster.support.load import load
from tests.cluster.support.namespace import Model
from tests.cluster.support.operator import replace_leader
from tests.cluster.support.polling import until
from tests.docs.examples import blocks, is_shown
from truecast_operator.children.shared_endpoint import POD_SELECTOR
from truecast_operator.kube.kinds import DEPLOYMENT, POD, SERVICE, is_ready
from truecast_operator.names import COMPONENT_LABEL, REVISION_LABEL, ROUTER_COMPONENT

WITH_KEY = {"Authorization": "Bearer right"}
# A short prompt, so that the load leaves the machine's cores to the pods that start.
REQUEST = {"headers": WITH_KEY, "keep_alive": True, "structured_outputs": {"choice": ["yes please"]}}
QUICK_CANARY = {"steps": [30, 60], "stepSeconds": 3, "minRequests": 3, "maxLatencyIncreasePercent": 1000}


@pytest.fixture(scope="module")
def cities(module_namespace):
    module_namespace.enforce_pod_security("restricted")
    module_namespace.kubectl("create", "secret", "generic", "keys", "--from-literal=keys=right")
    module_namespace.kubectl("apply", "--filename", ROOT / "examples/local-cluster-release.yaml")
    model = Model(module_namespace, "cities")
    model.patch(access={"apiKeysSecretName": "keys"}, canary=QUICK_CANARY)
    model.wait("RolledOut", seconds=240)
    until(lambda: model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == ROUTER_COMPONENT)
    return model


def revisions(model):
    return model.get()["status"]["revisions"]


def fingerprints(responses):
    assert [response.text for response in responses if response.status_code != 200] == []
    return {response.json()["system_fingerprint"] for response in responses}


def wait_until_only(model, containers):
    selector = f"{REVISION_LABEL}={revisions(model)[0]['name']}"
    until(lambda: not model.namespace.find(POD, labelSelector=selector))
    assert model.containers() == containers


def test_a_first_revision_is_tested_too(cities, client):
    first = revisions(cities)[0]
    assert first["outcome"] == "Released"
    assert first["message"].startswith("3 of 3 cases were right")
    [pod] = cities.pods()
    assert client.metric(pod, "truecast_requests_total") == 0  # the cases are not traffic
    assert client.metric(pod, "truecast_revision_info", revision=first["name"]) == 1


def test_the_shared_endpoint_reaches_the_model_through_its_router(cities, client):
    url = cities.get()["status"]["sharedEndpoint"].removesuffix("/v1")
    until(lambda: client.request("GET", f"{url}/v1/models").status_code == 401)
    listed = client.request("GET", f"{url}/v1/models", headers=WITH_KEY).json()["data"]
    assert [each["id"] for each in listed] == ["cities", "cities/city"]
    answer = client.chat(url, "cities/city", "The city is Rome.", headers=WITH_KEY, temperature=0)
    assert json.loads(content(answer)) == {"city": "Rome"}

    def proxies():
        return cities.namespace.find(POD, labelSelector=POD_SELECTOR)

    def status_of(name):
        return client.chat(url, name, headers=WITH_KEY).status_code

    until(lambda: sum(map(is_ready, proxies())) == 2)
    names = {pod["metadata"]["name"] for pod in proxies()}
    stopped = cities.namespace.model("stopped", {"model": "org/model", "suspend": True, "sharedEndpoint": True})
    until(lambda: status_of("stopped") == 503, 20)  # less than kubelet's own period
    assert client.request("GET", f"{url}/v1/models").status_code == 401
    metric = "truecast_shared_endpoint_requests_total"
    assert sum(client.metric(pod, metric, outcome="error") for pod in proxies()) == 1
    cities.namespace.kubectl("delete", "sm", stopped.name)
    until(lambda: status_of("stopped") == 404, 20)
    assert {pod["metadata"]["name"] for pod in proxies()} == names

    cities.patch(sharedEndpoint=False)
    until(lambda: not cities.namespace.get(DEPLOYMENT, "truecast-models"))


def test_an_edit_of_the_tested_schema_reaches_clients_only_if_it_passes(cities, client):
    def edit(*names):
        schema = {"type": "object", "properties": {"city": {"enum": names}}, "required": ["city"]}
        cities.patch(schemas=[{"name": "city", "jsonSchema": json.dumps(schema)}])

    def answer(city):
        return json.loads(content(client.chat(cities.url, "cities/city", f"The city is {city}.", **options)))["city"]

    options, containers = {"headers": WITH_KEY, "temperature": 0}, cities.containers()
    edit("Oslo", "Paris", "Roma")
    assert "held back" in cities.wait("RolledOut", "False", "AcceptanceFailed")["message"]
    assert answer("Rome") == "Rome"
    edit("Oslo", "Paris", "Rome", "London")
    cities.wait("RolledOut")
    assert (answer("London"), cities.containers()) == ("London", containers)


def test_a_release_that_answers_validly_but_wrongly_gets_no_request(cities, client):
    old, containers = revisions(cities)[0]["name"], cities.containers()
    with load(client, cities, concurrency=1, pause=0.5, **REQUEST) as responses:
        cities.patch(model="pvc://models/smollm2-wrong")
        message = cities.wait("RolledOut", "False", "AcceptanceFailed", seconds=240)["message"]
        wait_until_only(cities, containers)
    assert re.search("[01] of 3 cases were right", message) and "The worst fields are /city" in message
    assert is_shown(message, *blocks(ROOT / "docs/rollouts.md", "text"))
    assert fingerprints(responses) == {old}
    assert cities.wait("Ready")["reason"] == "Serving"


def test_a_canary_that_truncates_its_answers_is_taken_back(cities, client):
    [old], containers = cities.pods(), cities.containers()
    with load(client, cities, concurrency=2, pause=0.2, **REQUEST) as responses:
        # The cases set their own token limit, so only real traffic shows this mistake.
        mistake = {"serving": {"defaultMaxTokens": 1}, "canary": {"stepSeconds": 600}}
        cities.patch(model="pvc://models/smollm2", **mistake)
        message = cities.wait("RolledOut", "False", "CanaryFailed", seconds=240)["message"]
        wait_until_only(cities, containers)
    assert "truncated answers: 100.0%" in message
    assert fingerprints(responses) == {old["metadata"]["labels"][REVISION_LABEL], revisions(cities)[0]["name"]}


def test_a_good_release_is_promoted_although_the_operator_restarts_in_mid_step(cluster, cities, client):
    def canary():
        status = cities.get()["status"].get("canary", {})
        return {name: status.get(name) for name in ("step", "percent", "startedAt", "stepStartedAt")}

    [old] = cities.pods()
    with load(client, cities, concurrency=2, pause=0.2, **REQUEST) as responses:
        cities.patch(serving={"defaultMaxTokens": 64})
        before = until(lambda: canary().get("stepStartedAt") and canary(), 240)
        replace_leader(cluster)
        cities.patch(canary={"stepSeconds": 601})
        cities.wait("RolledOut", "False", "RunningCanary")
        assert canary() == before

        [tested] = [pod for pod in cities.pods() if pod["metadata"]["uid"] != old["metadata"]["uid"]]
        cities.patch(canary=QUICK_CANARY)
        cities.wait("RolledOut", seconds=240)
        until(lambda: not cities.namespace.get(POD, old["metadata"]["name"]))
    assert [pod["metadata"]["uid"] for pod in cities.pods()] == [tested["metadata"]["uid"]]
    assert fingerprints(responses) == {pod["metadata"]["labels"][REVISION_LABEL] for pod in (old, tested)}
    outcomes = [each["outcome"] for each in revisions(cities)]
    assert outcomes[:4] == ["Released", "CanaryFailed", "AcceptanceFailed", "Released"]
    assert "Its canary did no worse" in revisions(cities)[0]["message"]
    assert any("begins step 2" in event["message"] for event in cities.events() if event["reason"] == "CanaryStep")
