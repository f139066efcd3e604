"""A pool of worker processes in which a bad job fails alone, and a cheap job does not wait for costly ones.

Nobody can tell a job's cost in advance, so every job starts in the quick lane. One that outlasts its turn there is
paused where it is, gives up its place, and goes on when the slow lane has room.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, Self, TypeVar, TypeVarTuple

from truecast.isolation.errors import BusyError, CrashError, OverrunError
from truecast.isolation.messages import Exited, Raised, Reply, Returned, Setup, encode
from truecast.isolation.processes import TemplateProcess, WorkerProcess
from truecast.isolation.worker import OUT_OF_TIME

QUICK_TURN_SECONDS = 0.25
MAX_WAITING_JOBS = 1024
MAX_PAUSED_JOBS = 16
# Limits are in processor time, so that load does not fail a job. This multiple of them ends a job that is blocked.
WALL_CLOCK_FACTOR = 10

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class WorkerPool:
    """Runs `size` jobs at once in each lane, each with `seconds` of processor time.

    The initializer runs once, and workers are forked from its result: let it import and warm what the jobs need, and
    start no thread. A worker may then grow by `memory_bytes`. Functions, arguments and results must pickle.
    """

    def __init__(
        self,
        name: str,
        *,
        size: int,
        seconds: float,
        memory_bytes: int,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        low_priority: bool = False,
    ) -> None:
        self._name = name
        self._setup = Setup(seconds, memory_bytes, low_priority, initializer, initargs)
        self._quick_lane = _Lane(size, MAX_WAITING_JOBS)
        self._slow_lane = _Lane(size, MAX_PAUSED_JOBS)
        self._idle: list[WorkerProcess] = []
        self._max_idle = 2 * size
        self._template: TemplateProcess | None = None
        self._template_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._template = await TemplateProcess.start(self._name, self._setup)
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._template_lock:
            await self._end_processes()
            self._template = None

    async def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Raises what the function raises, or an IsolationError. Cancelling the call ends the job."""
        job = encode((function, arguments))
        with contextlib.ExitStack() as on_failure:
            async with self._quick_lane.place():
                worker = await self._take_worker()
                on_failure.callback(worker.kill)
                worker.channel.send(job)
                reply = await _reply_within(QUICK_TURN_SECONDS, worker)
            reply = reply or await self._finish_slowly(worker)
            self._check_survived(reply)
            on_failure.pop_all()
        self._give_back(worker)
        if isinstance(reply, Raised):
            raise reply.error
        assert isinstance(reply, Returned)
        result: Result = reply.value
        return result

    async def _finish_slowly(self, worker: WorkerProcess) -> Reply:
        worker.pause()
        async with self._slow_lane.place():
            worker.resume()
            return await _reply_within(self._setup.seconds * WALL_CLOCK_FACTOR, worker) or Exited(OUT_OF_TIME)

    def _check_survived(self, reply: Reply) -> None:
        match reply:
            case Raised(MemoryError()):
                raise OverrunError(f"needed more than {self._setup.memory_bytes >> 20} MiB of memory")
            case Exited(code) if code == OUT_OF_TIME:
                raise OverrunError(f"took more than {self._setup.seconds:g} s")
            case Exited(code):
                logger.warning("a worker process died", extra={"pool": self._name, "exit_code": code})
                raise CrashError("crashed its process")

    async def _take_worker(self) -> WorkerProcess:
        while self._idle:
            worker = self._idle.pop()  # the one used last has the warmest caches
            if worker.alive:
                return worker
            worker.channel.close()
        async with self._template_lock:
            if self._template is None:
                raise RuntimeError(f"the pool {self._name} is not open")
            if not self._template.alive:
                await self._end_processes()
                self._template = await TemplateProcess.start(self._name, self._setup)
            return await self._template.fork()

    def _give_back(self, worker: WorkerProcess) -> None:
        self._idle.append(worker)
        if len(self._idle) > self._max_idle:
            self._idle.pop(0).kill()

    async def _end_processes(self) -> None:
        while self._idle:
            self._idle.pop().channel.close()
        if self._template is not None:
            await self._template.close()


class _Lane:
    """So many places, and so many jobs that may wait for one."""

    def __init__(self, places: int, max_waiting: int) -> None:
        self._places = asyncio.Semaphore(places)
        self._room = places + max_waiting

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        if not self._room:
            raise BusyError("would wait behind too many others")
        self._room -= 1
        try:
            async with self._places:
                yield
        finally:
            self._room += 1


async def _reply_within(seconds: float, worker: WorkerProcess) -> Reply | None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await worker.channel.receive()
    return None
