"""What each kind of edit does to a model that serves, in the simulation."""

import json

import pytest

from tests.operator.simulation import Simulation
from tests.operator.support import KEY, settings
from tests.operator.test_rollout_rules import ACCEPTANCE, PEERS, schemas
from truecast_operator.children import keys
from truecast_operator.children.activator import CANNOT_START_ANNOTATION
from truecast_operator.children.labels import QUEUE_LABEL
from truecast_operator.kube import kinds
from truecast_operator.kube.kinds import Key
from truecast_operator.names import ABORT_ANNOTATION, PROMOTE_ANNOTATION, REVISION_LABEL, UPGRADE_ANNOTATION

pytestmark = pytest.mark.slow

NEWER_CHART = settings(runtime_images={"tensorrt": "tensorrt:2"})
FROM_ZERO = {"autoscaling": {"minReplicas": 0, "maxReplicas": 1}}
CANARY = {"canary": {"steps": [50], "stepSeconds": 4, "minRequests": 5, "maxWaitSeconds": 100}}
WITH_KEYS = {"access": {"apiKeysSecretName": "keys"}}
MISSPELT = {"access": {"apiKeysSecretName": "kyes"}}
ROUTE = {"parentRefs": [{"name": "public", "namespace": "edge"}]}
NODE_PORT = {"service": {"type": "NodePort"}}


@pytest.fixture
def started(monkeypatch):
    async def start(**spec):
        world = Simulation(monkeypatch, **spec)
        assert await world.settle() == "RolledOut"
        return world

    return start


async def idle(world):
    world.autoscale(0)
    await world.settle()
    assert (world.reason("Ready"), world.model_pods) == ("Idle", [])
    return world


def outcomes(world):
    return [(each["model"], each["outcome"]) for each in world.status["revisions"]]


def reasons(world):
    return [event["reason"] for event in world.events]


async def test_a_revert_after_a_label_and_a_chart_have_changed_keeps_the_pod_that_served(started):
    world = await started()
    [pod] = world.serving
    world.resource["metadata"]["labels"]["team"], world.settings = "a", NEWER_CHART
    world.edit(**MISSPELT)
    assert await world.settle() == "SecretMissing"
    world.edit(access=None)
    assert (await world.settle(), world.model_pods, world.reason("UpToDate")) == (
        "RolledOut",
        [pod],
        "UpgradeAvailable",
    )


async def test_going_back_restores_the_runtime_and_the_weights_that_served(started):
    world = await started()
    [before] = world.serving
    world.settings, world.branch = NEWER_CHART, "commit-2"
    world.edit(model="org/second")
    await world.settle()
    world.edit(model="org/first")
    await world.settle()
    [after] = world.serving
    assert after is not before and (after.template, after.weights) == (before.template, "commit-1")


async def test_a_deleted_deployment_comes_back_as_it_was(started):
    world = await started()
    [before], world.settings = world.serving, NEWER_CHART
    del world.objects[kinds.DEPLOYMENT, KEY]
    world.run_controllers()
    await world.settle()
    assert [pod.template for pod in world.serving] == [before.template]


@pytest.mark.parametrize("edit", [{}, {"model": "org/wrong"}])
async def test_a_deleted_history_restarts_no_pod_and_releases_none(started, edit):
    world = await started(schemas=schemas("a"), **ACCEPTANCE)
    [pod], world.settings = world.serving, NEWER_CHART
    world.edit(**edit)
    await world.settle(3)
    del world.objects[keys.HISTORY.kind, keys.HISTORY.of(KEY)]
    await world.settle()
    assert world.model_pods == [pod]


