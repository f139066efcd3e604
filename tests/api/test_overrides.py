"""What happens where the constraint overrules the model. The scripted engine is a model of a few whole answers here."""

import json

import pytest

from tests.support import api
from tests.support.orders import AN_ORDER, ORDER
from truecast.api.choices import ChoicesReply

MESSAGES = "/v1/messages"
DATE = {"type": "string", "format": "date"}
COPIES_THE_DATE = {'{"date": "25/12/2018"}': 0.7, '{"date": "2018-12-25"}': 0.2, '{"date": "2512-12-25"}': 0.001}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def choice(server, schema, **options):
    response = api.post(server, temperature=0, structured_outputs={"json": schema, **options})
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]


def outcome(server, schema, **options):
    found = choice(server, schema, **options)
    return json.loads(found["message"]["content"]), found["overridden_fields"]


@pytest.fixture
def without(server):
    """Takes capabilities from the engine."""
    planner = server._server._state.loaded().planner
    before = server.engine.capabilities

    def take(**capabilities):
        server.engine.capabilities = planner._capabilities = before._replace(**capabilities)

    yield take
    take()


def test_a_bent_value_is_repaired_and_stays_marked(server):
    server.engine.prefer(COPIES_THE_DATE)
    found = choice(server, record(date=DATE), confidence=True)
    assert found["message"]["content"] == '{"date": "2018-12-25"}'
    assert (found["overridden_fields"], found["samples"]) == (["/date"], 1)
    assert server.engine.running == 0


def test_doubt_about_a_formats_notation_is_no_doubt_about_its_value(server):
    server.engine.prefer({'{"a": "03/04/2018"}': 0.9, '{"a": "2018-04-03"}': 0.06, '{"a": "2018-03-04"}': 0.04})
    assert choice(server, record(a=DATE), confidence=True)["field_confidence"]["/a"] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    ("schema", "wish", "repaired"),
    [({"enum": ["not known", "no"]}, "not sure", "no"), (DATE, "unknown", "2018-12-25")],
)
def test_a_repair_of_a_wish_for_another_value_has_a_low_confidence(server, schema, wish, repaired):
    server.engine.prefer({json.dumps({"a": wish}): 0.9, json.dumps({"a": repaired}): 0.1})
    found = choice(server, record(a=schema), confidence=True)
    assert json.loads(found["message"]["content"]) == {"a": repaired}
    assert found["field_confidence"]["/a"] == pytest.approx(0.1, abs=0.01)


def test_keep_marks_the_value_and_asks_the_engine_once(server):
    server.engine.prefer(COPIES_THE_DATE)
    found = choice(server, record(date=DATE), on_override="Keep", confidence=True)
    assert (found["message"]["content"], found["overridden_fields"]) == ('{"date": "2512-12-25"}', ["/date"])
    assert found["field_confidence"]["/date"] < 0.01
    assert len(server.engine.requests) == 1


def test_fail_names_the_field(server):
    server.engine.prefer(COPIES_THE_DATE)
    response = api.post(server, structured_outputs={"json": record(date=DATE), "on_override": "fail"})
    error = api.refusal(response, 422)
    assert (error["code"], error["message"]) == ("overridden", "the constraint overruled the model at /date")


def test_an_answer_that_the_model_writes_unaided_has_no_mark_and_one_engine_request(server):
    server.engine.prefer({'{"date": "2018-12-25"}': 0.4, '{"date": "25/12/2018"}': 0.3, '{"date": 5}': 0.2})
    assert outcome(server, record(date=DATE), on_override="Fail") == ({"date": "2018-12-25"}, [])
    assert len(server.engine.requests) == 1


def test_every_dialect_gets_the_repair_and_the_mark(ask, server):
    server.engine.prefer(COPIES_THE_DATE)
    reply = ask(response_format=api.json_format(record(date=DATE)))
    assert (reply.content, reply.overridden_fields) == ('{"date": "2018-12-25"}', ["/date"])


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_has_the_mark_too(server, stream):
    server.engine.prefer(COPIES_THE_DATE)
    config = {"format": {"type": "json_schema", "schema": record(date=DATE)}}
    body = api.body(max_tokens=50, output_config=config, stream=stream)
    response = api.client.post(server.url + MESSAGES, json=body)
    ending = api.events(response)[-2]["delta"] if stream else response.json()
    assert ending["overridden_fields"] == ["/date"]


def test_a_tools_arguments_are_repaired(ask, server):
    call = '<call name="book">{}</call>'
    server.engine.prefer({call.format(text): weight for text, weight in COPIES_THE_DATE.items()})
    reply = ask(tools=[api.tool("book", record(date=DATE))], tool_choice="required")
    assert reply.calls == [["book", '{"date": "2018-12-25"}']]
    [pointer] = reply.overridden_fields
    assert pointer.startswith("call_") and pointer.endswith("#/date")


