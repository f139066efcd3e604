"""The part of a reconcile's plan that concerns autoscaling. It does no I/O."""

from truecast.spec.autoscaling import ScalingMode
from truecast_operator.children.activator import activator, pod_service
from truecast_operator.children.keys import ACTIVATOR, HPA, POD_SERVICE, SCALED_OBJECT, Children
from truecast_operator.children.model import Model
from truecast_operator.children.scalers import hpa, scaled_object
from truecast_operator.kube.drift import owns
from truecast_operator.settings import Settings
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding

_NO_PROMETHEUS = Finding(
    "PrometheusUrlMissing",
    "KEDA needs the chart's autoscaling.keda.prometheusUrl. Have it set, or change spec.autoscaling.mode.",
)


def scaling_children(model: Model, observed: Observed, settings: Settings, *, needs_a_pod: bool) -> Children:
    """Returns the autoscaling children. None marks one that should not exist, and an unlisted one is left as it is.

    They are created only once the model's workload exists.
    """
    wanted: Children = dict.fromkeys((POD_SERVICE, ACTIVATOR, HPA, SCALED_OBJECT))
    if model.wanted_replicas and not model.scales_to_zero:  # an existing activator may still hold requests
        if needs_activator(model, observed):
            del wanted[ACTIVATOR]
        if ACTIVATOR in observed.children or observed.activators:
            del wanted[POD_SERVICE]
    if model.autoscaling is None or observed.workload is None:
        return wanted
    scaled = observed.workload_key
    wanted[HPA] = hpa(model, scaled)
    wanted[SCALED_OBJECT] = scaled_object(model, scaled, settings.keda, needs_a_pod=needs_a_pod)
    if model.scales_to_zero:
        wanted[POD_SERVICE] = pod_service(model)
        if POD_SERVICE not in observed.foreign:  # clients' API keys must not be sent to someone else's pods
            wanted[ACTIVATOR] = activator(model, model.autoscaling, settings)
    return wanted


def scaling_blocker(model: Model, settings: Settings) -> Finding | None:
    uses_keda = model.autoscaling and model.autoscaling.mode is ScalingMode.KEDA
    return _NO_PROMETHEUS if uses_keda and not settings.keda.prometheus_url else None


def needs_activator(model: Model, observed: Observed) -> bool:
    """Whether the model's Service should select the activator now."""
    deployment = observed.workload
    serving = deployment and deployment["spec"]["replicas"] and observed.ready_pods
    return bool(model.wanted_replicas) and ACTIVATOR in observed.children and not serving


def handed_over_replicas(model: Model, observed: Observed) -> int | None:
    """Returns the replica count to write under the autoscaler's field manager, or None if no write is needed.

    The write is needed in two cases. If the operator still owns the count, applying without it would reset it to one
    pod. And a model must not stay at zero replicas if nothing can wake it.
    """
    spec, deployment = model.autoscaling, observed.workload
    if spec is None or deployment is None:
        return None
    replicas = deployment["spec"]["replicas"]
    has_keda = SCALED_OBJECT in observed.children.keys() | observed.unreadable
    can_wake = model.scales_to_zero and (spec.mode is ScalingMode.BUILT_IN or has_keda)
    if owns(deployment, {"spec": {"replicas": replicas}}) or not (replicas or can_wake):
        return spec.clamp(max(replicas, 1))
    return None
