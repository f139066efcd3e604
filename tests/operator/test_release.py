"""The decisions of a release, one reconcile at a time."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from tests.operator.support import SETTINGS, model, pod, running
from truecast.generation.metrics import NO_SCHEMA, Metrics
from truecast.protocol.report import AcceptanceResult, PodReport
from truecast.spec.release import RELEASE_FILE, ReleaseFile
from truecast_operator.children.keys import DEPLOYMENT, HISTORY, RELEASE_CONFIG
from truecast_operator.children.pod import pod_template, revision_of
from truecast_operator.children.volumes import schemas_text
from truecast_operator.kube.kinds import condition_of
from truecast_operator.reconcile.desired import desired_state
from truecast_operator.rollout.canary import BASELINE_ANNOTATION
from truecast_operator.rollout.criteria import criteria
from truecast_operator.rollout.history import History, read_history
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.facts import Outcome
from truecast_operator.status.findings import Finding
from truecast_operator.status.pods import Pod
from truecast_operator.status.report import report

SCHEMAS = [{"name": "order", "jsonSchema": '{"type": "object"}'}]
ACCEPTANCE = {"schemas": SCHEMAS, "acceptance": {"schema": "order", "casesRef": {"name": "cases"}}}
CANARY = {"canary": {"steps": [10, 50], "stepSeconds": 60}}


class Rollout:
    """Keeps between reconciles only what the API server would keep. The model starts with ready pods of org/old."""

    def __init__(self, replicas=1, **spec):
        self.spec = {"replicas": replicas, "model": "org/old"} | spec
        self.time = datetime(2030, 1, 2, tzinfo=UTC)
        self.cases, self.has_schemas, self.evicted = {"data": {"cases.jsonl": "one"}}, True, []
        self.pods, self.metrics, self.result, self.status, self.events = [], {}, None, {}, []
        self.stored = None
        self.deployment = running(model(**self.spec)).children[DEPLOYMENT]
        self.old = [self.add_pod(ready=True) for _ in range(replicas)]
        self.reconcile()

    def add_pod(self, ready=False):
        added = pod(model(**self.spec), ready=ready, started=True)
        name = added["metadata"]["name"] = f"pod-{len(self.metrics)}"
        registry = CollectorRegistry()
        self.metrics[name] = (registry, Metrics(registry))
        self.pods.append(added)
        return added

    def serve(self, served_by, count, outcome="success", seconds=1.5):
        _, metrics = self.metrics[served_by["metadata"]["name"]]
        metrics.requests.labels(NO_SCHEMA, outcome).inc(count)
        metrics.validation_failures.labels(NO_SCHEMA).inc(count * (outcome == "invalid"))
        for _ in range(count * (outcome in ("success", "truncated"))):
            metrics.duration.observe(seconds)

    def answer_cases(self, passed):
        self.result = AcceptanceResult(id=self.file.test.id, passed=passed, message="The score")
        return self.reconcile()

    def reconcile(self, after=1, invalid=None, **changes):
        """Returns the reason of the RolledOut condition."""
        self.spec |= changes
        self.time += timedelta(seconds=after)
        of, now = model(**self.spec), self.time.strftime("%Y-%m-%dT%H:%M:%SZ")
        observed = running(of, self.pods, status=self.status, ended_pods=list(map(Pod.of, self.evicted)))
        counts = observed.children[DEPLOYMENT]["status"]
        observed = replace(observed, children=self._children(observed), pods=list(map(self._record, self.pods)))
        schemas = schemas_text(of.spec.schemas) if self.has_schemas else "{}"
        judged_by, history = (
            criteria(of, {"cases": self.cases}, schemas, None, History()),
            read_history(of, observed, now),
        )
        desired = desired_state(of, observed, history, None, Selection("{}"), SETTINGS, judged_by, now, invalid)
        self.desired, self.stored = desired, desired.children[HISTORY]
        if applied := desired.children.get(DEPLOYMENT):
            applied["metadata"]["generation"], applied["status"] = 1, counts
        self.deployment = applied
        for each in self.pods:
            if baseline := desired.rollout.baselines.get(each["metadata"]["name"]):
                each["metadata"]["annotations"][BASELINE_ANNOTATION] = baseline
        outcome = Outcome(rollout=desired.rollout.report, pod_blocker=desired.pod_blocker)
        new = report(replace(observed, children=self._children(observed)), outcome, now)
        self.status = json.loads(json.dumps(new.status))
        self.events += [event["reason"] for event in new.events]
        return self.condition["reason"]

    def _record(self, item):
        registry, _ = self.metrics.get(item["metadata"]["name"], (CollectorRegistry(), None))
        return Pod.of(item, PodReport(acceptance=self.result), metrics=generate_latest(registry))

    def _children(self, observed):
        children = {**observed.children, DEPLOYMENT: self.deployment, HISTORY: self.stored}
        return {key: item for key, item in children.items() if item}

    def become_ready(self, item):
        item["status"]["conditions"][0]["status"] = "True"
        return self.reconcile()

    @property
    def condition(self):
        return condition_of({"status": self.status}, "RolledOut")

    @property
    def file(self):
        return ReleaseFile.model_validate_json(self.desired.children[RELEASE_CONFIG]["data"][RELEASE_FILE])

    @property
    def applied(self):
        return revision_of(self.deployment["spec"]["template"])

    @property
    def wanted(self):
        return revision_of(pod_template(model(**self.spec), SETTINGS))

    @property
    def history(self):
        return [(each["model"], each["outcome"]) for each in self.status["revisions"]]

    @property
    def limits(self):
        return tuple(self.deployment["spec"]["strategy"]["rollingUpdate"].values())


def begin(replicas=1, **spec):
    rollout = Rollout(replicas, **spec)
    rollout.reconcile(model="org/new")
    rollout.new = rollout.add_pod()
    rollout.reconcile()
    return rollout


def test_without_a_test_a_revision_is_released_once_it_has_served():
    rollout = Rollout()
    for number in range(12):
        rollout.reconcile(model=f"org/{number}")
        assert (rollout.applied, rollout.desired.children[RELEASE_CONFIG]) == (rollout.wanted, None)
    never_started = [(f"org/{number}", "Superseded") for number in range(10, 1, -1)]
    assert rollout.history == [("org/11", "Testing"), *never_started, ("org/old", "Released")]
    rollout.become_ready(rollout.add_pod())
    assert (rollout.history[0], rollout.events[-1]) == (("org/11", "Released"), "Released")


@pytest.mark.parametrize("gate", [ACCEPTANCE, CANARY])
def test_turning_a_test_on_restarts_no_pod(gate):
    rollout = Rollout()
    template = rollout.deployment["spec"]["template"]
    assert rollout.reconcile(**gate) == "RolledOut"
    assert (rollout.deployment["spec"]["template"], rollout.desired.upgrade.reason) == (template, "UpToDate")


def test_a_revision_is_released_only_by_a_pass_of_the_current_test():
    rollout = begin(**ACCEPTANCE)
    assert (rollout.condition["reason"], rollout.applied) == ("RunningAcceptance", rollout.wanted)
    assert rollout.file.released == (revision_of(rollout.old[0]),)

    rollout.cases = {"binaryData": {"cases.jsonl": "dHdv"}}
    assert rollout.answer_cases(passed=True) == "RunningAcceptance"
    assert rollout.desired.children[RELEASE_CONFIG]["binaryData"] == {"cases": "dHdv"}
    rollout.answer_cases(passed=True)
    assert (rollout.wanted in rollout.file.released, rollout.file.test) == (True, None)
    assert rollout.history[0] == ("org/new", "Testing")
    rollout.become_ready(rollout.new)
    assert (rollout.history, rollout.events[-1]) == ([("org/new", "Released"), ("org/old", "Released")], "Released")


def test_a_failed_revision_is_not_tried_again_until_something_changes():
    rollout = begin(**ACCEPTANCE)
    assert rollout.answer_cases(passed=False) == "AcceptanceFailed"
    assert "The score" in rollout.condition["message"]
    rollout.pods, status = rollout.old, rollout.status
    rollout.reconcile(after=3600)
    assert rollout.applied == revision_of(rollout.old[0])
    assert (rollout.status["revisions"], rollout.events.count("AcceptanceFailed")) == (status["revisions"], 1)

    rollout.cases = {"data": {"cases.jsonl": "corrected"}}
    assert (rollout.reconcile(), rollout.applied) == ("RunningAcceptance", rollout.wanted)


@pytest.mark.parametrize("verdict", [None, False])
def test_the_previous_spec_needs_no_test_and_no_new_pod(verdict):
    rollout = begin(**ACCEPTANCE)
    if verdict is not None:
        rollout.answer_cases(verdict)
    rollout.pods = rollout.old
    assert rollout.reconcile(model="org/old") == "RolledOut"
    assert rollout.deployment["spec"]["template"]["spec"].items() <= rollout.old[0]["spec"].items()
    assert rollout.history[:2] == [
        ("org/old", "Released"),
        ("org/new", "AcceptanceFailed" if verdict is False else "Superseded"),
    ]


def test_a_revision_that_follows_an_untested_one_falls_back_to_the_released_one():
    rollout = begin(**ACCEPTANCE)
    rollout.reconcile(model="org/newer")
    rollout.add_pod()
    rollout.answer_cases(passed=False)
    assert rollout.applied == revision_of(rollout.old[0])


def test_a_first_revision_that_fails_leaves_no_pod():
    rollout = Rollout(**ACCEPTANCE)
    rollout.deployment, rollout.stored, rollout.pods, rollout.status = None, None, [], {}
    rollout.reconcile()
    rollout.add_pod()
    assert rollout.file.released == ()
    assert rollout.answer_cases(passed=False) == "AcceptanceFailed"
    rollout.pods = []
    assert (rollout.reconcile(), rollout.deployment) == ("AcceptanceFailed", None)


def test_without_its_cases_no_revision_starts():
    rollout = Rollout(**ACCEPTANCE)
    rollout.cases = None
    assert (rollout.reconcile(), rollout.desired.other_blocker.reason) == ("RolledOut", "CasesMissing")
    assert (rollout.reconcile(model="org/new"), rollout.applied) == ("CasesMissing", revision_of(rollout.old[0]))


def test_an_invalid_spec_does_not_release_the_revision_under_test():
    rollout = begin(**ACCEPTANCE)
    rollout.reconcile(invalid=Finding("InvalidSpec", ""), acceptance=None)
    assert rollout.file.released == (rollout.applied,) == (revision_of(rollout.old[0]),)


def test_a_canary_gets_no_request_before_its_acceptance():
    rollout = begin(**ACCEPTANCE, **CANARY)
    assert "canary" not in rollout.status
    assert (rollout.answer_cases(passed=True), rollout.status["canary"]["percent"]) == ("RunningCanary", 10)
    assert rollout.file == ReleaseFile(released=(revision_of(rollout.old[0]),))


@pytest.mark.parametrize(("strategy", "limits"), [("SurgeFirst", (2, 0)), ("ReplaceFirst", (0, 2))])
def test_a_step_needs_its_time_its_requests_and_its_pods(strategy, limits):
    rollout = begin(4, rolloutStrategy=strategy, **CANARY)
    rollout.serve(rollout.old[0], 200)
    assert (rollout.reconcile(after=59), rollout.reconcile()) == ("RunningCanary", "CanaryNeedsRequests")
    rollout.serve(rollout.new, 20)
    rollout.reconcile()
    rollout.reconcile(after=600)
    assert (rollout.status["canary"]["step"], rollout.status["canary"]["percent"], rollout.limits) == (2, 10, limits)

    rollout.add_pod()
    rollout.reconcile()
    assert (rollout.reconcile(after=59), rollout.status["canary"]["percent"]) == ("RunningCanary", 50)
    rollout.reconcile()
    assert (rollout.wanted in rollout.file.released, "canary" in rollout.status, sum(rollout.limits)) == (
        True,
        False,
        1,
    )
    assert rollout.events.count("CanaryStep") == 2


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"outcome": "error"}, "errors: 33.3% (10 of 30) against 0.0% (0 of 200)"),
        ({"outcome": "timeout"}, "errors"),
        ({"outcome": "turned_away"}, "errors"),
        ({"outcome": "refused"}, "refused requests"),
        ({"outcome": "cancelled"}, "gave up on"),
        ({"outcome": "invalid"}, "validation failures"),
        ({"outcome": "truncated"}, "truncated answers"),
        ({"seconds": 15}, "mean time for an answer: 6.00 s against 1.50 s"),
    ],
)
def test_a_canary_that_does_worse_is_taken_back_without_waiting_for_the_step(fault, named):
    rollout = begin(**CANARY)
    rollout.serve(rollout.old[0], 200)
    rollout.serve(rollout.new, 20)
    rollout.serve(rollout.new, 10, **fault)
    assert (rollout.reconcile(), rollout.applied) == ("CanaryFailed", revision_of(rollout.old[0]))
    assert named in rollout.condition["message"] and "canary" not in rollout.status


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"count": 1, "outcome": "error"}),
        ({"count": 100, "outcome": "error"}, {"count": 10, "outcome": "error"}),
        ({"count": 500, "outcome": "refused"}, {"count": 50, "outcome": "refused"}),
        ({}, {"count": 1, "seconds": 50}),
    ],
    ids=["one error", "both fail alike", "the client's mistakes", "one long answer"],
)
def test_what_says_nothing_about_the_revision_does_not_fail_it(old, new):
    rollout = begin(**CANARY)
    for served_by, usual, more in ((rollout.old[0], 300, old), (rollout.new, 30, new)):
        rollout.serve(served_by, usual)
        rollout.serve(served_by, **{"count": 0} | more)
    assert rollout.reconcile() == "RunningCanary"


def test_a_canarys_first_two_requests_cannot_fail_it():
    rollout = begin(**CANARY)
    rollout.serve(rollout.old[0], 300)
    rollout.serve(rollout.new, 2, "truncated")
    assert rollout.reconcile() == "RunningCanary"
    rollout.serve(rollout.new, 1, "truncated")
    assert rollout.reconcile() == "CanaryFailed"


@pytest.mark.parametrize("has_old_pod", [True, False])
def test_a_failed_pod_frees_its_gpu_before_an_old_one_has_to_start(has_old_pod):
    rollout = begin(**ACCEPTANCE)
    rollout.pods = [*rollout.old[:has_old_pod], rollout.new]
    assert (rollout.answer_cases(passed=False), rollout.limits) == ("AcceptanceFailed", (1, int(not has_old_pod)))
    rollout.pods.remove(rollout.new)
    assert (rollout.reconcile(), rollout.limits) == ("AcceptanceFailed", (1, 0))


def test_what_the_old_pods_did_before_the_canary_is_no_excuse():
    rollout = Rollout(**CANARY)
    rollout.serve(rollout.old[0], 1000, "error")
    rollout.reconcile(model="org/new")
    new = rollout.add_pod()
    rollout.reconcile()
    rollout.serve(rollout.old[0], 200)
    rollout.serve(new, 20, "error")
    assert rollout.reconcile() == "CanaryFailed"


def test_a_canary_pod_that_crashes_fails_the_canary():
    rollout = begin(**CANARY)
    rollout.new["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"finishedAt": "2030-01-02T00:00:09Z"}}
    assert rollout.reconcile(after=10) == "CanaryFailed"


def test_a_stored_canary_that_would_leave_no_old_pod_starts_no_revision():
    rollout = Rollout(rolloutStrategy="ReplaceFirst", **CANARY)
    assert (rollout.reconcile(model="org/new"), rollout.applied) == ("CanaryNeedsOldPod", revision_of(rollout.old[0]))


def test_the_counts_in_the_status_follow_the_requests_but_not_each_one():
    rollout = begin(**CANARY)

    def counts(after):
        rollout.serve(rollout.old[0], 9)
        rollout.serve(rollout.new, 1)
        rollout.reconcile(after)
        return rollout.status["canary"]["oldRequests"], rollout.status["canary"]["newRequests"]

    assert [counts(after) for after in (10, 1, 1, 10)] == [(9, 1), (9, 1), (9, 1), (36, 4)]


def test_an_old_pod_that_restarts_in_mid_canary_is_waited_for():
    rollout = begin(**CANARY)
    rollout.old[0]["status"] = pod(model(), ready=False, lastState={"terminated": {"exitCode": 1}})["status"]
    rollout.reconcile()
    assert (rollout.wanted in rollout.file.released, rollout.limits) == (False, (1, 0))


def test_a_canary_that_is_suspended_is_not_released():
    rollout = begin(**CANARY)
    assert (rollout.reconcile(suspend=True), rollout.applied) == ("CanaryFailed", revision_of(rollout.old[0]))


def test_a_canary_pod_that_is_evicted_fails_the_canary():
    rollout = begin(**CANARY)
    rollout.pods.remove(rollout.new)
    rollout.new["metadata"]["creationTimestamp"] = "2030-01-02T00:00:09Z"
    rollout.new["status"] |= {"reason": "Evicted", "message": "low on resource: memory"}
    rollout.evicted = [rollout.new]
    assert rollout.reconcile(after=10) == "CanaryFailed"
    assert "low on resource: memory" in rollout.condition["message"]


def test_the_time_without_a_canary_pod_does_not_count():
    rollout = begin(**CANARY)
    rollout.pods.remove(rollout.new)
    rollout.reconcile(after=600)
    replacement = rollout.add_pod()
    rollout.reconcile()
    for each in (rollout.old[0], replacement):
        rollout.serve(each, 50)
    rollout.reconcile()
    assert rollout.status["canary"]["step"] == 1


def test_a_pod_that_never_loads_keeps_its_own_diagnosis():
    rollout = Rollout(**CANARY)
    rollout.reconcile(model="org/absent")
    ended = {"finishedAt": "2030-01-02T00:00:09Z", "message": '{"reason": "ModelNotFound", "message": "no"}'}
    rollout.pods.append(pod(model(**rollout.spec), ready=False, lastState={"terminated": ended}))
    assert rollout.reconcile(after=10) == "ModelNotFound"


def test_no_old_pod_stops_for_a_test_that_cannot_start():
    rollout = Rollout(rolloutStrategy="ReplaceFirst", **ACCEPTANCE)
    rollout.has_schemas = False
    rollout.reconcile(model="org/new")
    assert rollout.applied == revision_of(rollout.old[0])


def test_an_edit_of_another_schema_does_not_restart_the_canary():
    rollout = begin(**ACCEPTANCE, **CANARY)
    rollout.answer_cases(passed=True)
    before = rollout.status["canary"]
    rollout.reconcile(schemas=[*SCHEMAS, {"name": "other", "regex": "a"}])
    assert rollout.status["canary"] == before
