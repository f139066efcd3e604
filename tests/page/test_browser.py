"""The page, as a person uses it."""

import contextlib
import io
import json
import os
import subprocess

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.scaling.support import Activator
from tests.support.orders import AN_ORDER, ORDER
from truecast.spec.schemas import SchemaSet

MARKUP = "<img src=x onerror=alert(1)> $(id) `id` 'END' \\"
QUOTE = {"type": "string", "x-quote": True, "maxLength": 80}
VALID = "The answer matches its schema."


def fields(**properties):
    return json.dumps({"type": "object", "properties": properties, "required": list(properties)})


def box(page, name):
    return page.get_by_role("textbox", name=name)


def prepare(page, document, schema=None):
    expect(page.locator("#verdict")).to_contain_text("Exact")
    box(page, "Document").fill(document)
    if schema:
        box(page, "JSON Schema").fill(schema)
    return page


def run(page, outcome=VALID):
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#outcome")).to_contain_text(outcome)


def rows(page):
    return [each.split() for each in page.locator(".row").all_inner_texts()]


def drop(page, name, data, media_type=""):
    script = """([name, bytes, type]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name, {type}));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    page.evaluate(script, [name, list(data), media_type])


def test_a_declared_schema_answers_by_keyboard_alone(server, visit):
    server.engine.add_scripts(AN_ORDER, "sad")
    page = visit(server.url)
    expect(page.locator("#verdict")).to_contain_text("Exact")
    assert json.loads(box(page, "JSON Schema").input_value()) == ORDER
    page.keyboard.type("Buy ACME.")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#outcome")).to_have_text(VALID)
    assert [row[:2] for row in rows(page)] == [["ticker", "ACME"], ["shares", "1300"], ["action", "BUY"]]
    assert all(row[2].endswith("%") for row in rows(page))
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(box(page, "Choices")).to_have_value('["glad", "sad"]')
    for key in ("Tab", "Tab", "Tab", "Enter", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.get_by_role("tabpanel", name="curl")).to_contain_text('"model": "orders/mood"')
    expect(page.locator(".row .value")).to_have_text("sad")


def test_quotes_are_highlighted_and_all_text_stays_text_on_a_narrow_screen(server, visit):
    document = f"🙂🙂 Zoë's\n{MARKUP} {'w' * 200}"
    answer = {"<b>a/b": "Zoë's", "2": [MARKUP, "src=x"]}
    server.engine.add_scripts(json.dumps(answer, ensure_ascii=False)[:-1] + ', "n": 12345678901234567890.10}')
    schema = fields(**{"<b>a/b": QUOTE, "2": {"type": "array", "items": QUOTE}, "n": {"type": "number"}})
    page = prepare(visit(server.url, width=320), document, schema)
    run(page)
    assert page.locator(".name").all_inner_texts() == ["<b>a/b", "2", "item 1", "item 2", "n"]
    assert page.locator("#fields bdi, .literal").all_inner_texts() == [
        "Zoë's",
        MARKUP,
        "src=x",
        "12345678901234567890.10",
    ]
    assert "".join(page.locator("#marks mark").all_text_contents()) == f"Zoë's{MARKUP}"
    page.get_by_role("button", name="Show the quote of item 2").press("Enter")
    expect(page.locator("mark.current")).to_have_text("src=x")
    expect(page.locator("mark.current")).to_be_in_viewport()
    assert page.locator("#fields b, #fields img, #marks img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert box(page, "Document").evaluate("box => box.scrollHeight === box.clientHeight")  # or the marks would be off
    box(page, "Document").press("x")
    expect(page.locator("#marks mark")).to_have_count(0)
    expect(page.get_by_text("from before your changes")).to_be_visible()
    box(page, "Document").press("Backspace")
    expect(page.get_by_text("from before your changes")).to_be_hidden()
    expect(page.locator("#marks mark").first).to_have_text("Zoë's")
    box(page, "Instructions").press("x")
    expect(page.get_by_text("from before your changes")).to_be_visible()


def test_an_answer_streams_in_and_can_be_stopped(server, visit):
    server.engine.add_scripts(json.dumps({"text": "word " * 900}))
    server.engine.step_seconds = 0.05
    page = prepare(visit(server.url), "Hello", fields(text={"type": "string"}))
    run(page, "answering")
    expect(page.locator(".row")).to_contain_text("word word")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#outcome")).to_have_text("There is no valid answer: you stopped it.")


def test_an_override_and_a_failed_validation_are_shown(server, visit):
    server.engine.add_scripts('{"a": 1, "total": -45}', *['{"a": ["x", "x"]}'] * 9)
    page = prepare(visit(server.url), "Hello", fields(a={"type": "integer"}, total={"type": "integer", "minimum": 0}))
    run(page, "overruled the model at /total")
    assert ["overridden" in row for row in rows(page)] == [False, True]
    expect(page.locator(".row", has_text="total").locator(".doubtful")).to_be_visible()
    server.engine.reset()
    server.engine.add_scripts('{"a": ["x", "x"]}')
    box(page, "JSON Schema").fill(fields(a={"type": "array", "items": {"type": "string"}, "uniqueItems": True}))
    run(page, "There is no valid answer")
    expect(page.locator("#outcome")).to_contain_text("uniqueItems")


def test_an_edit_is_checked_and_can_be_undone(server, visit):
    page = prepare(visit(server.url), "Hello")
    for schema, words in (
        (fields(a={"type": "array", "items": {"type": "string"}, "uniqueItems": True}), "Checked"),
        (fields(a={"type": "string"}), "maxLength"),
        (fields(a={"type": "strng"}), "at /properties/a/type"),
        ('{"type": ', "Invalid The schema is not JSON"),
    ):
        box(page, "JSON Schema").fill(schema)
        expect(page.locator("#verdict")).to_contain_text(words)
    run(page, "the schema is not JSON")
    page.get_by_role("button", name="Undo the edits").click()
    expect(page.locator("#verdict")).to_contain_text("Exact")


def test_a_dropped_file_becomes_the_document(server, visit):
    page = prepare(visit(server.url), "")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#document-error")).to_have_text("Give a document first.")
    for encoding in ("utf-8-sig", "utf-16"):
        drop(page, "a.txt", f"Zoë\r\n{encoding}".encode(encoding))
        expect(box(page, "Document")).to_have_value(f"Zoë\n{encoding}")
    for data, words in ((b"%PDF-1.7", "reads no PDF"), ("Zoë".encode("cp1252"), "UTF-8")):
        drop(page, "b", data)
        expect(page.locator("#document-error")).to_contain_text(words)
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    drop(page, "c.png", png.getvalue(), "image/png")
    expect(page.get_by_alt_text("The image that is sent")).to_be_visible()
    run(page, "image")  # this model reads only text


def test_an_engine_without_confidence_still_answers(server, visit, monkeypatch):
    planner = server._server._state.loaded().planner
    monkeypatch.setattr(planner, "_capabilities", planner._capabilities._replace(reports_masks=False, logprobs=False))
    server.engine.add_scripts(AN_ORDER)
    page = prepare(visit(server.url), "Hello")
    run(page)
    assert rows(page)[0] == ["ticker", "ACME"]


@pytest.mark.parametrize("name", ["org/model", "./models/small"])
def test_a_slash_in_a_model_s_name_is_not_taken_for_a_schema(server, visit, monkeypatch, name):
    monkeypatch.setattr(server._server._state.models, "name", name)
    monkeypatch.setattr(server._server._state.models, "schemas", {})
    page = prepare(visit(server.url), "Hello")
    expect(page.get_by_label("Model")).to_have_value(name)


def test_a_model_that_takes_only_declared_schemas_offers_no_edits(server, visit, monkeypatch):
    models = server._server._state.models
    serving = models.spec.serving.model_copy(update={"declared_schemas_only": True})
    monkeypatch.setattr(models, "spec", models.spec.model_copy(update={"serving": serving}))
    page = prepare(visit(server.url), "Hello")
    assert page.locator("option").all_inner_texts() == ["orders", "order", "mood"]
    expect(box(page, "JSON Schema")).not_to_be_editable()


@pytest.fixture
def activator(server, tmp_path):
    """It asks for a key, and declares a schema with a prompt."""
    (tmp_path / "keys").write_text("right")
    prompt = {"instructions": "Name the shop.", "examples": [{"input": "At Acme.", "output": '{"shop": "Acme"}'}]}
    schemas = SchemaSet(schemas=[{"name": "order", "jsonSchema": fields(shop=QUOTE)}], prompts={"order": prompt})
    (tmp_path / "schemas").write_text(schemas.dump())
    options = {"models": "orders orders/order", "api_keys": tmp_path / "keys", "schemas": tmp_path / "schemas"}
    stack = contextlib.AsyncExitStack()
    yield server.run(stack.enter_async_context(Activator(upstream_port=server.port, **options).running()))
    server.run(stack.aclose())


def test_behind_an_activator_it_asks_for_the_key_and_its_snippets_send_its_own_request(
    server, activator, visit, monkeypatch
):
    page = visit(activator.url)
    for key, cause in (("wrong", "needs one"), ("right", "refused that key")):
        expect(page.get_by_role("dialog")).to_contain_text(cause)
        page.keyboard.type(f"{key}\n")
    prepare(page, f"Zoë\nEND\n{MARKUP}", fields(shop=QUOTE, paid={"const": True}))
    server.engine.add_scripts('{"shop": "Acme", "paid": true}')
    run(page)
    assert "Acme" not in page.locator("#fields").inner_text()
    snippets = {}
    for name in ("curl", "Python"):
        page.get_by_role("tab", name=name).click()
        snippets[name] = page.get_by_role("tabpanel", name=name).text_content()
    assert "right" not in str(snippets) + page.url + page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    monkeypatch.setitem(os.environ, "TRUECAST_API_KEY", "right")
    sent = server.engine.requests[0]
    assert "Name the shop." in sent.prompt and "At Acme." in sent.prompt and MARKUP in sent.prompt
    for send in (lambda: subprocess.run(snippets["curl"], shell=True), lambda: exec(snippets["Python"], {})):
        server.engine.reset()
        send()
        assert server.engine.requests[0].prompt == sent.prompt


def test_every_beginning_of_an_answer_can_be_read(server, visit):
    text = json.dumps({"b": ['a"\\u', "é\n🙂", -1.5e-7, None, {}], "1": {"x/y": [[True]]}, "": ""})
    script = """async (text) => {
        const { read, write } = await import("/page/json.js");
        return Array.from(text, (_, end) => write(read(text.slice(0, end + 1))));
    }"""
    written = visit(server.url).evaluate(script, text)
    assert json.dumps(json.loads(written[-1])) == text and all(each.startswith("{") for each in written)
