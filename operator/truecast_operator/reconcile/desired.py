"""Decides which children a model should have, and what blocks them. It does no I/O."""

from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from truecast.spec.resource import ModelSpec, RolloutStrategy
from truecast.spec.status import RevisionOutcome
from truecast_operator.children import keys
from truecast_operator.children.exposure import Exposure
from truecast_operator.children.keys import (
    CHILDREN,
    CONFIG_MAP,
    HISTORY,
    NEEDED_BY_PODS,
    SECRET,
    WORKLOADS,
    ChildKey,
    Children,
)
from truecast_operator.children.labels import QUEUE_LABEL, kept_queue_labels
from truecast_operator.children.model import Model
from truecast_operator.children.monitoring import pod_monitor, prometheus_rule
from truecast_operator.children.secret import is_tenant_secret, tenant_secret
from truecast_operator.children.volumes import config_map, waits_for_release
from truecast_operator.children.workload import available_replicas, disruption_budget, workload, workload_for
from truecast_operator.kube.kinds import Object
from truecast_operator.reconcile.policy import forbidden_pod, permitted_exposure
from truecast_operator.reconcile.routes import route_children
from truecast_operator.reconcile.traffic import traffic_children
from truecast_operator.rollout.chat_template import unusable_chat_template
from truecast_operator.rollout.criteria import Criteria, release_config
from truecast_operator.rollout.files import adapter_lists, key_limits_file, revision_files
from truecast_operator.rollout.history import History, history_config
from truecast_operator.rollout.pace import pace
from truecast_operator.rollout.protection import allowed_exposure
from truecast_operator.rollout.revisions import as_served, find_revision, pin_adapters
from truecast_operator.rollout.state import Rollout, blocked
from truecast_operator.rollout.upgrade import Upgrade
from truecast_operator.scaling.plan import scaling_blocker, scaling_children
from truecast_operator.schemas.selection import Selection
from truecast_operator.settings import Settings
from truecast_operator.status.facts import UP_TO_DATE, Observed
from truecast_operator.status.findings import Finding, info

# The fields that are needed to scale, suspend and secure the pods of a template that is already applied.
_OPERATING_FIELDS = (
    *("replicas", "autoscaling", "suspend", "paused", "rolloutStrategy", "canary", "engine", "nodes"),
    *("access", "service", "route", "router", "sharedEndpoint"),
)
# These children are built from the settings of the pods too, so they are left unchanged while those are refused.
_PROXIES = {keys.ACTIVATOR, keys.POD_SERVICE, keys.ROUTER}

_PAUSED = info("Paused", "The operator changes nothing until spec.paused is false.")


@dataclass(frozen=True, slots=True)
class Desired:
    children: Children = field(default_factory=dict)
    """The children in the order in which they are applied. Empty if nothing may be written."""

    pod_blocker: Finding | None = None
    other_blocker: Finding | None = None
    upgrade: Finding = UP_TO_DATE
    rollout: Rollout | None = None

    schemas_text: str | None = None
    """The schemas file that the pods are given."""


def operating_spec(spec: Object) -> ModelSpec | None:
    """Returns only the operating fields of a spec that the API server accepted but ModelSpec rejects.

    Every other field has its default, so no pod may be built from the result. Returns None if the operating fields are
    invalid too.
    """
    try:
        return ModelSpec.model_validate(
            {"model": "unknown"} | {name: spec[name] for name in _OPERATING_FIELDS if name in spec}
        )
    except ValidationError:
        return None


