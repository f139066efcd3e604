"""Tasks that cannot fail unnoticed. Nothing awaits a background task, so asyncio would hide its exception."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from prometheus_client import Counter

RESTART_SECONDS = 1.0

FAILURES = Counter(
    "truecast_background_task_failures",
    "Unexpected errors in background tasks. Each is logged with its traceback, as: a background task failed.",
    ["task"],
    registry=None,
)

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


def start(name: str, work: Coroutine[Any, Any, Result], *expected: type[Exception]) -> asyncio.Task[Result]:
    """Run `work` once. An exception that is not `expected` is reported, whether or not anything awaits the task."""

    def report(task: asyncio.Task[Result]) -> None:
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, expected):
            _report(name, error)

    task = asyncio.create_task(work, name=name)
    task.add_done_callback(report)
    return task


def keep_running(name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    return asyncio.create_task(restarting(name, work), name=name)


async def restarting(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` until it returns or is cancelled. After an exception, report it and start the work again."""
    FAILURES.labels(name)  # PromQL's `rate` misses the increment that creates a series
    while True:
        try:
            return await work()
        except Exception as error:
            _report(name, error)
        await asyncio.sleep(RESTART_SECONDS)


async def all_or_first_error(works: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Run them together. The first exception cancels the others, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(work) for work in works]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in running]


def _report(name: str, error: BaseException) -> None:
    FAILURES.labels(name).inc()
    logger.error("a background task failed", extra={"task": name}, exc_info=error)
