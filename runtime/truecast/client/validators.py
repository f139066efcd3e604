"""Runs a Pydantic class's own validators on answers, since the server sees only its JSON Schema."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from truecast.client.classes import class_command, names_a_class
from truecast.client.errors import ClientError
from truecast.client.requests import Json, follow_up
from truecast.protocol.http import MAX_BODY_BYTES

RETRIES = 2
"""How often the model is asked again after its answer was rejected."""

_Reply = TypeVar("_Reply")


class ClassValidator:
    """Talks to the process that runs the class."""

    def __init__(self, reference: str, process: asyncio.subprocess.Process) -> None:
        self._reference = reference
        self._process = process
        self._turn = asyncio.Lock()
        self._has_started = False

    async def objection(self, answer: str) -> str | None:
        """Why the class rejects the answer, or None if it accepts it. Raises ClientError if its process has ended."""
        assert self._process.stdin and self._process.stdout
        async with self._turn:
            if not self._has_started:
                self._has_started = bool(await self._process.stdout.readline())  # the class's description
            self._process.stdin.write(json.dumps(answer).encode() + b"\n")
            line = await self._process.stdout.readline()
        if not line:
            raise ClientError(f"{self._reference} ended its process while it validated an answer")
        objection: str | None = json.loads(line)
        return objection

    async def ask(
        self, request: Json, send: Callable[[Json], Awaitable[_Reply]], text_of: Callable[[_Reply], str | None]
    ) -> tuple[_Reply, str | None]:
        """Send a request, and ask again while the class rejects the answer. Return the last reply and its objection.

        `text_of` gives None for a reply that has no whole answer.
        """
        for retries_left in reversed(range(RETRIES + 1)):
            reply = await send(request)
            text = text_of(reply)
            objection = None if text is None else await self.objection(text)
            if text is None or objection is None or not retries_left or "messages" not in request:
                break
            request = follow_up(request, text, objection)
        return reply, objection


@contextlib.asynccontextmanager
async def class_validator(schema: str | None) -> AsyncIterator[ClassValidator | None]:
    """The validator of the class that the option --schema names, or None if it names no class."""
    if schema is None or not names_a_class(schema):
        yield None
        return
    pipe = asyncio.subprocess.PIPE
    # In a session of its own, it prints no traceback at Ctrl-C.
    process = await asyncio.create_subprocess_exec(
        *class_command(schema), stdin=pipe, stdout=pipe, limit=MAX_BODY_BYTES, start_new_session=True
    )
    try:
        yield ClassValidator(schema, process)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
