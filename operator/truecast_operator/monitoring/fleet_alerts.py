"""Alerts about a model's pods, mostly from the operator's metrics, and alerts about the operator itself."""

from collections.abc import Iterator

from truecast.spec.status import FAILED_OUTCOMES
from truecast_operator.monitoring.alert import COUNT, MODEL, PERCENT, Alert, Severity
from truecast_operator.monitoring.series import (
    BY_MODEL,
    INACTIVE,
    KV_CACHE_USAGE,
    WAITING_REQUESTS,
    Scope,
    none_of,
    one_of,
)

STOPPED_REASONS = ("Suspended", "ScaledToZero")


def _reason(condition: str) -> str:
    """A template that gives the reason of a false condition. As a label, each new reason would restart the alert."""
    series = f"truecast_model_condition{{namespace=%q, model=%q, condition='{condition}', status='False'}}"
    query = f'printf "{series}" $labels.namespace $labels.model | query'
    return f'{{{{ with {query} }}}} {condition} is False: {{{{ first . | label "reason" }}}}.{{{{ end }}}}'


def fleet_alerts(scope: Scope) -> Iterator[Alert]:
    ready, desired = "truecast_model_ready_replicas", scope.max("truecast_model_desired_replicas")
    restarts = "truecast_model_pod_restarts"

    def nonzero_within(series: str, window: str) -> str:
        return f"max {BY_MODEL} (max_over_time({scope(series)}[{window}])) > 0"

    def restarts_within(window: str) -> str:
        return f"{scope.max(restarts)} - min {BY_MODEL} (min_over_time({scope(restarts)}[{window}]))"

    def faults(*reasons: str) -> str:
        return f"sum {BY_MODEL} ({scope('truecast_model_pod_faults', one_of('reason', reasons))})"

    # A first start, or a start from zero replicas, may be slow. Starting is an outage only if the model recently had
    # ready pods and was not stopped on purpose.
    starting = scope.condition("Ready", "False", 'reason="Starting"')
    yield Alert(
        "TruecastModelDown",
        Severity.PAGE,
        f"{scope.condition('Ready', 'False', none_of('reason', ('Starting', *STOPPED_REASONS)))}\n"
        f"or ({starting}\n  and {scope.max(ready)} == 0\n"
        f"  and {nonzero_within(ready, '6h')}\n  unless {nonzero_within(INACTIVE, '1h')})",
        "5m",
        "A model does not answer.",
        f"{MODEL} has no pod that can take a request.{_reason('Ready')}",
    )
    yield Alert(
        "TruecastPodsWaitingForGpu",
        Severity.TICKET,
        faults("GpuUnavailable"),
        "15m",
        "A model's pods cannot get a GPU.",
        f"{COUNT} pods of {MODEL} cannot be scheduled, because no node has enough free GPUs.",
    )
    yield Alert(
        "TruecastPodCrashLooping",
        Severity.TICKET,
        f"{restarts_within('1h')} >= 3\nand {restarts_within('20m')} > 0",
        "1m",
        "A model's pods keep restarting.",
        f"The pods of {MODEL} restarted {COUNT} times within an hour.",
    )
    yield Alert(
        "TruecastEngineFault",
        Severity.TICKET,
        f"min {BY_MODEL} (min_over_time({scope('truecast_engine_up')}[15m])) == 0\n"
        f"or {faults('GpuOutOfMemory', 'EngineFailed')}",
        "1m",
        "A model's engine or GPU has failed.",
        f"An engine of {MODEL} died, stalled or ran out of GPU memory.",
    )
    # These reasons are either normal or covered by another alert.
    ignored_reasons = (
        "RollingOut",
        "Starting",
        "Paused",
        "GpuUnavailable",
        "SchemaInvalid",
        "SchemaRefused",
        "RunningAcceptance",
        "RunningCanary",
        *FAILED_OUTCOMES,
    )
    yield Alert(
        "TruecastRolloutStuck",
        Severity.TICKET,
        f"{scope.condition('RolledOut', 'False', none_of('reason', ignored_reasons))}\n"
        f"unless {scope.condition('Reconciled', 'False', none_of('reason', ('AwaitingProtection',)))}",
        "15m",
        "A model's new pods do not become ready.",
        f"{MODEL} has not finished rolling out its current spec.{_reason('RolledOut')}",
    )
    yield Alert(
        "TruecastAcceptanceFailed",
        Severity.TICKET,
        scope.condition("RolledOut", "False", 'reason="AcceptanceFailed"'),
        "1m",
        "A model's new revision failed its acceptance test.",
        f"The new revision of {MODEL} got too many of its cases wrong, and was stopped before it had any traffic.",
    )
    yield Alert(
        "TruecastCanaryFailed",
        Severity.TICKET,
        scope.condition("RolledOut", "False", 'reason="CanaryFailed"'),
        "1m",
        "A model's new revision failed its canary.",
        f"The new revision of {MODEL} did worse than the old one, which has all the traffic again.",
    )
    yield Alert(
        "TruecastRouterDown",
        Severity.TICKET,
        scope.condition("Degraded", "True", one_of("reason", ("RouterUnavailable", "ProxyQueued"))),
        "10m",
        "A model's router has no ready pod.",
        f"Requests for {MODEL} go straight to its pods, so they are not balanced and a canary gets none.",
    )
    yield Alert(
        "TruecastSecretMissing",
        Severity.TICKET,
        scope.condition("Degraded", "True", 'reason="SecretMissing"'),
        "0m",
        "A Secret that a model's pods need is gone.",
        f"No new pod of {MODEL} can start, and its running pods still accept the API keys that they had.",
    )
    covered = ("Paused", "SecretMissing", "AwaitingProtection", *FAILED_OUTCOMES)
    yield Alert(
        "TruecastSpecNotApplied",
        Severity.TICKET,
        f"{scope.condition('Reconciled', 'False', none_of('reason', covered))}\n"
        f"or {scope.condition('SchemasValid', 'False')}",
        "15m",
        "A model's spec is not applied.",
        f"The operator cannot apply the spec of {MODEL}.{_reason('Reconciled')}{_reason('SchemasValid')}",
    )
    yield Alert(
        "TruecastMetricsMissing",
        Severity.TICKET,
        f"{scope.max(ready)} - (count {BY_MODEL} ({scope('truecast_ready')} == 1) or 0 * {scope.max(ready)}) > 0",
        "10m",
        "Prometheus does not scrape all of a model's pods.",
        f"{COUNT} ready pods of {MODEL} are not scraped, so their alerts cannot fire.",
    )
    waiting = (
        f"avg_over_time({scope(WAITING_REQUESTS)}[5m]) and on (namespace, model, seconds) "
        f"{scope('truecast_model_target_wait')}"
    )
    yield Alert(
        "TruecastAtMaxReplicas",
        Severity.TICKET,
        f"({scope.load()} / {desired} > {scope.max('truecast_model_target_concurrency')}\n"
        f"  or sum {BY_MODEL} ({waiting}) / {desired} >= 1\n"
        f"  or avg {BY_MODEL} (avg_over_time({scope(KV_CACHE_USAGE)}[5m])) "
        f"> {scope.max('truecast_model_target_kv_cache_ratio')})\n"
        f"and {desired} >= {scope.max('truecast_model_max_replicas')}",
        "15m",
        "A model needs more pods than maxReplicas allows.",
        f"{MODEL} is at maxReplicas, and its requests, their waits or its KV caches are above their target.",
    )
    yield Alert(
        "TruecastAutoscalerFailing",
        Severity.TICKET,
        f"max {BY_MODEL} (max_over_time({scope('truecast_autoscaler_healthy')}[2m])) == 0",
        "10m",
        "The built-in autoscaler is failing.",
        f"The operator cannot read the load of {MODEL}, or cannot set its replicas.",
    )


