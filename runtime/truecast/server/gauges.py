"""The server's health as metrics."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from truecast.api.probes import Health


class HealthGauges(Collector):
    def __init__(self, health: Callable[[], Health]) -> None:
        self._health = health

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = self._health()
        gauges: dict[str, tuple[str, float | None]] = {
            "ready": ("1 while the server takes requests.", now.ready),
            "engine_up": ("0 once the engine is dead or hung.", now.fault is None),
            "engine_degraded": (
                "1 while the engine compiles grammars itself, which is slow.",
                now.degraded is not None,
            ),
            "kv_cache_usage_ratio": (
                "The share of the KV cache in use, where it has a fixed size.",
                now.kv_cache_usage,
            ),
            "refused_schemas": ("Declared schemas that did not compile for this model.", len(now.refused_schemas)),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"truecast_{name}", meaning, value=None if value is None else float(value))
