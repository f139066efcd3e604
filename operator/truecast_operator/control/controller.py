"""Starts the operator's components.

Every replica runs the watches, so that a standby can take over quickly. Only the leader reconciles.
"""

import asyncio
import contextlib
import functools
import signal
from typing import Any

import aiohttp
import kopf
from aiohttp import web
from prometheus_client import REGISTRY

from truecast.tasks import FAILURES, restarting
from truecast_operator import metrics
from truecast_operator.children.keys import CHILD_KINDS
from truecast_operator.control.dynamic_watches import ReferenceFollower, follow_add_on
from truecast_operator.control.health import health_app
from truecast_operator.control.inventory import Inventory
from truecast_operator.control.leader import LeaderElector
from truecast_operator.control.queue import WorkQueue
from truecast_operator.control.watches import kopf_registry, kopf_settings
from truecast_operator.kube.api import Api
from truecast_operator.kube.kinds import Key
from truecast_operator.reconcile.reconciler import Reconciler
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints
from truecast_operator.rollout.waves import Waves
from truecast_operator.scaling.autoscaler import Autoscaler
from truecast_operator.scaling.idle import watch_idle_gpus
from truecast_operator.schemas.checker import SchemaChecker
from truecast_operator.settings import Settings
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.tenants import redis_users

# Reconciles run concurrently, because each spends most of its time waiting for the API server.
WORKERS = 8


async def run(settings: Settings) -> None:
    """Runs until SIGTERM or until a component fails. After a failure, Kubernetes restarts the container.

    A task that handles one tenant's objects restarts on its own, so that it cannot stop the operator for the others.
    """
    queue = WorkQueue()
    inventory = Inventory(queue)
    REGISTRY.register(FAILURES)
    metrics.QUEUE_DEPTH.set_function(lambda: len(queue))
    metrics.MODELS.set_function(lambda: len(inventory))

    registry, stopped = kopf_registry(queue, inventory), asyncio.Event()
    control = asyncio.create_task(_control(settings, queue, inventory))
    control.add_done_callback(lambda _: stopped.set())

    @kopf.on.startup(registry=registry)
    async def take_over_sigterm(**_: Any) -> None:
        # Kopf's own handler stops the watches first, which would delay the release of the Lease.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, control.cancel)

    @kopf.on.cleanup(registry=registry)
    async def stop_controlling(**_: Any) -> None:
        control.cancel()
        await stopped.wait()

    await kopf.operator(
        registry=registry,
        settings=kopf_settings(),
        standalone=True,  # Kopf's peering does not give mutual exclusion, so a Lease is used instead
        clusterwide=not settings.watch_namespaces,
        namespaces=settings.watch_namespaces,
        stop_flag=stopped,
    )
    control.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await control


async def _control(settings: Settings, queue: WorkQueue, inventory: Inventory) -> None:
    server = web.AppRunner(health_app(queue, inventory), access_log=None)
    await server.setup()
    try:
        await web.TCPSite(server, port=settings.port).start()
        async with Api.connect() as api, asyncio.TaskGroup() as tasks:
            tasks.create_task(inventory.relist_periodically(api, settings.scopes))
            elector = LeaderElector(api, Key(settings.namespace, settings.lease_name), settings.pod_name)
            await elector.run(lambda: _lead(settings, api, queue, inventory))
    finally:
        await server.cleanup()


async def _lead(settings: Settings, api: Api, queue: WorkQueue, inventory: Inventory) -> None:
    inventory.resync()  # the previous leader may have stopped in the middle of a reconcile
    async with (
        # Connections are unlimited, so that one model's unresponsive pods cannot delay reading the other models' pods.
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False) as http,
        ModelGauges.exported() as gauges,
        SharedEndpoints(api, settings, queue.add).exported() as shared,
        SchemaChecker.open(on_done=queue.add) as checker,
        asyncio.TaskGroup() as tasks,
    ):
        follower, autoscaler = ReferenceFollower(api, queue, tasks), Autoscaler(api, http, tasks)
        waves = Waves(settings.max_concurrent_upgrades, inventory.models, queue.add)
        reconciler = Reconciler(api, http, checker, follower.follow, autoscaler.track, shared, gauges, settings, waves)
        tasks.create_task(restarting("idle_gpus", lambda: watch_idle_gpus(http, gauges)))
        for _ in range(WORKERS):
            tasks.create_task(queue.work(reconciler.reconcile))
        for kind in CHILD_KINDS:
            for scope in settings.scopes if kind.add_on else ():
                watch = functools.partial(follow_add_on, api, kind, scope, queue, inventory)
                tasks.create_task(restarting("add_on_watch", watch))
        if settings.redis_bundled:
            async with redis_users.connect(settings) as redis:
                await redis_users.sync_users(redis, settings.master_key, inventory.namespaces)
