"""The children that scale a model in the modes HPA and KEDA."""

from truecast.spec.autoscaling import Autoscaling, ScalingMode
from truecast_operator.children.keys import HPA, SCALED_OBJECT, ChildKey
from truecast_operator.children.model import Model, child, omit_empty
from truecast_operator.kube.kinds import Object
from truecast_operator.monitoring.series import (
    HELD_REQUESTS,
    KV_CACHE_USAGE,
    LOAD_GAUGES,
    WAITING_REQUESTS,
    WORK_COUNTERS,
    Scope,
    one_of,
)
from truecast_operator.settings import KedaValues

# A pod's requests in flight plus queued, as named in examples/monitoring/prometheus-adapter-values.yaml.
CONCURRENCY_METRIC = "truecast_concurrency"

# A backlog does not show how many pods would have avoided it, so the waits on one pod ask for one more at most.
MAX_PODS_FOR_WAITS = 2

POLLING_SECONDS = 5
FAILURES_BEFORE_FALLBACK = 3


def hpa(model: Model, workload: ChildKey) -> Object | None:
    spec = model.autoscaling
    if spec is None or spec.mode is not ScalingMode.HPA:
        return None
    target = {"type": "AverageValue", "averageValue": str(spec.target_concurrency)}
    content = {
        "scaleTargetRef": scale_target(model, workload),
        "minReplicas": spec.min_replicas,
        "maxReplicas": spec.max_replicas,
        "metrics": [{"type": "Pods", "pods": {"metric": {"name": CONCURRENCY_METRIC}, "target": target}}],
        "behavior": behavior(spec),
    }
    return child(HPA, model, spec=content)


def scale_target(model: Model, workload: ChildKey) -> Object:
    return {"apiVersion": workload.kind.api_version, "kind": workload.kind.name, "name": workload.of(model.key).name}


def behavior(spec: Autoscaling) -> Object:
    return {"scaleDown": {"stabilizationWindowSeconds": spec.scale_down_delay_seconds}}


def scaled_object(model: Model, workload: ChildKey, keda: KedaValues, *, needs_a_pod: bool = False) -> Object | None:
    spec = model.autoscaling
    if spec is None or spec.mode is not ScalingMode.KEDA or not keda.prometheus_url:
        return None
    metadata = {
        "serverAddress": keda.prometheus_url,
        "query": load_query(model, spec),
        "threshold": str(spec.target_concurrency),
        "ignoreNullValues": "false",  # otherwise missing data would count as zero load
    }
    credentials = keda.cluster_trigger_authentication
    trigger = omit_empty(
        type="prometheus",
        metricType="AverageValue",
        metadata=keda.trigger_metadata | metadata,
        authenticationRef={"kind": "ClusterTriggerAuthentication", "name": credentials} if credentials else None,
    )
    content = {
        "scaleTargetRef": scale_target(model, workload),
        "minReplicaCount": spec.clamp(int(needs_a_pod)),
        "maxReplicaCount": spec.max_replicas,
        "fallback": {
            "failureThreshold": FAILURES_BEFORE_FALLBACK,
            "replicas": spec.clamp(1),
            "behavior": "currentReplicasIfHigher",
        },
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior(spec)}},
        "triggers": [trigger],
    }
    if model.scales_to_zero:  # KEDA reads these only for the steps from and to zero
        delay = spec.scale_down_delay_seconds
        content |= {"pollingInterval": POLLING_SECONDS, "cooldownPeriod": delay, "initialCooldownPeriod": delay}
    return child(SCALED_OBJECT, model, spec=content)


def load_query(model: Model, spec: Autoscaling) -> str:
    """Returns the PromQL query for the model's load, as one series.

    The query has no result while a ready pod is not scraped, which triggers KEDA's fallback.
    """
    scope = Scope(model.key)
    ready, desired = (f"max({scope(f'truecast_model_{kind}_replicas')})" for kind in ("ready", "desired"))
    scraped = f"(count({scope('truecast_ready')} == 1) or vector(0))"
    # The load is at least 1 if a request started and ended between two scrapes, and while the first pod starts.
    activity_terms = [f"sum(rate({scope(counter)}[1m])) > 0" for counter in WORK_COUNTERS]
    activity_terms.append(f"({desired} > 0 and {ready} == 0)")
    floor = f"scalar(sgn({' or '.join(activity_terms)}) or vector(0))"
    load = f"clamp_min(sum({_weighted_requests(scope, spec)}), {floor})"
    if model.scales_to_zero:  # zero is safe only while the operator and the activator are scraped
        return f"{load} and {scraped} >= {ready} and max({scope(HELD_REQUESTS)})"
    return f"{load} unless {scraped} < {ready}"


def _weighted_requests(scope: Scope, spec: Autoscaling) -> str:
    """Returns the query for each pod's load, as scaling/policy.py defines it."""

    def by_pod(metric: str, *matchers: str) -> str:
        return f"sum by (pod) ({scope(metric, *matchers)})"

    requests, full = by_pod("", one_of("__name__", LOAD_GAUGES)), spec.target_concurrency
    loads = {"requests": requests}
    if percent := spec.target_kv_cache_percent:
        loads["cache"] = f"{by_pod(KV_CACHE_USAGE)} * 100 / {percent} * {full}"
    if seconds := spec.target_wait_seconds:
        waiting = by_pod(WAITING_REQUESTS, f'seconds="{seconds}"')
        loads["waits"] = (
            f"clamp_max({requests} / clamp_min({requests} - ({waiting} > 0), 0), {MAX_PODS_FOR_WAITS}) * {full}"
        )
    labelled = (f'label_replace({query}, "by", "{name}", "", "")' for name, query in loads.items())
    return f"max by (pod) ({' or '.join(labelled)})"
