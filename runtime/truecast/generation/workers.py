"""The worker processes that build grammars and validate answers, so that no constraint can block the event loop.

Each kind of job has its own pool, so that a flood of new schemas or of forced closes does not delay the answers that
wait to be validated.
"""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from truecast.generation import limits
from truecast.generation.constraint.quotes import validate_with_quotes
from truecast.generation.constraint.sharing import build_timed
from truecast.generation.constraint.validation import find_fault
from truecast.isolation.errors import BusyError, IsolationError, LostWorkerError
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import OverloadedError, RequestError, ServerError


def grammar_pool() -> WorkerPool:
    return _pool("constraints", build_timed, limits.GRAMMAR_BUILD_SECONDS, low_priority=True)


def validation_pool() -> WorkerPool:
    return _pool("validation", validate_with_quotes, limits.VALIDATION_SECONDS, low_priority=False)


def ending_pool() -> WorkerPool:
    return _pool("endings", find_fault, limits.VALIDATION_SECONDS, low_priority=True)


def _pool(name: str, job: Callable[..., object], seconds: float, *, low_priority: bool) -> WorkerPool:
    return WorkerPool(
        name,
        size=limits.WORKERS_PER_POOL,
        seconds=seconds,
        memory_bytes=limits.WORKER_MEMORY_BYTES,
        initializer=importlib.import_module,
        initargs=(job.__module__,),
        low_priority=low_priority,
    )


@contextmanager
def request_errors(work: str, failure: type[RequestError]) -> Iterator[None]:
    """Convert a worker pool's errors to request errors. Each message starts with `work`."""
    try:
        yield
    except BusyError as error:
        raise OverloadedError(f"{work} {error}") from None
    except LostWorkerError as error:
        raise ServerError(f"{work} {error}") from None
    except IsolationError as error:
        raise failure(f"{work} {error}") from None