@pytest.mark.parametrize("in_mid_test", [False, True])
async def test_the_revisions_of_an_earlier_release_are_taken_over(started, in_mid_test):
    world = await started(schemas=schemas("a"), **ACCEPTANCE)
    if in_mid_test:
        world.edit(model="org/wrong")
        await world.settle(2)
    for pod in world.pods:  # it named a revision after its inputs
        metadata = pod.template["metadata"]
        metadata["labels"][REVISION_LABEL] = metadata["annotations"]["truecast.dev/inputs"][:10]
    for recorded, pod in zip(world.status["revisions"], world.pods[::-1], strict=True):
        recorded["name"] = pod.revision
    [old], deployment = world.serving, world.child(keys.DEPLOYMENT)
    deployment["spec"]["template"] = world.pods[-1].template
    deployment["metadata"]["annotations"] = {"truecast.dev/pod-template": json.dumps(world.pods[-1].template)}
    if in_mid_test:
        deployment["metadata"]["annotations"]["truecast.dev/released-template"] = json.dumps(old.template)
    del world.objects[keys.HISTORY.kind, keys.HISTORY.of(KEY)]
    world.settings = NEWER_CHART
    world.resource["spec"]["tuning"] = {"maxBatchSize": 64, "kvCache": {"memoryPercent": 90}}  # its CRD's defaults
    assert (await world.settle(), world.model_pods) == ("AcceptanceFailed" if in_mid_test else "RolledOut", [old])


async def test_a_revision_that_failed_under_an_earlier_release_is_not_tried_again(started):
    world = await started(schemas=schemas("a"), **ACCEPTANCE)
    world.edit(model="org/wrong")
    await world.settle(until=lambda: world.reason("RolledOut") == "AcceptanceFailed")
    failed = world.model_pods[-1].template["metadata"]["annotations"]["truecast.dev/inputs"][:10]
    await world.settle()
    world.status["revisions"][0]["name"] = failed
    del world.objects[keys.HISTORY.kind, keys.HISTORY.of(KEY)]
    assert (await world.settle(2), len(world.model_pods)) == ("AcceptanceFailed", 1)


async def test_going_back_to_a_revision_from_before_the_tests_keeps_its_weights(started):
    world = await started(schemas=schemas("a"))
    world.branch = "commit-2"
    for name in ("org/second", "org/first"):
        world.edit(model=name, **ACCEPTANCE)
        assert await world.settle() == "RolledOut"
    assert [(pod.weights, pod.result.passed) for pod in world.serving] == [("commit-1", True)]


async def test_a_null_in_a_users_container_or_volume_stops_no_reconcile(started):
    sidecars = [{"name": "a", "image": "a", "env": None}, {"name": "b", "image": "b", "env": [{"valueFrom": None}]}]
    await started(pod={"sidecars": sidecars, "volumes": [{"name": "c", "secret": None}, {"name": "d", "secret": "x"}]})


async def test_an_idle_model_with_one_gpu_gets_the_correction_of_a_broken_edit(started):
    world = await idle(await started(gpus=1, **FROM_ZERO))
    world.edit(model="org/broken")
    await world.settle()
    world.edit(model="org/good")
    assert (await world.settle(), world.reason("Ready")) == ("NoSpareGpu", "Serving")
    world.autoscale(0)
    assert await world.settle() == "RolledOut"


async def test_a_canary_that_lacks_a_gpu_for_its_first_step_ends_at_its_deadline(started):
    world = await started(gpus=5, replicas=4, **CANARY)
    world.edit(model="org/second")
    assert (await world.settle(70), len(world.model_pods)) == ("CanaryFailed", 4)


async def test_a_removed_peer_is_shut_out_although_the_new_one_must_wait(started):
    kept, removed, added = ({"podSelector": {"matchLabels": {"team": name}}} for name in "abc")
    world = await started(access={"allowFrom": [kept, removed]})
    for wanted, allowed in (([kept, added], [[kept]]), ([added], [])):
        world.edit(access=MISSPELT["access"] | {"allowFrom": wanted})
        await world.settle(3)
        rules = world.child(keys.NETWORK_POLICY)["spec"]["ingress"]
        assert [rule.get("from") for rule in rules if rule["ports"][0]["port"] == 8000] == allowed


async def test_an_edit_that_drops_the_keys_closes_the_service_first_and_is_not_rolled_out_meanwhile(started):
    world = await started(**NODE_PORT, **WITH_KEYS)
    template = world.child(keys.DEPLOYMENT)["spec"]["template"]
    world.edit(access=None, service=None)
    assert (await world.settle(1), is_open(world)[0]) == ("RollingOut", False)
    assert world.child(keys.DEPLOYMENT)["spec"]["template"] == template
    assert await world.settle() == "RolledOut"


async def test_a_lost_schemas_file_does_not_let_an_edit_past_its_test(started):
    world = await started(schemas=schemas("first"), **ACCEPTANCE)
    world.edit(schemas=schemas("wrong"))
    await world.reconcile()
    world.child(keys.CONFIG_MAP)["metadata"]["managedFields"] = []  # as after an edit by hand
    assert (await world.settle(), "wrong" in world.schemas) == ("AcceptanceFailed", False)


