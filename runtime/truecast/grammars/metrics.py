"""The metrics of the grammar cache."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

# Engines record these two metrics. They are module-level because an engine is built before any registry exists.
LOAD_SECONDS = Histogram(
    "truecast_grammar_load_seconds",
    "Time that an engine took to load a compiled grammar.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1),
    registry=None,
)
MASK_SECONDS = Histogram(
    "truecast_grammar_mask_seconds",
    "Time to compute one token mask. Only llama.cpp and Transformers report it.",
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
            "Successful grammar lookups, by source. A request that waited for the compile of another counts as memory "
            "if that ran on this server, and otherwise as redis.",
            source=("memory", "redis", "compiled"),
        )
        self.guide_lookups = _counter(
            registry,
            "truecast_grammar_source_lookups_total",
            "Constraints that were new to this server, by where the text of their grammar came from.",
            source=("redis", "compiled"),
        )
        self.compile_failures = _counter(
            registry,
            "truecast_grammar_compile_failures_total",
            "Compiles that gave no usable grammar. overrun exceeded the limit on time or memory, and busy found the "
            "queue of compiles full.",
            reason=("invalid", "too_costly", "overrun", "crash", "busy"),
        )
        self.compile_seconds = Histogram(
            "truecast_grammar_compile_seconds",
            "Time to compile a grammar, including the wait for a compiler process.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 60),
            registry=registry,
        )
        self.memory_bytes = Gauge(
            "truecast_grammar_cache_bytes", "Size of the grammars in the server's memory.", registry=registry
        )


class RedisMetrics:
    """Only a server that is configured with Redis exports these, so that other servers do not look disconnected."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.up = Gauge("truecast_redis_up", "1 while Redis is reachable, otherwise 0.", registry=registry)
        self.errors = _counter(
            registry,
            "truecast_redis_errors_total",
            "Redis commands and round trips that failed.",
            reason=("connection", "timeout", "denied", "full", "other"),
        )
        self.rejected_entries = _counter(
            registry,
            "truecast_grammar_rejected_entries_total",
            "Entries in Redis that were treated as misses.",
            reason=("format", "signature", "oversized"),
        )


def _counter(registry: CollectorRegistry, name: str, description: str, **label: tuple[str, ...]) -> Counter:
    """Create a counter with every series at zero. Otherwise PromQL's `increase` would miss a series' first event."""
    counter = Counter(name, description, list(label), registry=registry)
    (values,) = label.values()
    for value in values:
        counter.labels(value)
    return counter