def test_the_answer_goes_on_from_each_repaired_value(server):
    answer = '{{"a": "{}", "b": "{}", "c": "ü"}}'.format
    server.engine.prefer(
        {
            answer("25/12/2018", ""): 0.7,
            answer("2018-12-25", "31/01/2019"): 0.2,
            answer("2018-12-25", "2019-01-31"): 0.1,
        }
    )
    repaired = {"a": "2018-12-25", "b": "2019-01-31", "c": "ü"}
    assert outcome(server, record(a=DATE, b=DATE, c={"type": "string"})) == (repaired, ["/a", "/b"])


def test_null_wins_if_the_model_likes_it_best(server):
    server.engine.prefer({'{"total": "N/A"}': 0.5, '{"total": "1"}': 0.01, '{"total": null}': 0.2})
    schema = record(total={"type": ["string", "null"], "pattern": "^\\d+$"})
    assert outcome(server, schema) == ({"total": None}, ["/total"])


def test_a_separator_of_thousands_does_not_end_a_number(server):
    server.engine.prefer({'{"total": 1,234.50, "b": 1}': 0.8, '{"total": 1234.50, "b": 1}': 0.1})
    schema = record(total={"type": "number"}, b={"type": "integer"})
    assert outcome(server, schema) == ({"total": 1234.5, "b": 1}, ["/total"])


def test_a_number_in_quotation_marks_is_the_same_value(ask, server):
    server.engine.prefer({'{"total": "7.60", "paid": "true"}': 1})
    schema = record(total={"type": "number"}, paid={"type": "boolean"})
    schema["x-rules"] = [{"rule": "self.total > 0 && self.paid"}]
    reply = ask(response_format=api.json_format(schema))
    assert (reply.content, reply.overridden_fields) == ('{"total": 7.60, "paid": true}', [])
    assert len(server.engine.requests) == 1


def test_another_string_for_a_number_is_repaired(server):
    server.engine.prefer({'{"total": "N/A"}': 0.5, '{"total": "1"}': 0.01, '{"total": null}': 0.2})
    assert outcome(server, record(total={"type": ["number", "null"]})) == ({"total": None}, ["/total"])


def test_a_value_that_was_meant_for_another_key_is_marked(server):
    server.engine.prefer({'{"vat": 20}': 0.9, '{"tax_rate": 20}': 0.1})
    schema = {"type": "object", "properties": {"tax_rate": {"type": "number"}}}
    assert outcome(server, schema) == ({"tax_rate": 20}, ["/tax_rate"])


def test_a_mark_follows_a_misspelt_key(server):
    server.engine.prefer({'{"taxRate": 007}': 0.9, '{"taxRate": 0}': 0.1})
    schema = {"type": "object", "properties": {"tax_rate": {"type": "number"}}}
    assert outcome(server, schema) == ({"tax_rate": 0}, ["/tax_rate"])


def test_an_override_at_a_leading_space_is_seen(server):
    server.engine.prefer({" unsure": 0.6, " 1": 0.15, " 2": 0.1, " none": 0.2})
    found = api.post(server, api.COMPLETIONS, guided_choice=["1", "2", "none"]).json()["choices"][0]
    assert (found["text"], found["overridden_fields"]) == ("none", [""])


def quoted(server, text, wishes):
    server.engine.prefer({json.dumps({"a": each}): weight for each, weight in wishes.items()})
    options = {"json": record(a={"type": "string", "x-quote": True})}
    reply = api.ask(server, messages=[{"role": "user", "content": text}], structured_outputs=options)
    return json.loads(reply.content)["a"], reply.overridden_fields


def test_a_quote_is_repaired_only_to_a_span_like_the_one_that_the_model_wanted(server):
    wishes = {"RM 17.60": 0.9, "CASH": 0.05, "RM": 0.03, "17.60": 0.01, "RM 0.43": 0.001}
    assert quoted(server, "GST RM 0.43\nCASH 17.60", wishes) == ("17.60", ["/a"])


@pytest.mark.parametrize("wish", ["12 Jalan Sagu, Daya", "12 JALAN SAGU,DAYA"])
def test_a_quotes_case_and_spaces_are_no_override(server, wish):
    wishes = {wish: 0.7, "ACME": 0.2, "12 JALAN SAGU, DAYA": 0.1}
    assert quoted(server, "ACME\n12 JALAN SAGU,\nDAYA", wishes) == ("12 JALAN SAGU,\nDAYA", [])


def test_a_choice_is_repaired(server):
    server.engine.prefer({"not sure": 0.5, "no": 0.3, "yes": 0.2})
    found = api.post(server, guided_choice=["not applicable", "no", "yes"]).json()["choices"][0]
    assert (found["message"]["content"], found["overridden_fields"]) == ("no", [""])


