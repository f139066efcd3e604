"""Scenarios for the alert rules. Each gives a model's series, and exactly the alerts that must fire for them.

Series are in promtool's notation, with one sample per minute. A fault starts at the first sample unless the scenario
says otherwise. Alerts are checked after MINUTES.
"""

from dataclasses import dataclass

MINUTES = 70
LATENCY = {"objectives": {"latency": {"firstTokenMilliseconds": 1000}}}


@dataclass(frozen=True)
class Scenario:
    description: str
    series: dict[str, str | None]
    """These series override those in HEALTHY. A value of None removes the series."""

    fires: tuple[str, ...] = ()
    """The alerts that must fire. Each is a name without the `Truecast` prefix, then a space and a severity."""

    quiet: tuple[str, ...] = ()
    """The alerts that this scenario nearly triggers, and that must not fire."""

    monitoring: dict | None = None


def steady(value):
    return f"{value}+0x{MINUTES}"


def per_minute(count):
    return f"0+{count}x{MINUTES}"


def recent(minutes, value, before="_"):
    return " ".join([str(before)] * (MINUTES + 1 - minutes) + [str(value)] * minutes)


def ended(minutes_ago, value):
    """Return a series that went stale `minutes_ago` minutes before the end."""
    return " ".join([str(value)] * (MINUTES + 1 - minutes_ago) + ["stale"])


def burst(count, start, end):
    return " ".join(str(count * (min(max(minute, start), end) - start)) for minute in range(MINUTES + 1))


def requests(outcome):
    return f'truecast_requests_total{{schema="order", outcome="{outcome}"}}'


def condition(condition_type, status, reason):
    return f'truecast_model_condition{{condition="{condition_type}", status="{status}", reason="{reason}"}}'


def histogram(name, counts):
    """Return a histogram's series. `counts` maps each bucket bound to its cumulative observations per minute."""
    buckets = {f'{name}_bucket{{le="{bound}"}}': per_minute(count) for bound, count in counts.items()}
    return buckets | {f"{name}_count": per_minute(counts["+Inf"])}


def first_tokens(within_1_s, within_10_s, total=100):
    counts = {"1.0": within_1_s, "10.0": within_10_s, "30.0": total, "+Inf": total}
    return histogram("truecast_time_to_first_token_seconds", counts)


def compiles(within_5_s, total):
    return histogram("truecast_grammar_compile_seconds", {"5.0": within_5_s, "20.0": total, "+Inf": total})


def lookups(**counts):
    return {f'truecast_grammar_lookups_total{{source="{source}"}}': per_minute(n) for source, n in counts.items()}


def waiting(seconds):
    return f'truecast_requests_waiting{{seconds="{seconds}"}}'


def with_reason(metric, reason):
    return f'{metric}{{reason="{reason}"}}'


SERVING = condition("Ready", "True", "Serving")
READY, DESIRED = "truecast_model_ready_replicas", "truecast_model_desired_replicas"
HELD, HOLD_TIMEOUTS = "truecast_activator_requests_held", 'truecast_activator_requests_total{outcome="timeout"}'
FAULTS, RESTARTS = "truecast_model_pod_faults", "truecast_model_pod_restarts"
UPGRADE_FAILED = condition("UpToDate", "False", "UpgradeFailed")

HEALTHY = {
    SERVING: steady(1),
    READY: steady(1),
    DESIRED: steady(1),
    "truecast_ready": steady(1),
    requests("success"): per_minute(100),
}
NO_PODS = dict.fromkeys(HEALTHY) | {READY: steady(0), DESIRED: steady(1)}
AUTOSCALED = {
    "truecast_model_max_replicas": steady(1),
    "truecast_model_target_concurrency": steady(32),
    'truecast_model_target_wait{seconds="2"}': steady(1),
    "truecast_model_target_kv_cache_ratio": steady(0.8),
}


