"""Checking schemas in real worker processes, and choosing the set that pods get."""

import asyncio
import hashlib
import json

import pytest

from tests.operator.support import KEY, model, resource, running
from truecast.constraints.options import JsonStyle
from truecast.isolation.errors import CrashError
from truecast.protocol.report import PodReport
from truecast.spec.schemas import DeclaredSchema, SchemaSet, parse_schema_set
from truecast.spec.status import SchemaStatus
from truecast_operator.children.keys import CONFIG_MAP
from truecast_operator.schemas.checker import CRASHES_TO_REPORT, SchemaChecker
from truecast_operator.schemas.selection import Selection, delivery, select
from truecast_operator.schemas.worker import check_schema
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding

UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
GOOD, BAD = DeclaredSchema(name="good", regex="a"), DeclaredSchema(name="bad", regex="(")


def json_schema(schema):
    return DeclaredSchema(name="s", jsonSchema=schema if isinstance(schema, str) else json.dumps(schema))


def choose(schemas, observed):
    return select(schemas, [check_schema(schema, JsonStyle()) for schema in schemas], observed)


def with_config_map(text, manager):
    observed = running(model())
    entry = {"manager": manager, "operation": "Apply", "fieldsV1": {"f:data": {"f:schemas.json": {}}}}
    observed.children[CONFIG_MAP] = {"metadata": {"managedFields": [entry]}, "data": {"schemas.json": text}}
    return observed


def report(text, **refused):
    return PodReport(schemasDigest=hashlib.sha256(text.encode()).hexdigest(), refusedSchemas=refused)


@pytest.mark.parametrize(
    ("schema", "state", "words"),
    [
        ({"type": "integer"}, "Exact", ""),
        (UNIQUE, "Checked", "/uniqueItems"),
        ({"properties": {"a": {"type": "integr"}}}, "Invalid", "/properties/a/type"),
        ({"properties": {"a": {}}, "x-rules": [{"rule": "self.b > 0"}]}, "Invalid", "/x-rules/0"),
        ("{not: [json", "Invalid", "line 1"),
    ],
)
def test_a_schema_gets_its_state_and_details(schema, state, words):
    status = check_schema(json_schema(schema), JsonStyle())
    assert status.state == state and words in status.model_dump_json()


def test_an_example_that_breaks_its_schema_makes_it_invalid():
    status = check_schema(DeclaredSchema(name="s", regex="a", examples=[{"input": "x", "output": "b"}]), JsonStyle())
    assert status.state == "Invalid" and "examples[0].output" in status.message


def test_pods_of_an_older_release_can_read_a_set_with_prompts_and_are_reported():
    selection = choose([GOOD.model_copy(update={"instructions": "Say a."})], Observed(resource(model())))
    assert json.loads(selection.text)["schemas"] == [{"name": "good", "regex": "a"}]
    assert parse_schema_set(selection.text)["good"].prompt.instructions == "Say a."
    old, statuses = report(selection.text), [SchemaStatus(name="good", state="Exact")]
    new = old.model_copy(update={"reads_prompts": True})
    assert "too old" in delivery(statuses, selection, [old, new]).statuses[0].refusal
    assert delivery(statuses, selection, [new]).statuses[0].refusal is None


def test_a_schema_status_stays_small():
    status = check_schema(
        json_schema({"type": "object", "properties": {f"{n}" + "k" * 900: UNIQUE for n in range(20)}}), JsonStyle()
    )
    assert status.message.startswith("and 4 more")
    assert len(status.model_dump_json()) < 11_000


async def test_a_schema_is_checked_once_and_in_the_background():
    done = asyncio.Queue()
    async with SchemaChecker.open(done.put_nowait) as checker:
        assert [each.state for each in checker.statuses(KEY, [GOOD, BAD], JsonStyle(), ())] == ["Pending", "Pending"]
        assert await done.get() == KEY
        recorded = checker.statuses(KEY, [GOOD, BAD], JsonStyle(), ())
        assert [each.state for each in recorded] == ["Exact", "Invalid"]

        checker.forget(KEY)  # a new leader has only what the status records
        edited = BAD.model_copy(update={"regex": "b"})
        assert [each.state for each in checker.statuses(KEY, [GOOD, edited], JsonStyle(), recorded)] == [
            "Exact",
            "Pending",
        ]


