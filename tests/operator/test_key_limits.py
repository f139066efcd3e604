"""An edit of the API keys' limits reaches the running pods, in the simulation."""

import pytest

from tests.operator.simulation import Simulation

KEYS = {"access": {"apiKeysSecretName": "keys"}}


def limit(tokens):
    return {"serving": {"keyLimits": [{"name": "a", "tokensPerMinute": tokens}]}}


async def started(monkeypatch, **spec):
    world = Simulation(monkeypatch, **KEYS, **spec)
    assert await world.settle(6) == "RolledOut"
    return world


@pytest.mark.parametrize(("before", "after"), [({}, limit(22)), (limit(11), limit(22)), (limit(11), {"serving": None})])
async def test_no_pod_is_replaced_and_the_rollout_waits_until_the_pods_have_read_them(monkeypatch, before, after):
    world = await started(monkeypatch, **before)
    [pod] = world.serving
    world.edit(**after)
    assert await world.settle(1) == "RollingOut"
    assert (await world.settle(3), world.model_pods, world.reason("UpToDate")) == ("RolledOut", [pod], "UpToDate")
    assert ("11" in pod.key_limits, "22" in pod.key_limits) == (False, after == limit(22))


async def test_they_do_not_wait_for_a_broken_rollout_and_its_revert_still_keeps_the_pod(monkeypatch):
    world = await started(monkeypatch, **limit(11))
    [pod] = world.serving
    world.edit(model="org/broken", **limit(22))
    assert (await world.settle(6), "22" in pod.key_limits) == ("CrashLoop", True)
    world.edit(model="org/first")
    assert (await world.settle(6), world.model_pods) == ("RolledOut", [pod])


async def test_pods_keep_their_limits_under_a_spec_that_is_invalid_or_removes_the_keys(monkeypatch):
    world = await started(monkeypatch, **limit(11))
    [pod] = world.serving
    world.resource["spec"]["tuning"] = {"maxBatchSize": -1}
    assert (await world.settle(2), "11" in pod.key_limits) == ("InvalidSpec", True)
    world.edit(model="org/broken", access=None, serving=None)
    assert (await world.settle(6), "11" in pod.key_limits) == ("CrashLoop", True)


async def test_a_limit_stays_while_a_pod_has_the_secret_with_its_key(monkeypatch):
    world = await started(monkeypatch, **limit(11))
    [old] = world.serving
    world.edit(access={"apiKeysSecretName": "new"}, serving={"keyLimits": [{"name": "b", "tokensPerMinute": 22}]})
    assert (await world.settle(6), "11" in old.key_limits, "22" in old.key_limits) == ("SecretMissing", True, True)
    world.secrets.add("new")
    assert await world.settle(8) == "RolledOut"
    [new] = world.serving
    assert ("11" in new.key_limits, "22" in new.key_limits) == (False, True)


async def test_a_runtime_that_does_not_read_the_file_gets_them_through_new_pods(monkeypatch):
    world = await started(monkeypatch, pod={"image": "old"}, **limit(11))
    world.edit(**limit(22))
    assert await world.settle(10) == "RolledOut"
    [pod] = world.serving
    assert '"tokensPerMinute": 22' in pod.template["metadata"]["annotations"]["truecast.dev/manifest"]
