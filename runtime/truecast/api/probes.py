"""The server's health, as probes and as metrics. These routes need no API key."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from truecast.api.reply import json_response
from truecast.generation.metrics import Metrics
from truecast.protocol.report import PodReport


def probe_routes(
    health: Callable[[], PodReport], registry: CollectorRegistry, identity: str, *, is_admin_port: bool
) -> list[Route]:
    """`identity` is the resource's NAMESPACE/NAME."""

    def is_hidden(report: PodReport) -> bool:
        return report.private_metrics and not is_admin_port

    async def startupz(_: Request) -> Response:
        phase = health().phase
        return json_response({"phase": phase}, 503 if phase else 200)

    async def healthz(request: Request) -> Response:
        # A router asks by name, because an address that it was given may have passed to another model's pod.
        if request.query_params.get("resource", identity) != identity:
            return json_response({"healthy": False, "fault": "this pod serves another resource"}, 404)
        fault = health().fault
        return json_response({"healthy": fault is None, "fault": fault}, 503 if fault else 200)

    async def readyz(_: Request) -> Response:
        now = health()
        body = now.model_dump(mode="json", by_alias=True, include={"ready"} if is_hidden(now) else None)
        return json_response(body, 200 if now.ready else 503)

    async def metrics(request: Request) -> Response:
        if is_hidden(health()):
            raise HTTPException(404)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        names = request.query_params.getlist("name[]")  # the autoscaler reads a few of thousands, once a second
        return Response(
            encode(registry.restricted_registry(names) if names else registry), headers={"content-type": content_type}
        )

    handlers = {"/startupz": startupz, "/healthz": healthz, "/readyz": readyz, "/health": readyz, "/metrics": metrics}
    return [Route(path, handler) for path, handler in handlers.items()]


class HealthGauges(Collector):
    def __init__(self, health: Callable[[], PodReport]) -> None:
        self._health = health

    def describe(self) -> Iterator[GaugeMetricFamily]:
        return self.collect()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = self._health()
        gauges: dict[str, tuple[str, float | None]] = {
            "ready": ("1 while the server takes requests.", now.ready),
            "engine_up": ("0 once the engine is dead or hung.", now.fault is None),
            "engine_degraded": (
                "1 while TensorRT-LLM's hook does not work, so the engine compiles grammars itself, which is slow.",
                now.degraded is not None,
            ),
            "kv_cache_usage_ratio": (
                "The share of the KV cache in use, where it has a fixed size.",
                now.kv_cache_usage,
            ),
            "refused_schemas": ("Declared schemas that did not compile for this model.", len(now.refused_schemas)),
        }
        for name, (help_text, value) in gauges.items():
            yield GaugeMetricFamily(f"truecast_{name}", help_text, value=None if value is None else float(value))


class PickerGauges(Collector):
    """The load again, under the names that an InferencePool's endpoint picker reads by default, which are vLLM's."""

    def __init__(self, metrics: Metrics, health: Callable[[], PodReport]) -> None:
        self._gauges = {"num_requests_running": metrics.in_flight, "num_requests_waiting": metrics.queued}
        self._health = health

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, gauge in self._gauges.items():
            (family,) = gauge.collect()
            yield GaugeMetricFamily(f"vllm:{name}", f"The same as {family.name}.", value=family.samples[0].value)
        usage = self._health().kv_cache_usage or 0
        yield GaugeMetricFamily("vllm:kv_cache_usage_perc", "The same as truecast_kv_cache_usage_ratio.", value=usage)
