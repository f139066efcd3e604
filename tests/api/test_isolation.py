"""One request's constraint cannot block or break other requests."""

import asyncio
import functools
import json
import pickle
import re

import pytest

from tests.isolation import jobs
from tests.support import api
from tests.support.waiting import eventually
from truecast.engines.interface import UnusableGrammarError
from truecast.generation import answer_validator, grammar_service
from truecast.generation.tokenizer import Encoder
from truecast.grammars import compiler
from truecast.grammars.matcher import MaskFault
from truecast.grammars.store import GrammarStore
from truecast.isolation.errors import BusyError
from truecast.isolation.pool import WorkerPool

pytestmark = pytest.mark.slow


def nested_one_of(depth):
    levels = {
        f"d{n}": {"oneOf": [{"$ref": f"#/$defs/d{n + 1}"}, {"type": "array", "items": {"$ref": f"#/$defs/d{n + 1}"}}]}
        for n in range(depth)
    }
    return {"$defs": levels | {f"d{depth}": {"type": "integer"}}, "$ref": "#/$defs/d0"}


COSTLY = {
    "nested oneOf": ({"guided_json": nested_one_of(16)}, 200),
    "a huge bound": ({"guided_json": {"type": "array", "items": {"type": "string", "maxLength": 10**9}}}, 200),
    "an exponential automaton": ({"regex": "[ab]*a[ab]{40}"}, 200),
    "nested repeats": ({"ebnf": 'root ::= (([^"]{0,1000}){0,1000}){0,1000}'}, 200),
    "ambiguous counts": ({"guided_json": {"type": "string", "pattern": "^(.{1,80} ?){1,40}$"}}, 200),
    "a reference to itself": ({"guided_json": {"$ref": "#"}}, 400),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_constraint_is_served_or_refused_without_hitting_a_worker_limit(server, name):
    fields, status = COSTLY[name]
    response = api.post(server, max_tokens=1, **fields)
    assert response.status_code == status, response.text
    if status == 400:
        assert api.refusal(response)["code"] == "invalid_constraint"
        assert not re.search("took more than|needed more than|crashed", response.text)


def only_checked_by_a_worker(word):
    """A constraint whose lookahead makes its validation run in a worker, and not on the event loop."""
    return {"regex": f"(?={word}){word}"}


@pytest.mark.parametrize(
    ("module", "job"),
    [(grammar_service, "build_timed"), (compiler, "compile_grammar"), (answer_validator, "find_fault")],
    ids=["building", "compiling", "validating"],
)
async def test_other_requests_are_answered_while_one_constraint_is_stuck(server, monkeypatch, tmp_path, module, job):
    stuck_word, other_word = (f"{each}{job.replace('_', '')}" for each in ("stuck", "other"))
    monkeypatch.setattr(module, job, functools.partial(jobs.held, f"{module.__name__}:{job}", stuck_word, tmp_path))
    stuck = asyncio.create_task(asyncio.to_thread(api.ask, server, **only_checked_by_a_worker(stuck_word)))
    try:
        await eventually((tmp_path / "held").exists)
        async with asyncio.timeout(60):
            other = await asyncio.to_thread(api.ask, server, **only_checked_by_a_worker(other_word))
        assert (other.content, stuck.done()) == (other_word, False)
    finally:
        (tmp_path / "released").touch()
    assert (await stuck).content == stuck_word


@pytest.mark.parametrize("fault", list(MaskFault), ids=lambda fault: fault.name)
def test_an_answer_whose_masks_fail_does_not_get_its_grammar_refused_to_others(server, fault):
    essay = {"guided_grammar": 'root ::= root " " root | "(" root ")" | [a-zA-Z,.:\\n]+'}
    server.engine.failure = UnusableGrammarError(fault)
    error = api.refusal(api.post(server, **essay))
    assert (error["code"], error["message"]) == ("invalid_constraint", fault.value)
    server.engine.reset()
    server.engine.add_scripts("A (short) one.")
    assert api.ask(server, **essay).content == "A (short) one."


def test_a_declared_schema_needs_no_cache_and_no_worker(server, monkeypatch):
    """A flood of other schemas can empty the caches and fill the workers' queues."""

    async def busy(*_):
        raise BusyError("would wait behind too many others")

    monkeypatch.setattr(GrammarStore, "get", busy)
    monkeypatch.setattr(WorkerPool, "run", busy)
    assert api.post(server, model="orders/order", max_tokens=1).status_code == 200
    assert api.post(server, regex="not declared", max_tokens=1).status_code == 429


@pytest.mark.parametrize(
    ("grammar", "unit"),
    [('root ::= [^!]* "!"', "word "), ('root ::= " (" root ")" | "!"', " (")],
    ids=["flat", "nested"],
)
def test_the_work_for_a_forced_close_grows_with_the_text_and_no_faster(server, monkeypatch, grammar, unit):
    run, sizes = WorkerPool.run, []

    def measured(pool, job, *arguments):
        sizes.append(len(pickle.dumps(arguments)) * (job.__name__ == "shortest_ending"))
        return run(pool, job, *arguments)

    def work(tokens):
        sizes.clear()
        server.engine.add_scripts(unit * tokens)
        assert api.ask(server, ebnf=grammar, max_tokens=tokens, on_token_limit="close").force_closed
        return sum(sizes)

    monkeypatch.setattr(WorkerPool, "run", measured)
    assert work(6000) < 14 * work(600)


def test_answers_are_validated_in_a_pool_that_new_constraints_and_forced_closes_cannot_fill(server, monkeypatch):
    pools, run = {}, WorkerPool.run
    monkeypatch.setattr(
        WorkerPool, "run", lambda pool, job, *rest: run(pools.setdefault(job.__name__, pool), job, *rest)
    )
    api.ask(server, **only_checked_by_a_worker("pools"), on_token_limit="close")
    assert pools["find_fault"] not in (pools["build_timed"], pools["compile_grammar"], pools["shortest_ending"])


NUMBERS = [1] * 1000


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (api.CHAT, {"messages": [{"role": "user", "content": NUMBERS}] * 900}, "messages"),
        (api.CHAT, {"messages": [{"role": "user", "content": ["a"] * 1000}] * 90}, "messages"),
        (api.CHAT, {"messages": [{"role": "user", "content": NUMBERS}] * 30}, "messages[0].content[0]"),
        (
            api.CHAT,
            {"messages": [{"role": "assistant", "tool_calls": NUMBERS[:500]}] * 60},
            "messages[0].tool_calls[0]",
        ),
        (api.CHAT, {"guided_choice": NUMBERS * 900}, "guided_choice[0]"),
        (api.CHAT, {"structured_outputs": {"choice": NUMBERS * 900}}, "structured_outputs.choice[0]"),
        (api.RESPONSES, {"input": [{"role": "user", "content": NUMBERS}] * 900}, "input"),
        (api.RESPONSES, {"input": NUMBERS * 8}, "input[0]"),
    ],
)
def test_a_body_of_very_many_mistakes_is_refused_at_the_first(server, path, fields, param):
    error = api.refusal(api.post(server, path, **fields))
    assert (error["param"], error["message"].count(f"{param.partition('[')[0]}")) == (param, 1)


