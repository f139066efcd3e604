"""The metrics of the grammar cache."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

# Engines observe these two. They belong to the process, since an engine is built before any registry is.
LOAD_SECONDS = Histogram(
    "truecast_grammar_load_seconds",
    "Time that an engine took to load a compiled grammar.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1),
    registry=None,
)
MASK_SECONDS = Histogram(
    "truecast_grammar_mask_seconds",
    "Time to compute one token mask, where the engine shows it.",
    buckets=(0.00001, 0.00005, 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1),
    registry=None,
)


class StoreMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        registry.register(LOAD_SECONDS)
        registry.register(MASK_SECONDS)
        self.lookups = _counter(
            registry,
            "truecast_grammar_lookups_total",
            "Grammars found, by where they came from.",
            source=("memory", "redis", "compiled"),
        )
        self.compile_failures = _counter(
            registry,
            "truecast_grammar_compile_failures_total",
            "Compiles that gave no usable grammar.",
            reason=("invalid", "too_costly", "overrun", "crash", "busy"),
        )
        self.compile_seconds = Histogram(
            "truecast_grammar_compile_seconds",
            "Time to compile a grammar, with the wait for a compiler process.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60),
            registry=registry,
        )
        self.memory_bytes = Gauge(
            "truecast_grammar_cache_bytes", "Size of the grammars in the server's memory.", registry=registry
        )
        self.waiting_loads = Gauge(
            "truecast_grammar_waiting_loads", "Costly grammars that wait for their turn to load.", registry=registry
        )


class RedisMetrics:
    """Exported only by a server that has a Redis, so that one without never looks cut off."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.up = Gauge("truecast_redis_up", "1 while Redis answers, 0 while it is left alone.", registry=registry)
        self.errors = _counter(
            registry,
            "truecast_redis_errors_total",
            "Exchanges with Redis that failed.",
            reason=("connection", "timeout", "denied", "full", "other"),
        )
        self.rejected_entries = _counter(
            registry,
            "truecast_grammar_rejected_entries_total",
            "Entries in Redis that were treated as misses.",
            reason=("format", "signature", "oversized"),
        )


def _counter(registry: CollectorRegistry, name: str, meaning: str, **label: tuple[str, ...]) -> Counter:
    """Every series starts at zero, or `increase` would miss its first event."""
    counter = Counter(name, meaning, list(label), registry=registry)
    (values,) = label.values()
    for value in values:
        counter.labels(value)
    return counter
