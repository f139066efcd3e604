"""The check that `helm test` runs, with the operator's service account and settings. It changes nothing."""

import asyncio
import sys

from redis.exceptions import RedisError

from truecast.signals import exit_on_sigterm
from truecast_operator.control.leader import Timing
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import LEASE, STRUCTURED_MODEL, Key
from truecast_operator.settings import Settings
from truecast_operator.tenants import redis_users


async def check(settings: Settings) -> None:
    async with Api.connect() as api:
        for scope in settings.scopes:
            models = await api.find_metadata(STRUCTURED_MODEL, scope)
            print(f"ok: {len(models)} StructuredModels in {scope or 'the cluster'}")
        print(f"ok: {await _renewing_leader(api, Key(settings.namespace, settings.lease_name))} leads")
    if settings.redis_bundled:
        async with redis_users.connect(settings) as redis:
            print(f"ok: Redis has {len(await redis.acl_users()) - 1} tenants")


async def _renewing_leader(api: Api, key: Key) -> str:
    first = await api.get(LEASE, key)
    for _ in range(2 * Timing().lease_seconds):
        await asyncio.sleep(1)
        lease = await api.get(LEASE, key)
        if lease and lease != first and lease["spec"].get("holderIdentity"):
            return str(lease["spec"]["holderIdentity"])
    raise TimeoutError(f"no operator renews the Lease {key}; read the operator's logs")


if __name__ == "__main__":
    exit_on_sigterm()
    try:
        asyncio.run(check(Settings.from_environment()))
    except (ApiError, RedisError, TimeoutError) as error:
        sys.exit(f"failed: {error}")
