"""Builds the status to write, and the Events for what changed in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from truecast.spec.status import (
    CanaryStatus,
    Condition,
    ModelStatus,
    RevisionOutcome,
    RevisionStatus,
    SchemaState,
    SchemaStatus,
)
from truecast_operator.children.keys import SERVICE
from truecast_operator.children.model import pod_selector_text
from truecast_operator.kube.kinds import EVENT, STRUCTURED_MODEL, Object, condition_of, key_of
from truecast_operator.status.conditions import ConditionResult, awaits_schemas, conditions, starting_phase
from truecast_operator.status.facts import Observed, Outcome, RolloutReport
from truecast_operator.status.findings import Finding, info, sentences
from truecast_operator.status.gpus import held_gpus
from truecast_operator.status.starts import last_start

MAX_MESSAGE_LENGTH = 2000
_BREAKING = "BreakingSchemaChange"


@dataclass(frozen=True, slots=True)
class Report:
    status: Object
    events: tuple[Object, ...]


def report(observed: Observed, outcome: Outcome, now: str) -> Report:
    resource, current = observed.resource, conditions(observed, outcome)
    deployment = observed.workload
    recorded = observed.status
    rollout = outcome.rollout or RolloutReport(
        recorded.rollout, recorded.revisions or (), recorded.canary, released=recorded.released_revision
    )
    status = ModelStatus(
        observedGeneration=resource["metadata"]["generation"],
        conditions=tuple(
            _condition(resource, condition_type, result, now) for condition_type, result in current.items()
        ),
        endpoint=_endpoint(observed),
        sharedEndpoint=outcome.shared_endpoint,
        rollout=rollout.state,
        releasedRevision=rollout.released,
        revisions=rollout.revisions or None,
        canary=rollout.canary,
        replicas=len(observed.pods),
        readyReplicas=len(observed.ready_pods),
        desiredReplicas=deployment["spec"]["replicas"] if deployment else 0,
        gpus=held_gpus(observed),
        startingPhase=starting_phase(observed),
        lastStart=last_start(observed),
        adapters=outcome.adapters or None,
        selector=pod_selector_text(key_of(resource).name),
        image=deployment["spec"]["template"]["spec"]["containers"][0]["image"] if deployment else None,
        contextLength=observed.context_length,
        toolSyntax=_tool_syntax(observed),
        overrideDetection=_override_detection(observed),
        schemas=tuple(_schema_status(schema, outcome) for schema in outcome.schemas) or None,
        servedSchemas=outcome.served_schemas or None,
        schemasLoading=awaits_schemas(observed, outcome) or None,
        observedConfigMaps=dict(outcome.config_map_versions) or None,
    )
    findings = [
        *_new_findings(resource, current),
        *_breaking_edits(resource, status.schemas or ()),
        *_removals(resource, outcome),
        *_promotions(recorded.revisions or (), rollout.revisions),
        *_canary_steps(recorded.canary, rollout),
        *(outcome.spec_warnings if recorded.observed_generation != status.observed_generation else ()),
    ]
    events = tuple(_event(resource, finding, now) for finding in findings)
    return Report(status.model_dump(mode="json", by_alias=True, exclude_none=True), events)


def _schema_status(status: SchemaStatus, outcome: Outcome) -> SchemaStatus:
    """A valid schema is shown as enforced only once the pods are given it."""
    if status.name not in outcome.held_back or status.state in (SchemaState.INVALID, SchemaState.PENDING):
        return status
    effect = "get its previous version" if status.name in outcome.served_schemas else "get a 404"
    is_tested = outcome.rollout and outcome.rollout.finding and not outcome.pod_blocker
    condition = "SchemasValid" if outcome.schema_problem else "RolledOut" if is_tested else "Reconciled"
    message = f"valid, but held back, so requests for it {effect}; the condition {condition} says why"
    return SchemaStatus(name=status.name, state=SchemaState.PENDING, message=message)


def _condition(resource: Object, condition_type: str, result: ConditionResult, now: str) -> Condition:
    before = condition_of(resource, condition_type)
    return Condition(
        type=condition_type,
        status=result.status,
        reason=result.finding.reason,
        message=result.finding.message[:MAX_MESSAGE_LENGTH],
        observedGeneration=resource["metadata"]["generation"],
        lastTransitionTime=before["lastTransitionTime"] if before.get("status") == result.status else now,
    )


def _override_detection(observed: Observed) -> str | None:
    """That of the weakest pod. It is kept while no pod reports."""
    if reported := [each.reports_masks for each in observed.reports if each and each.reports_masks is not None]:
        return "Full" if all(reported) else "Limited"
    kept: str | None = observed.resource.get("status", {}).get("overrideDetection")
    return kept


def _tool_syntax(observed: Observed) -> str | None:
    """It is kept while the model has no ready pod."""
    reported = sorted(each.tool_syntax for each in observed.reports if each and each.tool_syntax)
    kept: str | None = None if any(observed.reports) else observed.resource.get("status", {}).get("toolSyntax")
    return reported[0] if reported else kept


def _endpoint(observed: Observed) -> str | None:
    if SERVICE not in observed.children or (workload := observed.workload) is None:
        return None
    namespace, name = key_of(observed.resource)
    scheme = observed.answering_scheme(workload["spec"]["template"])
    return f"{scheme.name}://{name}.{namespace}.svc/v1"


def _new_findings(resource: Object, current: dict[str, ConditionResult]) -> list[Finding]:
    """Returns the findings that need an Event: each new warning, and each new reason for Ready=True."""
    reported = {(before["reason"], before["message"]) for before in resource.get("status", {}).get("conditions", ())}
    findings = [
        result.finding
        for condition_type, result in current.items()
        if result.finding.warning or (condition_type, result.status) == ("Ready", "True")
    ]
    return [new for new in dict.fromkeys(findings) if (new.reason, new.message[:MAX_MESSAGE_LENGTH]) not in reported]


def _breaking_edits(resource: Object, schemas: tuple[SchemaStatus, ...]) -> list[Finding]:
    reported = {before.get("digest") for before in resource.get("status", {}).get("schemas", ())}
    return [
        Finding(
            _BREAKING,
            f"Readers of the previous version of schema {each.name} may reject its answers. "
            + "; ".join(each.breaking_changes),
        )
        for each in schemas
        if each.breaking_changes and each.digest not in reported
    ]


def _removals(resource: Object, outcome: Outcome) -> list[Finding]:
    kept = {*outcome.served_schemas, *(each.get("name") for each in resource["spec"].get("schemas", ()))}
    removed = [name for name in resource.get("status", {}).get("servedSchemas", ()) if name not in kept]
    return [Finding(_BREAKING, f"Schema {name} is removed, so requests for it get a 404") for name in removed]


def _promotions(before: Sequence[RevisionStatus], now: Sequence[RevisionStatus]) -> list[Finding]:
    tested = [each.name for each in before if each.outcome is RevisionOutcome.TESTING]
    return [
        info("Released", sentences(f"Revision {each.name} is released", *filter(None, [each.message])))
        for each in now[:1]
        if each.name in tested and each.outcome is RevisionOutcome.RELEASED
    ]


def _canary_steps(before: CanaryStatus | None, rollout: RolloutReport) -> list[Finding]:
    """A step begins when its pods are there, and can begin again if one of them is replaced."""
    now = rollout.canary
    if now is None or now.step_started_at in (None, before and before.step_started_at):
        return []
    share = f"Revision {rollout.revisions[0].name} begins step {now.step} of its canary, with {now.percent}%"
    counts = f"So far it has had {now.new_requests}, and the old one {now.old_requests}"
    return [info("CanaryStep", sentences(f"{share} of the requests", counts))]


def _event(resource: Object, finding: Finding, now: str) -> Object:
    namespace, name = key_of(resource)
    kind = STRUCTURED_MODEL
    subject = {"namespace": namespace, "name": name, "uid": resource["metadata"]["uid"]}
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.name,
        "metadata": {"namespace": namespace, "generateName": f"{name}-"},
        "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, **subject},
        "type": "Warning" if finding.warning else "Normal",
        "reason": finding.reason,
        "message": finding.message[:MAX_MESSAGE_LENGTH],
        "source": {"component": "truecast-operator"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
