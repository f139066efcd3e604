"""Leader election under faults that cannot be triggered on demand in a real API server."""

import asyncio
import contextlib
import copy
from types import SimpleNamespace

import pytest

from tests.support.waiting import eventually
from truecast_operator.control import leader
from truecast_operator.control.leader import LeaderElector, Timing
from truecast_operator.control.queue import WorkQueue
from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import Key

pytestmark = pytest.mark.slow

QUICK = Timing(lease_seconds=2, give_up_seconds=1, retry_seconds=0.02)


class Connection:
    """One replica's connection to a stored Lease. Once it is cut, its requests hang."""

    def __init__(self, stored):
        self._stored = stored
        self.cut = False

    async def get(self, *_):
        await self._network_delay()
        return copy.deepcopy(self._stored) or None

    async def replace(self, _, lease):
        await self._network_delay()
        version = self._stored.get("version", 0)
        if lease.get("version", 0) != version:
            raise ApiError(409, "conflict")
        self._stored |= lease | {"version": version + 1}

    create = replace

    async def _network_delay(self):
        await (asyncio.Event().wait() if self.cut else asyncio.sleep(0))


@contextlib.asynccontextmanager
async def two_replicas(timing):
    """Yields the replicas' connections and tasks by name, and a log of when each started and stopped leading."""
    log, stored = [], {}

    async def lead(name):
        log.append(f"{name} leads")
        try:
            await asyncio.Event().wait()
        finally:
            log.append(f"{name} stops")

    def start(name):
        return LeaderElector(connections[name], Key("system", "lease"), name, timing).run(lambda: lead(name))

    connections = {name: Connection(stored) for name in "ab"}
    async with asyncio.TaskGroup() as group:
        tasks = {name: group.create_task(start(name)) for name in "ab"}
        await eventually(lambda: log)
        yield connections, tasks, log
        for task in tasks.values():
            task.cancel()


async def test_a_leader_that_is_cut_off_stops_before_another_starts():
    async with two_replicas(QUICK) as (connections, _, log):
        connections["a"].cut = True
        await eventually(lambda: "b leads" in log)
        assert log == ["a leads", "a stops", "b leads"]


async def test_a_leader_whose_work_does_not_stop_exits(monkeypatch):
    connection, exited = Connection({}), asyncio.Event()
    monkeypatch.setattr(leader, "os", SimpleNamespace(_exit=lambda _: exited.set()))

    async def stubborn():
        connection.cut = True
        while not exited.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await exited.wait()

    running = asyncio.create_task(LeaderElector(connection, Key("system", "lease"), "a", QUICK).run(stubborn))
    await eventually(exited.is_set)
    running.cancel()
    await asyncio.wait([running])


async def test_a_worker_stops_although_its_reconcile_swallowed_the_cancellation():
    queue, started = WorkQueue(), asyncio.Event()

    async def reconcile(_):
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    queue.add(Key("shop", "orders"))
    worker = asyncio.create_task(queue.work(reconcile))
    await started.wait()
    worker.cancel()
    await eventually(worker.done)


async def test_a_leader_that_is_told_to_stop_hands_over_without_waiting_for_the_lease_to_expire():
    async with two_replicas(Timing(lease_seconds=3600, give_up_seconds=600, retry_seconds=0.5)) as (_, tasks, log):
        tasks["a"].cancel()
        await eventually(lambda: "b leads" in log)
        assert log == ["a leads", "a stops", "b leads"]
