"""Which runtime a model gets after the chart has changed: by an edit, by its annotation, and in the fleet's waves."""

import json
from datetime import timedelta

import pytest

from tests.operator.simulation import Simulation
from tests.operator.support import KEY, settings
from tests.operator.test_edits import CANARY, FROM_ZERO, idle
from tests.operator.test_rollout_rules import ACCEPTANCE, schemas
from truecast.spec.resource import ModelSpec
from truecast_operator.children import keys
from truecast_operator.children.pod import runtime_spec_of
from truecast_operator.kube.kinds import Key
from truecast_operator.names import ABORT_ANNOTATION, PROMOTE_ANNOTATION, SKIP_UPGRADE_ANNOTATION, UPGRADE_ANNOTATION
from truecast_operator.rollout.history import HISTORY_FILE
from truecast_operator.rollout.upgrade import FAULT_PATIENCE, ROOM_PATIENCE, WATCH_TIME
from truecast_operator.rollout.waves import Standing, Waves
from truecast_operator.settings import NodeCacheValues

pytestmark = pytest.mark.slow

TESTED = ACCEPTANCE | {"schemas": schemas("a")}
OLD, NEW = "tensorrt:1", "tensorrt:2"
OTHER = Key("shop", "waiting")
WAITING, UPGRADING, FAILED, DONE = map(Standing, ("UpgradeWaiting", "Upgrading", "UpgradeFailed", "UpToDate"))


@pytest.fixture
def started(monkeypatch):
    async def start(**spec):
        world = Simulation(monkeypatch, **spec)
        assert await world.settle(8) == "RolledOut"
        return world

    return start


def install(world, image=NEW, at_once=1, others=()):
    """As with `helm upgrade`, a new operator starts."""
    world.settings = settings(runtime_images={"tensorrt": image, "vllm": "vllm:2"}, max_concurrent_upgrades=at_once)
    world.waves = Waves(at_once, lambda: [KEY, *others])


async def state(world, rounds=12):
    await world.settle(rounds)
    return world.reason("UpToDate"), world.reason("RolledOut"), {pod.image for pod in world.model_pods}


@pytest.mark.parametrize(
    ("before", "edit", "image"),
    [
        ({}, {"gpus": 2}, OLD),
        ({}, {"model": "org/second"}, OLD),
        ({}, {"engine": "VLLM"}, "vllm:2"),
        ({}, {"pod": {"image": "mine:1"}}, "mine:1"),
        ({"pod": {"image": "tensorrt:0"}}, {"pod": None}, NEW),
    ],
)
async def test_an_edit_keeps_the_runtime_unless_it_chooses_another(started, before, edit, image):
    world = await started(**before)
    install(world, at_once=0)
    world.edit(**edit)
    assert await state(world) == ("UpgradeAvailable" if image == OLD else "UpToDate", "RolledOut", {image})


def as_of_an_earlier_release(world):
    data = world.child(keys.HISTORY)["data"]
    history = json.loads(data[HISTORY_FILE])
    history["revisions"][0]["isFromEarlierRelease"] = True
    data[HISTORY_FILE] = json.dumps(history)
    install(world, at_once=0)
    return world


async def test_an_earlier_runtime_gets_the_nodes_cache_only_with_its_upgrade(started):
    world = as_of_an_earlier_release(await started())
    world.settings = world.settings.model_copy(update={"node_cache": NodeCacheValues(enabled=True)})
    for gpus in (2, 4):
        world.edit(gpus=gpus)
        assert ((await state(world, 8))[2], "hostPath" in str(world.serving[0].template)) == ({OLD}, False)
    world.annotate(UPGRADE_ANNOTATION, "1")
    assert ((await state(world, 8))[2], "hostPath" in str(world.serving[0].template)) == ({NEW}, True)


@pytest.mark.parametrize("size", [None, "9Gi"])
async def test_a_caches_size_is_in_the_manifest_where_an_earlier_runtime_refuses_it(started, size):
    world = await started(hub={"cacheClaimName": "cache", "cacheSize": size})
    manifest = runtime_spec_of(world.serving[0].template)
    assert ("hub" in manifest, ModelSpec.model_validate(manifest).hub.cache_size) == (bool(size), size)


