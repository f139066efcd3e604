"""A conversation that was begun with another provider, or with another model, goes on and loses no text."""

import json
import re

import pytest

from tests.support import api
from truecast.generation.prompt.parts import with_at_most
from truecast.generation.request import IMAGE_MARK, Message, Request

MESSAGES = "/v1/messages"
URL = "data:image/png;base64,QUJD"
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QUJD"}}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
HOURS = {"type": "text", "text": "Opens at six"}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content, **fields):
    return {"role": "assistant", "content": list(content), **fields}


def go_on(server, path, history, **fields):
    """Returns the reply and the prompt."""
    turns = {"input" if path == api.RESPONSES else "messages": [user("Hello"), *history, user("Name a colour.")]}
    response = api.client.post(server.url + path, json={"model": "orders", **turns, **fields})
    assert response.status_code == 200, response.text
    return response.json(), server.engine.requests[-1].prompt


def exchange(name, call, output):
    ids = {"call_id": "c1", "status": "completed"}
    return [{"type": f"{name}_call", **ids, **call}, {"type": f"{name}_call_output", **ids, **output}]


MCP = {"id": "m1", "server_label": "depot", "name": "hours", "arguments": '{"day": "Monday"}'}
ITEMS = {
    "shell": (
        exchange("shell", {"action": {"commands": ["ls"]}}, {"output": [{"stdout": "a.txt", "stderr": ""}]}),
        ['<call name="shell">{"commands": ["ls"]}', "Result of shell: ", "a.txt"],
    ),
    "local shell": (
        exchange("local_shell", {"action": {"command": ["ls"]}}, {"call_id": None, "id": "c1", "output": "a.txt"}),
        ['["ls"]', "Result of local_shell: a.txt"],
    ),
    "patch": (
        exchange("apply_patch", {"operation": {"path": "a.txt", "diff": "+rope"}}, {"status": "failed"}),
        ["+rope", "Result of apply_patch: failed"],
    ),
    "MCP": (
        [
            {"type": "mcp_list_tools", "server_label": "depot", "tools": []},
            {"type": "mcp_approval_request", **MCP},
            {"type": "mcp_approval_response", "approval_request_id": "m1", "approve": True},
            {"type": "mcp_call", **MCP, "output": "At six"},
            {"type": "mcp_call", **MCP, "error": "Closed"},
        ],
        ["Monday", "Result of depot__hours: At six", "Result of depot__hours: Error: Closed"],
    ),
    "code": (
        [{"type": "code_interpreter_call", "id": "i", "code": "6 * 7", "outputs": [{"type": "logs", "logs": "42"}]}],
        ["6 * 7", "42"],
    ),
    "searches": (
        [
            {"type": "web_search_call", "id": "w", "action": {"query": "depot"}},
            {"type": "file_search_call", "id": "f", "queries": ["hours"], "results": [{"text": "At six"}]},
        ],
        ["At six"],
    ),
    "no tool found": (
        [
            {"type": "tool_search_call", "call_id": "c1", "execution": "client", "arguments": {"query": "stock"}},
            {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": []},
        ],
        ['{"query": "stock"}', 'Result of tool_search: {"tools": []}'],
    ),
}


@pytest.mark.parametrize(("items", "texts"), ITEMS.values(), ids=ITEMS)
def test_the_items_of_built_in_tools_reach_the_model(server, items, texts):
    reply, prompt = go_on(server, api.RESPONSES, items)
    assert [each for each in texts if each not in prompt] == [] and "ignored_content" not in reply


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_tool_that_searches_have_found_can_be_called(server, is_listed):
    server.engine.add_scripts('<call name="stock">{}</call>')
    stock = {"type": "function", "name": "stock", "defer_loading": True}
    found = [{"type": "tool_search_output", "tools": [stock]}] * 2
    reply, _ = go_on(server, api.RESPONSES, found, tools=[stock] * is_listed)
    assert [(each["type"], each["name"]) for each in reply["output"]] == [("function_call", "stock")]


def server_tool(name, content):
    use = {"type": "mcp_tool_use" if name == "mcp" else "server_tool_use", "id": "s1", "name": name}
    result = {"type": f"{name}_tool_result", "tool_use_id": "s1", "content": content}
    return [assistant(use | {"input": {"query": "depot"}}, result, "At six.")]


def tool_result(*content, beside=()):
    result = {"type": "tool_result", "tool_use_id": "t1", "content": list(content)}
    return [assistant({"type": "tool_use", "id": "t1", "name": "look", "input": {}}), user(result, *beside)]


SEARCH_RESULT = {"type": "search_result", "source": "example.org", "title": "Hours", "content": [HOURS]}
BLOCKS = {
    "web search": (
        server_tool("web_search", [{"type": "web_search_result", "title": "Hours", "encrypted_content": "QUJD"}]),
        ['{"query": "depot"}', "Result of web_search", "Hours", "At six."],
    ),
    "web fetch": (server_tool("web_fetch", {"url": "example.org", "content": PDF}), ["example.org", "file left out"]),
    "code": (server_tool("bash_code_execution", {"stdout": "42", "content": []}), ["42"]),
    "MCP": (server_tool("mcp", [HOURS]), ["Result of mcp: Opens at six"]),
    "search result": ([user(SEARCH_RESULT)], ["Hours\nexample.org\nOpens at six"]),
    "a tool's search result": (tool_result(SEARCH_RESULT), ["Result of look: Hours\nexample.org\nOpens at six"]),
    "document of blocks": (
        [user({"type": "document", "context": "Of 2020", "source": {"type": "content", "content": [HOURS, HOURS]}})],
        ["Of 2020\nOpens at six\nOpens at six"],
    ),
    "compaction": ([assistant({"type": "compaction", "content": "So far"}, {"type": "compaction"})], ["So far"]),
}


@pytest.mark.parametrize(("turns", "texts"), BLOCKS.values(), ids=BLOCKS)
def test_anthropics_blocks_reach_the_model(server, turns, texts):
    _, prompt = go_on(server, MESSAGES, turns, speed="fast", inference_geo="us")
    assert [each for each in texts if each not in prompt] == [] and "QUJD" not in prompt


def function_result(part):
    return exchange("function", {"name": "look"}, {"output": [part]})


def chat_result(*content):
    return [assistant(tool_calls=[{"function": {"name": "look"}}]), {"role": "tool", "content": list(content)}]


@pytest.mark.parametrize(
    ("path", "history", "kind"),
    [
        (MESSAGES, tool_result(HOURS, PICTURE), "image"),
        (MESSAGES, tool_result(PDF), "file"),
        (MESSAGES, tool_result(HOURS, beside=[PDF]), "file"),
        (MESSAGES, [user(PICTURE), assistant("A van.")], "image"),
        (api.RESPONSES, function_result({"type": "input_image", "image_url": URL}), "image"),
        (api.RESPONSES, function_result({"type": "input_image", "file_id": "f"}), "image"),
        (api.RESPONSES, function_result({"type": "input_file", "file_data": "QUJD"}), "file"),
        (
            api.RESPONSES,
            exchange("computer", {}, {"output": {"type": "computer_screenshot", "image_url": URL}}),
            "image",
        ),
        (api.RESPONSES, [{"type": "image_generation_call", "id": "g", "result": "QUJD"}], "image"),
        (api.RESPONSES, [{"type": "compaction", "encrypted_content": "QUJD"}], "summary"),
        (api.CHAT, chat_result({"type": "image_url", "image_url": {"url": URL}}), "image"),
        (api.CHAT, [*chat_result("Attached"), user({"type": "image_url", "image_url": URL})], "image"),
        (api.CHAT, chat_result({"type": "input_audio"}), "audio"),
        (MESSAGES, [user(HOURS, PDF), assistant("At six.")], "file"),
        (api.CHAT, [user({"type": "file", "file": {"file_data": "QUJD"}}), assistant("At six.")], "file"),
        (api.RESPONSES, [user({"type": "input_file", "file_data": "QUJD"}), assistant("At six.")], "file"),
    ],
)
def test_the_model_and_the_caller_are_told_of_what_is_left_out(server, path, history, kind):
    reply, prompt = go_on(server, path, history)
    assert reply["ignored_content"] == [kind] and f"[{kind} left out" in prompt and "QUJD" not in prompt


@pytest.mark.parametrize("path", [MESSAGES, f"{MESSAGES}/count_tokens"])
def test_a_tools_latest_image_is_left_out_in_a_stream_and_in_a_count(server, path):
    body = {"messages": [user("Look"), *tool_result(PICTURE)], "stream": True}
    response = api.client.post(server.url + path, json=body)
    assert response.status_code == 200
    assert path != MESSAGES or '"ignored_content": ["image"]' in json.dumps(api.events(response))


@pytest.mark.parametrize("asked_about", [PICTURE, PDF])
@pytest.mark.parametrize("beginning", [[], [assistant("It shows")]])
def test_what_the_user_asks_about_now_is_refused_and_not_left_out(server, asked_about, beginning):
    messages = [user("Hello"), assistant("Hello."), user(asked_about, "What is this?"), *beginning]
    assert "image" in api.refusal(api.client.post(server.url + MESSAGES, json={"messages": messages}))["message"]


def test_the_name_of_an_assistant_that_only_called_a_tool_reaches_the_model(server):
    called, result = chat_result("Done")
    history = [called | {"name": "Loader_1"}, result, assistant("Loaded.") | {"name": "Clerk_2"}]
    assert {"Loader_1:", "Clerk_2:"} <= set(re.findall(r"\w+_\d:", go_on(server, api.CHAT, history)[1]))


def test_of_too_many_images_the_oldest_are_left_out():
    messages = (Message("tool", IMAGE_MARK * 2, images=("a", "b")), Message("tool", IMAGE_MARK, images=("c",)))
    request = with_at_most(2, Request((messages,), None, image_urls=("a", "b", "c")))
    assert (request.image_urls, request.left_out) == (("b", "c"), ("image",))
    assert request.prompts[0][0].content.endswith(f"read it]{IMAGE_MARK}") and request.prompts[0][1] == messages[1]


def test_a_speakers_name_reaches_the_model(server):
    _, prompt = go_on(server, api.CHAT, [user("Bay 4 is full.") | {"name": "Loader_1"}, user("So?") | {"name": 5}])
    assert "Loader_1: Bay 4 is full." in prompt
