"""What happens to a model, and exactly which alerts then fire.

Series are in promtool's notation, with a sample each minute. Trouble begins with the first one unless a scenario says
otherwise, and alerts are read after MINUTES.
"""

from dataclasses import dataclass

MINUTES = 70
LATENCY = {"objectives": {"latency": {"firstTokenMilliseconds": 1000}}}


@dataclass(frozen=True)
class Scenario:
    story: str
    series: dict[str, str | None]
    """In place of those in HEALTHY. None removes one."""

    fires: tuple[str, ...] = ()
    """Each is a name without `Truecast`, and a severity."""

    spares: tuple[str, ...] = ()
    """The alerts that this comes close to raising."""

    monitoring: dict | None = None


def steady(value):
    return f"{value}+0x{MINUTES}"


def each_minute(count):
    return f"0+{count}x{MINUTES}"


def lately(minutes, value, before="_"):
    return " ".join([str(before)] * (MINUTES + 1 - minutes) + [str(value)] * minutes)


def earlier(minutes_ago, value):
    """A series that ended."""
    return " ".join([str(value)] * (MINUTES + 1 - minutes_ago) + ["stale"])


def burst(count, start, end):
    return " ".join(str(count * (min(max(minute, start), end) - start)) for minute in range(MINUTES + 1))


def requests(outcome):
    return f'truecast_requests_total{{schema="order", outcome="{outcome}"}}'


def condition(question, status, reason):
    return f'truecast_model_condition{{condition="{question}", status="{status}", reason="{reason}"}}'


def histogram(name, counts):
    """`counts` has the observations in a minute up to each bound."""
    buckets = {f'{name}_bucket{{le="{bound}"}}': each_minute(count) for bound, count in counts.items()}
    return buckets | {f"{name}_count": each_minute(counts["+Inf"])}


def first_tokens(within_1_s, within_10_s, of=100):
    counts = {"1.0": within_1_s, "10.0": within_10_s, "30.0": of, "+Inf": of}
    return histogram("truecast_time_to_first_token_seconds", counts)


def compiles(within_5_s, of):
    return histogram("truecast_grammar_compile_seconds", {"5.0": within_5_s, "20.0": of, "+Inf": of})


def lookups(**counts):
    return {f'truecast_grammar_lookups_total{{source="{source}"}}': each_minute(n) for source, n in counts.items()}


def with_reason(metric, reason):
    return f'{metric}{{reason="{reason}"}}'


SERVING = condition("Ready", "True", "Serving")
READY, DESIRED = "truecast_model_ready_replicas", "truecast_model_desired_replicas"
HELD, HELD_IN_VAIN = "truecast_activator_requests_held", 'truecast_activator_requests_total{outcome="timeout"}'
FAULTS, RESTARTS = "truecast_model_pod_faults", "truecast_model_pod_restarts"

HEALTHY = {
    SERVING: steady(1),
    READY: steady(1),
    DESIRED: steady(1),
    "truecast_ready": steady(1),
    requests("success"): each_minute(100),
}
NO_PODS = dict.fromkeys(HEALTHY) | {READY: steady(0), DESIRED: steady(1)}
AUTOSCALED = {"truecast_model_max_replicas": steady(1), "truecast_model_target_concurrency": steady(32)}


def resting(status, reason):
    """For two minutes, after a time in which all that could go wrong did."""
    trouble = {
        requests("error"): each_minute(100),
        requests("truncated"): each_minute(100),
        "truecast_engine_up": earlier(2, 0),
        RESTARTS: each_minute(1),
        **first_tokens(0, 0),
    }
    stopped = {READY: lately(2, 0, before=1), DESIRED: lately(2, 0, before=1), "truecast_ready": earlier(2, 1)}
    return trouble | stopped | {SERVING: earlier(2, 1), condition("Ready", status, reason): lately(2, 1)}


