"""Sending one prompt, and printing the answer as it streams in."""

import sys

import typer

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError, printable
from truecast.client.replies import Completion, Delta
from truecast.client.requests import Json
from truecast.client.validators import ClassValidator


async def print_answer(client: ChatClient, request: Json, validator: ClassValidator | None) -> Completion:
    """Print the answer and return it. With a class, only an answer that it accepts is printed. Raises ClientError."""
    printer = _Printer()

    async def held_back(request: Json) -> Completion:
        return await client.complete(request, lambda delta: printer.show(delta.model_copy(update={"content": None})))

    try:
        if validator is None:
            return await client.complete(request, printer.show)
        completion, objection = await validator.ask(request, held_back, _whole_text)
        if objection:
            raise ClientError(f"the class rejects the answer {completion.content.strip()}: {objection}")
        printer.show(Delta(content=completion.content))
        return completion
    finally:
        printer.end_line()


def _whole_text(completion: Completion) -> str | None:
    return completion.content if completion.finish_reason == "stop" or completion.force_closed else None


class _Printer:
    def __init__(self) -> None:
        self._unfinished_line = False
        self._thinking = False

    def show(self, delta: Delta) -> None:
        for text, thinking in ((delta.reasoning_text, True), (delta.content, False)):
            if text:
                if thinking != self._thinking:
                    self.end_line()
                self._thinking, self._unfinished_line = thinking, True
                self._write(text)

    def end_line(self) -> None:
        if self._unfinished_line:
            self._unfinished_line = False
            self._write("\n")

    def _write(self, text: str) -> None:
        stream = sys.stderr if self._thinking else sys.stdout
        # A pipe gets the answer exactly as it was validated.
        stream.write(typer.style(printable(text), dim=self._thinking) if stream.isatty() else text)
        stream.flush()
