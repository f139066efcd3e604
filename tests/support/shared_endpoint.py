"""A real shared endpoint. Calling it with each model's URL runs it."""

import contextlib

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.redis import free_port
from truecast_operator.children.shared_routes import Route, Routes, checksum
from truecast_operator.shared_endpoint.proxy import SharedEndpointSettings, serving


class Endpoint:
    def __init__(self, folder):
        self.file = folder / "routes.json"
        listen = {"host": "127.0.0.1", "port": free_port(), "admin_port": free_port()}
        self.settings = SharedEndpointSettings(routes=self.file, answer_seconds=60, **listen)

    @contextlib.asynccontextmanager
    async def __call__(self, urls):
        self.route(urls)
        async with serving(self.settings):
            yield f"http://127.0.0.1:{self.settings.port}"

    def route(self, urls):
        routes = Routes(routes=[Route(model=name, url=url, seconds=60) for name, url in urls.items()])
        self.file.with_suffix(".new").write_text(routes.model_dump_json())
        self.file.with_suffix(".new").replace(self.file)

    async def samples(self, name):
        async with httpx.AsyncClient() as client:
            text = (await client.get(f"http://127.0.0.1:{self.settings.admin_port}/metrics")).text
        found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {tuple(each.labels.values()): each.value for each in found if each.name == f"truecast_{name}"}

    async def has_loaded(self):
        return await self.samples("shared_endpoint_routes_checksum") == {(): checksum(self.file.read_text())}
