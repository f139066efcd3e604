"""Conditions and Events for an observed state. tests/cluster/test_status.py causes most of the faults for real."""

import json

import pytest

from tests.operator.support import model, pod, running
from truecast.protocol.report import PodReport
from truecast.server.failures import Reason
from truecast_operator.status.conditions import conditions
from truecast_operator.status.facts import Outcome
from truecast_operator.status.faults import pod_fault
from truecast_operator.status.findings import Finding
from truecast_operator.status.report import report

ORDERS = model()
EARLIER, LATER = "2030-01-01T00:00:00Z", "2030-01-01T00:20:00Z"


def unready(**container):
    return pod(ORDERS, ready=False, **container)


def exited(message):
    return unready(lastState={"terminated": {"exitCode": 1, "message": message}})


def condition(condition_type, observed, **outcome):
    status, finding = conditions(observed, Outcome(**outcome))[condition_type]
    return status, finding.reason


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_of_the_runtime_is_passed_on(reason):
    fault = pod_fault(exited(json.dumps({"reason": reason, "message": "the cause"})))
    assert (fault.reason, fault.message.partition(". ")[0]) == (reason, "the cause")


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (exited("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"), "GpuOutOfMemory"),
        (exited(json.dumps({"reason": "ModelLoadFailed", "message": "CUDA out of memory"})), "GpuOutOfMemory"),
        (exited(json.dumps({"reason": "Serving", "message": "a pod cannot choose its reason"})), "CrashLoop"),
        (exited("[" * 4000), "CrashLoop"),
        (unready(state={"running": {"startedAt": EARLIER}}), "Unresponsive"),
        (unready(state={"running": {"startedAt": LATER}}, lastState={"terminated": {"exitCode": 1}}), "CrashLoop"),
        (unready(state={"waiting": {"reason": "CreateContainerConfigError", "message": "root"}}), "ContainerRejected"),
        (
            unready(conditions=[{"type": "PodScheduled", "reason": "Unschedulable", "message": "unbound"}]),
            "ClaimUnbound",
        ),
    ],
)
def test_a_faulty_pod_gets_the_right_reason(faulty, reason):
    assert pod_fault(faulty).reason == reason


def test_a_pod_whose_engine_died_shows_the_cause():
    fault = pod_fault(unready(state={"running": {"startedAt": EARLIER}}), engine_fault="the engine has stopped: Xid 79")
    assert (fault.reason, "the engine has stopped: Xid 79" in fault.message) == ("Unresponsive", True)


def test_a_pod_that_loads_or_has_recovered_has_no_fault():
    assert pod_fault(unready(state={"running": {"startedAt": LATER}})) is None
    assert pod_fault(pod(ORDERS, lastState={"terminated": {"exitCode": 1}})) is None


def test_a_mount_is_at_fault_only_while_it_keeps_failing():
    def failures(count):
        return {"reason": "FailedMount", "message": "timed out", "count": count}

    assert pod_fault(unready(), [failures(1)]) is None
    assert pod_fault(unready(), [failures(3)]).reason == "MountFailed"
    assert pod_fault(unready(), [failures(3), {"reason": "Pulling"}]) is None


def test_one_good_pod_keeps_a_model_ready_while_the_rollout_names_the_bad_one():
    observed = running(model(replicas=2), [pod(ORDERS), exited("")])
    assert (condition("Ready", observed), condition("RolledOut", observed)) == (
        ("True", "Serving"),
        ("False", "CrashLoop"),
    )


def test_the_fault_of_a_pod_that_is_being_replaced_is_not_reported():
    assert condition("Ready", running(model(revision="fixed"), [exited("")])) == ("False", "Starting")


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({}, ("True", "RolledOut")),
        ({"schemas_loading": True}, ("False", "RollingOut")),
        ({"schema_problem": Finding("ExaminingSchemas", "", warning=False)}, ("False", "RollingOut")),
        ({"schema_problem": Finding("SchemaInvalid", "")}, ("False", "SchemaInvalid")),
    ],
)
def test_a_rollout_is_done_only_once_pods_have_the_declared_schemas(outcome, expected):
    assert condition("RolledOut", running(ORDERS), **outcome) == expected


def test_a_pod_that_serves_without_drafts_is_degraded():
    observed = running(ORDERS, reports=[PodReport(drafts_problem="a draft changed a greedy answer")])
    assert condition("Degraded", observed) == ("True", "DraftsOff")


def test_an_unreachable_pod_is_not_assumed_to_be_healthy():
    degraded = report(running(ORDERS, reports=[PodReport(degraded="no hook")]), Outcome(), EARLIER).status
    assert condition("Degraded", running(ORDERS, reports=[None])) == ("Unknown", "PodUnreachable")
    assert condition("Degraded", running(ORDERS, reports=[None], status=degraded)) == ("True", "HookDegraded")
    assert condition("Degraded", running(ORDERS, reports=[PodReport()], status=degraded)) == ("False", "NotDegraded")


def test_the_same_facts_give_the_same_status_and_no_second_event():
    first = report(running(ORDERS, [exited("")]), Outcome(), EARLIER)
    second = report(running(ORDERS, [exited("")], status=first.status), Outcome(), LATER)
    assert [event["reason"] for event in first.events] == ["CrashLoop"]
    assert (second.status, second.events) == (first.status, ())


def test_the_tool_syntax_is_shown_and_is_kept_while_no_pod_reports():
    first = report(running(ORDERS, reports=[PodReport(toolSyntax="Generic")]), Outcome(), EARLIER).status
    second = report(running(ORDERS, [], status=first), Outcome(), LATER).status
    assert first["toolSyntax"] == second["toolSyntax"] == "Generic"


@pytest.mark.parametrize(
    ("reported", "detection", "reason"),
    [
        ({"reportsMasks": True}, "Full", "NotDegraded"),
        ({"reportsMasks": False}, "Limited", "NotDegraded"),
        ({"reportsMasks": False, "masksProblem": "some tokens have no report"}, "Limited", "MaskReportsOff"),
        ({"reportsMasks": False, "masksProblem": "none", "draftsProblem": "wrong"}, "Limited", "MaskReportsOff"),
    ],
)
def test_the_status_says_how_the_weakest_pod_detects_overrides(reported, detection, reason):
    observed = running(ORDERS, [pod(ORDERS)] * 2, reports=[PodReport(reportsMasks=True), PodReport(**reported)])
    first = report(observed, Outcome(), EARLIER).status
    second = report(running(ORDERS, [], status=first), Outcome(), LATER).status
    assert first["overrideDetection"] == second["overrideDetection"] == detection
    assert condition("Degraded", observed)[1] == reason


def test_removing_a_schema_is_announced_once():
    observed = running(ORDERS)
    observed.resource["status"] = {"servedSchemas": ["order"]}
    first = report(observed, Outcome(), EARLIER)
    assert [each["reason"] for each in first.events if "Schema order is removed" in each["message"]] == [
        "BreakingSchemaChange"
    ]
    observed.resource["status"] = first.status
    assert not report(observed, Outcome(), LATER).events