@pytest.mark.parametrize(("before", "edit"), [(TESTED, {}), (TESTED, {"gpus": 2}), ({}, ACCEPTANCE)])
async def test_an_edit_of_the_tested_schema_waits_for_an_earlier_runtimes_upgrade(started, before, edit):
    world = as_of_an_earlier_release(await started(**before | {"schemas": schemas("first")}))
    pods = world.model_pods
    world.edit(schemas=schemas("second"), **edit)
    assert (await world.settle(6), world.model_pods, "second" in world.schemas) == ("ImageTooOld", pods, False)
    world.annotate(UPGRADE_ANNOTATION, "1")
    assert (await state(world), "second" in world.schemas) == (("UpToDate", "RolledOut", {NEW}), True)


async def test_an_annotation_counts_once_but_also_for_the_correction_of_its_failure(started):
    world = await started()
    install(world, at_once=0)
    world.annotate(UPGRADE_ANNOTATION, "1")
    for name in ("org/broken", "org/second"):
        world.edit(model=name)
        await world.settle(8)
    install(world, "tensorrt:3", at_once=0)
    world.edit(gpus=2)
    assert await state(world) == ("UpgradeAvailable", "RolledOut", {NEW})


@pytest.mark.parametrize("spec", [{}, {"replicas": 3}, TESTED, CANARY, FROM_ZERO], ids=str)
async def test_a_model_takes_its_tests_and_keeps_its_weights(started, spec):
    world = await started(**spec)
    world.branch, reasons = "commit-2", set()
    install(world)

    def watch():
        reasons.update((world.reason("UpToDate"), world.reason("RolledOut")))
        assert world.serving
        assert world.reason("UpToDate") != "UpToDate" or {pod.image for pod in world.model_pods} == {NEW}

    await world.settle(25, until=watch)
    assert await state(world, 1) == ("UpToDate", "RolledOut", {NEW})
    assert {pod.weights for pod in world.serving} == {"commit-1"}
    tests = {"RunningAcceptance"} if spec is TESTED else {"RunningCanary"} if spec is CANARY else set()
    assert reasons == {"UpgradeWaiting", "Upgrading", "UpToDate", "RollingOut", "RolledOut"} | tests


async def test_an_idle_model_starts_a_pod_to_prove_the_runtime(started):
    world = await idle(await started(**FROM_ZERO))
    install(world)
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


@pytest.mark.parametrize(
    ("spec", "image", "cause"),
    [
        (TESTED, "tensorrt:wrong", "The score"),
        ({}, "tensorrt:broken", "kubectl logs"),
        ({"rolloutStrategy": "ReplaceFirst"}, "tensorrt:broken", "kubectl logs"),
    ],
)
async def test_a_failure_is_withdrawn_and_stops_the_others_also_under_a_new_leader(started, spec, image, cause):
    world, other = await started(**spec), Key("shop", "waiting")
    install(world, image)
    await world.settle(8)
    world.time += FAULT_PATIENCE
    assert await state(world) == ("UpgradeFailed", "RolledOut", {OLD})
    assert world.serving and cause in world.message("UpToDate")
    assert [each["type"] for each in world.events if each["reason"] == "UpgradeFailed"] == ["Warning"]

    install(world, image, others=[other])
    world.waves.report(other, WAITING)
    world.edit(gpus=2)
    assert (await state(world), world.waves.has_turn(other)) == (("UpgradeFailed", "RolledOut", {OLD}), False)
    world.annotate(SKIP_UPGRADE_ANNOTATION, "true")
    assert (await state(world, 1), world.waves.has_turn(other)) == (("UpgradeAvailable", "RolledOut", {OLD}), True)


async def test_a_lack_of_gpus_is_waited_for_but_not_for_ever(started):
    world = await started(gpus=1)
    install(world)
    await world.settle(5)
    world.time += 2 * FAULT_PATIENCE
    assert await state(world, 1) == ("Upgrading", "NoSpareGpu", {OLD, NEW})
    world.time += ROOM_PATIENCE
    assert await state(world, 4) == ("UpgradeFailed", "RolledOut", {OLD})

    world.gpus = 2
    world.annotate(UPGRADE_ANNOTATION, "again")
    assert (await state(world, 2))[0] == "UpgradeFailed"  # the others wait until it has served
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


async def test_a_later_pod_that_cannot_start_stops_the_others_for_as_long_as_that_lasts(started):
    world = await started(replicas=2)
    install(world)
    await world.settle(until=lambda: [pod.image for pod in world.model_pods] == [OLD, NEW, NEW])
    world.gpus, world.model_pods[-1].stage = 2, "pending"
    await world.settle(2)
    world.time += ROOM_PATIENCE
    assert (await state(world, 1))[0] == "UpgradeFailed"
    world.gpus = 3
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


def install_before_another(world):
    install(world, others=[OTHER])
    world.waves.report(OTHER, WAITING)


