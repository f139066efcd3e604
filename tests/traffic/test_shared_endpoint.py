"""The shared endpoint in front of two real servers, one of which needs a key."""

import asyncio
import contextlib
import json
import logging

import anthropic
import httpx
import openai
import pytest
from aiohttp import web

from tests.scaling.support import free_port, listening
from tests.support.model import model_folder
from tests.support.shared_endpoint import Endpoint
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast.protocol import http
from truecast.protocol.api_keys import ApiKeys

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    file = tmp_path_factory.mktemp("keys") / "team"
    file.write_text("secret")
    keys = ApiKeys(file)
    keys.reload()

    def spec(answer, **more):
        return {"model": str(model_folder()), "schemas": [{"name": "word", "choices": [answer]}], **more}

    with ThreadedServer(spec("open")) as orders, ThreadedServer(spec("closed", servedNames=["org/x"]), keys=keys) as x:
        yield {"orders": orders.url, "org/x": x.url, "stopped": f"http://127.0.0.1:{free_port()}"}


@pytest.fixture
def endpoint(tmp_path):
    return Endpoint(tmp_path)


async def test_a_request_goes_to_the_model_that_it_names_however_late_in_the_body(endpoint, servers):
    async with endpoint(servers) as url, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="secret") as client:
        chunks = await client.chat.completions.create(model="org/x/word", messages=HELLO, stream=True)
        assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == "closed"
        async with anthropic.AsyncAnthropic(base_url=url, api_key="none") as other:
            reply = await other.messages.create(model="orders/word", messages=HELLO, max_tokens=9)
            assert reply.content[0].text == "open"
        body = {"metadata": {"model": "org/x", "padding": "x" * 4_000_000}, "messages": HELLO, "model": "orders/word"}
        async with httpx.AsyncClient() as plain:
            assert (await plain.post(f"{url}/v1/chat/completions", json=body)).json()["model"] == "orders/word"


async def test_the_list_has_only_what_the_callers_key_may_use(endpoint, servers):
    async def listed(routes, key):
        async with endpoint(routes) as url, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=key) as client:
            names = [each.id async for each in client.models.list()]
            assert [(await client.models.retrieve(name)).id for name in names] == names
            return sorted(names)

    assert await listed(servers, "secret") == ["orders", "orders/word", "org/x"]
    assert await listed(servers, "wrong") == ["orders", "orders/word"]
    with pytest.raises(openai.AuthenticationError):
        await listed({"org/x": servers["org/x"]}, "wrong")


@pytest.mark.parametrize(
    ("models", "status", "cause"),
    [(["org/x", "stopped"], 401, "no model that is running accepts this API key"), (["stopped"], 503, "no model has")],
)
async def test_a_list_that_no_model_gave_is_an_error(endpoint, servers, models, status, cause):
    async with endpoint({name: servers[name] for name in models}) as url, httpx.AsyncClient() as client:
        response = await client.get(f"{url}/v1/models", headers={"Authorization": "Bearer wrong"})
    assert response.status_code == status and cause in response.text


async def test_models_join_and_leave_while_it_runs_and_a_bad_file_changes_nothing(endpoint, servers):
    async def status():
        return (await client.get(f"{url}/v1/models/orders")).status_code

    async def has_reported_it():
        return (await endpoint.samples("background_task_failures_total"))["routes",]

    async with endpoint({}) as url, httpx.AsyncClient() as client:
        assert await status() == 404
        endpoint.route(servers)
        await eventually(endpoint.has_loaded)
        assert (await endpoint.samples("shared_endpoint_requests_total"))["orders", "error"] == 0
        endpoint.file.write_text("{")
        await eventually(has_reported_it)
        assert await status() == 200
        endpoint.route({})
        await eventually(endpoint.has_loaded)
        assert await status() == 404
        assert {model for model, _ in await endpoint.samples("shared_endpoint_requests_total")} == {""}