def test_the_tries_at_one_value_are_bounded(server):
    server.engine.prefer({f'{{"date": "{day}/12/2018"}}': 1 / day for day in range(10, 32)})
    assert outcome(server, record(date=DATE))[1] == ["/date"]
    assert len(server.engine.requests) == 1 + 4 + 1


def test_a_value_is_repaired_after_thinking(server):
    server.engine.prefer({f"Hm.\n</think>\n\n{text}": weight for text, weight in COPIES_THE_DATE.items()})
    reply = api.ask(server, reasoning_effort="low", response_format=api.json_format(record(date=DATE)))
    assert (reply.reasoning.strip(), reply.content) == ("Hm.", '{"date": "2018-12-25"}')


def test_the_log_probabilities_are_those_of_the_repaired_text(server):
    server.engine.prefer(COPIES_THE_DATE)
    found = api.post(server, logprobs=True, guided_json=record(date=DATE)).json()["choices"][0]
    assert "".join(each["token"] for each in found["logprobs"]["content"]) == '{"date": "2018-12-25"}'


def test_a_stream_holds_a_short_value_and_not_free_text(server, monkeypatch):
    seen, progress = [], {}
    generate, original = server.engine.generate, ChoicesReply.progress

    async def noting(request):
        async for step in generate(request):
            seen.extend(step.token_ids)
            yield step

    def noting_progress(self, index, event):
        progress.setdefault(getattr(event, "text", None), len(seen))
        return original(self, index, event)

    server.engine.add_scripts('{"note": "one two three", "date": "2018-12-25"}')
    monkeypatch.setattr(server.engine, "generate", noting)
    monkeypatch.setattr(ChoicesReply, "progress", noting_progress)
    api.ask(server, stream=True, guided_json=record(note={"type": "string"}, date=DATE))
    assert progress["one"] + 2 == progress[" two"] + 1 == progress[" three"]
    assert progress["2"] == progress["5"] == len(seen)


def test_a_failed_validation_resumes_from_the_field_at_fault(server):
    server.engine.add_scripts('{"shop": "Acme", "items": ["TEA", "TEA"]}', ' ["TEA", "BUN"]}')
    items = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    found = choice(server, record(shop={"type": "string"}, items=items))
    assert found["message"]["content"] == '{"shop": "Acme", "items": ["TEA", "BUN"]}'
    assert (found["overridden_fields"], found["samples"]) == (["/items"], 2)
    assert server.engine.requests[1].resumed == '{"shop": "Acme", "items":'


@pytest.mark.parametrize("stream", [False, True])
def test_a_broken_rule_is_repaired_before_its_field_is_sent(server, stream):
    server.engine.prefer({'{"start": 5, "end": 3}': 0.6, '{"start": 5, "end": 4}': 0.3, '{"start": 5, "end": 8}': 0.1})
    schema = record(start={"type": "integer"}, end={"type": "integer"})
    schema["x-rules"] = [{"rule": "self.end >= self.start", "message": "it ends too early"}]
    reply = api.ask(server, stream=stream, response_format=api.json_format(schema))
    assert (reply.content, reply.overridden_fields) == ('{"start": 5, "end": 8}', ["/end"])


def test_without_reports_what_ended_at_its_bound_is_marked(server, without):
    without(reports_masks=False)
    server.engine.add_scripts('{"a": "abc", "b": "ab", "code": "DE", "c": [1, 2]}')
    short = {"type": "string", "maxLength": 3}
    schema = record(a=short, b=short, code={"minLength": 2, "maxLength": 2}, c={"type": "array", "maxItems": 2})
    assert outcome(server, schema)[1] == ["/a", "/c"]


def test_an_engine_that_cannot_resume_marks_and_does_not_repair(server, without):
    without(resumes=False)
    server.engine.prefer(COPIES_THE_DATE)
    assert outcome(server, record(date=DATE)) == ({"date": "2512-12-25"}, ["/date"])


def test_overrides_are_counted_by_declared_schema_and_field(server):
    def counts():
        name = "truecast_overridden_fields_total"
        return server.metric(name, schema="order", field="/ticker"), server.metric(name, field="(any)")

    before = counts()
    server.engine.prefer({AN_ORDER.replace("ACME", "acme"): 0.9, AN_ORDER: 0.1})
    assert api.ask(server, model="orders/order").content == api.ask(server, guided_json=ORDER).content == AN_ORDER
    assert counts() == (before[0] + 1, before[1] + 1)


def test_the_arguments_of_a_call_have_a_confidence(server):
    server.engine.add_scripts(f'<call name="trade">{AN_ORDER}</call>')
    response = api.post(server, tools=[api.tool("trade", ORDER)], structured_outputs={"confidence": True})
    found = response.json()["choices"][0]
    [call] = found["message"]["tool_calls"]
    assert list(found["field_confidence"]) == [f"{call['id']}#/{name}" for name in ORDER["required"]]