def wake_alert(scope: Scope) -> Alert:
    """Separate from `fleet_alerts`, because this alert must also fire while the model is idle."""
    timeouts = scope.increase("truecast_activator_requests_total", "10m", 'outcome="timeout"')
    not_scaled_up = (
        f"{scope.max('truecast_activator_requests_held')} > 0 and {scope.max('truecast_model_desired_replicas')} == 0"
    )
    return Alert(
        "TruecastWakeFailing",
        Severity.PAGE,
        f"{timeouts} > 0\nor ({not_scaled_up})",
        "2m",
        "A model does not start for its held requests.",
        f"Requests for {MODEL} are held, and no pod becomes ready in time to answer them.",
    )


def operator_alerts() -> Iterator[Alert]:
    yield Alert(
        "TruecastOperatorDown",
        Severity.PAGE,
        "absent(truecast_operator_leader == 1)",
        "10m",
        "No replica of the Truecast operator is the leader.",
        "Idle models do not start, the built-in autoscaler is stopped, and TruecastModelDown cannot fire. "
        "Start with: kubectl get pods -A -l app.kubernetes.io/name=truecast,app.kubernetes.io/component=operator",
    )
    yield from _upgrade_alerts()
    reconciles = "truecast_operator_reconciles_total"
    yield Alert(
        "TruecastReconcileErrors",
        Severity.TICKET,
        f'sum by (namespace) (rate({reconciles}{{outcome="error"}}[10m]))\n'
        f"/ sum by (namespace) (rate({reconciles}[10m])) > 0.1",
        "15m",
        "The Truecast operator fails to reconcile.",
        f"{PERCENT} of the reconciles of the operator in {{{{ $labels.namespace }}}} fail.",
    )


def _upgrade_alerts() -> Iterator[Alert]:
    """They are for whoever runs the chart, so they also fire for an idle model, and never take a model's own labels."""

    def models(*reasons: str) -> str:
        return Scope().condition("UpToDate", "False", one_of("reason", reasons))

    failed, left = models("UpgradeFailed"), f"count({models('Upgrading', 'UpgradeWaiting')})"
    yield Alert(
        "TruecastUpgradeFailed",
        Severity.TICKET,
        failed,
        "1m",
        "A model failed on the new runtime, which stops the fleet's upgrade.",
        f"{MODEL} failed its tests or did not start on the chart's runtime. No further model is upgraded.",
    )
    in_a_canary = (
        f"{models('Upgrading')} and {Scope().condition('RolledOut', 'False', one_of('reason', ('RunningCanary',)))}"
    )
    yield Alert(
        "TruecastUpgradeStalled",
        Severity.TICKET,
        f"{left} >= last_over_time({left}[1m:30s] offset 30m)\nunless on () {failed}\nunless on () ({in_a_canary})",
        "30m",
        "The fleet's upgrade makes no progress.",
        f"{COUNT} models are left to upgrade, and none has finished for an hour.",
    )
