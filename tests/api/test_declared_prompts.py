"""A declared schema's instructions and examples, in the server and in the commands."""

import json

import pytest

from tests.support import api
from tests.support.command import truecast
from tests.support.model import model_folder
from tests.support.server import manifest
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast.constraints.source import Source
from truecast.generation.planner import Planner
from truecast.spec.manifest import declarations_in

SHOP = {"type": "object", "properties": {"shop": {"type": "string", "x-quote": True}}, "required": ["shop"]}
EXAMPLE = {"input": "Thank you for shopping at Acme.", "output": '{"shop": "Acme"}'}
PLAIN = {"name": "receipt", "jsonSchema": json.dumps(SHOP)}
RECEIPT = PLAIN | {"instructions": "Name the shop.", "examples": [EXAMPLE]}
DOCUMENT = {"role": "user", "content": "Paid at Zenith."}


def save(file, *schemas):
    spec = {"model": str(model_folder()), "engine": "Transformers", "schemas": schemas}
    file.write_text(json.dumps(manifest(spec)))
    return file


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return save(tmp_path_factory.mktemp("prompts") / "model.json", RECEIPT)


@pytest.fixture(scope="module")
def started(file):
    with ThreadedServer({"model": str(model_folder()), "schemas": [RECEIPT]}, manifest=file) as server:
        yield server


@pytest.fixture
def server(started):
    started.engine.reset()
    return started


def prompt_for(server, *messages):
    server.engine.reset()
    assert api.post(server, model="orders/receipt", messages=messages).is_success
    return server.engine.requests[0].prompt


def test_the_prompt_comes_before_the_document_and_is_the_same_for_each(server):
    shared = prompt_for(server, DOCUMENT).partition(DOCUMENT["content"])[0]
    assert prompt_for(server, {"role": "user", "content": "Other."}).startswith(shared)
    assert shared.startswith("<|im_start|>system\nName the shop.\n\nAnswer with JSON")
    assert shared.endswith(
        f"user\n{EXAMPLE['input']}<|im_end|>\n<|im_start|>assistant\n{EXAMPLE['output']}<|im_end|>\n<|im_start|>user\n"
    )


def test_a_client_s_system_message_follows_the_instructions(server):
    assert "Name the shop.\n\nBe brief.\n\n" in prompt_for(server, {"role": "system", "content": "Be brief."}, DOCUMENT)


@pytest.mark.parametrize("path", [api.CHAT, api.RESPONSES, "/v1/messages"])
@pytest.mark.parametrize("wanted", ["Acme", "Name", "Zenith"])
def test_only_the_client_s_text_can_be_quoted_at_the_client_s_indexes(server, path, wanted):
    server.engine.add_scripts(json.dumps({"shop": wanted}))
    body = {"model": "orders/receipt", "input" if path == api.RESPONSES else "messages": [DOCUMENT]}
    reply = api.client.post(server.url + path, json=body)
    assert reply.is_success and "Name the shop." in server.engine.requests[0].prompt
    assert (wanted in reply.text) == (wanted == "Zenith")
    assert wanted != "Zenith" or '"/shop":{"message":0,"part":0,"start":8,"end":14}' in reply.text


def test_a_raw_prompt_is_refused_rather_than_sent_without_them(server):
    assert "needs a chat" in api.refusal(api.post(server, api.COMPLETIONS, model="orders/receipt"))["message"]


def test_each_part_counts_towards_the_digest_and_a_schema_without_them_keeps_its_own(server, tmp_path):
    def digest(schema):
        return json.loads(truecast("check", save(tmp_path / "m.json", schema), "--json").stdout)["schemas"][0]["digest"]

    others = [RECEIPT | {"instructions": "Other."}, RECEIPT | {"examples": [EXAMPLE | {"input": "Acme"}]}]
    assert len(set(map(digest, [PLAIN, RECEIPT, *others]))) == 4
    assert digest(PLAIN) == digest(PLAIN | {"instructions": "", "examples": []}) == Source.json_schema(SHOP).digest
    described = api.client.get(f"{server.url}/v1/models/orders/receipt").json()
    assert (described["instructions"], described["examples"]) == ("Name the shop.", [EXAMPLE])
    assert described["schema_digest"] == api.post(server, model="orders/receipt").json()["schema_digest"]
    assert described["schema_digest"] == digest(RECEIPT)