def inactive(status, reason):
    """Return the series of a model that has been inactive for two minutes, after a period with many faults."""
    faults = {
        requests("error"): per_minute(100),
        requests("truncated"): per_minute(100),
        "truecast_engine_up": ended(2, 0),
        RESTARTS: per_minute(1),
        **first_tokens(0, 0),
    }
    stopped = {READY: recent(2, 0, before=1), DESIRED: recent(2, 0, before=1), "truecast_ready": ended(2, 1)}
    return faults | stopped | {SERVING: ended(2, 1), condition("Ready", status, reason): recent(2, 1)}


def down(minutes, reason):
    gone = {SERVING: ended(minutes, 1), "truecast_ready": ended(minutes, 1), READY: recent(minutes, 0, before=1)}
    return gone | {condition("Ready", "False", reason): recent(minutes, 1)}


def page(name):
    return (f"{name} critical",)


def ticket(name):
    return (f"{name} warning",)


def fires(alerts, description, series, monitoring=None):
    return Scenario(description, series, fires=alerts, monitoring=monitoring)


def quiet(name, description, series, monitoring=None):
    return Scenario(description, series, quiet=(name,), monitoring=monitoring)


AVAILABILITY = [
    fires(page("ModelDown"), "crashing for 7 minutes", down(7, "CrashLoop")),
    fires(page("ModelDown"), "slow to replace its only pod", down(7, "Starting")),
    fires(page("ModelDown"), "never started", NO_PODS | {condition("Ready", "False", "ModelNotFound"): steady(1)}),
    quiet("ModelDown", "crashing for 3 minutes", down(3, "CrashLoop")),
    quiet("ModelDown", "slow in its first start", NO_PODS | {condition("Ready", "False", "Starting"): steady(1)}),
    quiet("ModelDown", "slow to wake", NO_PODS | {condition("Ready", "True", "Waking"): steady(1)}),
    quiet(
        "ModelDown",
        "slow to start after a suspension",
        down(20, "Starting")
        | {
            condition("Ready", "False", "Suspended"): "_x50 1+0x4 stale",
            condition("Ready", "False", "Starting"): recent(15, 1),
        },
    ),
    quiet("ModelDown", "suspended", inactive("False", "Suspended") | {HOLD_TIMEOUTS: per_minute(1)}),
    quiet("ModelDown", "scaled to zero by hand", inactive("False", "ScaledToZero")),
    quiet("ModelDown", "idle", inactive("True", "Idle")),
    fires(
        page("WakeFailing"),
        "idle, while requests wait",
        NO_PODS | {condition("Ready", "True", "Idle"): steady(1), DESIRED: steady(0), HELD: recent(4, 2, before=0)},
    ),
    fires(page("WakeFailing"), "held requests time out", {HOLD_TIMEOUTS: burst(1, 64, 66)}),
    quiet("WakeFailing", "held while a pod starts", NO_PODS | {HELD: recent(8, 2, before=0)}),
    fires(page("ErrorBudgetBurn"), "half fail for 12 minutes", {requests("error"): burst(100, 58, MINUTES)}),
    fires(ticket("ErrorBudgetBurn"), "2% time out", {requests("timeout"): per_minute(2)}),
    fires(
        page("ErrorBudgetBurn"),
        "the activator rejects many requests",
        {'truecast_activator_requests_total{outcome="overloaded"}': burst(100, 58, MINUTES)},
    ),
    quiet("ErrorBudgetBurn", "half fail for 2 minutes", {requests("error"): burst(100, 67, 69)}),
    quiet("ErrorBudgetBurn", "an outage that is over", {requests("error"): burst(100, 15, 30)}),
    quiet("ErrorBudgetBurn", "0.5% fail", {requests("error"): per_minute(0.5)}),
    quiet(
        "ErrorBudgetBurn",
        "2 of 3 requests in a night fail",
        {requests("success"): burst(1, 60, 61), requests("error"): burst(1, 63, 65)},
    ),
    quiet(
        "ErrorBudgetBurn",
        "clients send bad requests and disconnect",
        {requests("refused"): per_minute(100), requests("cancelled"): per_minute(100)},
    ),
    fires(
        ticket("ErrorBudgetBurn"),
        "0.5% fail under a strict objective",
        {requests("success"): per_minute(1000), requests("error"): per_minute(5)},
        {"objectives": {"availabilityPercent": 99.9}},
    ),
    quiet(
        "ErrorBudgetBurn",
        "8% fail under a loose objective",
        {requests("error"): per_minute(8)},
        {"objectives": {"availabilityPercent": 90}},
    ),
]