async def test_a_woken_model_has_the_weights_of_its_revision_until_it_is_asked_to_move_on(started):
    world = await idle(await started(**FROM_ZERO))
    world.branch = "commit-2"
    world.autoscale(1)
    await world.settle()
    assert [pod.weights for pod in world.serving] == ["commit-1"]
    world.annotate(UPGRADE_ANNOTATION, "1")
    await world.settle()
    assert [each["weights"]["org/first"] for each in world.status["revisions"]] == ["commit-2", "commit-1"]


async def test_an_adapter_is_pinned_until_its_revision_changes(started):
    legal = {"name": "legal", "model": "org/legal"}
    world = await started(adapters=[legal])
    world.branch = "commit-2"
    world.edit(adapters=[legal, {"name": "tax", "model": "org/tax"}])
    await world.settle()
    assert world.status["revisions"][0]["adapterWeights"] == {"org/legal": "commit-1", "org/tax": "commit-2"}
    world.edit(adapters=[legal | {"revision": "main"}])
    await world.settle()
    assert [each["adapterWeights"] for each in world.status["revisions"]] == [{"org/legal@main": "commit-2"}]


async def test_a_broken_edit_of_an_idle_model_falls_back_on_the_released_revision(started):
    world = await idle(await started(**FROM_ZERO))
    world.edit(model="org/broken")
    refusals = set()
    await world.settle(
        until=lambda: refusals.update(pod.annotations.get(CANNOT_START_ANNOTATION) for pod in world.pods)
    )
    assert ([pod.model for pod in world.serving], world.reason("RolledOut")) == (["org/first"], "CrashLoop")
    assert (outcomes(world)[0], refusals) == (("org/broken", "Testing"), {None})


async def test_the_activator_is_told_when_no_pod_can_start(monkeypatch):
    world = Simulation(monkeypatch, model="org/broken", **FROM_ZERO)
    await world.settle()
    activators = [pod for pod in world.pods if not pod.is_model]
    assert [each.annotations[CANNOT_START_ANNOTATION] for each in activators] == ["CrashLoop"] * 2
    world.edit(model="org/good")
    await world.settle()
    assert [each.annotations[CANNOT_START_ANNOTATION] for each in activators] == [""] * 2


async def test_an_old_pod_that_restarts_during_a_broken_rollout_is_kept(started):
    world = await started()
    [old] = world.serving
    world.edit(model="org/broken")
    await world.settle()
    old.stage = "crashed"
    await world.settle()
    assert world.serving == [old]


async def test_a_broken_pod_gives_its_only_gpu_to_the_correction(monkeypatch):
    world = Simulation(monkeypatch, gpus=1, model="org/broken")
    assert (await world.settle(), outcomes(world)) == ("CrashLoop", [("org/broken", "Testing")])
    world.edit(model="org/good")
    assert await world.settle() == "RolledOut"


def is_open(world):
    policy, service = world.child(keys.NETWORK_POLICY), world.child(keys.SERVICE)
    is_external = service["spec"]["type"] != "ClusterIP" or "public" in service["metadata"]["annotations"]
    return bool(is_external or world.child(keys.HTTP_ROUTE) or "sharedEndpoint" in world.status), policy is None


@pytest.mark.parametrize("scaling", [{}, FROM_ZERO, {"router": {}}])
@pytest.mark.parametrize(
    "opening", [NODE_PORT, {"route": ROUTE}, {"service": {"annotations": {"public": "yes"}}}, {"sharedEndpoint": True}]
)
async def test_exposure_waits_for_protection(started, scaling, opening):
    world = await started(access={"allowFrom": PEERS}, **scaling)
    world.edit(**MISSPELT, **opening)
    await world.settle()
    assert (is_open(world), world.reason("Reconciled")) == ((False, False), "AwaitingProtection")
    assert "spec.access.allowFrom" in world.message("Reconciled")
    world.edit(**WITH_KEYS)
    await world.settle()
    assert is_open(world) == (True, True)


