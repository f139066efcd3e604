"""Handles one request in the activator: answers it, or holds it until a pod is ready and then forwards it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from truecast.protocol import http
from truecast.protocol.api_keys import ApiKeys, Credentials
from truecast.protocol.errors import NotReadyError
from truecast.spec.schemas import parse_schema_set
from truecast_operator.activator.held_requests import HeldRequests
from truecast_operator.activator.upstream import PROBE_PAUSE_SECONDS, Upstream
from truecast_operator.forwarding.exchange import Exchange
from truecast_operator.forwarding.http import UnreachableError
from truecast_operator.monitoring.series import HELD_REQUESTS

OUTCOMES = ("forwarded", "answered", "refused", "overloaded", "timeout", "cancelled", "error")


class HoldTimeoutError(NotReadyError):
    outcome = "timeout"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.held = Gauge(HELD_REQUESTS, "Requests that are waiting for a pod.", registry=registry)
        self.hold_seconds = Histogram(
            "truecast_activator_hold_seconds",
            "Time that a request waited for a pod.",
            buckets=(0.1, 1, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600),
            registry=registry,
        )
        self.requests = Counter(
            "truecast_activator_requests",
            "Requests, by outcome. A forwarded request is also counted by the model's pod. An answered one got its "
            "reply, such as the list of models, from the activator itself.",
            ["outcome"],
            registry=registry,
        )
        for outcome in OUTCOMES:
            self.requests.labels(outcome)

    def count(self, exchange: Exchange) -> None:
        self.requests.labels(exchange.outcome).inc()


@dataclass(frozen=True, slots=True)
class Proxy:
    keys: ApiKeys | None
    held: HeldRequests
    upstream: Upstream
    metrics: Metrics
    hold_seconds: float
    models: tuple[str, ...]
    hub_id: str
    schemas: Path | None = None
    adapters: tuple[str, ...] = ()
    context_length: Path | None = None

    async def respond(self, exchange: Exchange) -> web.StreamResponse:
        request = exchange.request
        if self.keys is not None:
            self.keys.authorize(Credentials.from_headers(request.headers))
        if request.path not in http.POST_PATHS:  # gateways poll the list of models, and that must not start a pod
            return exchange.answer(await asyncio.to_thread(self._listing, request.path))
        async with self.held.admit(request) as body, await self._forward(request, body, exchange.id) as pod_response:
            return await exchange.stream_back(pod_response)

    def _listing(self, path: str) -> dict[str, Any]:
        """Returns the response to a /v1/models request. It blocks."""
        length = int(self.context_length.read_text() or 0) if self.context_length else None
        if path == http.MODELS_PATH:
            return http.model_list(self.models, self.adapters, length)
        name = path.removeprefix(f"{http.MODELS_PATH}/")
        if name not in (*self.models, self.hub_id or None):
            raise http.unknown_model(name, self.models)
        owners = (self.models[0].partition("/")[0], *self.adapters) if name in self.models else ()
        return http.model_object(name, length) | (_declared(self.schemas, name, owners) if self.schemas else {})

    async def _forward(self, request: web.BaseRequest, body: bytearray, request_id: str) -> aiohttp.ClientResponse:
        deadline = asyncio.get_running_loop().time() + self.hold_seconds
        pause = 0.0
        while True:
            await self._hold(pause, deadline)
            try:
                return await self.upstream.send(request, body, request_id)
            except UnreachableError:
                pause = PROBE_PAUSE_SECONDS

    async def _hold(self, pause: float, deadline: float) -> None:
        try:
            with self.metrics.held.track_inprogress(), self.metrics.hold_seconds.time():
                async with asyncio.timeout_at(deadline):
                    await asyncio.sleep(pause)
                    await self.upstream.wait_for_a_pod()
        except TimeoutError:
            raise HoldTimeoutError(f"no pod of the model became ready within {self.hold_seconds:g} s") from None


def _declared(file: Path, model: str, owners: Sequence[str]) -> dict[str, Any]:
    """The fields of the schema that this model name selects, if it selects one that the pods have been given."""
    own, _, schema = model.partition("/")
    if own not in owners or not schema or not file.exists():
        return {}
    declaration = parse_schema_set(file.read_text(encoding="utf-8")).get(schema)
    return declaration.described() if declaration else {}
