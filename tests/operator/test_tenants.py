"""Each namespace's credentials, and its user on a real Redis."""

import asyncio
import base64

import pytest
import redis

from tests.operator.support import SETTINGS, model, settings
from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from truecast_operator.children.secret import tenant_secret
from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import Key
from truecast_operator.master_secret import create_if_missing
from truecast_operator.tenants import redis_users
from truecast_operator.tenants.credentials import tenant

BUNDLED = {"redis_url": "redis://cache", "redis_password": "administrator", "redis_bundled": True}


def secret_values(namespace="shop", **changes):
    data = tenant_secret(model(key=Key(namespace, "a")), settings(**changes), None)["data"]
    return {name: base64.b64decode(value).decode() for name, value in data.items()}


def test_namespaces_share_no_credential_and_get_none_of_the_operators():
    shop, bank = (set(secret_values(namespace, **BUNDLED).values()) for namespace in ("shop", "bank"))
    assert shop & bank == {"redis://cache"}
    assert not shop & {"administrator", SETTINGS.master_key.get_secret_value()}


def test_an_external_redis_is_reached_with_its_own_credentials():
    values = secret_values(redis_url="rediss://theirs", redis_password="shared", redis_ca="PEM")
    assert (values["TRUECAST_REDIS_PASSWORD"], values["redis-ca.crt"]) == ("shared", "PEM")
    assert values["TRUECAST_REDIS_CA_FILE"].endswith("/redis-ca.crt")
    assert "TRUECAST_REDIS_USERNAME" not in values


def test_without_redis_the_secret_has_no_redis_settings():
    assert secret_values().keys() == {"TRUECAST_CACHE_KEY", "TRUECAST_CACHE_PREFIX"}


async def test_a_user_is_confined_to_its_prefix_and_comes_back_after_a_restart():
    shop = tenant("shop", SETTINGS.master_key)
    with RedisServer(password="administrator") as server:
        async with redis_users.connect(settings(**BUNDLED | {"redis_url": server.url})) as administrator:
            syncing = asyncio.create_task(redis_users.sync_users(administrator, SETTINGS.master_key, lambda: ["shop"]))
            await eventually(lambda: shop.username in server.client.acl_users())
            server.kill()
            server.start()
            server.client.connection_pool.disconnect()
            await eventually(lambda: shop.username in server.client.acl_users())
            syncing.cancel()

        with redis.Redis("127.0.0.1", server.port, username=shop.username, password=shop.password) as user:
            assert user.set(f"{shop.key_prefix}key", 1)
            for command in ("SET truecast:shop-2:key 1", "KEYS *", "SCAN 0", "FLUSHALL", "ACL LIST", "PUBLISH a b"):
                with pytest.raises(redis.exceptions.NoPermissionError):
                    user.execute_command(*command.split())


async def test_the_master_secret_is_created_once_and_never_changed():
    stored = {}

    class FakeApi:
        async def create(self, _kind, item):
            if item["metadata"]["namespace"] == "forbidden":
                raise ApiError(403, "forbidden")
            if stored:
                raise ApiError(409, "it exists")
            stored.update(item["stringData"])

    for _ in range(2):
        await create_if_missing(FakeApi(), Key("system", "truecast-master"))
    assert len(set(stored.values())) == 2 and min(map(len, stored.values())) >= 32
    with pytest.raises(ApiError):
        await create_if_missing(FakeApi(), Key("forbidden", "truecast-master"))