def down(minutes, reason):
    gone = {SERVING: earlier(minutes, 1), "truecast_ready": earlier(minutes, 1), READY: lately(minutes, 0, before=1)}
    return gone | {condition("Ready", "False", reason): lately(minutes, 1)}


def page(name):
    return (f"{name} critical",)


def ticket(name):
    return (f"{name} warning",)


def raises(alerts, story, series, monitoring=None):
    return Scenario(story, series, fires=alerts, monitoring=monitoring)


def spares(name, story, series, monitoring=None):
    return Scenario(story, series, spares=(name,), monitoring=monitoring)


AVAILABILITY = [
    raises(page("ModelDown"), "crashing for 7 minutes", down(7, "CrashLoop")),
    raises(page("ModelDown"), "slow to replace its only pod", down(7, "Starting")),
    raises(page("ModelDown"), "never started", NO_PODS | {condition("Ready", "False", "ModelNotFound"): steady(1)}),
    spares("ModelDown", "crashing for 3 minutes", down(3, "CrashLoop")),
    spares("ModelDown", "slow in its first start", NO_PODS | {condition("Ready", "False", "Starting"): steady(1)}),
    spares("ModelDown", "slow to wake", NO_PODS | {condition("Ready", "True", "Waking"): steady(1)}),
    spares(
        "ModelDown",
        "slow to start after a suspension",
        down(20, "Starting")
        | {
            condition("Ready", "False", "Suspended"): "_x50 1+0x4 stale",
            condition("Ready", "False", "Starting"): lately(15, 1),
        },
    ),
    spares("ModelDown", "suspended", resting("False", "Suspended") | {HELD_IN_VAIN: each_minute(1)}),
    spares("ModelDown", "scaled to zero by hand", resting("False", "ScaledToZero")),
    spares("ModelDown", "idle", resting("True", "Idle")),
    raises(
        page("WakeFailing"),
        "idle, while requests wait",
        NO_PODS | {condition("Ready", "True", "Idle"): steady(1), DESIRED: steady(0), HELD: lately(4, 2, before=0)},
    ),
    raises(page("WakeFailing"), "held requests time out", {HELD_IN_VAIN: burst(1, 64, 66)}),
    spares("WakeFailing", "held while a pod starts", NO_PODS | {HELD: lately(8, 2, before=0)}),
    raises(page("ErrorBudgetBurn"), "half fail for 12 minutes", {requests("error"): burst(100, 58, MINUTES)}),
    raises(ticket("ErrorBudgetBurn"), "2% time out", {requests("timeout"): each_minute(2)}),
    raises(
        page("ErrorBudgetBurn"),
        "the activator turns many away",
        {'truecast_activator_requests_total{outcome="overloaded"}': burst(100, 58, MINUTES)},
    ),
    spares("ErrorBudgetBurn", "half fail for 2 minutes", {requests("error"): burst(100, 67, 69)}),
    spares("ErrorBudgetBurn", "an outage that is over", {requests("error"): burst(100, 15, 30)}),
    spares("ErrorBudgetBurn", "0.5% fail", {requests("error"): each_minute(0.5)}),
    spares(
        "ErrorBudgetBurn",
        "2 of 3 requests in a night fail",
        {requests("success"): burst(1, 60, 61), requests("error"): burst(1, 63, 65)},
    ),
    spares(
        "ErrorBudgetBurn",
        "callers send bad requests and hang up",
        {requests("refused"): each_minute(100), requests("cancelled"): each_minute(100)},
    ),
    raises(
        ticket("ErrorBudgetBurn"),
        "0.5% fail under a strict objective",
        {requests("success"): each_minute(1000), requests("error"): each_minute(5)},
        {"objectives": {"availabilityPercent": 99.9}},
    ),
    spares(
        "ErrorBudgetBurn",
        "8% fail under a loose objective",
        {requests("error"): each_minute(8)},
        {"objectives": {"availabilityPercent": 90}},
    ),
]

