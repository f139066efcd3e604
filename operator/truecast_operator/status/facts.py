"""What a reconcile observed, and its outcome. The status is computed from these."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from truecast.protocol.report import PodReport
from truecast.spec.serving import KEY_LIMITS_FILE
from truecast.spec.status import AdapterStatus, CanaryStatus, ModelStatus, RevisionStatus, SchemaStatus
from truecast_operator.children.keys import CONFIG_MAP, WORKLOADS, ChildKey, workload_key
from truecast_operator.children.networking import Scheme, scheme_of
from truecast_operator.children.pod import revision_of
from truecast_operator.children.volumes import Protection
from truecast_operator.children.workload import as_deployment
from truecast_operator.kube.kinds import Object, is_ready
from truecast_operator.status.findings import Finding, info
from truecast_operator.status.pods import Pod, PodState

UP_TO_DATE = info("UpToDate", "New pods get the chart's current runtime.")


@dataclass(frozen=True, slots=True)
class Observed:
    resource: Object
    children: Mapping[ChildKey, Object] = field(default_factory=dict)
    """The children that exist and are owned by the resource."""

    foreign: frozenset[ChildKey] = frozenset()
    """The children whose name is taken by an object that the resource does not own."""

    pods: Sequence[Pod] = ()
    """One pod for each replica, without those that are stopping or have ended."""

    stopping_pods: Sequence[Pod] = ()

    ended_pods: Sequence[Pod] = ()
    """For example by eviction. They stay listed long after they were replaced."""

    workers: Sequence[Pod] = ()
    """The further pods of replicas that span several nodes."""

    activators: Sequence[Object] = ()
    """The activator's pods. Terminating ones are included, because they may still hold requests."""

    routers: Sequence[Object] = ()
    """The router's pods, also with the terminating ones."""

    missing_crds: frozenset[ChildKey] = frozenset()

    unreadable: frozenset[ChildKey] = frozenset()
    """The children of an add-on's kind that the API server failed to list."""

    serving_templates: Sequence[Object] = ()
    """Those of the ReplicaSets that have ready pods. They are read only for a model that has no history."""

    other_routes: Sequence[Object] = ()
    """The HTTPRoutes of all other models. They are read only for a model that has a route."""

    other_policies: Sequence[Object] = ()
    """The namespace's other NetworkPolicies. They are read only for replicas on several nodes."""

    secret_versions: Mapping[str, str | None] = field(default_factory=dict)
    """The resourceVersion of each Secret that the released revision needs, or None for one that does not exist."""

    @property
    def status(self) -> ModelStatus:
        """The status that the previous reconcile wrote."""
        return ModelStatus.model_validate(self.resource.get("status", {}))

    @property
    def workloads(self) -> dict[ChildKey, Object]:
        """Each in the form of a Deployment. There are two while the kind changes, and the spec's comes first."""
        asked_for = workload_key(self.resource.get("spec", {}).get("nodes", 1))
        return {key: as_deployment(self.children[key]) for key in (asked_for, *WORKLOADS) if key in self.children}

    @property
    def workload(self) -> Object | None:
        """The first of them. It has the applied template, and it is the one that is scaled."""
        return next(iter(self.workloads.values()), None)

    @property
    def workload_key(self) -> ChildKey:
        return next(iter(self.workloads))

    @property
    def ready_routers(self) -> list[Object]:
        return list(filter(_takes_requests, self.routers))

    @property
    def ready_pods(self) -> list[Pod]:
        return self.pods_in(PodState.READY)

    def pods_in(self, state: PodState) -> list[Pod]:
        return [pod for pod in self.pods if pod.state is state]

    @property
    def context_length(self) -> int | None:
        """The shortest of the pods'. It is kept while none reports."""
        reported = (each.context_length for each in self.reports if each and each.context_length)
        return min(reported, default=self.status.context_length)

    @property
    def reports(self) -> list[PodReport | None]:
        """One for each ready pod."""
        return [pod.report for pod in self.ready_pods]

    @property
    def awaits_key_limits(self) -> bool:
        """Whether a ready pod that follows the file of key limits has yet to read its current version."""
        text = self.children.get(CONFIG_MAP, {}).get("data", {}).get(KEY_LIMITS_FILE)
        read = {
            pod.report.key_limits_digest for pod in self.ready_pods if pod.report and Protection.of_pod(pod.item).keys
        }
        return bool(text and read - {None, hashlib.sha256(text.encode()).hexdigest()})

    @property
    def applied_revision(self) -> str | None:
        return revision_of(self.workload["spec"]["template"]) if self.workload else None

    @property
    def missing_secrets(self) -> list[str]:
        return sorted(name for name, version in self.secret_versions.items() if version is None)

    @property
    def ready_activators(self) -> list[Object]:
        return list(filter(_takes_requests, self.activators))

    @property
    def activator_is_ready(self) -> bool:
        return bool(self.ready_activators)

    def answering_scheme(self, template: Object) -> Scheme:
        """Returns the scheme of whatever the model's Service selects."""
        schemes = set(map(scheme_of, self.ready_routers))
        return schemes.pop() if len(schemes) == 1 else self.direct_scheme(template)

    def direct_scheme(self, template: Object) -> Scheme:
        """Returns the template's scheme, unless the only ready pods are from before TLS was turned on or off."""
        schemes = set(map(scheme_of, [pod.item for pod in self.ready_pods] or filter(is_ready, self.activators)))
        return schemes.pop() if len(schemes) == 1 else scheme_of(template)


@dataclass(frozen=True, slots=True)
class RolloutReport:
    """What the status says of a rollout."""

    state: str | None
    revisions: tuple[RevisionStatus, ...]
    canary: CanaryStatus | None = None
    finding: Finding | None = None
    """Why the spec's revision, or its edited schema, does not get the requests."""

    needs_a_pod: bool = False
    released: str | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    schemas: tuple[SchemaStatus, ...] = ()
    schema_problem: Finding | None = None
    """Why the pods do not get the declared schemas."""

    served_schemas: tuple[str, ...] = ()
    """The names in the set of schemas that the pods are given."""

    held_back: frozenset[str] = frozenset()
    """The declared schemas whose current version is not in that set."""

    config_map_versions: Mapping[str, str] = field(default_factory=dict)

    schemas_loading: bool = False
    """Whether a ready pod has yet to load the schemas that it was given."""

    pod_blocker: Finding | None = None
    """Why the pods cannot be updated to match the spec."""

    other_blocker: Finding | None = None
    """Why some other child cannot be updated to match the spec."""

    notice: Finding | None = None
    """What the user should know although every child matches the spec."""

    spec_warnings: tuple[Finding, ...] = ()
    """They are posted as Events once for each generation."""

    upgrade: Finding = UP_TO_DATE
    """Whether the model has the chart's runtime, and what it waits for if not."""

    rollout: RolloutReport | None = None
    """None if no decision was made, so that the recorded state still holds."""

    shared_endpoint: str | None = None
    adapters: tuple[AdapterStatus, ...] = ()

    adapters_loading: bool = False
    """Whether a ready pod has yet to read the current list of adapters."""

    scaling_stopped: bool = False
    """Whether even the operating fields of the spec are invalid, so that the operator does not scale the model."""


def _takes_requests(pod: Object) -> bool:
    return is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
