"""Real pods of a gated model, from a stand-in for the hub, behind API keys and TLS."""

import pytest
import trustme

from tests.cluster.support.client import content
from tests.cluster.support.namespace import SERVING, STAND_IN_IMAGE, Model, arbitrary_user, manifest, secret, with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import SERVICE
from truecast_operator.names import COMPONENT_LABEL


@pytest.fixture(scope="module")
def hub(module_namespace, stand_in):
    """Starts the stand-in hub and yields its URL. Its pod also creates the folder behind the claim `downloads`."""
    namespace = module_namespace
    folder = f"/var/lib/truecast-tests/{namespace.name}"
    volumes = [
        {"name": "models", "persistentVolumeClaim": {"claimName": "models"}},
        {"name": "downloads", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}},
    ]
    mounts = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    container = {"name": "hub", "image": STAND_IN_IMAGE, "command": ["python3", "/hub.py"], "volumeMounts": mounts}
    pod = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}
    size, modes, name = {"storage": "1Gi"}, ["ReadWriteOnce"], f"{namespace.name}-downloads"
    any_node = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
    volume = {"local": {"path": folder}, "nodeAffinity": {"required": any_node}, "capacity": size, "accessModes": modes}
    claim = {"volumeName": name, "storageClassName": "", "resources": {"requests": size}, "accessModes": modes}
    namespace.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "downloads"}, "spec": claim},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hub"}, "spec": pod},
    )
    namespace.kubectl("wait", "pod/hub", "--for=condition=Ready", "--timeout=120s")
    yield f"http://{namespace.kubectl('get', 'pod/hub', '--output=jsonpath={.status.podIP}')}:8000"
    namespace.kubectl("delete", f"pv/{name}", "--wait=false")


@pytest.fixture(scope="module")
def models(module_namespace, hub):
    spec = with_pod(SERVING, env={"HF_ENDPOINT": hub}, securityContext=arbitrary_user()) | {
        "model": "hf://org/gated",
        "revision": "v2",
    }
    # The model is larger than the cache, which must keep it all the same while a pod uses it.
    granted = {"hub": {"tokenSecretRef": {"name": "token"}, "cacheClaimName": "downloads", "cacheSize": "1Mi"}}
    schemas = {"schemas": [{"name": "only", "choices": ["a"]}]}
    access = {"access": {"apiKeysSecretName": "keys", "tlsSecretName": "tls"}}
    issued = trustme.CA().issue_cert(f"granted.{module_namespace.name}.svc")
    tls = {"tls.crt": issued.cert_chain_pems[0].bytes().decode(), "tls.key": issued.private_key_pem.bytes().decode()}
    module_namespace.apply(
        secret("token", {"token": "granted"}),
        secret("keys", {"team": "team-key"}),
        secret("tls", tls),
        manifest("refused", spec),
        manifest("granted", spec | granted | access | schemas),
    )
    return Model(module_namespace, "refused"), Model(module_namespace, "granted")


def test_a_gated_model_without_a_token_says_what_it_needs(models):
    refused, _ = models
    assert "spec.hub.tokenSecretRef" in refused.wait("Ready", "False", "ModelGated")["message"]
    refused.patch(suspend=True)


def test_a_new_pod_finds_the_download_on_the_cache_claim(models, hub, client):
    _, model = models
    model.wait("Ready")
    downloads = client.request("GET", f"{hub}/downloads").json()
    assert downloads > 0
    assert model.get()["status"]["revisions"][0]["weights"] == {"hf://org/gated@v2": "c0ffee00" * 5}

    model.namespace.kubectl("delete", "pod", model.pods()[0]["metadata"]["name"], "--wait=false")
    model.wait("Ready", "False")
    model.wait("Ready")
    assert client.request("GET", f"{hub}/downloads").json() == downloads
    (pod,) = model.ready_pods()
    assert client.metric(pod, "truecast_disk_cache_bytes") > client.metric(pod, "truecast_disk_cache_limit_bytes")
    until(lambda: model.get()["status"]["lastStart"]["pod"] == pod["metadata"]["name"])
    phases = [each["name"] for each in model.get()["status"]["lastStart"]["phases"]]
    assert phases == ["Scheduling", "Pulling", "Importing", "Downloading", "Loading", "Compiling", "Warming"]


def test_the_endpoint_uses_https_and_needs_a_key(models, client):
    _, model = models
    model.wait("Ready")
    url = model.get()["status"]["endpoint"].removesuffix("/v1")
    assert url.startswith("https://")
    assert client.chat(url, "granted/only").status_code == 401
    assert content(client.chat(url, "granted/only", headers={"Authorization": "Bearer team-key"})) == "a"


def test_a_new_limit_applies_once_it_is_rolled_out_and_restarts_nothing(models, client):
    _, model = models
    url, containers = model.url.replace("http", "https", 1), model.containers()
    for limits, statuses in (([{"name": "team", "tokensPerMinute": 1}], [200, 429]), (None, [200, 200])):
        model.patch(serving={"keyLimits": limits})
        model.wait("RolledOut")
        replies = [client.chat(url, "granted/only", headers={"Authorization": "Bearer team-key"}) for _ in statuses]
        assert ([each.status_code for each in replies], model.containers()) == (statuses, containers)


def test_the_router_takes_over_with_https_and_keys_and_hands_back(models, client):
    _, model = models
    url, containers = model.url.replace("http", "https", 1), model.containers()

    def answers_through(component):
        until(lambda: model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == component)
        assert client.chat(url, "granted/only").status_code == 401
        assert content(client.chat(url, "granted/only", headers={"Authorization": "Bearer team-key"})) == "a"
        return True

    model.patch(router={"replicas": 1})
    assert answers_through("router")
    [router] = model.pods("router")
    until(lambda: answers_through("router") and client.metric(router, "haproxy_server_sessions_total", proxy="pods"))
    model.patch(router=None)
    assert answers_through("model")
    until(lambda: not model.namespace.get(SERVICE, "granted-direct"))  # once the router has drained
    assert model.containers() == containers