def test_json_of_very_many_objects_is_refused_unparsed_but_text_that_looks_like_it_is_not(server):
    dense = {"type": "object", "examples": [[]] * 100_000}
    assert api.refusal(api.post(server, guided_json=dense), 413)["code"] == "body_too_large"
    assert "more than 100,000" in api.refusal(api.post(server, guided_json=json.dumps(dense)))["message"]
    assert api.post(server, metadata={"note": json.dumps(dense) + '"\\' * 100_000}).status_code == 200


def test_a_refusal_lists_the_first_few_mistakes(server):
    message = api.refusal(api.post(server, n=0, temperature=9, top_p=9, min_p=9))["message"]
    assert re.findall(r"(\w+): ", message) == ["n", "temperature", "top_p"]


LONG = "".join(f"{number * 7919:x} " for number in range(60_000))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (api.CHAT, {"messages": [{"role": "user", "content": LONG}]}),
        (api.CHAT, {"messages": [{"role": "user", "content": LONG[:4000]}] * 120}),
        (api.CHAT, {"guided_json": {"enum": [LONG]}}),
        (api.CHAT, {"tools": [api.tool("a", {"description": LONG})]}),
        (api.COMPLETIONS, {"prompt": [LONG] * 4}),
    ],
    ids=["a message", "many messages", "an enum", "a tool", "completions"],
)
def test_a_prompt_that_cannot_fit_is_refused_after_encoding_little_more_than_the_context(
    server, monkeypatch, path, fields
):
    encode, counts = Encoder._encode, []

    def counted(encoder, text, **options):
        counts.append(len(tokens := encode(encoder, text, **options)))
        return tokens

    monkeypatch.setattr(Encoder, "_encode", counted)
    assert api.refusal(api.post(server, path, cache_salt=path, **fields))["code"] == "context_length_exceeded"
    assert 0 < sum(counts) < 2 * server.engine.capabilities.context_length


def test_a_long_prompt_that_just_fits_is_served(server):
    room = server.engine.capabilities.context_length - 1
    assert api.post(server, api.COMPLETIONS, prompt=" information" * room).json()["usage"]["prompt_tokens"] == room
