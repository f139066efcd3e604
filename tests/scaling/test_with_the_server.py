"""The activator and the autoscaler cannot import the model's server, so these tests keep them in step with it."""

import asyncio

import httpx
import openai
import pytest

from tests.scaling.support import CHAT, Activator, model, settings
from tests.support.orders import SCHEMAS
from tests.support.waiting import eventually
from truecast.answers import limits
from truecast_operator.activator import settings as activator_limits
from truecast_operator.activator.routes import ANSWER_PATHS
from truecast_operator.children.activator import activator as activator_deployment
from truecast_operator.scaling.readings import parse

pytestmark = pytest.mark.model

QUESTION = {"model": "orders", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture
async def activator(server):
    orders = model(schemas=SCHEMAS, autoscaling={"minReplicas": 0, "maxReplicas": 1})
    (container,) = activator_deployment(orders, orders.autoscaling, settings())["spec"]["template"]["spec"][
        "containers"
    ]
    given = activator_limits.Settings.from_environment({each["name"]: each["value"] for each in container["env"]})
    async with Activator(upstream_port=server.port, models=given.models).running() as running:
        yield running


def test_the_limits_on_a_body_are_the_servers():
    assert activator_limits.MAX_BODY_BYTES == limits.MAX_BODY_BYTES
    assert activator_limits.BODY_SECONDS == limits.BODY_SECONDS


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "path", [*ANSWER_PATHS, "/v1/models", "/v1/models/orders", "/v1/models/orders/order", "/v1/models/x", "/v1/x"]
)
async def test_a_caller_cannot_tell_the_activator_from_a_pod(server, activator, method, path):
    def essence(response):
        def without_time(fields):
            return {name: value for name, value in fields.items() if name != "created"}

        body = response.json(object_hook=without_time)
        if error := body.get("error"):
            # Both list the routes, which shows a route that only the server has.
            body = (sorted(error), error["type"], error["code"], path == "/v1/x" and error["message"])
        return response.status_code, response.headers.get("Allow"), body

    direct = await activator.client.request(method, server.url + path)
    assert essence(await activator.client.request(method, path)) == essence(direct)


async def test_the_openai_client_streams_through_the_activator(server, activator):
    server.engine.will_say("Good morning to you.")
    async with openai.AsyncOpenAI(base_url=f"{activator.url}/v1", api_key="none", max_retries=0) as client:
        chunks = [chunk async for chunk in await client.chat.completions.create(**QUESTION, stream=True)]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Good morning to you."


async def test_the_autoscaler_reads_the_servers_load_and_sees_a_request_that_has_ended(server):
    async with httpx.AsyncClient(base_url=server.url, timeout=60, trust_env=False) as client:

        async def reading():
            return parse((await client.get("/metrics")).content)

        async def shows(requests):
            return (await reading()).requests == requests

        before = await reading()
        server.engine.frozen = True
        waiting = [asyncio.create_task(client.post(CHAT, json=QUESTION)) for _ in range(3)]
        await eventually(lambda: shows(3))
        server.engine.frozen = False
        await asyncio.gather(*waiting)
        await eventually(lambda: shows(0))
        assert (await reading()).work > before.work
