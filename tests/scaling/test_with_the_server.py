"""The activator and the autoscaler, beside a real model server."""

import asyncio

import anthropic
import httpx
import openai
import pytest

from tests.scaling.support import CHAT, Activator, model, settings
from tests.support.environment import settings_of
from tests.support.model import model_folder
from tests.support.orders import SCHEMAS
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast import logs
from truecast.api import handler
from truecast.protocol.api_keys import ApiKeys
from truecast.protocol.http import POST_PATHS
from truecast_operator.activator.settings import ActivatorSettings
from truecast_operator.children.activator import activator as activator_deployment
from truecast_operator.children.volumes import schemas_text
from truecast_operator.scaling.readings import parse

pytestmark = pytest.mark.slow

REQUEST = {"model": "orders", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture
async def activator(server):
    async with Activator(upstream_port=server.port, models="orders").running() as running:
        yield running


@pytest.fixture(scope="module")
def keys_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("keys") / "keys"
    file.write_text("right")
    return file


@pytest.fixture(scope="module")
def protected_server(keys_file):
    keys = ApiKeys(keys_file)
    keys.reload()
    with ThreadedServer({"model": str(model_folder()), "schemas": SCHEMAS}, keys=keys) as server:
        yield server


@pytest.fixture
async def activator_without_a_pod(protected_server, keys_file, tmp_path):
    """An activator with no pod behind it. Its model names come from the Deployment that the operator builds."""
    orders = model(schemas=SCHEMAS, autoscaling={"minReplicas": 0, "maxReplicas": 1})
    pod = activator_deployment(orders, orders.autoscaling, settings())["spec"]["template"]["spec"]
    names = settings_of(pod["containers"][0], ActivatorSettings).models
    (tmp_path / "schemas").write_text(schemas_text(orders.spec.schemas))
    (tmp_path / "length").write_text(str(protected_server.engine.capabilities.context_length))
    files = {"api_keys": keys_file, "schemas": tmp_path / "schemas", "context_length": tmp_path / "length"}
    async with Activator(models=names, **files).running() as running:
        yield running


@pytest.mark.parametrize(
    ("method", "path", "key", "status"),
    [
        *(("GET", path, "right", 405) for path in POST_PATHS),
        *(("POST", path, key, 401) for path in POST_PATHS for key in ("wrong", None)),
        *(("GET", f"/v1/models{name}", "right", 200) for name in ("", "/orders", "/orders/order")),
        ("GET", "/v1/models", None, 401),
        ("POST", "/v1/models", "right", 405),
        ("GET", "/v1/models/x", "right", 404),
        ("GET", "/v1/x", "right", 404),
        ("GET", "/v1/x", None, 404),
        ("GET", CHAT, None, 405),
        ("POST", "/", None, 404),
    ],
)
async def test_a_client_cannot_tell_the_activator_from_a_pod(
    protected_server, activator_without_a_pod, method, path, key, status
):
    async def reply(url):
        headers = {"x-request-id": "mine"} | ({"authorization": f"Bearer {key}"} if key else {})
        response = await activator_without_a_pod.client.request(method, url + path, headers=headers)
        shown = {name: response.headers.get(name) for name in ("allow", "www-authenticate", "x-request-id")}
        return response.status_code, shown, response.json()

    from_the_pod = await reply(protected_server.url)
    assert (from_the_pod[0], from_the_pod[1]["x-request-id"]) == (status, "mine")
    assert await reply(activator_without_a_pod.url) == from_the_pod


async def test_a_forwarded_request_has_one_id_in_its_response_and_in_the_pods_log(activator, monkeypatch):
    logged = []
    monkeypatch.setattr(handler.logger, "info", lambda *_, **__: logged.append(logs.request_id.get()))
    response = await activator.client.post(CHAT, json=REQUEST)
    assert logged == [response.headers["x-request-id"]]


async def test_the_openai_client_streams_through_the_activator(server, activator):
    server.engine.add_scripts("Good morning to you.")
    async with openai.AsyncOpenAI(base_url=f"{activator.url}/v1", api_key="none", max_retries=0) as client:
        chunks = [chunk async for chunk in await client.chat.completions.create(**REQUEST, stream=True)]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Good morning to you."


async def test_the_autoscaler_reads_the_servers_load_and_sees_a_request_that_has_ended(server):
    async with httpx.AsyncClient(base_url=server.url, timeout=60, trust_env=False) as client:

        async def reading():
            return parse((await client.get("/metrics")).content)

        async def shows(requests):
            return (await reading()).requests == requests

        before = await reading()
        server.engine.frozen = True
        waiting = [asyncio.create_task(client.post(CHAT, json=REQUEST)) for _ in range(3)]
        await eventually(lambda: shows(3))
        server.engine.frozen = False
        await asyncio.gather(*waiting)
        await eventually(lambda: shows(0))
        assert (await reading()).work > before.work


async def test_anthropics_client_gets_through_with_its_own_header(protected_server, keys_file):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
    async with (
        Activator(upstream_port=protected_server.port, models="orders", api_keys=keys_file).running() as running,
        anthropic.AsyncAnthropic(base_url=running.url, api_key="right", max_retries=0) as client,
    ):
        reply = await client.messages.create(**REQUEST | {"model": "orders/mood"}, max_tokens=9, extra_headers=offer)
        assert reply.content[0].text in ("glad", "sad")
        assert (await client.messages.count_tokens(**REQUEST)).input_tokens > 5
        with pytest.raises(anthropic.AuthenticationError):
            await client.with_options(api_key="wrong").messages.create(**REQUEST, max_tokens=9)