async def test_each_request_is_counted_and_logged_and_only_its_own_failures_are_errors(endpoint, servers, caplog):
    async def break_off(request):
        response = web.StreamResponse()
        await response.prepare(request)
        request.transport.close()
        return response

    caplog.set_level(logging.INFO)
    port = free_port()
    async with (
        endpoint(servers | {"dying": f"http://127.0.0.1:{port}"}) as url,
        listening(break_off, port),
        httpx.AsyncClient(base_url=url) as client,
    ):
        await client.get("/healthz")
        for name in ("orders/word", "org/x", "stopped", "a secret", "dying"):
            with contextlib.suppress(httpx.RemoteProtocolError):
                await client.post("/v1/completions", json={"model": name, "prompt": "a secret"})
        counts = await endpoint.samples("shared_endpoint_requests_total")
    expected = [
        ("orders", "forwarded", 200),
        ("org/x", "forwarded", 401),
        ("stopped", "error", 503),
        ("", "refused", 404),
        ("dying", "error", 200),
    ]
    assert {labels: count for labels, count in counts.items() if count} == {each[:2]: 1 for each in expected}
    lines = [vars(each) for each in caplog.records if each.name.endswith("exchange") and each.msg == "request"]
    assert [(line.get("model", ""), line["outcome"], line["status"]) for line in lines] == expected
    assert "a secret" not in str(lines)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"model": "absent"}', 404, "there is no model 'absent'"),
        (b'{"model": "org/x"}', 401, "an API key is needed"),
        (b'{"model": "stopped"}', 503, "no pod"),
        (b'{"prompt": "Hello"}', 400, "must name one"),
        (b'{"model": 1}', 400, "must name one"),
        (b'{"model": ', 400, "is not JSON"),
        pytest.param(b"[" * 100_000, 400, "is not JSON", id="deep"),
        pytest.param(b" " * 9_000_000, 413, "larger than", id="large"),
    ],
)
async def test_an_error_names_its_cause(endpoint, servers, body, status, cause):
    async with endpoint(servers) as url, httpx.AsyncClient() as client:
        response = await client.post(f"{url}/v1/completions", content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"] and "orders" not in response.text


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize(("start", "text"), [(b"\xef\xbb\xbf", "Hi"), (b"", "Hi \ud83d")], ids=["BOM", "half a pair"])
async def test_a_body_that_a_pod_accepts_is_passed_on(endpoint, servers, start, text, padding):
    body = start + json.dumps({"prompt": text, "model": "orders/word"}).encode() + b" " * padding
    async with endpoint(servers) as url, httpx.AsyncClient() as client:
        assert (await client.post(f"{url}/v1/completions", content=body)).json()["choices"][0]["text"] == "open"


def largest_body(model):
    return json.dumps({"model": model}).encode().rjust(http.MAX_BODY_BYTES)


@pytest.mark.parametrize("unsent", [1, 0], ids=["slow clients", "a slow model"])
async def test_large_bodies_for_one_model_do_not_shut_out_another(endpoint, unsent):
    async def stall(request):
        await asyncio.Future()

    async def answer(request):
        return web.json_response(sum([len(part) async for part in request.content.iter_any()]))

    async def status_of(reader):
        statuses.append((await reader.readline()).split()[1])

    body, statuses, slow, quick = largest_body("slow"), [], free_port(), free_port()
    head = f"POST /v1/completions HTTP/1.1\r\nHost: models\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    async with (
        endpoint({"slow": f"http://127.0.0.1:{slow}", "quick": f"http://127.0.0.1:{quick}"}) as url,
        listening(stall, slow),
        listening(answer, quick),
        httpx.AsyncClient(timeout=60) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        for _ in range(25):
            reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
            stack.callback(writer.close)
            stack.callback(asyncio.create_task(status_of(reader)).cancel)
            writer.write(head + body[: len(body) - unsent])
            await writer.drain()
        await eventually(lambda: statuses)
        for content in (largest_body("quick"), b'{"model": "quick"}'):
            assert (await client.post(f"{url}/v1/completions", content=content)).json() == len(content)
        assert set(statuses) == {b"429"}
