"""Builders for a model and the operator's settings, and a running activator."""

import asyncio
import contextlib

import httpx
from aiohttp import web

from tests.support.redis import free_port
from truecast.spec.resource import ModelSpec
from truecast_operator.activator.server import serving
from truecast_operator.activator.settings import ActivatorSettings
from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import Key
from truecast_operator.scaling.readings import parse
from truecast_operator.settings import Settings

KEY = Key("shop", "orders")
CHAT = "/v1/chat/completions"


def model(**spec):
    return Model(KEY, "uid", ModelSpec.model_validate({"model": "org/model", **spec}))


def settings(**values):
    images = {"operator_image": "operator:1", "runtime_images": {"tensorrt": "tensorrt:1", "transformers": "cpu:1"}}
    return Settings(namespace="system", pod_name="a", lease_name="a", master_key="k" * 32, **images, **values)


@contextlib.asynccontextmanager
async def listening(handler, port, host="127.0.0.1", tls=None):
    async def as_a_pod(request):
        return web.Response() if request.path == "/healthz" else await handler(request)

    runner = web.ServerRunner(web.Server(as_a_pod, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


class Activator:
    """A real activator. Like a Service with no pod, its upstream refuses connections until a test listens there."""

    def __init__(self, scheme="http", **options):
        self.upstream_port = options.pop("upstream_port", None) or free_port()
        defaults = {"hold_seconds": 60, "max_held_requests": 8, "answer_seconds": 60, "host": "127.0.0.1"}
        upstream = f"{scheme}://127.0.0.1:{self.upstream_port}"
        self.settings = ActivatorSettings(
            upstream=upstream, port=free_port(), admin_port=free_port(), **(defaults | options)
        )
        self.url = f"{scheme}://127.0.0.1:{self.settings.port}"

    @contextlib.asynccontextmanager
    async def running(self, verify=False):
        async with (
            serving(self.settings),
            httpx.AsyncClient(base_url=self.url, timeout=60, verify=verify, trust_env=False) as self.client,
        ):
            yield self

    def send(self, **options):
        return asyncio.create_task(self.client.post(CHAT, **options))

    async def metrics(self):
        return (await self.client.get(f"http://127.0.0.1:{self.settings.admin_port}/metrics")).content

    async def reading(self):
        """Returns the load as the autoscaler reads it."""
        return parse(await self.metrics())

    async def holds(self, count):
        return (await self.reading()).requests == count

    async def counted(self, outcome, count=1):
        return f'truecast_activator_requests_total{{outcome="{outcome}"}} {count}.0'.encode() in await self.metrics()