def desired_state(
    model: Model,
    observed: Observed,
    history: History,
    secret: Object | None,
    schemas: Selection,
    settings: Settings,
    criteria: Criteria,
    now: str,
    invalid: Finding | None = None,
    *,
    has_turn: bool = False,
) -> Desired:
    """If the spec was rejected, `invalid` gives the reason and `model.spec` is only the `operating_spec`.

    `has_turn` says whether the fleet's upgrade may start on this model now.
    """
    found = find_revision(model, history, observed, tests_an_edit=criteria.has_edit)
    upgrade = Upgrade(model, observed, history, found, criteria, settings, now)
    if model.spec.paused:
        return Desired(pod_blocker=_PAUSED, upgrade=upgrade.at_rest(), schemas_text=schemas.text)
    if invalid and not (history.released or observed.workload):
        return Desired(pod_blocker=invalid)

    refusal = invalid or forbidden_pod(model, settings) or unusable_chat_template(model)
    rollout, standing = (
        (blocked(history, observed, now), upgrade.at_rest()) if refusal else upgrade.decide(has_turn=has_turn)
    )
    permitted, forbidden = permitted_exposure(Exposure.of(model), settings)
    exposure, unprotected = allowed_exposure(model, permitted, observed, rollout)
    adapters = adapter_lists(model, observed, rollout, follows_the_spec=not refusal)
    allows_edit = rollout.allows_edit(criteria)
    tested_schema = criteria.schema_digest if allows_edit and not invalid else history.tested_schema
    history = pin_adapters(rollout.history, observed.pods, adapters)
    history = history.model_copy(update={"exposure": exposure, "tested_schema": tested_schema})
    rollout = replace(rollout, history=history)

    served = as_served(exposure.applied_to(model), history.released or rollout.running)
    routes, route_blocker = route_children(served, observed, rollout.template, wanted=model)
    # The user did not ask for a PodMonitor, so it is not an error if the cluster lacks Prometheus Operator.
    monitor = None if keys.POD_MONITOR in observed.missing_crds else pod_monitor(model, settings.monitoring)
    wanted: Children = {
        SECRET: tenant_secret(model, settings, secret),
        HISTORY: history_config(model, history),
        **_pod_children(model, observed, rollout, criteria),
        **traffic_children(served, observed, rollout, settings),
        **routes,
        **scaling_children(served, observed, settings, needs_a_pod=rollout.needs_a_pod),
        keys.POD_MONITOR: monitor,
        **({} if invalid else {keys.PROMETHEUS_RULE: prometheus_rule(model, settings.monitoring)}),
    }
    if (text := schemas.text if allows_edit else criteria.schemas_without_edit) is not None:
        private_metrics = exposure.is_external or permitted.is_external
        files = revision_files(observed, rollout, adapters, private_metrics)
        files |= key_limits_file(model, observed, rollout, follows_the_spec=not invalid)
        wanted[CONFIG_MAP] = config_map(model, text, files)
    if refusal:
        wanted = {
            key: item for key, item in wanted.items() if not (item and key in _PROXIES & observed.children.keys())
        }

    foreign = observed.foreign | ({SECRET} if secret and not is_tenant_secret(secret) else set())
    conflicts = [key for key in (SECRET, *CHILDREN) if key in foreign and wanted.get(key)]
    conflict = _conflict(model, conflicts) if conflicts else None
    own = workload_for(rollout.template) if rollout.template else None
    held_up = None
    if HISTORY in conflicts or (own not in observed.children and any(key in NEEDED_BY_PODS for key in conflicts)):
        held_up = conflict
    elif observed.workload is None and text is None:
        held_up = schemas.problem
    if held_up and own:
        del wanted[own]

    writable = wanted.keys() - foreign - observed.unreadable
    missing_cases = criteria.problem if criteria.problem and criteria.problem.warning else None
    others = (
        *(conflict, forbidden, route_blocker, scaling_blocker(model, settings), _unreadable(observed, wanted)),
        *(missing_cases, unprotected, _other_queue(model, wanted.get(own) if own else None)),
    )
    return Desired(
        children={key: wanted[key] for key in (SECRET, *CHILDREN) if key in writable},
        pod_blocker=refusal or held_up or (None if own else rollout.finding),
        other_blocker=next(filter(None, others), None),
        upgrade=standing,
        rollout=rollout,
        schemas_text=text,
    )


def _pod_children(model: Model, observed: Observed, rollout: Rollout, criteria: Criteria) -> Children:
    template = rollout.template
    has_gate = any(map(waits_for_release, filter(None, (template, *(pod.item for pod in observed.pods)))))
    children: Children = {
        keys.RELEASE_CONFIG: release_config(model, rollout.file, criteria) if has_gate else None,
        keys.DISRUPTION_BUDGET: disruption_budget(model),
    }
    if template is None:  # if a revision was released all the same, its template is lost and its pods must stay
        has_served = any(each.outcome is RevisionOutcome.RELEASED for each in rollout.history.revisions)
        return children if has_served else children | dict.fromkeys(WORKLOADS)
    own = workload_for(template)
    others = dict.fromkeys(WORKLOADS if _other_workload_may_go(model, observed, own) else ())
    return children | others | {own: _workload(model, observed, template, rollout)}


def _other_workload_may_go(model: Model, observed: Observed, own: ChildKey) -> bool:
    """When `nodes` changes from 1 or to 1, the old replicas serve until the new ones can."""
    workloads = observed.workloads
    if not model.wanted_replicas or (new := workloads.pop(own, None)) is None:
        return not model.wanted_replicas
    # Old replicas that are down for a moment may come back, so they go only if the new ones need their room.
    lacks_room = any(pod.lacks_room for pod in (*observed.pods, *observed.workers))
    may_serve = any(map(available_replicas, workloads.values())) or not lacks_room
    is_needed = may_serve and available_replicas(new) < new["spec"]["replicas"]
    return not is_needed or model.spec.rollout_strategy is RolloutStrategy.REPLACE_FIRST


def _workload(model: Model, observed: Observed, template: Object, rollout: Rollout) -> Object:
    wanted = workload(model, template, pace(model, observed, rollout))
    if live := observed.children.get(workload_for(template)):
        wanted["metadata"]["labels"] = kept_queue_labels(wanted["metadata"]["labels"], live)
    if model.autoscaling and live:
        del wanted["spec"]["replicas"]  # the scaler owns this field
    elif model.autoscaling and observed.workload:  # it takes over the other kind's load
        wanted["spec"]["replicas"] = model.autoscaling.clamp(max(observed.workload["spec"]["replicas"], 1))
    return wanted


def _other_queue(model: Model, wanted: Object | None) -> Finding | None:
    """A workload with no label of the user's may have Kueue's default queue."""
    asked, given = model.labels.get(QUEUE_LABEL), wanted and wanted["metadata"]["labels"].get(QUEUE_LABEL)
    if wanted is None or given == asked or (given, asked) == ("default", None):
        return None
    remedy = "Suspend the model for a moment" if asked else f"Delete the {wanted['kind']}, which is then created again"
    return Finding("QueueUnchanged", f"Kueue does not allow this change of {QUEUE_LABEL} now. {remedy}.")


def _unreadable(observed: Observed, wanted: Children) -> Finding | None:
    names = ", ".join(sorted(key.kind.name for key in observed.unreadable if wanted.get(key)))
    message = f"The API server fails to list {names}. See the operator's log."
    return Finding("ChildUnreadable", message) if names else None


def _conflict(model: Model, conflicts: list[ChildKey]) -> Finding:
    names = ", ".join(f"{key.kind.name} {key.of(model.key).name}" for key in conflicts)
    message = f"Another object already has a child's name: {names}. Delete it, or rename the resource."
    return Finding("NameConflict", message)
