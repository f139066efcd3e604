"""Works out the state of a model's rollout from its history and its pods.

A revision is tested in the model's own workload. Its pods stay unready until it is approved, which keeps them out of
the Service and holds the rollout. To go back, the released template is applied again, and no old pod restarts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from truecast.protocol.report import AcceptanceResult
from truecast.spec.release import AcceptanceTest, Canary, ReleaseFile
from truecast.spec.resource import RolloutStrategy
from truecast.spec.status import FAILED_OUTCOMES, CanaryStatus, RevisionOutcome, RolloutState
from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import Object
from truecast_operator.names import ABORT_ANNOTATION, PROMOTE_ANNOTATION, UPGRADE_ANNOTATION
from truecast_operator.rollout.canary import Fleet, advance
from truecast_operator.rollout.criteria import Criteria
from truecast_operator.rollout.history import Fallback, History, Revision
from truecast_operator.rollout.revisions import ask_for, record_pods, supersede
from truecast_operator.settings import Settings
from truecast_operator.status.facts import Observed, RolloutReport
from truecast_operator.status.faults import creation_fault
from truecast_operator.status.findings import Finding, info, sentences, shortened
from truecast_operator.status.pods import Pod, PodState

# In these states the released revision runs, and in the others the one that the spec asks for.
_GOING_BACK = (RolloutState.BLOCKED, RolloutState.AWAITING_OLD_POD, RolloutState.FAILED, RolloutState.FALLING_BACK)
_RUNNING_A_POD = (
    RolloutState.ACCEPTANCE,
    RolloutState.STARTING,
    RolloutState.FALLING_BACK,
    RolloutState.TESTING_SCHEMA,
)
_TOO_OLD = Finding(
    "ImageTooOld",
    sentences(
        "The runtime is too old to test an edited schema or an adapter",
        f"Name a newer spec.pod.image, or without one, give {UPGRADE_ANNOTATION} a new value",
    ),
)


@dataclass(frozen=True, slots=True)
class Rollout:
    state: RolloutState
    history: History
    finding: Finding | None = None
    """Why the spec's revision, or its edited schema, does not get the requests."""

    needs_a_pod: bool = False
    """Whether a model that can scale to zero keeps one pod."""

    new_pods: int = 1
    """How many pods are started at a time."""

    test: AcceptanceTest | None = None
    canary: CanaryStatus | None = None
    baselines: Mapping[str, str] = field(default_factory=dict)
    """A canary's annotations for the pods, by pod name."""

    @property
    def running(self) -> Revision | None:
        """The revision that new pods get. None if none may run."""
        return self.history.released if self.state in _GOING_BACK else self.history.revisions[0]

    @property
    def template(self) -> Object | None:
        return self.running.template if self.running else None

    def allows_edit(self, criteria: Criteria) -> bool:
        """Whether requests may get the wanted version of the schema that `acceptance` names."""
        serving = self.history.serving
        return not criteria.has_edit or bool(criteria.test and serving and serving.passed_test == criteria.test.id)

    @property
    def file(self) -> ReleaseFile:
        approved = (each.name for each in self.history.revisions if each.approved)
        return ReleaseFile(released=tuple(sorted(approved)), test=self.test)

    @property
    def report(self) -> RolloutReport:
        revisions = tuple(each.status for each in self.history.revisions)
        return RolloutReport(
            self.state, revisions, self.canary, self.finding, self.needs_a_pod, self.history.released_name
        )


def blocked(history: History, observed: Observed, now: str) -> Rollout:
    """For a spec that cannot be applied. It ends a test that is under way."""
    history = record_pods(history, observed.pods, now)
    return Rollout(RolloutState.BLOCKED, supersede(history, history.released, now).trimmed(observed.pods))


def decide(
    model: Model,
    observed: Observed,
    history: History,
    found: Revision | None,
    criteria: Criteria,
    settings: Settings,
    now: str,
) -> Rollout:
    """`found` is the stored revision that fits the spec, if there is one."""
    history = ask_for(model, history, found, settings, now)
    history = record_pods(history, observed.pods, now)
    history = supersede(history, history.revisions[0], now).trimmed(observed.pods)
    return _Candidate(model, observed, history, criteria, now).decide()


