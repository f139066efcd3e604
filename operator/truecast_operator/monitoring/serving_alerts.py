"""Alerts about answers and grammars, based on the metrics of a model's pods.

Each alert on a ratio also requires a minimum number of events, so that a few requests at a quiet time cannot fire it.
"""

from collections.abc import Iterator

from truecast.protocol.http import TURNED_AWAY
from truecast_operator.monitoring.alert import COUNT, DURATION, MODEL, PERCENT, SCHEMA, Alert, Severity
from truecast_operator.monitoring.series import ANSWERED, AT_TOKEN_LIMIT, BY_MODEL, FIRST_TOKEN, Scope, one_of


def slow_first_token(scope: Scope) -> Alert:
    return Alert(
        "TruecastSlowFirstToken",
        Severity.PAGE,
        f"{scope.quantile(0.95, FIRST_TOKEN, '10m')} > 10\nand {scope.increase(f'{FIRST_TOKEN}_count', '10m')} >= 20",
        "15m",
        "A model's time to first token is high.",
        f"One request in 20 to {MODEL} waits {DURATION} or more for its first token.",
    )


def answer_alerts(scope: Scope) -> Iterator[Alert]:
    def per_schema(counter: str, *matchers: str) -> str:
        return f"sum by (namespace, model, schema) (increase({scope(counter, *matchers)}[30m]))"

    overloaded = scope.increase("truecast_requests_total", "5m", one_of("outcome", ("overloaded", TURNED_AWAY)))
    yield Alert(
        "TruecastQueueSaturated",
        Severity.TICKET,
        f"{scope.total('truecast_requests_queued')} > 0.8 * {scope.total('truecast_queue_capacity')}\n"
        f"or {overloaded} > 0",
        "10m",
        "A model's queue is full, or nearly so.",
        f"{MODEL} gets requests faster than it answers them.",
    )
    yield Alert(
        "TruecastKvCachePressure",
        Severity.TICKET,
        f"max {BY_MODEL} (avg_over_time({scope('truecast_kv_cache_usage_ratio')}[5m])) > 0.9",
        "15m",
        "A model's KV cache is nearly full.",
        f"A pod of {MODEL} uses {PERCENT} of its KV cache.",
    )
    used, limit = scope("truecast_disk_cache_bytes"), scope("truecast_disk_cache_limit_bytes")
    yield Alert(
        "TruecastDiskCacheFull",
        Severity.TICKET,
        f"max {BY_MODEL} ({used} / {limit}) > 1",
        "30m",
        "A cache of downloads and kernels cannot be pruned to its size.",
        f"The disk cache of a pod of {MODEL} holds {PERCENT} of its size.",
    )
    answered = per_schema("truecast_requests_total", one_of("outcome", ANSWERED))
    rejected = per_schema("truecast_validation_failures_total")
    yield Alert(
        "TruecastValidationFailures",
        Severity.TICKET,
        f"({rejected} >= 5)\n/ {answered} > 0.02",
        "10m",
        "Answers often fail validation.",
        f"For the schema {SCHEMA} of {MODEL}, the ratio of rejected answers to requests is {PERCENT}.",
    )
    at_limit = per_schema("truecast_requests_total", one_of("outcome", AT_TOKEN_LIMIT))
    yield Alert(
        "TruecastHighTruncationRate",
        Severity.TICKET,
        f"({at_limit} >= 10)\n/ {answered} > 0.1",
        "15m",
        "Answers often reach their token limit.",
        f"{PERCENT} of the answers of {MODEL} for the schema {SCHEMA} reach their token limit.",
    )


def grammar_alerts(scope: Scope) -> Iterator[Alert]:
    compiles, lookups = "truecast_grammar_compile_seconds", "truecast_grammar_lookups_total"
    yield Alert(
        "TruecastSlowCompiles",
        Severity.TICKET,
        f"{scope.quantile(0.9, compiles, '30m')} > 5\nand {scope.increase(f'{compiles}_count', '30m')} >= 10",
        "15m",
        "Grammars take long to compile.",
        f"One compile in 10 for {MODEL} takes {DURATION} or more.",
    )
    # Invalid and too costly grammars are not counted: refusing them is correct, and the client gets the reason.
    server_failures = one_of("reason", ("overrun", "crash", "busy"))
    yield Alert(
        "TruecastCompilesFailing",
        Severity.TICKET,
        f"{scope.increase('truecast_grammar_compile_failures_total', '30m', server_failures)} >= 5",
        "10m",
        "Grammar compiles fail.",
        f"{COUNT} compiles for {MODEL} crashed, exceeded their limits or found no free compiler in 30 minutes.",
    )
    misses = scope.increase(lookups, "30m", 'source="compiled"')
    yield Alert(
        "TruecastCacheHitRateLow",
        Severity.TICKET,
        f"({misses} >= 100)\n/ {scope.increase(lookups, '30m')} > 0.5",
        "30m",
        "Most grammars are compiled instead of found in the cache.",
        f"{PERCENT} of the grammar lookups of {MODEL} end in a compile.",
    )
    refused = scope.increase("truecast_redis_errors_total", "5m", one_of("reason", ("denied", "full")))
    yield Alert(
        "TruecastRedisUnreachable",
        Severity.TICKET,
        f"min {BY_MODEL} ({scope('truecast_redis_up')}) == 0\nor {refused} > 0",
        "10m",
        "A model cannot use the shared grammar cache.",
        f"Pods of {MODEL} cannot reach Redis, or it refuses them, so each pod compiles its own grammars.",
    )
    yield Alert(
        "TruecastHookDegraded",
        Severity.TICKET,
        f"{scope.max('truecast_engine_degraded')} == 1",
        "15m",
        "A model's engine does not load shared grammars.",
        f"The engine of {MODEL} compiles each new grammar itself, which stalls its batch. Answers are still correct.",
    )
