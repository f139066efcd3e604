"""The work behind `truecast ask`: one answer for a prompt, or one for each document or page."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import typer

from truecast.cli.options import CUT_SHORT
from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError, UnreachableError, printable
from truecast.client.printing import print_answer
from truecast.client.replies import Completion
from truecast.client.requests import Endpoint, Json, messages
from truecast.client.selection import select
from truecast.client.validators import class_validator
from truecast.inputs.content import Content, Part, message_content, with_paging_hint
from truecast.inputs.documents import Document, find_documents, holds_rows, names_documents
from truecast.inputs.reader import BlankPageError, DocumentReader
from truecast.inputs.tables import is_table
from truecast.spec.documents import DocumentError

_Ask = Callable[[Content], Awaitable[int]]


class Question(NamedTuple):
    subject: str | Path
    by_page: bool
    system: str | None
    model: str | None
    schema: str | None
    settings: Json


def named_path(prompt: str) -> Path | None:
    """The file or folder that stands in place of a prompt. A mistyped name of one is not a prompt either."""
    path = Path(prompt)
    if prompt != "-" and os.path.exists(prompt):  # noqa: PTH110, since a prompt may be too long for a path
        return path
    if len(prompt) >= 255 or "\n" in prompt or "://" in prompt:
        return None
    is_in_folder = bool(path.parent.name) and path.parent.is_dir()
    has_suffix = names_documents(path) or is_table(path)
    if prompt.split() == [prompt]:
        return path if has_suffix or is_in_folder or prompt.endswith("/") or prompt.startswith("./") else None
    return path if has_suffix and is_in_folder else None


async def answer_all(endpoint: Endpoint, question: Question) -> int:
    """Print the answers, and return the exit code. Raises ClientError and DocumentError."""
    async with ChatClient(endpoint) as client, class_validator(question.schema) as validator:
        selection = await select(client, question.model, question.schema)

        async def ask(content: Content) -> int:
            request = selection.fields | question.settings | {"messages": messages(content, question.system)}
            return _exit_code(await print_answer(client, selection.prompted(request), validator))

        if isinstance(question.subject, str):
            return await ask(question.subject)
        return await _ask_documents(question.subject, question.by_page, ask)


async def _ask_documents(path: Path, by_page: bool, ask: _Ask) -> int:
    codes, is_folder = set[int](), path.is_dir()  # noqa: ASYNC240
    async with DocumentReader() as reader:
        documents = (each for each in find_documents(path) if not (is_folder and _is_left_out(each)))
        async for document, parts in reader.read_ahead(documents, by_page=by_page):
            if is_folder or by_page:
                _say(f"{document.label}:")
            codes.add(await _ask_document(document, parts, ask))
    if not codes:
        raise DocumentError(f"{path} holds no document")
    return 1 if 1 in codes else max(codes)


def _is_left_out(document: Document) -> bool:
    if has_rows := holds_rows(document.path):
        _say(f"warning: {document.name} is left out, since it holds rows or labels")
    return has_rows


async def _ask_document(document: Document, parts: Awaitable[list[Part]], ask: _Ask) -> int:
    try:
        return await ask(message_content(await parts))
    except BlankPageError:
        _say("warning: the page is blank")
        return 0
    except DocumentError as error:
        _say(f"error: {document.label}: {error}")
    except ClientError as error:
        if isinstance(error, UnreachableError) or error.status == 401:
            raise
        _say(f"error: {document.label}: {with_paging_hint(str(error), error.code, document)}")
    return 1


def _exit_code(completion: Completion) -> int:
    """Also say what a person should know of the answer."""
    if fields := ", ".join(each or "the whole answer" for each in completion.overridden_fields):
        _say(f"warning: the constraint overruled the model, so check {fields}")
    if completion.force_closed:
        _say("warning: the answer is valid, but the server closed it early to fit the token limit")
    elif completion.finish_reason != "stop":
        cause = "at the token limit; raise --max-tokens" if completion.truncated else f"by {completion.finish_reason!r}"
        _say(f"error: the answer was cut short {cause}")
        return CUT_SHORT
    return 0


def _say(text: str) -> None:
    typer.echo(printable(text), err=True)