@pytest.mark.parametrize(
    ("form", "output", "words"),
    [
        (PLAIN, '{"shop": 1}', "/properties/shop/type"),
        (PLAIN, '{"shop": "Zenith"}', "characters of the example's input"),
        (PLAIN, "Acme", "not JSON"),
        (PLAIN, {"shop": "Acme"}, "write `output: |`"),
        ({"name": "receipt", "choices": ["a"]}, "a\n", "`output: |-`"),
        ({"name": "receipt", "regex": "a+"}, "b", "does not match the pattern"),
    ],
)
def test_an_example_that_breaks_its_schema_is_refused(tmp_path, form, output, words):
    file = save(tmp_path / "m.json", form | {"examples": [EXAMPLE | {"output": output}]})
    for result in (truecast("check", file), truecast("ask", "Hello", "--schema", file)):
        assert result.exit_code == 1 and "examples[0].output" in result.output and words in result.output


@pytest.mark.parametrize("command", ["ask", "batch"])
def test_a_command_sends_the_prompt_that_the_server_would_have_added(server, file, tmp_path, command):
    by_name = prompt_for(server, {"role": "system", "content": "Be brief."}, DOCUMENT)
    server.engine.reset()
    server.engine.add_scripts('{"shop": "Acme"}')
    options = ("--schema", f"{file}#receipt", "--system", "Be brief.", "--url", server.url)
    (tmp_path / "in.txt").write_text(DOCUMENT["content"])
    out = [tmp_path / "out.csv"] if command == "batch" else []
    result = truecast(command, tmp_path / "in.txt", *out, *options)
    assert (result.exit_code, server.engine.requests[0].prompt) == (0, by_name)
    answer = out[0].read_text() if out else result.stdout
    assert "shop" in answer and "Acme" not in answer


@pytest.mark.parametrize("instructions", ["Name the shop.", "Not what the server has."])
def test_every_way_of_an_evaluation_has_the_file_s_prompt_once(server, tmp_path, instructions, monkeypatch):
    quotable, plan = set(), Planner.plan

    def noting(planner, request, reservation):
        quotable.update(each.text for each in request.user_texts)
        return plan(planner, request, reservation)

    monkeypatch.setattr(Planner, "plan", noting)
    (cases := tmp_path / "cases.jsonl").write_text('{"prompt": "Paid at Zenith.", "expected": {"shop": "Zenith"}}')
    file = save(tmp_path / "m.json", RECEIPT | {"instructions": instructions})
    result = truecast("eval", cases, "--schema", file, "--url", server.url)
    asked = [each for each in server.engine.requests if "Paid at Zenith." in each.prompt]
    assert result.exit_code == 0 and {each.constrained for each in asked} == {False, True}
    assert any("That is not valid" in each.prompt for each in asked) and any("<think>" in each.prompt for each in asked)
    assert all(each.prompt.count(instructions) == each.prompt.count(EXAMPLE["input"]) == 1 for each in asked)
    assert ("another version" in result.output) == (instructions != "Name the shop.")
    assert "Paid at Zenith." in quotable and EXAMPLE["input"] not in quotable


async def test_an_edit_is_live_without_a_restart_and_a_bad_one_changes_nothing(server, file, caplog):
    bad = [EXAMPLE | {"output": "{}"}], [EXAMPLE | {"input": "Acme " * 20_000}]
    for examples, cause in zip(bad, ("examples[0].output", "whole context"), strict=True):
        save(file, RECEIPT | {"instructions": "Never served.", "examples": examples})
        await eventually(lambda cause=cause: any(cause in getattr(each, "cause", "") for each in caplog.records))
        assert "Name the shop." in prompt_for(server, DOCUMENT)
    save(file, RECEIPT | {"instructions": "Edited."})
    await eventually(lambda: "Edited." in prompt_for(server, DOCUMENT))
    assert "restart" not in caplog.text and declarations_in(file)["receipt"].prompt.instructions == "Edited."
