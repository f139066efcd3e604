"""The revisions of a model. They are all that a rollout remembers, and are kept in a ConfigMap of their own."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Self

from pydantic import ValidationError

from truecast.spec.release import REVISION_LENGTH
from truecast.spec.serving import KeyLimitSet
from truecast.spec.status import RevisionOutcome, RevisionStatus, StatusPart
from truecast_operator.children.exposure import Exposure
from truecast_operator.children.keys import HISTORY
from truecast_operator.children.model import Model, child
from truecast_operator.children.pod import (
    INPUTS_ANNOTATION,
    earlier_inputs_digest,
    inputs_digest,
    revision_of,
    runtime_spec_of,
)
from truecast_operator.kube.kinds import Object, annotation_of
from truecast_operator.status.facts import Observed
from truecast_operator.status.pods import Pod, PodState

MAX_REVISIONS = 10
HISTORY_FILE = "history.json"

# Releases before 0.3.0 kept the applied template, and the one to go back to, in these annotations of the workload.
_APPLIED_ANNOTATION = "truecast.dev/pod-template"
_RELEASED_ANNOTATION = "truecast.dev/released-template"
_UNPROVEN_ANNOTATION = "truecast.dev/unproven-template"


class Fallback(StrEnum):
    """What became of starting the released revision, because no pod served while a newer one failed to start."""

    STARTING = "Starting"
    FAILED = "Failed"


class RuntimeChoice(StatusPart):
    """The parts of a resource that choose its runtime."""

    image_key: str | None = None
    """The key of the chart's runtime.images. None if spec.pod.image replaces that image."""

    upgrade_request: str | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        key = None if model.spec.pod.image else model.spec.pod_requirements.image
        return cls(imageKey=key, upgradeRequest=model.upgrade_request)


class UpgradeEffect(StrEnum):
    """What a failed upgrade has left behind."""

    WITHDRAWN = "Withdrawn"
    STUCK = "Stuck"
    CRASHED = "Crashed"


class FailedUpgrade(StatusPart):
    chart: str
    """The digest of the chart's images. With others, the upgrade is tried again."""

    revision: str
    message: str
    in_canary: bool = False
    effect: UpgradeEffect = UpgradeEffect.WITHDRAWN
    upgrade_request: str | None = None


