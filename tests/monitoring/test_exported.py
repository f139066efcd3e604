"""Runs every query that the project ships against a real Prometheus that scrapes the real exporters."""

import asyncio
import contextlib
import json
import re
import subprocess
from pathlib import Path

import httpx
import prometheus_client
import pytest
import pytest_asyncio

import truecast_operator
from tests.monitoring.scenarios import LATENCY
from tests.monitoring.support import (
    DASHBOARDS,
    ROOT,
    RUNBOOKS,
    blocks,
    program,
    shipped_dashboard,
    shipped_groups,
    with_short_waits,
)
from tests.scaling.support import CHAT, KEY, Activator, model, settings
from tests.support import haproxy
from tests.support.model import model_folder
from tests.support.orders import AN_ORDER, SCHEMAS
from tests.support.redis import RedisServer, free_port
from tests.support.shared_endpoint import Endpoint
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast.engines.interface import EngineStats
from truecast.grammars.settings import CacheSettings, RedisSettings
from truecast.spec.monitoring import LatencyObjective
from truecast.spec.status import FAILED_OUTCOMES
from truecast_operator import metrics
from truecast_operator.children.keys import DEPLOYMENT
from truecast_operator.children.monitoring import prometheus_rule
from truecast_operator.children.scalers import load_query
from truecast_operator.monitoring import series
from truecast_operator.status.facts import Observed
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.status.pods import Pod

pytestmark = [pytest.mark.model, pytest.mark.asyncio(loop_scope="module")]

AUTOSCALING = {"mode": "KEDA", "minReplicas": 0, "maxReplicas": 2, "targetConcurrency": 8}
ORDERS = model(autoscaling=AUTOSCALING, monitoring=LATENCY)
GROUPS = [*shipped_groups(), *prometheus_rule(ORDERS, settings().monitoring)["spec"]["groups"]]
VARIABLES = {
    "$NS": KEY.namespace,
    "$namespace": KEY.namespace,
    "$MODEL": KEY.name,
    "$SYSTEM": KEY.namespace,
    "$model": KEY.name,
}
GRAFANA = {"$__rate_interval": "1m", "$__range:1m": "1m:1s", "$__range": "1m", "$price": "1"}
# These metrics export a reason only while it applies, so the reasons are checked against the operator's source.
WITH_REASONS = ("truecast_model_condition", "truecast_model_pod_faults")

RULES = [rule["expr"] for group in GROUPS for rule in group["rules"]]
PAGES = list(map(shipped_dashboard, DASHBOARDS))
TARGETS = [target for page in PAGES for panel in page["panels"] for target in panel.get("targets", ())]
PANELS = [target["expr"] for target in TARGETS]
RUNBOOK_QUERIES = [query for runbook in RUNBOOKS for query in blocks(runbook.read_text(), "promql")]
NON_RULE_QUERIES = [*PANELS, *RUNBOOK_QUERIES, load_query(ORDERS, ORDERS.autoscaling)]


def expand_variables(query):
    for variable, value in (VARIABLES | GRAFANA).items():
        query = query.replace(variable, value)
    return query


def selectors(query):
    """Yield a selector for each metric that the query names, and for each label value that it matches on."""
    for name, matchers in re.findall(r"((?:model:)?truecast_[\w:]+)(?:\{(.*?)\})?", expand_variables(query)):
        yield name
        for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            if label == "model" or (name in WITH_REASONS and label in ("reason", "status")):
                continue
            # Rules apply the pod's lists of outcomes to the activator too, which has only some of them.
            has_value = "truecast_requests_total" if label == "outcome" and "|" in values else name
            yield from (f'{has_value}{{{label}="{value}"}}' for value in values.split("|"))


@contextlib.asynccontextmanager
async def operator_metrics():
    """Serve the operator's metrics for two models that each have a crashed pod. Yields the port."""
    crashed = {"name": "model", "restartCount": 1, "lastState": {"terminated": {"exitCode": 1}}}
    pod = {
        "metadata": {"name": "pod", "uid": "uid"},
        "spec": {"nodeName": "node"},
        "status": {"containerStatuses": [crashed]},
    }
    spec = {"autoscaling": ORDERS.autoscaling.model_dump(by_alias=True)}
    observed = Observed({"spec": spec}, {DEPLOYMENT: {"spec": {"replicas": 2, "template": pod}}}, pods=[Pod.of(pod)])

    def status(reason):
        condition_types = ("Ready", "Reconciled", "SchemasValid", "RolledOut", "UpToDate")
        conditions = [{"type": name, "status": "False", "reason": reason} for name in condition_types]
        return {"conditions": [*conditions, {"type": "Degraded", "status": "True", "reason": "RouterUnavailable"}]}

    listener, _ = prometheus_client.start_http_server(0, "127.0.0.1")
    async with ModelGauges.exported() as gauges:
        gauges.update(KEY, observed, status("CrashLoop"))
        gauges.update(KEY._replace(name="other"), observed, status("Suspended"))
        gauges.idle_pods = {"uid"}
        metrics.AUTOSCALER_HEALTHY.labels(*KEY).set(1)
        metrics.SHARED_ENDPOINT_READY.labels(KEY.namespace).set(2)
        metrics.SHARED_ENDPOINT_CHECKSUM.labels(KEY.namespace).set(1)
        metrics.API_REQUESTS.labels("GET", "Pod", 500).inc()
        yield listener.server_port
    listener.shutdown()
    listener.server_close()