async def standing(world, rounds=4):
    """Returns the model's reason, and whether the next model may begin."""
    await world.settle(rounds)
    return world.reason("UpToDate"), world.waves.has_turn(OTHER)


async def half_upgraded(started):
    world = await started(replicas=2)
    install_before_another(world)
    await world.settle(until=lambda: [pod.image for pod in world.model_pods] == [OLD, NEW, NEW])
    world.gpus, world.model_pods[-1].stage = 2, "pending"
    assert await standing(world) == ("Upgrading", False)
    return world


@pytest.mark.parametrize(
    "edit",
    [
        lambda world: world.edit(paused=True),
        lambda world: world.edit(suspend=True),
        lambda world: world.edit(model="org/second"),
        lambda world: world.resource["spec"].update(replicas=-1),
    ],
    ids=["paused", "suspended", "edited", "invalid"],
)
async def test_an_edit_of_a_half_upgraded_model_does_not_end_its_failure(started, edit):
    world = await half_upgraded(started)
    world.time += ROOM_PATIENCE
    assert await standing(world) == ("UpgradeFailed", False)
    edit(world)
    assert await standing(world) == ("UpgradeFailed", False)


async def test_a_half_upgraded_model_gives_up_its_turn_when_it_is_paused_or_left_out(started):
    world = await half_upgraded(started)
    world.edit(paused=True)
    assert await standing(world) == ("UpgradeAvailable", True)
    world.edit(paused=False)
    world.time += ROOM_PATIENCE
    assert await standing(world) == ("UpgradeFailed", False)
    world.annotate(SKIP_UPGRADE_ANNOTATION, "true")
    assert (await standing(world))[1]


@pytest.mark.parametrize(
    "remedy",
    [lambda world: world.annotate(UPGRADE_ANNOTATION, "again"), lambda world: install(world, "tensorrt:3")],
    ids=["by hand", "another image"],
)
async def test_a_crash_soon_after_the_upgrade_stops_the_others_until_somebody_acts(started, remedy):
    world = await started()
    install_before_another(world)
    assert await standing(world, 12) == ("UpToDate", True)
    world.crash(*world.serving)
    assert await standing(world) == ("UpgradeFailed", False)
    assert world.serving and "has crashed" in world.message("UpToDate")
    world.time += WATCH_TIME
    world.edit(gpus=2)
    assert await standing(world, 8) == ("UpgradeFailed", False)
    remedy(world)
    assert (await state(world))[0] == "UpToDate"


async def test_a_much_later_crash_is_not_the_upgrades(started):
    world = await started()
    install_before_another(world)
    await world.settle(12)
    world.time += WATCH_TIME
    world.crash(*world.serving)
    assert await standing(world) == ("UpToDate", True)


async def test_an_idle_model_with_no_spare_gpu_withdraws_a_runtime_that_cannot_start(started):
    world = await idle(await started(gpus=1, **FROM_ZERO))
    install(world, "tensorrt:broken")
    for _ in range(15):
        await world.settle(1)
        world.autoscale(0)
        world.time += timedelta(seconds=8)
    world.autoscale(1)
    assert await state(world, 5) == ("UpgradeFailed", "RolledOut", {OLD})


@pytest.mark.parametrize("is_idle", [False, True])
async def test_a_short_fault_after_a_long_wait_for_a_gpu_is_no_failure(started, is_idle):
    world = await started(access={"apiKeysSecretName": "keys"}, **FROM_ZERO)
    world.gpus = int(not is_idle)
    install(await idle(world) if is_idle else world)
    await world.settle(5)
    world.time += 5 * FAULT_PATIENCE
    world.gpus, world.secrets = 2, set()
    await world.settle(3)
    assert (world.model_pods[-1].stage, world.reason("UpToDate")) == ("unmounted", "Upgrading")
    world.secrets = {"keys"}
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


async def test_a_model_that_is_being_deleted_holds_up_no_other(started):
    world = await started()
    install_before_another(world)
    world.resource["metadata"]["deletionTimestamp"] = "soon"
    await world.reconcile()
    assert world.waves.has_turn(OTHER)


async def test_a_corrected_image_is_tried_without_being_asked(started):
    world = await started(**TESTED)
    install(world, "tensorrt:wrong")
    assert (await state(world))[0] == "UpgradeFailed"
    install(world)
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