async def test_closing_a_way_in_does_not_wait(started):
    world = await started(route=ROUTE, **NODE_PORT, **WITH_KEYS)
    world.edit(route=None, service=None, access=MISSPELT["access"] | {"allowFrom": PEERS})
    await world.reconcile()
    assert is_open(world) == (False, False)


async def test_a_service_becomes_external_only_after_its_pods_hide_their_metrics(started):
    world = await started()
    [pod] = world.serving
    world.edit(**NODE_PORT)
    await world.reconcile()
    assert (is_open(world)[0], world.reason("Reconciled")) == (False, "AwaitingProtection")
    await world.settle()
    assert (is_open(world)[0], world.serving, reasons(world).count("NoApiKeys")) == (True, [pod], 1)


async def test_a_router_that_comes_with_a_broken_edit_speaks_the_scheme_of_the_pods_that_serve(started):
    world = await started()
    world.edit(model="org/broken", router={}, access={"tlsSecretName": "tls"}, serving={"requestTimeoutSeconds": 1})
    await world.settle()
    assert world.status["endpoint"].startswith("http://")
    assert "timeout server 16s" not in world.child(keys.ROUTER_CONFIG)["data"]["haproxy.cfg"]


@pytest.mark.parametrize(("scaling", "ready"), [({}, "Serving"), (FROM_ZERO, "SecretMissing")])
async def test_a_deleted_secret_is_reported_until_it_is_back(started, scaling, ready):
    world = await started(**WITH_KEYS, **scaling)
    world.autoscale(0)
    await world.settle()
    world.secrets.remove("keys")
    await world.reconcile()
    assert [world.reason(each) for each in ("Ready", "Degraded", "Reconciled")] == [ready, *["SecretMissing"] * 2]
    world.secrets.add("keys")
    await world.reconcile()
    assert (world.reason("Degraded"), world.reason("Reconciled")) == ("NotDegraded", "Reconciled")


def add_route(world, created, **spec):
    metadata = {"namespace": "other", "name": "model", "creationTimestamp": created}
    world.objects[kinds.HTTP_ROUTE, Key("other", "model")] = {"metadata": metadata, "spec": ROUTE | spec}


def on_listener(name):
    return {"parentRefs": [ROUTE["parentRefs"][0] | {"sectionName": name}]}


@pytest.mark.parametrize(
    ("theirs", "ours", "conflicts"),
    [
        ({}, {}, True),
        ({"hostnames": ["a.example", "b.example"]}, {"hostnames": ["b.example"]}, True),
        ({}, on_listener("https"), True),
        ({}, {"hostnames": ["b.example"]}, False),
        (on_listener("http"), on_listener("https"), False),
        ({}, {"parentRefs": [{"name": "public"}]}, False),
    ],
)
async def test_no_second_route_takes_the_same_requests(started, theirs, ours, conflicts):
    world = await started()
    add_route(world, "2040-01-01T00:00:00Z", **theirs)
    world.edit(route=ROUTE | ours)
    await world.settle()
    assert (world.reason("Reconciled") == "RouteConflict", not world.child(keys.HTTP_ROUTE)) == (conflicts, conflicts)


@pytest.mark.parametrize(("created", "is_kept"), [("2020-01-01T00:00:00Z", False), ("2040-01-01T00:00:00Z", True)])
async def test_of_two_equal_routes_the_one_that_gets_the_requests_stays(started, created, is_kept):
    world = await started(route=ROUTE)
    add_route(world, created)
    await world.settle()
    assert bool(world.child(keys.HTTP_ROUTE)) is is_kept


async def test_a_route_that_is_edited_into_a_conflict_stays_as_it_was(started):
    world = await started(route=ROUTE | {"hostnames": ["ours.example"]})
    add_route(world, "2040-01-01T00:00:00Z", hostnames=["theirs.example"])
    world.edit(route=ROUTE | {"hostnames": ["theirs.example"]})
    await world.settle()
    assert (world.reason("Reconciled"), world.child(keys.HTTP_ROUTE)["spec"]["hostnames"]) == (
        "RouteConflict",
        ["ours.example"],
    )


