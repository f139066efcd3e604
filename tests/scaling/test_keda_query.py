"""Runs the ScaledObject's query in Prometheus's engine, without KEDA. An empty result would make KEDA fall back."""

import pytest

from tests.monitoring.support import inputs, rule_test
from tests.scaling.support import KEY, model, settings
from truecast_operator.children.keys import DEPLOYMENT
from truecast_operator.children.scalers import scaled_object
from truecast_operator.scaling.policy import Reading, weighted_requests

KEDA = settings(keda={"prometheusUrl": "http://prometheus:9090"}).keda


def operator(ready, desired):
    return {"truecast_model_ready_replicas": f"{ready}+0x2", "truecast_model_desired_replicas": f"{desired}+0x2"}


def pod(name, in_flight=0, queued=0, tokens="0+0x2"):
    gauges = {"ready": 1, "requests_in_flight": in_flight, "requests_queued": queued}
    series = {f'truecast_{gauge}{{pod="{name}"}}': f"{value}+0x2" for gauge, value in gauges.items()}
    return series | {f'truecast_prompt_tokens_total{{pod="{name}"}}': tokens}


def activator(held=0):
    return {"truecast_activator_requests_held": f"{held}+0x2"}


@pytest.mark.tools
@pytest.mark.parametrize(
    ("min_replicas", "series", "load"),
    [
        pytest.param(0, operator(2, 2) | activator() | pod("a", 30, 5) | pod("b", 10), 45, id="busy"),
        pytest.param(0, operator(1, 1) | activator() | pod("a"), 0, id="idle"),
        pytest.param(0, operator(0, 0) | activator(), 0, id="at zero"),
        pytest.param(0, operator(0, 0) | activator(3), 3, id="requests wait at zero"),
        pytest.param(0, operator(0, 1) | activator(), 1, id="the first pod is starting"),
        pytest.param(0, operator(1, 1) | activator() | pod("a", tokens="0+9x2"), 1, id="requests between scrapes"),
        pytest.param(0, operator(1, 1) | activator(), None, id="the only pod is not scraped"),
        pytest.param(0, operator(2, 2) | activator() | pod("a"), None, id="one of two pods is not scraped"),
        pytest.param(0, operator(1, 1) | pod("a"), None, id="the activator is not scraped"),
        pytest.param(0, activator() | pod("a"), None, id="the operator is not scraped"),
        pytest.param(0, {}, None, id="nothing is scraped"),
        pytest.param(1, pod("a", 7), 7, id="above zero, the operator and the activator need not be scraped"),
        pytest.param(1, operator(2, 2) | pod("a", 7), None, id="above zero, one of two pods is not scraped"),
    ],
)
def test_the_query_gives_the_load_or_nothing(tmp_path, min_replicas, series, load):
    orders = model(autoscaling={"mode": "KEDA", "minReplicas": min_replicas, "maxReplicas": 4})
    (trigger,) = scaled_object(orders, DEPLOYMENT, KEDA)["spec"]["triggers"]
    neighbour = inputs(operator(1, 1) | activator(9) | pod("z", 99), namespace="other", model=KEY.name)
    expected = [] if load is None else [{"labels": "{}", "value": load}]
    check = {"expr": trigger["metadata"]["query"], "eval_time": "30s", "exp_samples": expected}
    given = [*inputs(series, namespace=KEY.namespace, model=KEY.name), *neighbour]
    assert not rule_test(tmp_path, [], interval="15s", input_series=given, promql_expr_test=[check])


@pytest.mark.tools
@pytest.mark.parametrize(
    ("targets", "pods", "load"),
    [
        pytest.param({}, [Reading(40, 0, 0.2), Reading(5, 0, 0.1)], 45, id="many short requests"),
        pytest.param({}, [Reading(4, 0, 1)], 40, id="a full cache"),
        pytest.param({"targetKvCachePercent": 50}, [Reading(4, 0, 1)], 64, id="a lower target for the cache"),
        pytest.param({}, [Reading(10, 0, 0, {1: 9, 2: 2})], 40, id="a fifth wait"),
        pytest.param({}, [Reading(10, 0, 0, {2: 9}), Reading(3, 0, 0, {2: 3})], 128, id="nearly all wait"),
        pytest.param({"targetWaitSeconds": 5}, [Reading(10, 0, 0, {2: 9})], 10, id="waits within the target"),
        pytest.param({}, [Reading(4, 0, 1), Reading(10, 0, 0, {2: 2}), Reading(7, 0)], 87, id="each pod by its worst"),
        pytest.param({"targetWaitSeconds": 0, "targetKvCachePercent": 0}, [Reading(4, 0, 1, {2: 3})], 4, id="both off"),
    ],
)
def test_the_query_and_the_built_in_autoscaler_weigh_a_pod_alike(tmp_path, targets, pods, load):
    orders = model(autoscaling={"mode": "KEDA", "maxReplicas": 4} | targets)
    assert sum(weighted_requests(orders.autoscaling, each) for each in pods) == load
    series = {}
    for name, each in enumerate(pods):
        series |= pod(name, each.requests) | {
            f'truecast_kv_cache_usage_ratio{{pod="{name}"}}': f"{each.kv_cache_usage}x2"
        }
        series |= {
            f'truecast_requests_waiting{{pod="{name}", seconds="{n}"}}': f"{each.waiting.get(n, 0)}x2"
            for n in (1, 2, 5)
        }
    (trigger,) = scaled_object(orders, DEPLOYMENT, KEDA)["spec"]["triggers"]
    check = {"expr": trigger["metadata"]["query"], "eval_time": "30s", "exp_samples": [{"labels": "{}", "value": load}]}
    given = inputs(series, namespace=KEY.namespace, model=KEY.name)
    assert not rule_test(tmp_path, [], interval="15s", input_series=given, promql_expr_test=[check])


def test_no_data_is_an_error_whatever_the_chart_says_and_the_fallback_stops_no_pod():
    keda = KEDA.model_copy(update={"trigger_metadata": {"ignoreNullValues": "true", "authModes": "bearer"}})
    spec = scaled_object(model(autoscaling={"mode": "KEDA", "minReplicas": 0, "maxReplicas": 4}), DEPLOYMENT, keda)[
        "spec"
    ]
    assert {"ignoreNullValues": "false", "authModes": "bearer"}.items() <= spec["triggers"][0]["metadata"].items()
    assert (spec["fallback"]["replicas"], spec["fallback"]["behavior"]) == (1, "currentReplicasIfHigher")