async def test_its_canary_can_be_aborted_and_promoted_by_hand(started):
    world = await started(**CANARY)
    install(world)
    await world.settle(4)
    name = world.status["revisions"][0]["name"]
    for annotation in (ABORT_ANNOTATION, PROMOTE_ANNOTATION):
        world.annotate(annotation, name)
        assert await state(world, 4) == ("UpgradeFailed", "RolledOut", {OLD})
    world.has_traffic = False
    world.annotate(ABORT_ANNOTATION, "")
    assert await state(world) == ("UpToDate", "RolledOut", {NEW})


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda world: install(world, at_once=0),
        lambda world: install(world, OLD),
        lambda world: world.annotate(SKIP_UPGRADE_ANNOTATION, "true"),
        lambda world: world.edit(schemas=schemas("wrong")),
    ],
    ids=["switched off", "rolled back", "skipped", "a schema is edited"],
)
async def test_an_interrupted_upgrade_is_no_failure_and_restarts_no_pod(started, interrupt):
    world = await started(**TESTED)
    [pod] = world.serving
    install(world)
    await world.settle(until=lambda: len(world.model_pods) == 2)
    interrupt(world)
    assert ((await state(world))[0] in ("UpgradeAvailable", "UpToDate"), world.model_pods) == (True, [pod])


async def test_an_edit_during_the_upgrade_is_rolled_out_first_and_alone(started):
    world = await started()
    install(world)
    await world.settle(until=lambda: len(world.model_pods) == 2)
    world.edit(model="org/second")
    assert await state(world, 20) == ("UpToDate", "RolledOut", {NEW})
    served = [(each["model"], each["image"]) for each in world.status["revisions"] if each["outcome"] == "Released"]
    assert served == [("org/second", NEW), ("org/second", OLD), ("org/first", OLD)]


@pytest.mark.parametrize(
    ("edit", "condition"),
    [
        ({"suspend": True}, "once it runs"),
        ({"paused": True}, "once the model's spec is applied"),
        ({"model": "org/broken"}, "once its last edit is rolled out"),
        (TESTED | {"acceptance": {"schema": "order", "casesRef": {"name": "gone"}}}, "no ConfigMap gone"),
        (CANARY | FROM_ZERO, "when the model next runs"),
    ],
)
async def test_a_model_that_cannot_prove_the_runtime_is_passed_over(started, edit, condition):
    world = await started(schemas=schemas("a"))
    world.edit(**edit)
    await world.settle(3)
    world.autoscale(0)
    await world.settle(3)
    install(world)
    world.time += timedelta(hours=1)
    assert (await state(world, 4))[0] == "UpgradeAvailable" and condition in world.message("UpToDate")
    assert NEW not in world.child(keys.HISTORY)["data"]["history.json"]


def test_turns_go_to_a_few_models_at_a_time_and_to_those_with_tests_first():
    models, queued = [Key("shop", name) for name in "abcde"], []
    a, b, c, d, e = models
    waves = Waves(2, lambda: models, queued.append)

    def turns(key, standing):
        waves.report(key, standing)
        return "".join(each.name for each in models if waves.has_turn(each))

    assert [turns(each, WAITING) for each in (a, b, c, d)] == [""] * 4  # the last one may be the one that has failed
    assert (turns(e, Standing("UpgradeWaiting", has_tests=True)), sorted(queued)) == ("ae", [a, e])
    assert [turns(e, UPGRADING), turns(a, UPGRADING), turns(e, DONE), turns(a, FAILED)] == ["a", "", "b", ""]
    models.remove(a)
    assert (turns(a, None), sorted(queued[-2:])) == ("bc", [b, c])


@pytest.mark.parametrize("spec", [FROM_ZERO, {"autoscaling": {"minReplicas": 0, "maxReplicas": 3}} | TESTED])
async def test_waking_and_scaling_leave_a_model_rolled_out(started, spec):
    world, seen = await idle(await started(**spec)), set()
    for replicas in (1, 3, 1, 0):
        world.autoscale(replicas)
        await world.settle(5, until=lambda: seen.update((world.reason("Ready"), world.reason("RolledOut"))))
    assert seen == {"Waking", "Serving", "Idle", "RolledOut"}


async def test_a_wake_that_fails_and_a_higher_minimum_still_show_in_rolled_out(started):
    world = await idle(await started(**FROM_ZERO))
    world.gpus = 0
    world.autoscale(1)
    assert await world.settle(4) == "GpuUnavailable"
    world.gpus = 2
    assert await world.settle(4) == "RolledOut"
    world.edit(autoscaling={"minReplicas": 2, "maxReplicas": 2})
    assert await world.settle(2) == "RollingOut"
