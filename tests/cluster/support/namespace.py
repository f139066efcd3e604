"""A namespace, and the StructuredModels in it."""

import json
import random

from tests.cluster.support.polling import until
from truecast_operator.children.model import pod_selector_text
from truecast_operator.kube.kinds import POD, STRUCTURED_MODEL, condition_of, is_ready
from truecast_operator.names import MODEL_COMPONENT

# A real pod of the test model. Each gets one thread, because several share a small machine.
_ONE_THREAD = {"requests": {"cpu": "100m"}, "limits": {"cpu": 1}}
SERVING = {"model": "pvc://models/smollm2", "engine": "Transformers", "pod": {"resources": _ONE_THREAD}}
# A pod that cannot be scheduled, and so uses no resources.
UNSCHEDULABLE = {"model": "org/model", "pod": {"nodeSelector": {"truecast.test/node": "none"}}}
STAND_IN_IMAGE = "localhost/truecast-stand-in:dev"


def with_pod(spec, *, env=None, **settings):
    variables = {"env": [{"name": name, "value": value} for name, value in env.items()]} if env else {}
    return spec | {"pod": spec.get("pod", {}) | variables | settings}


def arbitrary_user():
    """A security context such as OpenShift gives a pod."""
    user = random.randrange(1_000_000_000, 2_000_000_000)
    return {"runAsUser": user, "runAsGroup": 0, "fsGroup": user}


def secret(name, values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def manifest(name, spec):
    return {"apiVersion": "truecast.dev/v1alpha1", "kind": "StructuredModel", "metadata": {"name": name}, "spec": spec}


class Namespace:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name

    def kubectl(self, *arguments, stdin=None):
        return self.cluster.kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def apply(self, *items, options=()):
        return self.cluster.apply(*items, options=["--namespace", self.name, *options])

    def get(self, kind, name):
        """`kind` is one of truecast_operator.kube.kinds. None when there is no such object."""
        response = self.cluster.api.get(kind.path(self.name, name))
        return None if response.status_code == 404 else response.raise_for_status().json()

    def find(self, kind, **query):
        return self.cluster.api.get(kind.path(self.name), params=query).raise_for_status().json()["items"]

    def enforce_pod_security(self, level):
        self.kubectl("label", "namespace", self.name, f"pod-security.kubernetes.io/enforce={level}")

    def model(self, name, spec):
        """Apply a StructuredModel."""
        self.apply(manifest(name, spec))
        return Model(self, name)


class Model:
    def __init__(self, namespace, name):
        self.namespace = namespace
        self.name = name
        self.url = f"http://{name}.{namespace.name}.svc"

    def get(self):
        return self.namespace.get(STRUCTURED_MODEL, self.name)

    def child(self, kind):
        return self.namespace.get(kind, self.name)

    def patch(self, **spec):
        self.namespace.kubectl("patch", "sm", self.name, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def pods(self, component=MODEL_COMPONENT):
        """Returns the model's pods, excluding those that are terminating."""
        pods = self.namespace.find(POD, labelSelector=pod_selector_text(self.name, component))
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def ready_pods(self, component=MODEL_COMPONENT):
        return list(filter(is_ready, self.pods(component)))

    def containers(self):
        """Returns the container IDs, which change only when a pod is replaced or restarted."""
        return {status["containerID"] for pod in self.pods() for status in pod["status"]["containerStatuses"]}

    def events(self):
        path, selector = f"/api/v1/namespaces/{self.namespace.name}/events", f"involvedObject.name={self.name}"
        query = {"fieldSelector": f"{selector},involvedObject.kind=StructuredModel"}
        return self.namespace.cluster.api.get(path, params=query).raise_for_status().json()["items"]

    def wait(self, condition_type, status="True", reason=None, seconds=120):
        """Waits until the condition has this status and reason for the current generation, and returns it."""

        def matching_condition():
            resource = self.get()
            condition = condition_of(resource, condition_type)
            current = condition.get("observedGeneration") == resource["metadata"]["generation"]
            return current and condition["status"] == status and reason in (None, condition["reason"]) and condition

        return until(matching_condition, seconds, describe=self._summary)

    def _summary(self):
        conditions = self.get().get("status", {}).get("conditions", ())
        return "".join("\n{type}={status} {reason}: {message}".format(**condition) for condition in conditions)
