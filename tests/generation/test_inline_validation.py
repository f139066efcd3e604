"""Only an answer that is sure to be quick to validate stays on the event loop."""

import pytest

from tests.support import api
from tests.support.orders import AN_ORDER, ORDER
from truecast.constraints.source import Source
from truecast.generation import limits
from truecast.generation.constraint.spec import Format, OutputSpec, StructuralTag
from truecast.generation.constraint.validation import find_fault, inline_answer_length
from truecast.isolation.pool import WorkerPool

DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(20)} | {"d20": {"type": "string"}}
UNBOUNDED = {
    "recursion": Source.json_schema({"type": "array", "items": {"$ref": "#"}}),
    "references that double": Source.json_schema({"$defs": DOUBLING, "$ref": "#/$defs/d0"}),
    "uniqueItems": Source.json_schema({"uniqueItems": True}),
    "unevaluatedProperties": Source.json_schema({"unevaluatedProperties": False}),
    "a lookahead": Source.json_schema({"pattern": "^(?=(a+)+b)"}),
    "a backreference in a key": Source.json_schema({"patternProperties": {r"(a*)\1": True}}),
    "a large automaton": Source("regex", r"\p{L}{200}"),
    "a long schema": Source.json_schema({"description": "a" * 5000}),
    "a pattern in the answer": Source.json_schema({"format": "regex"}),
    "a bound with an exponent": Source("json_schema", '{"maximum": 1e-399}'),
    "many numbers to compare with": Source.json_schema({"enum": [number + 0.5 for number in range(100)]}),
    "a grammar": Source("ebnf", 'root ::= "a"'),
    "a structural tag": StructuralTag("{}"),
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_work_without_a_small_bound_goes_to_a_worker(name):
    assert inline_answer_length(OutputSpec(Format(UNBOUNDED[name], "param"))) == 0


def test_a_costlier_schema_has_a_lower_inline_length():
    wide = {"properties": {str(number): ORDER for number in range(8)}}
    usual, costlier = (inline_answer_length(OutputSpec(Format(Source.json_schema(each), ""))) for each in (ORDER, wide))
    assert limits.INLINE_ANSWER_CHARACTERS >= usual > costlier > len(AN_ORDER)


@pytest.mark.parametrize(("length", "in_a_worker"), [(10, False), (limits.INLINE_ANSWER_CHARACTERS, True)])
def test_a_long_answer_is_validated_in_a_worker(server, monkeypatch, length, in_a_worker):
    jobs, run = [], WorkerPool.run
    monkeypatch.setattr(WorkerPool, "run", lambda pool, job, *rest: jobs.append(job) or run(pool, job, *rest))
    server.engine.add_scripts(" order" * length)
    assert api.ask(server, regex="( order)+", max_tokens=length + 1).finish == "stop"
    assert (find_fault in jobs) is in_a_worker


@pytest.mark.parametrize(("number", "in_a_worker"), [("0.25", False), ("1e-99", True), ("0." + "1" * 21, True)])
def test_a_number_of_many_digits_goes_to_a_worker(server, monkeypatch, number, in_a_worker):
    jobs, run = [], WorkerPool.run
    monkeypatch.setattr(WorkerPool, "run", lambda pool, job, *rest: jobs.append(job) or run(pool, job, *rest))
    server.engine.obeys_grammar = False
    server.engine.add_scripts(number)
    assert api.ask(server, guided_json={"type": "number", "maximum": 0.5}).content == number
    assert (find_fault in jobs) is in_a_worker


def test_an_invalid_answer_is_caught_on_the_event_loop_too(server):
    server.engine.obeys_grammar = False
    server.engine.add_scripts(*['{"ticker": "acme"}'] * 3)
    assert api.refusal(api.post(server, model="orders/order"), 422)["code"] == "validation_failed"
