"""Waiting for a condition instead of for a fixed time."""

import asyncio
import inspect
import time


async def eventually(condition, seconds=60):
    """Poll a function, plain or async, and return its first true result."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"the condition did not hold within {seconds} s"
        await asyncio.sleep(0.02)