async def test_the_status_follows_the_routes_conditions(started):
    world = await started(route=ROUTE)

    async def after_verdict(condition_type, status, reason):
        condition = {"type": condition_type, "status": status, "reason": reason, "message": "why"}
        parent = {"parentRef": ROUTE["parentRefs"][0], "conditions": [condition]}
        world.child(keys.HTTP_ROUTE)["status"] = {"parents": [parent]}
        await world.reconcile()
        return world.reason("Reconciled"), "timeouts" in world.child(keys.HTTP_ROUTE)["spec"]["rules"][0]

    assert world.reason("Reconciled") == "RoutePending"
    assert await after_verdict("Accepted", "False", "NotAllowedByListeners") == ("RouteRejected", True)
    assert "edge/public does not serve the route. NotAllowedByListeners: why" in world.message("Reconciled")
    assert await after_verdict("ResolvedRefs", "False", "BackendNotFound") == ("RouteRejected", True)
    assert (await after_verdict("Accepted", "False", "UnsupportedValue"))[1] is False
    assert await after_verdict("Accepted", "True", "Accepted") == ("Reconciled", False)


async def test_the_chart_can_forbid_routes(started):
    world = await started(route=ROUTE)
    world.settings = settings(allow_routes=False)
    await world.settle()
    assert (world.reason("Reconciled"), world.child(keys.HTTP_ROUTE)) == ("RouteNotAllowed", None)


async def test_a_canary_of_an_idle_model_waits_for_a_real_comparison_and_takes_no_gpu(started):
    world = await idle(await started(**FROM_ZERO, **CANARY))
    world.edit(model="org/second")
    assert (await world.settle(), world.model_pods, world.status["rollout"]) == (
        "CanaryNeedsRequests",
        [],
        "AwaitingOldPod",
    )
    world.autoscale(1)
    assert await world.settle() == "RolledOut"
    assert "Its canary did no worse" in world.status["revisions"][0]["message"]


async def test_a_canary_without_traffic_ends_at_its_deadline_and_can_still_be_promoted(started):
    world = await started(**CANARY)
    [old], world.has_traffic = world.serving, False
    world.edit(model="org/second")
    assert (await world.settle(), len(world.model_pods)) == ("CanaryNeedsRequests", 2)
    assert (await world.settle(40), world.model_pods) == ("CanaryFailed", [old])
    assert "canary.maxWaitSeconds" in world.message("RolledOut")
    world.annotate(PROMOTE_ANNOTATION, world.status["revisions"][0]["name"])
    assert (await world.settle(), outcomes(world)[0]) == ("RolledOut", ("org/second", "Released"))


async def test_a_decision_by_hand_applies_only_to_the_revision_that_it_names(started):
    world = await started(schemas=schemas("a"), **CANARY, **ACCEPTANCE)
    [old], world.has_traffic = world.serving, False
    world.annotate(PROMOTE_ANNOTATION, old.revision)
    world.edit(model="org/second")
    assert await world.settle() == "CanaryNeedsRequests"
    world.annotate(ABORT_ANNOTATION, world.status["revisions"][0]["name"])
    assert (await world.settle(), world.model_pods) == ("CanaryFailed", [old])
    world.annotate(ABORT_ANNOTATION, "")
    assert await world.settle() == "CanaryNeedsRequests"

    world.edit(model="org/wrong")
    await world.reconcile()
    world.annotate(PROMOTE_ANNOTATION, world.status["revisions"][0]["name"])
    assert await world.settle() == "AcceptanceFailed"


@pytest.mark.parametrize("scaling", [{}, FROM_ZERO])
async def test_an_edit_of_the_tested_schema_must_pass_and_restarts_no_pod(started, scaling):
    world = await started(schemas=schemas("first"), **ACCEPTANCE, **scaling)
    world.autoscale(0)
    await world.settle()
    world.edit(schemas=[*schemas("wrong"), {"name": "other", "regex": "a"}])
    assert (await world.settle(), "first" in world.schemas, "other" in world.schemas) == (
        "AcceptanceFailed",
        True,
        True,
    )
    assert [each["state"] for each in world.status["schemas"]] == ["Pending", "Exact"]
    [pod] = world.model_pods
    world.edit(schemas=schemas("second"))
    assert (await world.settle(), "second" in world.schemas, world.model_pods) == ("RolledOut", True, [pod])