async def test_a_crash_is_retried_and_never_becomes_a_final_status(monkeypatch):
    monkeypatch.setattr("truecast_operator.schemas.checker.CRASH_RETRY_SECONDS", (0,))
    crashes, seen, settled = iter(range(CRASHES_TO_REPORT)), [], asyncio.Event()

    class Pool:
        async def run(self, function, schema, style):
            if schema is BAD and next(crashes, None) is not None:
                raise CrashError("crashed its process")
            return function(GOOD, style)

    def on_done(_):
        flaky, other = checker.statuses(KEY, [BAD, GOOD], JsonStyle(), ())
        seen.append((flaky.state, bool(flaky.digest), other.state))
        if flaky.digest:
            settled.set()

    checker = SchemaChecker(Pool(), on_done)
    checker.statuses(KEY, [BAD, GOOD], JsonStyle(), ())
    await asyncio.wait_for(settled.wait(), 30)
    waiting = [("Pending", False, "Exact")] * (CRASHES_TO_REPORT - 1)
    assert seen == [*waiting, ("Invalid", False, "Exact"), ("Exact", True, "Exact")]


def test_pods_get_the_schemas_as_they_were_written():
    written = '{"properties": {"why": {"type": "string"}, "answer": {"type": "boolean"}}}'
    selection = choose([json_schema(written)], Observed(resource(model())))
    assert SchemaSet.model_validate_json(selection.text).schemas[0].json_schema == written


def test_a_bad_schema_keeps_the_last_good_set():
    selection = choose([GOOD, BAD], with_config_map("last", "truecast"))
    assert (selection.text, selection.problem.reason) == ("last", "SchemaInvalid")


def test_a_last_good_set_that_was_edited_is_replaced_by_the_valid_schemas():
    selection = choose([GOOD, BAD], with_config_map("edited", "kubectl"))
    assert SchemaSet.model_validate_json(selection.text).schemas == (GOOD,)


def test_schemas_that_together_overflow_a_config_map_are_refused():
    schemas = [json_schema({"description": "d" * 600_000})] * 2
    selection = select(schemas, [SchemaStatus(name="s", state="Exact")] * 2, Observed(resource(model())))
    assert selection.text is None and "1 MiB" in selection.problem.message


@pytest.mark.parametrize(
    ("selection", "reports", "refusal", "loading"),
    [
        (Selection("new"), [report("new")], None, False),
        (Selection("new"), [report("new", good="costly"), report("new")], "costly", False),
        (Selection("new"), [report("old", good="stale"), report("new")], None, True),
        (Selection("new"), [None], "earlier", False),
        (Selection("new"), [], "earlier", False),
        (Selection("old", Finding("SchemaInvalid", "")), [report("old", good="stale")], "earlier", False),
    ],
)
def test_only_pods_that_loaded_the_declared_set_update_its_refusals(selection, reports, refusal, loading):
    delivered = delivery([SchemaStatus(name="good", state="Exact", refusal="earlier")], selection, reports)
    assert (delivered.statuses[0].refusal, delivered.loading) == (refusal, loading)


@pytest.mark.parametrize(
    ("edited", "changes"), [("a|b", ("the root: the new version allows other texts, as in b",)), ("(a)", None)]
)
async def test_an_edit_is_compared_with_the_version_that_is_served(edited, changes):
    done, arguments = asyncio.Queue(), (KEY, [DeclaredSchema(name="good", regex=edited)], JsonStyle(), (), [GOOD])
    async with SchemaChecker.open(done.put_nowait) as checker:
        checker.statuses(*arguments)
        await done.get()
        assert [(each.state, each.breaking_changes) for each in checker.statuses(*arguments)] == [("Exact", changes)]
