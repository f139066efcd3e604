"""Moves one model to the chart's runtime when the fleet's upgrade gives it its turn.

The upgrade is a revision that no spec has asked for. It has the weights of the released one, and is tested as an edit
is. Nobody is there to revert it, so it is withdrawn if it fails, and the released revision is the spec's again.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from truecast.spec.status import RevisionOutcome, RolloutState
from truecast_operator.children.model import Model
from truecast_operator.children.pod import pod_template
from truecast_operator.digests import digest
from truecast_operator.names import SKIP_UPGRADE_ANNOTATION, UPGRADE_ANNOTATION
from truecast_operator.rollout.criteria import Criteria
from truecast_operator.rollout.history import FailedUpgrade, History, Revision, new_revision
from truecast_operator.rollout.revisions import is_up_to_date
from truecast_operator.rollout.state import Rollout, decide
from truecast_operator.settings import Settings
from truecast_operator.status.facts import UP_TO_DATE, Observed
from truecast_operator.status.faults import creation_fault
from truecast_operator.status.findings import Finding, info, sentences
from truecast_operator.status.pods import PodState

# A pull or a mount may work at its next try, and a full cluster may get another node.
FAULT_PATIENCE = timedelta(minutes=1)
ROOM_PATIENCE = timedelta(minutes=15)

_UNTESTABLE = (RolloutState.BLOCKED, RolloutState.AWAITING_OLD_POD)
_BY_HAND = f"give the annotation {UPGRADE_ANNOTATION} a new value"


class UpgradeState(StrEnum):
    """The reasons of a false UpToDate condition."""

    AVAILABLE = "UpgradeAvailable"
    WAITING = "UpgradeWaiting"
    UPGRADING = "Upgrading"
    FAILED = "UpgradeFailed"


_WAITING = info(UpgradeState.WAITING, "It waits for its turn. None is given while a model's reason is UpgradeFailed.")
_UPGRADING = info(UpgradeState.UPGRADING, "The fleet's upgrade is moving it to the chart's runtime.")


@dataclass(frozen=True, slots=True)
class Upgrade:
    model: Model
    observed: Observed
    history: History
    found: Revision | None
    """The stored revision that fits the spec."""

    criteria: Criteria
    settings: Settings
    now: str

    def decide(self, *, has_turn: bool) -> tuple[Rollout, Finding]:
        """Returns the model's rollout, and the finding for its UpToDate condition."""
        if begun := self._begun:
            rollout = self._rollout(begun)
            if failure := self._failure(rollout):
                history = rollout.history.model_copy(update={"failed_upgrade": failure})
                return replace(self, history=history)._without_it(has_turn=False)
            if rollout.state not in _UNTESTABLE:
                return rollout, _UPGRADING
        return self._without_it(has_turn=has_turn)

    def at_rest(self) -> Finding:
        """The finding while the spec is paused or refused."""
        return self._failed(self._standing_failure) or self._available(self.found, "the model's spec is applied")

    def _without_it(self, *, has_turn: bool) -> tuple[Rollout, Finding]:
        """No upgrade is being tested: there is none, it is released, or this withdraws it."""
        failure = self._standing_failure
        rollout = self._rollout(self.found)
        rollout = replace(rollout, history=rollout.history.model_copy(update={"failed_upgrade": failure}))
        first = rollout.history.revisions[0]
        if first.is_upgrade and not self._is_steady(rollout):
            fault = self._lasting_fault(first)
            stuck = fault and Finding(UpgradeState.FAILED, sentences("Not all pods start on the new runtime", fault))
            return rollout, stuck or _UPGRADING
        ended = (each.changed(is_upgrade=each.is_upgrade and not each.has_served) for each in rollout.history.revisions)
        rollout = replace(rollout, history=rollout.history.having(ended))
        if failure or self._obstacle or not self._is_steady(rollout) or is_up_to_date(self.model, first, self.settings):
            return rollout, self._failed(failure) or self._available(first, self._obstacle or "its pods are all ready")
        made = new_revision(self.model, pod_template(self.model, self.settings), self.now)
        made = made.changed(is_upgrade=True, weights=first.weights, adapter_weights=first.adapter_weights)
        started = replace(self, history=rollout.history)._rollout(made)
        if started.state in _UNTESTABLE:
            return rollout, self._available(first, "it can take its tests", started.finding)
        return (started, _UPGRADING) if has_turn else (rollout, _WAITING)

    def _rollout(self, revision: Revision | None) -> Rollout:
        return decide(self.model, self.observed, self.history, revision, self.criteria, self.settings, self.now)

    @property
    def _begun(self) -> Revision | None:
        """The upgrade that is not released yet, if it may go on."""
        first = next(iter(self.history.revisions), None)
        if not (first and first.is_upgrade and first.outcome is RevisionOutcome.TESTING) or self._obstacle:
            return None
        return first if is_up_to_date(self.model, first, self.settings) else None

    @property
    def _is_included(self) -> bool:
        return bool(self.settings.max_concurrent_upgrades) and not self.model.skips_upgrades

    @property
    def _obstacle(self) -> str | None:
        """What the upgrade waits for."""
        if not self._is_included:
            return f"it has no annotation {SKIP_UPGRADE_ANNOTATION}"
        if not self.model.wanted_replicas:
            return "it runs"
        is_released = self.found and self.found.name == self.history.released_name
        return None if is_released and not self.criteria.has_edit else "its last edit is rolled out"

    def _is_steady(self, rollout: Rollout) -> bool:
        wanted = self.observed.workload["spec"]["replicas"] if self.observed.workload else 0
        are_ready = len(self.observed.pods_in(PodState.READY)) == len(self.observed.pods) >= wanted
        return rollout.state is RolloutState.COMPLETE and are_ready

    def _failure(self, rollout: Rollout) -> FailedUpgrade | None:
        revision = rollout.history.revisions[0]
        cause = revision.message if rollout.state is RolloutState.FAILED else self._lasting_fault(revision)
        if cause is None or revision.has_served:
            return None
        in_canary = revision.outcome is RevisionOutcome.CANARY_FAILED
        return FailedUpgrade(chart=self._chart, revision=revision.name, message=cause, inCanary=in_canary)

    def _lasting_fault(self, revision: Revision) -> str | None:
        def has_lasted(since: str, patience: timedelta) -> bool:
            return datetime.fromisoformat(self.now) - datetime.fromisoformat(since) >= patience

        for pod in (*self.observed.pods, *self.observed.workers):
            if pod.revision == revision.name and pod.fault and (pod.lacks_room or pod.cannot_start):
                patience = ROOM_PATIENCE if pod.lacks_room else FAULT_PATIENCE
                if has_lasted(pod.item["metadata"]["creationTimestamp"], patience):
                    return pod.fault.message
        is_applied = self.observed.applied_revision == revision.name
        refusal = creation_fault(self.observed.workload or {}) if is_applied else None
        return refusal.message if refusal and has_lasted(revision.time, FAULT_PATIENCE) else None

    @property
    def _chart(self) -> str:
        return digest([self.settings.runtime_images, self.settings.operator_image])

    @property
    def _standing_failure(self) -> FailedUpgrade | None:
        """The recorded failure, unless somebody has dealt with it."""
        failure, model, found = self.history.failed_upgrade, self.model, self.found
        if failure is None or failure.chart != self._chart or not self._is_included:
            return None
        is_promoted = failure.in_canary and model.promoted == failure.revision != model.aborted
        is_upgraded = found and found.name == self.history.released_name and is_up_to_date(model, found, self.settings)
        return None if is_promoted or is_upgraded else failure

    def _failed(self, failure: FailedUpgrade | None) -> Finding | None:
        if failure is None:
            return None
        effect = f"Revision {failure.revision} on the chart's runtime is withdrawn, and the fleet's upgrade is stopped"
        remedy = f"To try again, {_BY_HAND}. To go on without this model, set {SKIP_UPGRADE_ANNOTATION} to true"
        return Finding(UpgradeState.FAILED, sentences(effect, failure.message, remedy))

    def _available(self, revision: Revision | None, condition: str, cause: Finding | None = None) -> Finding:
        if revision is None or is_up_to_date(self.model, revision, self.settings):
            return UP_TO_DATE
        parts = [f"The chart has a newer runtime. To roll to it, {_BY_HAND}"]
        if self.settings.max_concurrent_upgrades:
            parts += [f"The fleet's upgrade takes it once {condition}", *([cause.message] if cause else [])]
        return info(UpgradeState.AVAILABLE, sentences(*parts))