@pytest.mark.parametrize(
    "prompt", [lambda text: {"instructions": text}, lambda text: {"examples": [{"input": text, "output": "{}"}]}]
)
async def test_an_edit_of_the_tested_schema_s_prompt_must_pass_and_restarts_no_pod(started, prompt):
    world = await started(schemas=schemas("first"), **ACCEPTANCE)
    [pod] = world.model_pods
    world.edit(schemas=[schemas("first")[0] | prompt("wrong")])
    assert (await world.settle(), "wrong" in world.schemas) == ("AcceptanceFailed", False)
    world.edit(schemas=[schemas("first")[0] | prompt("second")])
    assert (await world.settle(), "second" in world.schemas, world.model_pods) == ("RolledOut", True, [pod])


async def test_pods_that_were_started_without_acceptance_leave_an_edit_to_a_new_revision(started):
    world = await started(schemas=schemas("first"))
    [old] = world.serving
    world.edit(schemas=schemas("wrong"), **ACCEPTANCE)
    assert (await world.settle(), "first" in world.schemas, world.model_pods) == ("AcceptanceFailed", True, [old])
    world.edit(schemas=schemas("second"))
    assert (await world.settle(), "second" in world.schemas) == ("RolledOut", True)


async def test_an_edit_of_the_tested_adapter_is_a_new_revision(started):
    def adapters(version):
        return [{"name": "legal", "model": "org/legal", "revision": version}]

    tested = {"acceptance": ACCEPTANCE["acceptance"] | {"adapter": "legal"}}
    world = await started(schemas=schemas("first"), adapters=adapters("v1"), **tested)
    [pod] = world.serving
    world.edit(acceptance=None)
    assert (await world.settle(), world.model_pods) == ("RolledOut", [pod])
    world.edit(adapters=adapters("v2"), **tested)
    assert await world.settle(2) == "RunningAcceptance"
    lists = [text for name, text in world.child(keys.CONFIG_MAP)["data"].items() if name.startswith("adapters-")]
    assert sorted(json.loads(text)["adapters"][0]["revision"] for text in lists) == ["v1", "v2"]


async def test_a_label_that_kueue_would_refuse_blocks_no_other_write(started):
    world = await started()

    async def queue_after(label, **edit):
        world.resource["metadata"]["labels"] = {QUEUE_LABEL: label} if label else {}
        world.edit(**edit)
        await world.settle()
        return world.child(keys.DEPLOYMENT)["metadata"]["labels"].get(QUEUE_LABEL), world.reason("Reconciled")

    assert await queue_after("gpus", replicas=2) == (None, "QueueUnchanged")
    assert len(world.serving) == 2
    assert await queue_after("gpus", suspend=True) == ("gpus", "Reconciled")
    assert await queue_after(None) == ("gpus", "QueueUnchanged")


async def test_a_stored_setting_without_an_effect_is_named_and_still_served(started):
    world = await started(model="s3://bucket/model", revision="v2")
    assert (world.reason("Ready"), world.reason("Reconciled")) == ("Serving", "SettingIgnored")
    assert "revision has an effect only" in world.message("Reconciled")


async def test_a_chat_template_is_part_of_its_revision(started):
    def store(text):
        item = {"metadata": {"name": "templates", "resourceVersion": "1"}, "data": {"fixed.jinja": text}}
        world.objects[kinds.CONFIG_MAP, Key(KEY.namespace, "templates")] = item

    def served():
        return [pod.template["metadata"]["annotations"].get("truecast.dev/chat-template") for pod in world.serving]

    world = await started()
    world.edit(serving={"chatTemplateRef": {"name": "templates", "key": "fixed.jinja"}})
    assert (await world.settle(), served()) == ("ConfigMapMissing", [None])
    assert "ConfigMap templates with the key fixed.jinja" in world.message("RolledOut")
    for text in ("one", "two"):
        store(text)
        assert (await world.settle(), served()) == ("RolledOut", [text])
    assert len({each["name"] for each in world.status["revisions"]}) == 3
    store("long" * 20_000)
    assert (await world.settle(), served()) == ("ChatTemplateTooLarge", ["two"])
    del world.objects[kinds.CONFIG_MAP, Key(KEY.namespace, "templates")]
    world.evict(world.serving[0])
    assert (await world.settle(), served()) == ("ConfigMapMissing", ["two"])


async def test_the_activator_knows_the_context_length_of_an_idle_model(started):
    world = await idle(await started(**FROM_ZERO))
    activator, _ = world.pods
    assert (world.status["contextLength"], activator.annotations["truecast.dev/context-length"]) == (4096, "4096")