@contextlib.contextmanager
def running_prometheus(folder, ports_by_labels):
    targets = [{"targets": [f"127.0.0.1:{port}"], "labels": labels} for port, labels in ports_by_labels.items()]
    job = {"job_name": "truecast", "honor_labels": True, "scrape_interval": "1s", "static_configs": targets}
    (folder / "rules.json").write_text(json.dumps({"groups": with_short_waits(GROUPS)}))
    (folder / "config.json").write_text(json.dumps({"rule_files": ["rules.json"], "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        "--config.file=config.json",
        f"--web.listen-address={address}",
        "--log.level=warn",
    ]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield f"http://{address}/api/v1"
        finally:
            process.kill()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def prometheus(tmp_path_factory):
    """Yield a function that runs a query and returns its series, after a model has answered some requests."""
    async with contextlib.AsyncExitStack() as stack:
        cache = CacheSettings(RedisSettings.from_url(stack.enter_context(RedisServer()).url), signing_key=b"key")
        spec, disk = {"model": str(model_folder()), "schemas": SCHEMAS}, tmp_path_factory.mktemp("disk")
        server = stack.enter_context(ThreadedServer(spec, cache=cache, disk_cache=disk))
        server.engine.health = EngineStats(kv_cache_usage=0.5)
        server.engine.prefer({AN_ORDER.replace("1300", "-5"): 0.9, AN_ORDER: 0.1})  # so that a field is overridden
        activator = await stack.enter_async_context(Activator(upstream_port=server.port).running())
        router = stack.enter_context(haproxy.Router([haproxy.server("model", server.port)]))
        shared = Endpoint(tmp_path_factory.mktemp("routes"))
        await stack.enter_async_context(shared({KEY.name: server.url}))
        of_model = {"namespace": KEY.namespace, "model": KEY.name}
        targets = {
            server.port: of_model | {"pod": "model", "revision": "first"},
            activator.settings.admin_port: of_model | {"pod": "activator"},
            router.config.admin_port: of_model | {"pod": "router"},
            shared.settings.admin_port: {"namespace": KEY.namespace, "pod": "shared"},
            await stack.enter_async_context(operator_metrics()): {"namespace": "system", "pod": "operator"},
        }
        url = stack.enter_context(running_prometheus(tmp_path_factory.mktemp("prometheus"), targets))

        async def query(text):
            answer = (await activator.client.post(f"{url}/query", data={"query": expand_variables(text)})).json()
            assert answer["status"] == "success", (text, answer)
            return answer["data"]["result"]

        async def has_seen_traffic():
            body = {"model": "orders/order", "messages": [{"role": "user", "content": "Well?"}]}
            (await activator.client.post(CHAT, json=body)).raise_for_status()
            await asyncio.sleep(0.3)
            with contextlib.suppress(httpx.TransportError, json.JSONDecodeError):  # it is still starting
                return await query(f"min(count_over_time(up[1m])) > 2 and count(up) == {len(targets)}") and await query(
                    f"{series.REQUEST_RATE} > 0 and {series.HAS_OWN_RULES} and ALERTS".replace("and", "and on ()")
                )

        await eventually(has_seen_traffic)
        yield query


async def test_every_metric_and_label_value_in_a_rule_a_panel_or_a_runbook_is_exported(prometheus):
    adapter = (
        (ROOT / "examples/monitoring/prometheus-adapter-values.yaml").read_text().replace("truecast_concurrency", "")
    )
    variables = [variable["query"] for page in PAGES for variable in page["templating"]["list"]]
    wanted = {selector for query in (*RULES, *NON_RULE_QUERIES, *variables, adapter) for selector in selectors(query)}
    assert 'truecast_redis_errors_total{reason="denied"}' in wanted
    assert [selector for selector in sorted(wanted) if not await prometheus(selector)] == []


async def test_every_panel_every_runbook_query_and_kedas_query_finds_series(prometheus):
    assert [query for query in NON_RULE_QUERIES if not await prometheus(query)] == []


async def test_a_legend_names_only_labels_that_its_series_have(prometheus):
    for target in TARGETS:
        labels = {label for found in await prometheus(target["expr"]) for label in found["metric"]}
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels, target


async def test_the_manual_lists_every_metric_and_no_other(prometheus):
    exported = {found["metric"]["__name__"] for found in await prometheus('{__name__=~"truecast_.+"}')}
    exported |= {f"{family.name}_total" for family in prometheus_client.REGISTRY.collect() if family.type == "counter"}
    names = {re.sub("_(bucket|count|sum)$", "", name) for name in exported if re.match("truecast_(?!.*_created)", name)}
    manual = (ROOT / "docs/monitoring.md").read_text().partition("## Metrics")[2].partition("\n## ")[0]
    assert set(re.findall(r"truecast_\w+", manual)) == names


async def test_every_latency_objective_is_the_bound_of_a_bucket(prometheus):
    bounds = {found["metric"]["le"] for found in await prometheus(f"{series.FIRST_TOKEN}_bucket")}
    choices = LatencyObjective.model_json_schema()["properties"]["firstTokenMilliseconds"]["enum"]
    assert {str(milliseconds / 1000) for milliseconds in choices} <= bounds


async def test_every_reason_in_a_rule_is_one_that_the_operator_reports():
    package = Path(truecast_operator.__file__).parent
    files = (path for part in ("status", "reconcile", "rollout") for path in (package / part).glob("*.py"))
    source = "".join(path.read_text() for path in files)
    matchers = re.findall(rf'(?:{"|".join(WITH_REASONS)})\{{[^}}]*reason[=!]~?"(.*?)"', " ".join(RULES))
    reasons = {reason for matcher in matchers for reason in matcher.split("|")}
    assert "Idle" in reasons
    assert [reason for reason in reasons - set(FAILED_OUTCOMES) if f'"{reason}"' not in source] == []
