"""The activator of a model that scales to zero, and the Service through which it reaches the model's pods.

Each model has its own. One for a whole namespace would hold every model's keys and certificate, restart whenever a
model joined, and be a way around each model's NetworkPolicy.
"""

from truecast.protocol.http import model_names
from truecast.signals import HOLD_SIGTERM
from truecast.spec.autoscaling import Autoscaling
from truecast_operator.children.keys import ACTIVATOR, ACTIVATOR_BUDGET, POD_SERVICE
from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.children.networking import wanted_scheme
from truecast_operator.children.pod import SHUTDOWN_DELAY_SECONDS
from truecast_operator.children.proxy import inherited_fields, longest_answer_seconds, models_proxy, proxy_pod
from truecast_operator.children.volumes import SCHEMAS_FILE, SCHEMAS_FOLDER, Volume, access_volumes, from_annotations
from truecast_operator.children.workload import one_at_a_time
from truecast_operator.kube.kinds import Object
from truecast_operator.names import ACTIVATOR_COMPONENT, API_PORT
from truecast_operator.settings import Settings

REPLICAS = 2
RESOURCES = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "384Mi"}}

CANNOT_START_ANNOTATION = "truecast.dev/cannot-start"
"""On an activator's pod: the reason why the model's pods cannot start. While it is set, no request is held."""

CONTEXT_LENGTH_ANNOTATION = "truecast.dev/context-length"
"""On an activator's pod, for its list of models. A variable would restart it while it holds the first request."""

_NEWS_FOLDER = "/etc/truecast/news"
_NEWS = Volume(
    "news",
    _NEWS_FOLDER,
    from_annotations({"reason": CANNOT_START_ANNOTATION, "length": CONTEXT_LENGTH_ANNOTATION}),
    variables={"TRUECAST_CANNOT_START": f"{_NEWS_FOLDER}/reason", "TRUECAST_CONTEXT_LENGTH": f"{_NEWS_FOLDER}/length"},
)


def activator(model: Model, spec: Autoscaling, settings: Settings) -> Object:
    name = model.key.name
    schemas = {"configMap": {"name": name, "optional": True}}
    path = {"TRUECAST_SCHEMAS": f"{SCHEMAS_FOLDER}/{SCHEMAS_FILE}"}
    mounted = [*access_volumes(model), Volume("schemas", SCHEMAS_FOLDER, schemas, variables=path), _NEWS]
    answer_seconds = longest_answer_seconds(model)
    scheme = wanted_scheme(model)
    variables: dict[str, object] = {
        "TRUECAST_UPSTREAM": f"{scheme.name}://{POD_SERVICE.of(model.key).name}:{API_PORT}",
        "TRUECAST_MODELS": " ".join(_model_names(model)),
        "TRUECAST_ADAPTERS": " ".join(_adapters(model)),
        "TRUECAST_HUB_ID": model.spec.model,
        "TRUECAST_HOLD_SECONDS": spec.hold_seconds,
        "TRUECAST_MAX_HELD_REQUESTS": spec.max_held_requests,
        "TRUECAST_ANSWER_SECONDS": answer_seconds,
        "TRUECAST_SHUTDOWN_DELAY_SECONDS": SHUTDOWN_DELAY_SECONDS,
    }
    command = [*HOLD_SIGTERM, "python", "-m", "truecast_operator.activator"]
    pod = proxy_pod(
        {"name": ACTIVATOR_COMPONENT, "image": settings.operator_image, "command": command, "resources": RESOURCES},
        scheme,
        variables,
        mounted,
        settings,
        terminationGracePeriodSeconds=SHUTDOWN_DELAY_SECONDS + spec.hold_seconds + answer_seconds,
        **inherited_fields(model),
    )
    deployment = models_proxy(model, ACTIVATOR_COMPONENT, REPLICAS, pod)
    return child(ACTIVATOR, model, ACTIVATOR_COMPONENT, spec=deployment)


def activator_budget(model: Model) -> Object:
    selector = pod_selector(model.key.name, ACTIVATOR_COMPONENT)
    return child(ACTIVATOR_BUDGET, model, ACTIVATOR_COMPONENT, spec=one_at_a_time({"matchLabels": selector}))


def _model_names(model: Model) -> list[str]:
    schemas = [schema.name for schema in model.spec.schemas]
    names = [model.key.name, *model.spec.served_names]
    return model_names(names, schemas, _adapters(model), declared_schemas_only=model.spec.serving.declared_schemas_only)


def _adapters(model: Model) -> list[str]:
    return [adapter.name for adapter in model.spec.adapters]


def pod_service(model: Model) -> Object:
    target = wanted_scheme(model).pod_port
    port = {"name": "api", "appProtocol": "tcp", "protocol": "TCP", "port": API_PORT, "targetPort": target}
    spec = {"type": "ClusterIP", "selector": pod_selector(model.key.name), "ports": [port]}
    return child(POD_SERVICE, model, ACTIVATOR_COMPONENT, spec=spec)
