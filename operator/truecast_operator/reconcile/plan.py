"""Compares the desired children with the observed ones, and lists the writes that make them match. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from truecast_operator.children.activator import CANNOT_START_ANNOTATION, CONTEXT_LENGTH_ANNOTATION
from truecast_operator.children.keys import (
    CONFIG_MAP,
    HTTP_ROUTE,
    NETWORK_POLICY,
    RELEASE_CONFIG,
    ROUTER_CONFIG,
    SECRET,
    SERVICE,
    WORKLOADS,
    ChildKey,
)
from truecast_operator.children.model import Model, omit_empty
from truecast_operator.digests import digest
from truecast_operator.kube.drift import is_current, with_digest
from truecast_operator.kube.hand_edits import takeover_patch
from truecast_operator.kube.kinds import Object, annotation_of
from truecast_operator.reconcile.desired import Desired
from truecast_operator.rollout.canary import BASELINE_ANNOTATION
from truecast_operator.rollout.protection import drops_keys
from truecast_operator.scaling.plan import handed_over_replicas
from truecast_operator.status.facts import Observed
from truecast_operator.status.pods import PodState

SCHEMAS_ANNOTATION = "truecast.dev/schemas"
CONFIG_ANNOTATION = "truecast.dev/config"
SECRETS_ANNOTATION = "truecast.dev/secrets"

_EXPOSING = {SERVICE, NETWORK_POLICY, HTTP_ROUTE}


@dataclass(frozen=True, slots=True)
class Plan:
    """The writes of one reconcile. It is empty if the model's children match its spec."""

    handed_over_replicas: int | None = None
    """A count to write under the scaler's field manager, before anything is applied."""

    takeovers: dict[ChildKey, Object] = field(default_factory=dict)
    """Patches that make the operator the owner of hand edits, so that applying removes them."""

    to_apply: dict[ChildKey, Object] = field(default_factory=dict)
    to_delete: dict[ChildKey, Object] = field(default_factory=dict)
    pods_to_annotate: tuple[tuple[Object, dict[str, str]], ...] = ()
    """Each pod with the annotations that it lacks."""


def plan(model: Model, desired: Desired, observed: Observed, secret: Object | None) -> Plan:
    if not desired.children:
        return Plan()
    live = {**observed.children, SECRET: secret}
    kept = {key: item for key, item in desired.children.items() if item}
    unwanted = [key for key in desired.children if key not in kept and key in observed.children]
    takeovers = {key: patch for key in kept if (child := live.get(key)) and (patch := takeover_patch(child))}
    lacking = (
        (pod, {name: value for name, value in annotations.items() if (annotation_of(pod, name) or "") != value})
        for pod, annotations in _pod_annotations(desired, observed)
    )
    to_apply = {
        key: with_digest(item) for key, item in kept.items() if key in takeovers or not is_current(item, live.get(key))
    }
    closes = any(key in observed.children or key == NETWORK_POLICY for key in _EXPOSING & {*to_apply, *unwanted})
    if closes and model.wanted_replicas and drops_keys(model, observed):
        # Pods without keys start only after the ways to them are closed, which the next reconcile sees.
        to_apply = {key: item for key, item in to_apply.items() if key not in WORKLOADS}
    return Plan(
        handed_over_replicas=handed_over_replicas(model, observed),
        takeovers=takeovers,
        to_apply=to_apply,
        to_delete={key: observed.children[key] for key in reversed(unwanted)},
        pods_to_annotate=tuple((pod, changes) for pod, changes in lacking if changes and pod["spec"].get("nodeName")),
    )


def _pod_annotations(desired: Desired, observed: Observed) -> Iterator[tuple[Object, dict[str, str]]]:
    """kubelet refreshes a pod's volumes once a minute, or at once if the pod changes. A digest forces that."""
    release, router = desired.children.get(RELEASE_CONFIG), desired.children.get(ROUTER_CONFIG)
    live_files = (desired.children.get(CONFIG_MAP) or {}).get("data")
    baselines, test = (desired.rollout.baselines, desired.rollout.test) if desired.rollout else ({}, None)
    secrets = {SECRETS_ANNOTATION: digest(observed.secret_versions)} if observed.secret_versions else {}
    for pod in observed.pods:
        reads_release = release and (pod.state is not PodState.READY or (test and test.pod == pod.name))
        annotations = omit_empty(
            **{
                SCHEMAS_ANNOTATION: live_files and digest(live_files),
                CONFIG_ANNOTATION: digest(release["data"]) if release and reads_release else None,
                BASELINE_ANNOTATION: baselines.get(pod.name),
            }
        )
        yield pod.item, annotations | secrets
    if router:
        yield from ((pod, {CONFIG_ANNOTATION: digest(router["data"])} | secrets) for pod in observed.routers)
    news = {
        CANNOT_START_ANNOTATION: _why_no_pod_starts(desired, observed),
        CONTEXT_LENGTH_ANNOTATION: str(observed.context_length or ""),
    }
    yield from ((pod, news | secrets) for pod in observed.activators)


def _why_no_pod_starts(desired: Desired, observed: Observed) -> str:
    """Returns the reason for which the activator refuses requests, or nothing if holding them may still help."""
    if not observed.pods:
        return "SecretMissing" if observed.missing_secrets else ""
    running = desired.rollout and desired.rollout.running
    has_running = running and any(pod.revision == running.name for pod in observed.pods)
    stuck = [pod.fault.reason for pod in observed.pods if pod.fault and pod.cannot_start and not pod.lacks_room]
    is_down = len(stuck) == len(observed.pods) == len(observed.pods_in(PodState.PENDING))
    return min(stuck) if has_running and is_down and not set(stuck) & {"ClaimUnbound", "MountFailed"} else ""