LOAD = [
    fires(page("SlowFirstToken"), "10% wait over 10 s", first_tokens(50, 90)),
    quiet("SlowFirstToken", "2% wait over 10 s", first_tokens(50, 98)),
    quiet("SlowFirstToken", "a rare request waits over 10 s", first_tokens(0, 0, total=1)),
    fires(
        page("LatencyBudgetBurn") + ticket("LatencyBudgetBurn"),
        "half miss the objective",
        first_tokens(50, 90),
        LATENCY,
    ),
    quiet("LatencyBudgetBurn", "0.5% miss the objective", first_tokens(99.5, 100), LATENCY),
    fires(
        ticket("QueueSaturated"),
        "the queue is 90% full",
        {"truecast_requests_queued": steady(90), "truecast_queue_capacity": steady(100)},
    ),
    fires(ticket("QueueSaturated"), "a few 429s continue", {requests("overloaded"): per_minute(0.5)}),
    quiet(
        "QueueSaturated",
        "the queue is full for 5 minutes",
        {"truecast_requests_queued": recent(5, 100, before=70), "truecast_queue_capacity": steady(100)},
    ),
    fires(ticket("KvCachePressure"), "the KV cache is 95% full", {"truecast_kv_cache_usage_ratio": steady(0.95)}),
    quiet("KvCachePressure", "the KV cache is 85% full", {"truecast_kv_cache_usage_ratio": steady(0.85)}),
    fires(
        ticket("DiskCacheFull"),
        "the disk cache stays above its size",
        {"truecast_disk_cache_bytes": steady(120), "truecast_disk_cache_limit_bytes": steady(100)},
    ),
    quiet(
        "DiskCacheFull",
        "the disk cache is just full",
        {"truecast_disk_cache_bytes": steady(100), "truecast_disk_cache_limit_bytes": steady(100)},
    ),
    quiet(
        "DiskCacheFull",
        "a download has just passed the size",
        {"truecast_disk_cache_bytes": recent(10, 120, before=90), "truecast_disk_cache_limit_bytes": steady(100)},
    ),
    fires(
        ticket("AtMaxReplicas"),
        "above its target at maxReplicas",
        AUTOSCALED | {"truecast_requests_in_flight": steady(30), "truecast_requests_queued": steady(10)},
    ),
    quiet("AtMaxReplicas", "below its target at maxReplicas", AUTOSCALED | {"truecast_requests_in_flight": steady(30)}),
    quiet(
        "AtMaxReplicas",
        "above its target with room to grow",
        AUTOSCALED | {"truecast_requests_in_flight": steady(34), "truecast_model_max_replicas": steady(2)},
    ),
    fires(ticket("AtMaxReplicas"), "a few requests wait at maxReplicas", AUTOSCALED | {waiting(2): steady(3)}),
    fires(
        ticket("AtMaxReplicas"),
        "a full cache at maxReplicas",
        AUTOSCALED | {"truecast_kv_cache_usage_ratio": steady(0.85)},
    ),
    quiet("AtMaxReplicas", "waits within the target", AUTOSCALED | {waiting(1): steady(3), waiting(2): "0 0 1 " * 24}),
    fires(ticket("AutoscalerFailing"), "its load cannot be read", {"truecast_autoscaler_healthy": steady(0)}),
    quiet("AutoscalerFailing", "some readings fail", {"truecast_autoscaler_healthy": "0 1 " * (MINUTES // 2) + "0"}),
]

PODS = [
    fires(ticket("PodsWaitingForGpu"), "no GPU for 20 minutes", {with_reason(FAULTS, "GpuUnavailable"): recent(20, 2)}),
    quiet("PodsWaitingForGpu", "no GPU for 10 minutes", {with_reason(FAULTS, "GpuUnavailable"): recent(10, 2)}),
    fires(ticket("PodCrashLooping"), "4 restarts", {RESTARTS: burst(1, 60, 64)}),
    quiet("PodCrashLooping", "2 restarts", {RESTARTS: burst(1, 60, 62)}),
    quiet("PodCrashLooping", "restarts that ended", {RESTARTS: burst(1, 30, 40)}),
    quiet("PodCrashLooping", "an often restarted pod is replaced", {RESTARTS: recent(5, 0, before=9)}),
    fires(ticket("EngineFault"), "the engine died and came back", {"truecast_engine_up": "1+0x60 0 1+0x8"}),
    fires(ticket("EngineFault"), "out of GPU memory", {with_reason(FAULTS, "GpuOutOfMemory"): recent(3, 1)}),
    quiet("EngineFault", "the engine died long ago", {"truecast_engine_up": "1+0x40 0 1+0x28"}),
    fires(ticket("RolloutStuck"), "no GPU to surge to", {condition("RolledOut", "False", "NoSpareGpu"): recent(20, 1)}),
    quiet("RolloutStuck", "a long canary", {condition("RolledOut", "False", "RunningCanary"): steady(1)}),
    fires(
        ticket("RolloutStuck"), "an idle canary", {condition("RolledOut", "False", "CanaryNeedsRequests"): steady(1)}
    ),
    *(
        scenario
        for reason in ("AcceptanceFailed", "CanaryFailed")
        for scenario in (
            fires(ticket(reason), f"only {reason}", {condition("RolledOut", "False", reason): steady(1)}),
            quiet(reason, f"{reason} is corrected", {condition("RolledOut", "False", reason): ended(2, 1)}),
        )
    ),
    fires(ticket("RouterDown"), "no pod", {condition("Degraded", "True", "RouterUnavailable"): recent(12, 1)}),
    fires(ticket("RouterDown"), "queued", {condition("Degraded", "True", "ProxyQueued"): recent(12, 1)}),
    fires(ticket("SecretMissing"), "just deleted", {condition("Degraded", "True", "SecretMissing"): recent(1, 1)}),
    quiet("SecretMissing", "created again", {condition("Degraded", "True", "SecretMissing"): ended(2, 1)}),
    quiet("SpecNotApplied", "it has its own alert", {condition("Reconciled", "False", "SecretMissing"): steady(1)}),
    fires(
        ticket("RolloutStuck"),
        "an edit that also waits with its exposure",
        {
            condition("RolledOut", "False", "SecretMissing"): steady(1),
            condition("Reconciled", "False", "AwaitingProtection"): steady(1),
        },
    ),
    quiet("RouterDown", "just created", {condition("Degraded", "True", "RouterUnavailable"): recent(2, 1)}),
    quiet("RolloutStuck", "a slow rollout", {condition("RolledOut", "False", "RollingOut"): steady(1)}),
    fires(
        ticket("SpecNotApplied"),
        "its Deployment is refused",
        {
            condition(condition_type, "False", "ChildRejected"): steady(1)
            for condition_type in ("Reconciled", "RolledOut")
        },
    ),
    fires(
        ticket("SpecNotApplied"),
        "a bad schema",
        {
            condition(condition_type, "False", "SchemaInvalid"): steady(1)
            for condition_type in ("SchemasValid", "RolledOut")
        },
    ),
    quiet(
        "SpecNotApplied",
        "paused",
        {condition(condition_type, "False", "Paused"): steady(1) for condition_type in ("Reconciled", "RolledOut")},
    ),
    fires(ticket("UpgradeFailed"), "it fails on the new runtime", {UPGRADE_FAILED: recent(3, 1)}),
    fires(ticket("UpgradeFailed"), "it has failed and is idle", inactive("True", "Idle") | {UPGRADE_FAILED: steady(1)}),
    quiet(
        "UpgradeFailed",
        "it is left out",
        {UPGRADE_FAILED: ended(2, 1), condition("UpToDate", "False", "UpgradeAvailable"): recent(2, 1)},
    ),
    fires(ticket("MetricsMissing"), "not scraped", {"truecast_ready": None}),
    fires(ticket("MetricsMissing"), "one of two pods is scraped", {READY: steady(2), DESIRED: steady(2)}),
    quiet("MetricsMissing", "not scraped for 5 minutes", {"truecast_ready": ended(5, 1)}),
]

_REJECTED = 'truecast_validation_failures_total{schema="order"}'
_FAILED_COMPILES, _REDIS_ERRORS = "truecast_grammar_compile_failures_total", "truecast_redis_errors_total"
CONSTRAINTS = [
    fires(ticket("ValidationFailures"), "5% are rejected", {_REJECTED: per_minute(5)}),
    quiet("ValidationFailures", "1% are rejected", {_REJECTED: per_minute(1)}),
    fires(
        ticket("HighTruncationRate"),
        "14% reach the token limit",
        {requests("truncated"): per_minute(8), requests("force_closed"): per_minute(8)},
    ),
    quiet("HighTruncationRate", "7% reach the token limit", {requests("truncated"): per_minute(8)}),
    fires(ticket("SlowCompiles"), "half the compiles are slow", compiles(1, total=2)),
    quiet("SlowCompiles", "5% of the compiles are slow", compiles(19, total=20)),
    quiet("SlowCompiles", "a rare compile is slow", compiles(0, total=0.1)),
    fires(ticket("CompilesFailing"), "compilers crash", {with_reason(_FAILED_COMPILES, "crash"): per_minute(1)}),
    quiet("CompilesFailing", "bad grammars are refused", {with_reason(_FAILED_COMPILES, "invalid"): per_minute(9)}),
    fires(ticket("CacheHitRateLow"), "most lookups miss", lookups(compiled=80, memory=20)),
    quiet("CacheHitRateLow", "most lookups hit", lookups(compiled=30, memory=40, redis=30)),
    quiet("CacheHitRateLow", "a rare lookup misses", lookups(compiled=1, memory=0)),
    fires(ticket("RedisUnreachable"), "no Redis for 15 minutes", {"truecast_redis_up": recent(15, 0, before=1)}),
    fires(ticket("RedisUnreachable"), "Redis refuses", {with_reason(_REDIS_ERRORS, "denied"): per_minute(1)}),
    quiet("RedisUnreachable", "no Redis for 5 minutes", {"truecast_redis_up": recent(5, 0, before=1)}),
    fires(ticket("HookDegraded"), "the hook is incompatible", {"truecast_engine_degraded": steady(1)}),
    quiet("HookDegraded", "the hook works", {"truecast_engine_degraded": steady(0)}),
]

_ACTIVATORS = "truecast_model_ready_activators"
_IDLE = NO_PODS | {condition("Ready", "True", "Idle"): steady(1), DESIRED: steady(0)}


def shared(outcome):
    return f'truecast_shared_endpoint_requests_total{{outcome="{outcome}"}}'


def router(failing=None):
    counters = ("connection_errors", "response_errors", "responses_denied")
    return {
        f'haproxy_backend_{name}_total{{proxy="pods"}}': burst(100 * (name == failing), 58, MINUTES)
        for name in counters
    }


PROXIES = [
    fires(ticket("ActivatorDegraded"), "idle with one activator", _IDLE | {_ACTIVATORS: recent(20, 1, before=2)}),
    fires(ticket("ActivatorDegraded"), "serving with no activator", {_ACTIVATORS: steady(0)}),
    quiet("ActivatorDegraded", "an activator is replaced", _IDLE | {_ACTIVATORS: recent(5, 1, before=2)}),
    quiet("ActivatorDegraded", "suspended with none", inactive("False", "Suspended") | {_ACTIVATORS: steady(0)}),
    *(
        fires(page("ErrorBudgetBurn"), f"the router has {name}", router(name))
        for name in ("connection_errors", "response_errors", "responses_denied")
    ),
    fires(page("ErrorBudgetBurn"), "the shared endpoint fails", {shared("error"): burst(100, 58, MINUTES)}),
    quiet(
        "ErrorBudgetBurn",
        "it only refuses and forwards",
        {shared(each): per_minute(99) for each in ("refused", "forwarded")},
    ),
    fires(
        ticket("QueueSaturated"),
        "retries make every refusal good",
        router() | {requests("turned_away"): per_minute(50)},
    ),
]

MODEL_SCENARIOS = [*AVAILABILITY, *PROXIES, *LOAD, *PODS, *CONSTRAINTS]


def _operator(leader, errors):
    return {
        'truecast_operator_leader{pod="a"}': leader,
        'truecast_operator_leader{pod="b"}': leader and steady(0),
        'truecast_operator_reconciles_total{outcome="success"}': per_minute(10),
        'truecast_operator_reconciles_total{outcome="error"}': per_minute(errors),
    }


def _shared_endpoint(ready=None, refused=0, loaded=None):
    return _operator(steady(1), 0) | {
        "truecast_operator_shared_endpoint_ready_replicas": ready or steady(2),
        "truecast_operator_shared_endpoint_routes_checksum": steady(7),
        'truecast_shared_endpoint_routes_checksum{pod="a"}': steady(7),
        'truecast_shared_endpoint_routes_checksum{pod="b"}': loaded or steady(7),
        shared("forwarded"): per_minute(100),
        shared("overloaded"): per_minute(refused),
    }


def _upgrade(*others, **reasons):
    """Each of the reasons belongs to the model of that name, and `others` are further conditions of the first."""
    named = {
        condition("UpToDate", "False", reason).replace("}", f', model="{reason}"}}'): values
        for reason, values in reasons.items()
    }
    return _operator(steady(1), 0) | named | {each.replace("}", ', model="Upgrading"}'): steady(1) for each in others}


OPERATOR_SCENARIOS = [
    fires(ticket("UpgradeStalled"), "an upgrade does not end", _upgrade(Upgrading=steady(1), UpgradeWaiting=steady(1))),
    fires(ticket("UpgradeStalled"), "no model gets a turn", _upgrade(UpgradeWaiting=steady(1))),
    quiet("UpgradeStalled", "an upgrade began 50 minutes ago", _upgrade(Upgrading=recent(50, 1))),
    quiet("UpgradeStalled", "a model has finished", _upgrade(Upgrading=ended(45, 1), UpgradeWaiting=steady(1))),
    quiet("UpgradeStalled", "a failure has its own alert", _upgrade(UpgradeFailed=steady(1), UpgradeWaiting=steady(1))),
    quiet(
        "UpgradeStalled",
        "an upgrade's canary runs",
        _upgrade(condition("RolledOut", "False", "RunningCanary"), Upgrading=steady(1)),
    ),
    fires(page("SharedEndpointDown"), "no proxy for 7 minutes", _shared_endpoint(ready=recent(7, 0, before=2))),
    quiet("SharedEndpointDown", "one proxy is left", _shared_endpoint(ready=steady(1))),
    fires(ticket("SharedEndpointOverloaded"), "it refuses 5%", _shared_endpoint(refused=5)),
    quiet("SharedEndpointOverloaded", "it refuses 0.7%", _shared_endpoint(refused=0.7)),
    fires(ticket("SharedEndpointStale"), "a proxy stays behind", _shared_endpoint(loaded=recent(12, 6, before=7))),
    quiet("SharedEndpointStale", "a proxy is behind briefly", _shared_endpoint(loaded=recent(2, 6, before=7))),
    fires(page("OperatorDown"), "no replica is the leader", _operator(recent(15, 0, before=1), 0)),
    fires(page("OperatorDown"), "no replica is scraped", _operator(None, 0)),
    quiet("OperatorDown", "the leader changes", _operator(recent(2, 0, before=1), 0)),
    fires(ticket("ReconcileErrors"), "a third of the reconciles fail", _operator(steady(1), 5)),
    quiet("ReconcileErrors", "5% of the reconciles fail", _operator(steady(1), 0.5)),
]