LOAD = [
    raises(page("SlowFirstToken"), "10% wait over 10 s", first_tokens(50, 90)),
    spares("SlowFirstToken", "2% wait over 10 s", first_tokens(50, 98)),
    spares("SlowFirstToken", "a rare request waits over 10 s", first_tokens(0, 0, of=1)),
    raises(
        page("LatencyBudgetBurn") + ticket("LatencyBudgetBurn"),
        "half miss the objective",
        first_tokens(50, 90),
        LATENCY,
    ),
    spares("LatencyBudgetBurn", "0.5% miss the objective", first_tokens(99.5, 100), LATENCY),
    raises(
        ticket("QueueSaturated"),
        "the queue is 90% full",
        {"truecast_requests_queued": steady(90), "truecast_queue_capacity": steady(100)},
    ),
    raises(ticket("QueueSaturated"), "a few 429s go on", {requests("overloaded"): each_minute(0.5)}),
    spares(
        "QueueSaturated",
        "the queue is full for 5 minutes",
        {"truecast_requests_queued": lately(5, 100, before=70), "truecast_queue_capacity": steady(100)},
    ),
    raises(ticket("KvCachePressure"), "the KV cache is 95% full", {"truecast_kv_cache_usage_ratio": steady(0.95)}),
    spares("KvCachePressure", "the KV cache is 85% full", {"truecast_kv_cache_usage_ratio": steady(0.85)}),
    raises(
        ticket("AtMaxReplicas"),
        "above its target at its most",
        AUTOSCALED | {"truecast_requests_in_flight": steady(30), "truecast_requests_queued": steady(10)},
    ),
    spares("AtMaxReplicas", "below its target at its most", AUTOSCALED | {"truecast_requests_in_flight": steady(30)}),
    spares(
        "AtMaxReplicas",
        "above its target with room to grow",
        AUTOSCALED | {"truecast_requests_in_flight": steady(34), "truecast_model_max_replicas": steady(2)},
    ),
    raises(ticket("AutoscalerFailing"), "its load cannot be read", {"truecast_autoscaler_healthy": steady(0)}),
    spares("AutoscalerFailing", "some readings fail", {"truecast_autoscaler_healthy": "0 1 " * (MINUTES // 2) + "0"}),
]

PODS = [
    raises(
        ticket("PodsWaitingForGpu"), "no GPU for 20 minutes", {with_reason(FAULTS, "GpuUnavailable"): lately(20, 2)}
    ),
    spares("PodsWaitingForGpu", "no GPU for 10 minutes", {with_reason(FAULTS, "GpuUnavailable"): lately(10, 2)}),
    raises(ticket("PodCrashLooping"), "4 restarts", {RESTARTS: burst(1, 60, 64)}),
    spares("PodCrashLooping", "2 restarts", {RESTARTS: burst(1, 60, 62)}),
    spares("PodCrashLooping", "restarts that ended", {RESTARTS: burst(1, 30, 40)}),
    spares("PodCrashLooping", "an often restarted pod is replaced", {RESTARTS: lately(5, 0, before=9)}),
    raises(ticket("EngineFault"), "the engine died and came back", {"truecast_engine_up": "1+0x60 0 1+0x8"}),
    raises(ticket("EngineFault"), "out of GPU memory", {with_reason(FAULTS, "GpuOutOfMemory"): lately(3, 1)}),
    spares("EngineFault", "the engine died long ago", {"truecast_engine_up": "1+0x40 0 1+0x28"}),
    raises(
        ticket("RolloutStuck"), "no GPU to surge to", {condition("RolledOut", "False", "NoSpareGpu"): lately(20, 1)}
    ),
    spares("RolloutStuck", "a slow rollout", {condition("RolledOut", "False", "RollingOut"): steady(1)}),
    raises(
        ticket("SpecNotApplied"),
        "its Deployment is refused",
        {condition(question, "False", "ChildRejected"): steady(1) for question in ("Reconciled", "RolledOut")},
    ),
    raises(
        ticket("SpecNotApplied"),
        "a bad schema",
        {condition(question, "False", "SchemaInvalid"): steady(1) for question in ("SchemasValid", "RolledOut")},
    ),
    spares(
        "SpecNotApplied",
        "paused",
        {condition(question, "False", "Paused"): steady(1) for question in ("Reconciled", "RolledOut")},
    ),
    raises(ticket("MetricsMissing"), "not scraped", {"truecast_ready": None}),
    raises(ticket("MetricsMissing"), "one of two pods is scraped", {READY: steady(2), DESIRED: steady(2)}),
    spares("MetricsMissing", "not scraped for 5 minutes", {"truecast_ready": earlier(5, 1)}),
]

_REJECTED = 'truecast_validation_failures_total{schema="order"}'
_FAILED_COMPILES, _REDIS_ERRORS = "truecast_grammar_compile_failures_total", "truecast_redis_errors_total"
CONSTRAINTS = [
    raises(ticket("ValidationFailures"), "5% are rejected", {_REJECTED: each_minute(5)}),
    spares("ValidationFailures", "1% are rejected", {_REJECTED: each_minute(1)}),
    raises(
        ticket("HighTruncationRate"),
        "14% are cut short",
        {requests("truncated"): each_minute(8), requests("force_closed"): each_minute(8)},
    ),
    spares("HighTruncationRate", "7% are cut short", {requests("truncated"): each_minute(8)}),
    raises(ticket("SlowCompiles"), "half the compiles are slow", compiles(1, of=2)),
    spares("SlowCompiles", "5% of the compiles are slow", compiles(19, of=20)),
    spares("SlowCompiles", "a rare compile is slow", compiles(0, of=0.1)),
    raises(ticket("CompilesFailing"), "compilers crash", {with_reason(_FAILED_COMPILES, "crash"): each_minute(1)}),
    spares("CompilesFailing", "bad grammars are refused", {with_reason(_FAILED_COMPILES, "invalid"): each_minute(9)}),
    raises(ticket("CacheHitRateLow"), "most lookups miss", lookups(compiled=80, memory=20)),
    spares("CacheHitRateLow", "most lookups hit", lookups(compiled=30, memory=40, redis=30)),
    spares("CacheHitRateLow", "a rare lookup misses", lookups(compiled=1, memory=0)),
    raises(ticket("RedisUnreachable"), "no Redis for 15 minutes", {"truecast_redis_up": lately(15, 0, before=1)}),
    raises(ticket("RedisUnreachable"), "Redis refuses", {with_reason(_REDIS_ERRORS, "denied"): each_minute(1)}),
    spares("RedisUnreachable", "no Redis for 5 minutes", {"truecast_redis_up": lately(5, 0, before=1)}),
    raises(ticket("HookDegraded"), "the hook does not fit", {"truecast_engine_degraded": steady(1)}),
    spares("HookDegraded", "the hook fits", {"truecast_engine_degraded": steady(0)}),
]

OF_MODELS = [*AVAILABILITY, *LOAD, *PODS, *CONSTRAINTS]


def _operator(leader, errors):
    return {
        'truecast_operator_leader{pod="a"}': leader,
        'truecast_operator_leader{pod="b"}': leader and steady(0),
        'truecast_operator_reconciles_total{outcome="success"}': each_minute(10),
        'truecast_operator_reconciles_total{outcome="error"}': each_minute(errors),
    }


OF_THE_OPERATOR = [
    raises(page("OperatorDown"), "no replica leads", _operator(lately(15, 0, before=1), 0)),
    raises(page("OperatorDown"), "no replica is scraped", _operator(None, 0)),
    spares("OperatorDown", "the lead passes on", _operator(lately(2, 0, before=1), 0)),
    raises(ticket("ReconcileErrors"), "a third of the reconciles fail", _operator(steady(1), 5)),
    spares("ReconcileErrors", "5% of the reconciles fail", _operator(steady(1), 0.5)),
]
