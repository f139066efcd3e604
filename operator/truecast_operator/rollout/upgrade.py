"""Moves one model to the chart's runtime when the fleet's upgrade gives it its turn.

The upgrade is a revision that no spec has asked for. It has the weights of the released one, and is tested as an edit
is. Nobody is there to revert it, so it is withdrawn if it fails, and the released revision is the spec's again.
Once it has served it stays, and a failure only stops the other models' upgrades.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from truecast.spec.status import RevisionOutcome, RolloutState
from truecast_operator.children.model import Model
from truecast_operator.children.pod import pod_template
from truecast_operator.digests import digest
from truecast_operator.names import SKIP_UPGRADE_ANNOTATION, UPGRADE_ANNOTATION
from truecast_operator.rollout.criteria import Criteria
from truecast_operator.rollout.history import FailedUpgrade, History, Revision, UpgradeEffect, new_revision
from truecast_operator.rollout.revisions import is_up_to_date
from truecast_operator.rollout.state import Rollout, decide
from truecast_operator.settings import Settings
from truecast_operator.status.facts import UP_TO_DATE, Observed
from truecast_operator.status.faults import creation_fault, last_exit_time
from truecast_operator.status.findings import Finding, info, sentences
from truecast_operator.status.pods import Pod, PodState

# A pull or a mount may work at its next try, and a full cluster may get another node.
FAULT_PATIENCE = timedelta(minutes=1)
ROOM_PATIENCE = timedelta(minutes=15)
# A runtime may crash only under requests. The next model does not wait for this to end.
WATCH_TIME = timedelta(minutes=10)

_UNTESTABLE = (RolloutState.BLOCKED, RolloutState.AWAITING_OLD_POD)
_BY_HAND = f"give the annotation {UPGRADE_ANNOTATION} a new value"
_EFFECTS = {
    UpgradeEffect.WITHDRAWN: "is withdrawn",
    UpgradeEffect.STUCK: "has served, but not all of its pods start",
    UpgradeEffect.CRASHED: "has crashed after it was ready",
}


class UpgradeState(StrEnum):
    """The reasons of a false UpToDate condition."""

    AVAILABLE = "UpgradeAvailable"
    WAITING = "UpgradeWaiting"
    UPGRADING = "Upgrading"
    FAILED = "UpgradeFailed"


_WAITING = info(UpgradeState.WAITING, "It waits for its turn. None is given while a model's reason is UpgradeFailed.")
_UPGRADING = info(UpgradeState.UPGRADING, "The fleet's upgrade is moving it to the chart's runtime.")
_INTERRUPTED = info(UpgradeState.AVAILABLE, "Some pods keep the old runtime until the model's spec is applied.")


class _Fault(NamedTuple):
    message: str
    patience: timedelta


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
            begun = self._with_faults(begun)
            rollout = replace(self, history=self.history.led_by(begun))._rollout(begun)
            if failure := self._failure(rollout):
                history = rollout.history.model_copy(update={"failed_upgrade": failure})
                return replace(self, history=history)._without_it(has_turn=False)
            if rollout.state not in _UNTESTABLE:
                return rollout, _UPGRADING
        return self._without_it(has_turn=has_turn)

    def at_rest(self) -> Finding:
        """The finding while the spec is paused or refused."""
        found, released = self.found, self.history.released
        failure = self._failure_in_service(found) if found and self._is_watched(found) else self._standing_failure
        is_replacing = released and released.is_upgrade and not released.upgraded_at
        if is_replacing and any(pod.revision != self.history.released_name for pod in self.observed.pods):
            return self._failed(failure) or _INTERRUPTED
        return self._failed(failure) or self._available(found, "the model's spec is applied")

    def _without_it(self, *, has_turn: bool) -> tuple[Rollout, Finding]:
        """No upgrade is being tested: there is none, it is released, or this withdraws it."""
        rollout = self._watched(self._rollout(self.found))
        first, failure = rollout.history.revisions[0], rollout.history.failed_upgrade
        if not failure and self._is_watched(first) and first.upgraded_at is None:
            return rollout, _UPGRADING
        if failure or self._obstacle or not self._is_steady(rollout) or is_up_to_date(self.model, first, self.settings):
            return rollout, self._failed(failure) or self._available(first, self._obstacle or "its pods are all ready")
        made = new_revision(self.model, pod_template(self.model, self.settings), self.now)
        made = made.changed(is_upgrade=True, weights=first.weights, adapter_weights=first.adapter_weights)
        started = replace(self, history=rollout.history)._rollout(made)
        if started.state in _UNTESTABLE:
            return rollout, self._available(first, "it can take its tests", started.finding)
        return (started, _UPGRADING) if has_turn else (rollout, _WAITING)

    def _watched(self, rollout: Rollout) -> Rollout:
        """Records how the pods of a released upgrade fare, and the failure that stands."""
        first, failure = rollout.history.revisions[0], self._standing_failure
        history = rollout.history.having(
            each.changed(is_upgrade=each.is_upgrade and not each.has_served, upgraded_at=None, faults_since=None)
            for each in rollout.history.revisions
        )
        if self._is_watched(first):
            upgraded_at = first.upgraded_at or (self.now if self._is_steady(rollout) else None)
            first = self._with_faults(first).changed(upgraded_at=upgraded_at)
            history, failure = history.led_by(first), self._failure_in_service(first)
        return replace(rollout, history=history.model_copy(update={"failed_upgrade": failure}))

    def _is_watched(self, revision: Revision) -> bool:
        is_over = revision.upgraded_at and self._has_lasted(revision.upgraded_at, WATCH_TIME)
        is_released = revision.is_upgrade and revision.has_served
        return is_released and not is_over and self._is_included and is_up_to_date(self.model, revision, self.settings)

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
        return rollout.state is RolloutState.COMPLETE and self._are_all_ready

    @property
    def _are_all_ready(self) -> bool:
        wanted = self.observed.workload["spec"]["replicas"] if self.observed.workload else 0
        return bool(len(self.observed.pods_in(PodState.READY)) == len(self.observed.pods) >= wanted)

    def _failure(self, rollout: Rollout) -> FailedUpgrade | None:
        revision = rollout.history.revisions[0]
        cause = revision.message if rollout.state is RolloutState.FAILED else self._lasting_fault(revision)
        if cause is None or revision.has_served:
            return None
        return self._record(revision, UpgradeEffect.WITHDRAWN, cause)

    def _failure_in_service(self, revision: Revision) -> FailedUpgrade | None:
        standing, since = self._standing_failure, revision.upgraded_at
        if standing and standing.effect is UpgradeEffect.CRASHED:
            return standing
        for pod in self._pods_of(revision):
            if since and pod.item["metadata"]["creationTimestamp"] <= since <= last_exit_time(pod.item):
                cause = pod.fault.message if pod.fault else f"Read `kubectl logs --previous {pod.name}`"
                return self._record(revision, UpgradeEffect.CRASHED, cause)
        fault = self._lasting_fault(revision)
        return self._record(revision, UpgradeEffect.STUCK, fault) if fault else standing

    def _record(self, revision: Revision, effect: UpgradeEffect, cause: str) -> FailedUpgrade:
        return FailedUpgrade(
            chart=self._chart,
            revision=revision.name,
            message=cause,
            inCanary=revision.outcome is RevisionOutcome.CANARY_FAILED,
            effect=effect,
            upgradeRequest=self.model.upgrade_request,
        )

    def _pods_of(self, revision: Revision) -> list[Pod]:
        return [pod for pod in (*self.observed.pods, *self.observed.workers) if pod.revision == revision.name]

    def _faults(self, revision: Revision) -> dict[str, _Fault]:
        """A pod's wait for room and its start have different keys, so each has its own patience."""
        faults = {}
        for pod in self._pods_of(revision):
            # If no pod serves, the released revision must get its chance soon.
            if pod.fault and pod.cannot_start and not (pod.lacks_room and self.observed.ready_pods):
                faults[f"{pod.name}/start"] = _Fault(pod.fault.message, FAULT_PATIENCE)
            elif pod.fault and pod.lacks_room:
                faults[f"{pod.name}/room"] = _Fault(pod.fault.message, ROOM_PATIENCE)
        is_applied = self.observed.applied_revision == revision.name
        if is_applied and (refusal := creation_fault(self.observed.workload or {})):
            faults["creation"] = _Fault(refusal.message, FAULT_PATIENCE)
        return faults

    def _with_faults(self, revision: Revision) -> Revision:
        before = revision.faults_since or {}
        return revision.changed(faults_since={key: before.get(key, self.now) for key in self._faults(revision)} or None)

    def _lasting_fault(self, revision: Revision) -> str | None:
        since = revision.faults_since or {}
        for key, fault in self._faults(revision).items():
            if self._has_lasted(since.get(key, self.now), fault.patience):
                return fault.message
        return None

    def _has_lasted(self, since: str, time: timedelta) -> bool:
        return datetime.fromisoformat(self.now) - datetime.fromisoformat(since) >= time

    @property
    def _chart(self) -> str:
        return digest([self.settings.runtime_images, self.settings.operator_image])

    @property
    def _standing_failure(self) -> FailedUpgrade | None:
        """The recorded failure, unless somebody has dealt with it."""
        failure, model, found = self.history.failed_upgrade, self.model, self.found
        if failure is None or failure.chart != self._chart or not self._is_included:
            return None
        if failure.effect is UpgradeEffect.CRASHED and model.upgrade_request == failure.upgrade_request:
            return failure  # its pods are ready between two crashes
        is_promoted = failure.in_canary and model.promoted == failure.revision != model.aborted
        serves_alone = found and self._are_all_ready and {pod.revision for pod in self.observed.pods} == {found.name}
        is_upgraded = found and serves_alone and is_up_to_date(model, found, self.settings)
        return None if is_promoted or is_upgraded else failure

    def _failed(self, failure: FailedUpgrade | None) -> Finding | None:
        if failure is None:
            return None
        effect = f"Revision {failure.revision} on the chart's runtime {_EFFECTS[failure.effect]}"
        remedy = f"To try again, {_BY_HAND}. To go on without this model, set {SKIP_UPGRADE_ANNOTATION} to true"
        return Finding(
            UpgradeState.FAILED, sentences(effect, "The fleet's upgrade is stopped", failure.message, remedy)
        )

    def _available(self, revision: Revision | None, condition: str, cause: Finding | None = None) -> Finding:
        if revision is None or is_up_to_date(self.model, revision, self.settings):
            return UP_TO_DATE
        parts = [f"The chart has a newer runtime. To roll to it, {_BY_HAND}"]
        if self.settings.max_concurrent_upgrades:
            parts += [f"The fleet's upgrade takes it once {condition}", *([cause.message] if cause else [])]
        return info(UpgradeState.AVAILABLE, sentences(*parts))