class Revision(RevisionStatus):
    inputs: str
    """The digest of the spec's fields that it was made from."""

    template: Object | None = None
    """Pods are always made from this copy, since a newer operator would build another. None once none can be."""

    approved: bool = False
    """Whether its pods may become ready."""

    has_served: bool = False
    is_from_earlier_release: bool = False
    """Then its runtime neither reads a RevisionFile nor tests an edit."""

    runtime_choice: RuntimeChoice | None = None
    """None if the spec had changed before the revision was first recorded."""

    is_upgrade: bool = False
    """Whether the fleet's upgrade has started it, until its pods are no longer watched."""

    upgraded_at: str | None = None
    """When the upgrade had replaced all pods."""

    faults_since: dict[str, str] | None = None
    """When the upgrade first saw each fault that still lasts."""

    has_fixed_key_limits: bool = False
    """Whether its pods have shown that they take the limits of the API keys only from their template."""

    failed_edit: tuple[str, str] | None = None
    """The id and the verdict of a test in which an edited schema failed on it."""

    fallback: Fallback | None = None

    def is_made_from(self, model: Model) -> bool:
        is_earlier = self.inputs == self.name  # also true of one that only the status remembers
        return (earlier_inputs_digest if is_earlier else inputs_digest)(self.as_started(model)).startswith(self.inputs)

    def as_started(self, model: Model) -> Model:
        """Returns the model with the key limits that this revision's pods start with, if a file replaces those."""
        if self.template and not (self.is_from_earlier_release or self.has_fixed_key_limits):
            with contextlib.suppress(ValidationError):  # a newer release has made the revision
                limits = KeyLimitSet.model_validate(runtime_spec_of(self.template).get("serving", {})).key_limits
                serving = model.spec.serving.model_copy(update={"key_limits": limits})
                return replace(model, spec=model.spec.model_copy(update={"serving": serving}))
        return model

    def changed(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    @property
    def status(self) -> RevisionStatus:
        return RevisionStatus.model_validate(self.model_dump(by_alias=True, include=set(RevisionStatus.model_fields)))


class History(StatusPart):
    revisions: tuple[Revision, ...] = ()
    """The one that the spec asked for last comes first."""

    released_name: str | None = None
    exposure: Exposure | None = None
    """How widely the model has been made reachable."""

    tested_schema: str | None = None
    """The digest of the version that requests get of the schema that `acceptance` names."""

    failed_upgrade: FailedUpgrade | None = None

    @property
    def serving(self) -> Revision | None:
        """The released revision, or a model's first one from the moment when it may serve."""
        return self.released or next((each for each in self.revisions[:1] if each.approved), None)

    @property
    def released(self) -> Revision | None:
        """The revision that serves, and that a failed rollout goes back to."""
        return next((each for each in self.revisions if each.name == self.released_name), None)

    def having(self, revisions: Iterable[Revision]) -> Self:
        return self.model_copy(update={"revisions": tuple(revisions)})

    def led_by(self, first: Revision) -> Self:
        return self.having((first, *(each for each in self.revisions if each.name != first.name)))

    def in_use(self, pods: Sequence[Pod]) -> set[str]:
        """The names of the revisions that have pods, or may get some."""
        names = (self.released_name, *(each.name for each in self.revisions[:1]), *(pod.revision for pod in pods))
        return set(filter(None, names))

    def trimmed(self, pods: Sequence[Pod]) -> Self:
        """Drops the oldest revisions. One that is not in use keeps its template only if one can go back to it."""
        in_use = self.in_use(pods)
        return self.having(
            each
            if each.name in in_use
            else each.changed(approved=False, template=each.template if each.has_served else None)
            for number, each in enumerate(self.revisions)
            if number < MAX_REVISIONS or each.name in in_use
        )


def inputs_of(template: Object) -> str:
    return (annotation_of(template, INPUTS_ANNOTATION) or "")[:REVISION_LENGTH]


def new_revision(model: Model, template: Object, now: str) -> Revision:
    return Revision(
        name=revision_of(template),
        outcome=RevisionOutcome.TESTING,
        time=now,
        generation=model.generation,
        model=model.spec.model,
        modelRevision=model.spec.revision,
        servedNames=model.spec.served_names or None,
        image=template["spec"]["containers"][0]["image"],
        inputs=inputs_of(template),
        template=template,
    )


def history_config(model: Model, history: History) -> Object:
    text = json.dumps(history.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True)
    return child(HISTORY, model, data={HISTORY_FILE: text})


def read_history(model: Model, observed: Observed, now: str) -> History:
    try:
        return History.model_validate_json(observed.children.get(HISTORY, {}).get("data", {}).get(HISTORY_FILE, ""))
    except ValidationError:
        return _adopted(model, observed, now)


def _adopted(model: Model, observed: Observed, now: str) -> History:
    """Rebuilds the history from the status and the workload, after an upgrade or the deletion of its ConfigMap."""
    listed = [Revision.model_validate({"inputs": each["name"]} | each) for each in _recorded(observed)]
    history = History(revisions=tuple(each for n, each in enumerate(listed) if each.name not in _names(listed[:n])))
    if (workload := observed.workload) is None:
        return history
    applied = _stored(workload, _APPLIED_ANNOTATION) or workload["spec"]["template"]
    under_test = annotation_of(workload, _RELEASED_ANNOTATION) is not None
    released = _stored(workload, _RELEASED_ANNOTATION) if under_test else applied
    # A stuck rollout has left the template that serves only in its ReplicaSet.
    others = [
        each for each in observed.serving_templates if revision_of(each) not in map(revision_of, (released, applied))
    ]
    for template in filter(None, (*others, released, applied)):
        name = revision_of(template)
        known = next((each for each in history.revisions if each.name == name), None)
        revision = (known or new_revision(model, template, now)).changed(
            inputs=inputs_of(template), template=template, is_from_earlier_release=name == inputs_of(template)
        )
        if template in others:
            revision = revision.changed(approved=True, has_served=True, outcome=RevisionOutcome.RELEASED)
        if template is released and (known is None or known.outcome is RevisionOutcome.RELEASED):
            has_served = _may_have_served(name, workload, observed.pods)
            outcome = RevisionOutcome.RELEASED if has_served else RevisionOutcome.TESTING
            revision = revision.changed(approved=True, has_served=has_served, outcome=outcome)
            history = history.model_copy(update={"released_name": name})
        kept = (revision if each is known else each for each in history.revisions)
        history = history.having(kept) if known else history.led_by(revision)
    return history


def _recorded(observed: Observed) -> list[Object]:
    return list(observed.resource.get("status", {}).get("revisions", ()))


def _names(revisions: Iterable[Revision]) -> set[str]:
    return {each.name for each in revisions}


def _may_have_served(name: str, workload: Object, pods: Sequence[Pod]) -> bool:
    """Earlier releases called a revision released before its first pod had started."""
    ready = {pod.revision for pod in pods if pod.state is PodState.READY}
    return name in ready or not (ready or annotation_of(workload, _UNPROVEN_ANNOTATION))


def _stored(workload: Object, annotation: str) -> Object | None:
    try:
        template = json.loads(annotation_of(workload, annotation) or "null")
    except (ValueError, RecursionError):
        return None
    match template:
        case {"metadata": {"annotations": dict()}, "spec": {"containers": [{"image": str()}, *_]}}:
            return dict(template)
    return None
