"""Holds back an edit that lets more clients reach a model, until all that they would reach is protected."""

from collections.abc import Sequence

from truecast.spec.access import ServiceSettings, ServiceType
from truecast_operator.children.exposure import Exposure
from truecast_operator.children.keys import ACTIVATOR, HTTP_ROUTE, NETWORK_POLICY, ROUTER, SERVICE
from truecast_operator.children.model import Model
from truecast_operator.children.volumes import Protection
from truecast_operator.kube.kinds import Object, is_ready
from truecast_operator.names import UPGRADE_ANNOTATION
from truecast_operator.rollout.state import Rollout
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding, info, sentences


def allowed_exposure(
    model: Model, wanted: Exposure, observed: Observed, rollout: Rollout
) -> tuple[Exposure, Finding | None]:
    """Also returns why that is less than is wanted, if it is."""
    current = _current(wanted, observed, rollout.history.exposure)
    narrow = current.narrowed_towards(wanted, drops_keys=drops_keys(model, observed))
    if narrow == wanted:
        return wanted, None
    held = f"The edit of {' and '.join(narrow.differences(wanted))} is held back"
    if not _is_protected(Protection.of(model), observed, rollout):
        cause = f"{held} until every pod enforces the API keys and TLS of spec.access"
        return narrow, info("AwaitingProtection", sentences(cause))
    if wanted.is_external and not current.is_external:
        if any(each and each.is_from_earlier_release for each in (rollout.running, rollout.history.released)):
            remedy = f"To replace them, give the annotation {UPGRADE_ANNOTATION} a new value"
            return narrow, Finding("PodsPublishMetrics", sentences(f"{held}: the pods would publish metrics", remedy))
        if any(pod.report and not pod.report.private_metrics for pod in observed.ready_pods):
            return narrow, info("AwaitingProtection", sentences(f"{held} until every pod hides its metrics"))
    return wanted, None


def drops_keys(model: Model, observed: Observed) -> bool:
    """Whether the pods have keys, and those of the spec will not."""
    applied = [each["spec"]["template"] for each in observed.workloads.values()]
    pods = (*applied, *(pod.item for pod in observed.pods))
    return not Protection.of(model).keys and any(Protection.of_pod(pod).keys for pod in pods)


def _is_protected(wanted: Protection, observed: Observed, rollout: Rollout) -> bool:
    """It covers the pods that run, those that still drain, and every template from which more could start."""

    def with_template(pods: Sequence[Object], live: Object | None) -> list[Object]:
        alive = [pod for pod in pods if is_ready(pod) or "deletionTimestamp" not in pod["metadata"]]
        return [*alive, *([live["spec"]["template"]] if live else [])]

    servers = [
        *(each.template for each in (rollout.running, rollout.history.released) if each and each.template),
        *(each["spec"]["template"] for each in observed.workloads.values()),
        *(pod.item for pod in observed.pods),
        *(pod.item for pod in observed.stopping_pods if is_ready(pod.item)),
        *with_template(observed.activators, observed.children.get(ACTIVATOR)),
    ]
    routers = with_template(observed.routers, observed.children.get(ROUTER))
    # A router passes the key on, and does not check it.
    return all(map(wanted.is_met_by, servers)) and all(map(wanted._replace(keys=None).is_met_by, routers))


def _current(wanted: Exposure, observed: Observed, recorded: Exposure | None) -> Exposure:
    """A route or a Service's type counts only once it is written. Without a record, all is read from the children."""
    service = observed.children.get(SERVICE, {"metadata": {}, "spec": {}})
    service_type = ServiceType(service["spec"].get("type", (recorded or Exposure()).service.type))
    if recorded is None:
        present = service["metadata"].get("annotations", {})
        rule = observed.children.get(NETWORK_POLICY, {}).get("spec", {}).get("ingress", [{}])[0]
        recorded = Exposure(
            service=ServiceSettings(
                annotations={key: present[key] for key in wanted.service.annotations if key in present}
            ),
            route=wanted.route,
            allowFrom=wanted.allow_from or (rule.get("from") if "ports" in rule else None),
            sharedEndpoint=observed.status.shared_endpoint is not None,
        )
    changes = {
        "service": recorded.service.model_copy(update={"type": service_type}),
        "route": recorded.route if HTTP_ROUTE in observed.children else None,
    }
    return recorded.model_copy(update=changes)
