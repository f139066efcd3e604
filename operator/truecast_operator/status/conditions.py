"""One function for each condition type. Its docstring is the question that the condition answers."""

from dataclasses import replace
from typing import Literal, NamedTuple

from truecast.protocol.report import Phase
from truecast.spec.status import RolloutState, SchemaState
from truecast_operator.children.keys import ACTIVATOR, ROUTER, SERVICE
from truecast_operator.children.pod import nodes_of
from truecast_operator.children.workload import available_replicas
from truecast_operator.kube.kinds import Object, condition_of
from truecast_operator.status.facts import UP_TO_DATE, Observed, Outcome
from truecast_operator.status.faults import creation_fault, eviction_fault, group_fault, is_queued
from truecast_operator.status.findings import Finding, info, sentences, shortened
from truecast_operator.status.pods import PodState


class ConditionResult(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    finding: Finding


def conditions(observed: Observed, outcome: Outcome) -> dict[str, ConditionResult]:
    return {
        "Ready": ready(observed, outcome),
        "Reconciled": reconciled(observed, outcome),
        "SchemasValid": schemas_valid(outcome),
        "RolledOut": rolled_out(observed, outcome),
        "Degraded": degraded(observed),
        "UpToDate": up_to_date(outcome),
    }


def ready(observed: Observed, outcome: Outcome) -> ConditionResult:
    """Would a request to the Service be answered?"""
    deployment = observed.workload
    if deployment is None or SERVICE not in observed.children:
        return ConditionResult("False", outcome.pod_blocker or outcome.other_blocker or _STARTING)
    if deployment["spec"]["replicas"] == 0:
        if observed.resource["spec"].get("suspend"):
            return ConditionResult("False", info("Suspended", "Set spec.suspend to false to start the model."))
        if ACTIVATOR in observed.children:
            return _idle(observed, outcome)
        return ConditionResult("False", info("ScaledToZero", "Raise spec.replicas to start the model."))
    if observed.ready_pods and any(map(available_replicas, observed.workloads.values())):
        return ConditionResult("True", info("Serving", "The model answers requests."))
    fault, previous_reason = _fault(observed, deployment), condition_of(observed.resource, "Ready").get("reason")
    if not fault and previous_reason in ("Idle", "Waking") and observed.activator_is_ready:
        return ConditionResult("True", info("Waking", "Requests are held while a pod starts."))
    return ConditionResult("False", fault or _with_phase(_STARTING, observed))


def starting_phase(observed: Observed) -> Phase | None:
    """A pod that is too busy to answer is taken to be where it was."""
    before = observed.status.starting_phase
    phases = {pod.report.phase if pod.report else before for pod in observed.pods_in(PodState.LOADING)}
    return next((phase for phase in Phase if phase in phases), None)


def _with_phase(finding: Finding, observed: Observed) -> Finding:
    phase = starting_phase(observed)
    return replace(finding, message=f"{finding.message} A pod is {_ACTIVITIES[phase]}.") if phase else finding


def _idle(observed: Observed, outcome: Outcome) -> ConditionResult:
    if observed.resource["spec"].get("paused"):
        return ConditionResult("False", info("ScaledToZero", "No request wakes the model until spec.paused is false."))
    if outcome.pod_blocker and outcome.scaling_stopped:
        return ConditionResult("False", outcome.pod_blocker)
    if missing := _missing_secrets(observed, "No request can wake the model"):
        return ConditionResult("False", missing)
    if not observed.activator_is_ready:
        message = "No request can wake the model. See why its activator's pod is not ready with `kubectl describe pod`."
        return ConditionResult("False", Finding("ActivatorUnavailable", message))
    return ConditionResult("True", info("Idle", "The model has no pods. The next request is held while one starts."))


def _missing_secrets(observed: Observed, effect: str) -> Finding | None:
    if not (names := " and ".join(observed.missing_secrets)):
        return None
    return Finding("SecretMissing", sentences(f"{effect}, because the Secret {names} is gone", "Create it again"))


def _missing_secrets_of_pods(observed: Observed) -> Finding | None:
    return _missing_secrets(observed, "Running pods keep the keys and files that they have, and no new pod can start")


def reconciled(observed: Observed, outcome: Outcome) -> ConditionResult:
    """Do the children match the spec?"""
    if blocker := outcome.pod_blocker or _missing_secrets_of_pods(observed) or outcome.other_blocker:
        return ConditionResult("False", blocker)
    return ConditionResult("True", outcome.notice or info("Reconciled", "Every child matches the spec."))


def schemas_valid(outcome: Outcome) -> ConditionResult:
    """Can every declared schema be enforced?"""
    if problem := outcome.schema_problem:
        return ConditionResult("False" if problem.reason == "SchemaInvalid" else "Unknown", problem)
    if refused := _refusals(outcome):
        return ConditionResult("False", refused)
    checked = [schema.name for schema in outcome.schemas if schema.state is SchemaState.CHECKED]
    if checked:
        message = f"Some keywords of {', '.join(checked)} are left to the validator; status.schemas lists them."
        return ConditionResult("True", info("Checked", message))
    return ConditionResult("True", info("Exact", "The grammar enforces every keyword of every declared schema."))


def rolled_out(observed: Observed, outcome: Outcome) -> ConditionResult:
    """Are the wanted pods available, on the current spec and with its schemas? An autoscaler's may still start."""
    deployment = observed.workload
    if outcome.pod_blocker or deployment is None:
        return ConditionResult("False", outcome.pod_blocker or _STARTING)
    rollout = outcome.rollout
    if rollout and rollout.finding and (rollout.finding.warning or observed.pods):
        is_tested = rollout.state in (RolloutState.ACCEPTANCE, RolloutState.CANARY, RolloutState.TESTING_SCHEMA)
        return ConditionResult("False", (is_tested and _rollout_fault(observed, deployment)) or rollout.finding)
    wanted, status = deployment["spec"]["replicas"], deployment.get("status", {})
    existing, updated, available = (
        status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")
    )
    seen = status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    if not wanted and rollout and rollout.needs_a_pod and _can_wake(observed):
        proving = info("RollingOut", "One pod is starting, to show that the new spec works.")
        return ConditionResult("False", outcome.other_blocker or proving)
    asked_for = rollout.revisions[0].name if rollout and rollout.revisions else observed.applied_revision
    is_current = {observed.applied_revision, *(pod.revision for pod in observed.ready_pods)} == {asked_for}
    if seen and is_current and existing == updated == available == len(observed.ready_pods) == wanted:
        return _with_live_files(observed, outcome)
    if fault := _rollout_fault(observed, deployment):
        return ConditionResult("False", fault)
    if seen and condition_of(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        return ConditionResult(
            "False", Finding("Stalled", "New pods are not becoming ready. Read their logs and events.")
        )
    if is_current and existing == updated and _only_scales(observed, outcome):
        return _with_live_files(observed, outcome)
    return ConditionResult("False", _with_phase(info("RollingOut", "Pods are starting or stopping."), observed))


def _with_live_files(observed: Observed, outcome: Outcome) -> ConditionResult:
    if missing := _missing_schemas(observed, outcome) or _missing_adapters(outcome):
        return ConditionResult("False", missing)
    if observed.awaits_key_limits:
        return ConditionResult("False", info("RollingOut", "The pods have not read the current key limits yet."))
    return ConditionResult("True", info("RolledOut", "Every pod runs the current spec."))


def _only_scales(observed: Observed, outcome: Outcome) -> bool:
    """Whether this spec was rolled out, and its autoscaler has since woken the model or changed its size."""
    resource, autoscaling = observed.resource, observed.resource["spec"].get("autoscaling")
    before = condition_of(resource, "RolledOut")
    was_rolled_out = (before.get("status"), before.get("observedGeneration")) == (
        "True",
        resource["metadata"]["generation"],
    )
    is_complete = outcome.rollout and outcome.rollout.state == RolloutState.COMPLETE
    return bool(
        autoscaling and was_rolled_out and is_complete and len(observed.ready_pods) >= autoscaling["minReplicas"]
    )


def _rollout_fault(observed: Observed, deployment: Object) -> Finding | None:
    fault, status = _fault(observed, deployment), deployment.get("status", {})
    needed = max(deployment["spec"]["replicas"], status.get("updatedReplicas", 0))
    surging = status.get("replicas", 0) > needed and observed.ready_pods
    return _NO_SPARE_GPU if surging and fault and fault.reason == "GpuUnavailable" else fault


def _can_wake(observed: Observed) -> bool:
    spec = observed.resource["spec"]
    return bool(spec.get("autoscaling")) and not spec.get("suspend")


def awaits_schemas(observed: Observed, outcome: Outcome) -> bool:
    """Whether the schemas have changed, and some ready pod has not confirmed that it has them."""
    is_checked = outcome.schema_problem and not outcome.schema_problem.warning
    return bool(is_checked or outcome.schemas_loading or (observed.status.schemas_loading and None in observed.reports))


def _missing_schemas(observed: Observed, outcome: Outcome) -> Finding | None:
    if outcome.schema_problem and outcome.schema_problem.warning:
        return outcome.schema_problem
    if outcome.schema_problem or outcome.schemas_loading:
        return _LOADING_SCHEMAS
    if awaits_schemas(observed, outcome):
        return _UNCONFIRMED_SCHEMAS
    return _refusals(outcome)


def _missing_adapters(outcome: Outcome) -> Finding | None:
    if failed := [f"Adapter {each.name}: {each.message}" for each in outcome.adapters if each.message]:
        return Finding("AdapterFailed", sentences("Pods cannot load some adapters, and serve the others", *failed))
    return info("RollingOut", "The pods are loading adapters.") if outcome.adapters_loading else None


def _refusals(outcome: Outcome) -> Finding | None:
    refusals = [f"Schema {schema.name}: {schema.refusal}" for schema in outcome.schemas if schema.refusal]
    effect = "Pods refuse some schemas for this model, and serve the others. Make these smaller, or loosen them"
    return Finding("SchemaRefused", sentences(effect, *refusals)) if refusals else None


def degraded(observed: Observed) -> ConditionResult:
    """Does the model answer, but with a part missing or slower than it should?

    It has one reason, so those that an alert reads come first, and then the one that changes answers.
    """
    if missing := _missing_secrets_of_pods(observed):
        return ConditionResult("True", missing)
    if any(map(is_queued, (*observed.routers, *observed.activators))):
        return ConditionResult("True", _QUEUED_PROXY)
    if ROUTER in observed.children and observed.ready_pods and not observed.ready_routers:
        return ConditionResult("True", _NO_ROUTER)
    if causes := [report.masks_problem for report in observed.reports if report and report.masks_problem]:
        effect = "Answers are valid, but most values that the constraint bends are neither marked nor repaired"
        return ConditionResult("True", Finding("MaskReportsOff", sentences(shortened(min(causes)), effect)))
    if causes := [report.degraded for report in observed.reports if report and report.degraded]:
        effect = "Answers are correct, but new grammars stall the batch. Run `truecast doctor` in the pod"
        return ConditionResult("True", Finding("HookDegraded", sentences(shortened(min(causes)), effect)))
    if causes := [report.drafts_problem for report in observed.reports if report and report.drafts_problem]:
        effect = "Answers are correct, but slower, since the pod serves without drafts"
        return ConditionResult("True", Finding("DraftsOff", sentences(shortened(min(causes)), effect)))
    if None in observed.reports:
        before = condition_of(observed.resource, "Degraded")
        if before.get("reason") in ("HookDegraded", "DraftsOff", "MaskReportsOff"):
            return ConditionResult("True", Finding(before["reason"], before["message"]))
        return ConditionResult("Unknown", info("PodUnreachable", "The operator cannot reach a pod's admin port."))
    return ConditionResult("False", info("NotDegraded", "No pod reports a degradation."))


def up_to_date(outcome: Outcome) -> ConditionResult:
    """Would the pods be the same if the model were created now?"""
    return ConditionResult("True" if outcome.upgrade == UP_TO_DATE else "False", outcome.upgrade)


def _fault(observed: Observed, deployment: Object) -> Finding | None:
    """Returns the first fault of the current template's pods. Pods that are being replaced are ignored."""
    applied = observed.applied_revision
    if fault := next(
        (pod.fault for pod in (*observed.pods, *observed.workers) if pod.revision == applied and pod.fault), None
    ):
        return fault
    ended = [pod.item for pod in observed.ended_pods if pod.revision == applied]
    earlier = group_fault(observed.resource) if nodes_of(deployment["spec"]["template"]) > 1 else None
    return creation_fault(deployment) or eviction_fault(ended, [pod.item for pod in observed.pods]) or earlier


_ACTIVITIES = {
    Phase.DOWNLOADING: "downloading the weights",
    Phase.LOADING: "loading the weights",
    Phase.COMPILING: "compiling the schemas",
}
_STARTING = info("Starting", "No pod is ready yet. A large model takes minutes to pull, download and load.")
_LOADING_SCHEMAS = info("RollingOut", "The pods have not loaded the current schemas yet.")
_UNCONFIRMED_SCHEMAS = Finding(
    "PodUnreachable",
    "The operator cannot ask a pod whether it has the current schemas. Let the operator reach port 9090 of the pods.",
)
_NO_ROUTER = info(
    "RouterUnavailable",
    "No pod of the router is ready, so requests go straight to the model's pods. If this lasts, see why with "
    "`kubectl describe pods --selector app.kubernetes.io/component=router`.",
)
_QUEUED_PROXY = Finding(
    "ProxyQueued",
    "A scheduling gate holds a pod of the router or the activator. Kueue does that if the namespace has a LocalQueue "
    "named default. Give that queue CPU and memory for them, or rename it.",
)
_NO_SPARE_GPU = Finding(
    "NoSpareGpu",
    "The new pod waits for a GPU while the old ones keep serving. Add GPUs, or set spec.rolloutStrategy to "
    "ReplaceFirst to stop an old pod first.",
)