@dataclass(frozen=True, slots=True)
class _Candidate:
    """The revision that the spec asks for, on its way to being released."""

    model: Model
    observed: Observed
    history: History
    criteria: Criteria
    now: str

    @property
    def revision(self) -> Revision:
        return self.history.revisions[0]

    @property
    def own_pods(self) -> list[Pod]:
        return [pod for pod in self.observed.pods if pod.revision == self.revision.name]

    @property
    def old_pods(self) -> list[Pod]:
        return [pod for pod in self.observed.pods if pod.revision != self.revision.name]

    def decide(self) -> Rollout:
        revision = self.revision
        if revision.name == self.history.released_name and revision.outcome is RevisionOutcome.RELEASED:
            return self._released()
        if self._is_aborted:
            outcome = RevisionOutcome.CANARY_FAILED if self.model.spec.canary else RevisionOutcome.ACCEPTANCE_FAILED
            cause = f"It was aborted by the annotation {ABORT_ANNOTATION}"
            return self._failed() if revision.outcome in FAILED_OUTCOMES else self._fail(outcome, cause, "aborted")
        if not (revision.approved or self.model.tests_releases):
            return self._retried()._approved()
        if revision.outcome in FAILED_OUTCOMES:
            return self._retried().decide() if self._may_try_again and not self.criteria.problem else self._failed()
        candidate = self._with(fallback=self._fallback())
        if candidate.revision.fallback is Fallback.STARTING:
            text = f"Revision {revision.name} cannot start, so a pod of {self.history.released_name} starts first"
            text = sentences(text, *[pod.fault.message for pod in self.own_pods if pod.fault][:1])
            return candidate._in(RolloutState.FALLING_BACK, info("RollingOut", text))
        return candidate._in(RolloutState.STARTING) if revision.approved else candidate._test()

    def _test(self) -> Rollout:
        name, test = self.revision.name, self.criteria.test
        if self.criteria.problem:
            return self._in(RolloutState.BLOCKED, self.criteria.problem)
        if self.criteria.has_edit and self.revision.is_from_earlier_release:
            return self._in(RolloutState.BLOCKED, _TOO_OLD)
        if (spec := self._canary_spec) and (cause := self._lacks_an_old_pod()):
            return self._in(RolloutState.AWAITING_OLD_POD, cause)
        candidate = self
        if test and self.revision.passed_test != test.id:
            if (result := self._result(test)) is None:
                text = f"Revision {name} starts a pod, which stays unready while it answers the cases."
                return self._testing(RolloutState.ACCEPTANCE, text, test)
            if not result.passed:
                return self._fail(RevisionOutcome.ACCEPTANCE_FAILED, shortened(result.message), self.criteria.digest)
            candidate = self._with(passed_test=test.id, message=sentences(shortened(result.message)))
        if spec:
            return candidate._canary(spec)
        is_promoted = self.model.spec.canary and self.model.promoted == name
        return candidate._approved("It was promoted by hand" if is_promoted else None)

    def _released(self) -> Rollout:
        """An edit of the schema that `acceptance` names is tested by a pod that serves, which is not restarted."""
        revision, test = self.revision, self.criteria.test
        state = RolloutState.REPLACING if self.old_pods else RolloutState.COMPLETE
        if not self.criteria.has_edit or (test and revision.passed_test == test.id):
            return self._with(failed_edit=None, fallback=None)._in(state)
        if test is None:
            return self._in(state, self.criteria.problem)
        if revision.is_from_earlier_release:
            return self._in(state, _TOO_OLD)
        if revision.failed_edit and revision.failed_edit[0] == test.id:
            effect = f"The edit of schema {test.schema_name} is held back, and requests get the schemas as they were"
            remedy = "Change the schema, or what it is judged by, to try again"
            cause = sentences(effect, revision.failed_edit[1], remedy)
            return self._in(state, Finding(RevisionOutcome.ACCEPTANCE_FAILED, cause))
        if (result := self._result(test)) is None:
            tester = next((pod.name for pod in self.own_pods if pod.state is PodState.READY), "")
            text = f"A pod answers the cases under the edited schema {test.schema_name}, before requests get it."
            return self._testing(RolloutState.TESTING_SCHEMA, text, test.model_copy(update={"pod": tester}))
        verdict = sentences(shortened(result.message))
        changes = {"passed_test": test.id, "message": verdict} if result.passed else {"failed_edit": (test.id, verdict)}
        return self._with(**changes)._released()

    def _canary(self, spec: Canary) -> Rollout:
        name, workload, status = self.revision.name, self.observed.workload, self.observed.status
        fleet = Fleet(
            old_pods=self.old_pods,
            new_pods=self.own_pods,
            evicted_pods=[pod for pod in self.observed.ended_pods if pod.revision == name],
            replicas=workload["spec"]["replicas"] if workload and self.model.wanted_replicas else 0,
            strategy=self.model.spec.rollout_strategy,
        )
        is_continued = status.revisions and (status.revisions[0].name, status.revisions[0].time) == (
            name,
            self.revision.time,
        )
        progress = advance(spec, status.canary if is_continued else None, fleet, self.now)
        if progress.failure:
            remedy = f"To release it all the same, give the annotation {PROMOTE_ANNOTATION} the value {name}"
            return self._fail(RevisionOutcome.CANARY_FAILED, sentences(progress.failure, remedy), self.criteria.digest)
        if progress.success:
            return self._approved(progress.success)
        now = progress.status
        step = f"is in step {now.step}, with {now.percent}% of the requests" if now else "starts its first pods"
        finding = info("RunningCanary", f"Revision {name} {step}.")
        if progress.lacks_requests:
            cause = f"Revision {name} cannot be judged until it and the old one have each had {spec.min_requests}"
            remedy = "Send more to the Service, or lower canary.minRequests"
            finding = Finding("CanaryNeedsRequests", sentences(f"{cause} requests", remedy, self._by_hand))
        new_pods = fleet.pods_for(spec.steps[now.step - 1 if now else 0])
        return Rollout(
            RolloutState.CANARY,
            self.history,
            finding,
            needs_a_pod=True,
            new_pods=new_pods,
            canary=now,
            baselines=progress.baselines,
        )

    @property
    def _canary_spec(self) -> Canary | None:
        """A model's first revision has nothing to be compared with."""
        is_first = self.history.released_name in (None, self.revision.name) and not self.observed.ready_pods
        return None if is_first or self.model.promoted == self.revision.name else self.model.spec.canary

    def _lacks_an_old_pod(self) -> Finding | None:
        """No GPU is taken for a canary until an old pod serves that it can be compared with."""
        if self.model.spec.rollout_strategy is RolloutStrategy.REPLACE_FIRST and self.model.wanted_replicas == 1:
            cause = "With ReplaceFirst and one replica, no old pod would be left for the canary to be compared with"
            return Finding("CanaryNeedsOldPod", sentences(cause, "Change either, or remove canary", self._by_hand))
        if self.own_pods or self.observed.ready_pods:
            return None
        waiting = f"The canary of revision {self.revision.name} waits for an old pod to compare it with"
        if fault := next((pod.fault for pod in self.old_pods if pod.fault and pod.fault.warning), None):
            return Finding("CanaryNeedsOldPod", sentences(waiting, fault.message, self._by_hand))
        if self.old_pods:
            return info("RunningCanary", sentences(waiting))
        return Finding("CanaryNeedsRequests", sentences(waiting, "It begins when the model next runs", self._by_hand))

    @property
    def _by_hand(self) -> str:
        return f"Or decide by hand: give {PROMOTE_ANNOTATION} or {ABORT_ANNOTATION} the value {self.revision.name}"

    def _fallback(self) -> Fallback | None:
        """A model that had no pod when it was edited has none that would serve while the new one fails."""
        before, observed = self.revision.fallback, self.observed
        can_surge = self.model.wanted_replicas and self.model.spec.rollout_strategy is RolloutStrategy.SURGE_FIRST
        if observed.ready_pods or not can_surge or self.history.released_name in (None, self.revision.name):
            return None
        if self.revision.is_upgrade:  # it is withdrawn instead, for which its pod must stay and show the fault
            return None
        released = [pod for pod in self.old_pods if pod.revision == self.history.released_name]
        if before is Fallback.STARTING:
            return Fallback.FAILED if any(pod.cannot_start for pod in released) and not self._frees_gpus else before
        is_rejected = not self.own_pods and self._is_applied and creation_fault(observed.workload or {})
        has_failed = is_rejected or any(pod.cannot_start for pod in self.own_pods)
        return before or (Fallback.STARTING if has_failed and not released and not observed.stopping_pods else None)

    @property
    def _frees_gpus(self) -> bool:
        return bool(self.own_pods or self.observed.stopping_pods)

    @property
    def _is_applied(self) -> bool:
        return self.observed.applied_revision == self.revision.name

    @property
    def _is_aborted(self) -> bool:
        return self.model.aborted == self.revision.name

    @property
    def _may_try_again(self) -> bool:
        revision = self.revision
        is_promoted = revision.outcome is RevisionOutcome.CANARY_FAILED and self.model.promoted == revision.name
        return is_promoted or revision.failed_criteria != self.criteria.digest

    def _result(self, test: AcceptanceTest) -> AcceptanceResult | None:
        results = (pod.report.acceptance for pod in self.own_pods if pod.report and pod.report.acceptance)
        return next((each for each in results if each.id == f"{self.revision.name}-{test.id}"), None)

    def _testing(self, state: RolloutState, text: str, test: AcceptanceTest) -> Rollout:
        name = self.revision.name
        own = test.model_copy(update={"id": f"{name}-{test.id}", "revision": name})
        # Only a runtime that reports its weights knows the fields for an edit and for an adapter.
        is_old = any(pod.report and not pod.report.phase and not pod.report.weights for pod in self.own_pods)
        if is_old and (test.edited_schema or test.adapter):
            return self._in(state, _TOO_OLD)
        return replace(self._in(state, info("RunningAcceptance", text)), test=own)

    def _approved(self, remark: str | None = None) -> Rollout:
        message = sentences(*filter(None, (self.revision.message, remark))) or None
        return self._with(approved=True, message=message).decide()

    def _retried(self) -> "_Candidate":
        if self.revision.outcome not in FAILED_OUTCOMES:
            return self
        return self._with(outcome=RevisionOutcome.TESTING, time=self.now, failed_criteria=None, message=None)

    def _fail(self, outcome: RevisionOutcome, cause: str, criteria: str) -> Rollout:
        verdict = {"outcome": outcome, "time": self.now, "message": sentences(cause), "failed_criteria": criteria}
        return self._with(**verdict, approved=False, passed_test=None, fallback=None)._failed()

    def _failed(self) -> Rollout:
        revision = self.revision
        effect = "requests go to the old one" if self.history.released else "no pod runs"
        remedy = "Remove that" if self._is_aborted else "Change the spec, or what it is judged by,"
        cause = (f"Revision {revision.name} is stopped, and {effect}", revision.message or "", f"{remedy} to try again")
        return self._in(RolloutState.FAILED, Finding(revision.outcome, sentences(*cause)))

    def _with(self, **changes: object) -> "_Candidate":
        return replace(self, history=self.history.led_by(self.revision.changed(**changes)))

    def _in(self, state: RolloutState, finding: Finding | None = None) -> Rollout:
        # If the new pod waits for the old one's GPU, the next idle time lets it have that.
        waits_for_old_pod = self.observed.ready_pods and any(pod.lacks_room for pod in self.own_pods)
        is_new_model = len(self.history.revisions) == 1 and self.history.released is None  # it starts with a pod anyway
        needs_a_pod = state in _RUNNING_A_POD and not (waits_for_old_pod or is_new_model)
        return Rollout(state, self.history, finding, needs_a_pod)
