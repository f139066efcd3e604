"""Works out the `overridden_fields` of a finished answer."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from truecast.constraints.outline import UNKNOWN, Outline
from truecast.constraints.schema.nodes import child_pointer
from truecast.generation.events import Answer
from truecast.generation.plan import Plan
from truecast.generation.request import Call


class _Document(NamedTuple):
    prefix: str
    text: str
    outline: Outline


def needs_reading(plan: Plan, answer: Answer) -> bool:
    """If not, the answer has no overridden field."""
    return bool(answer.marks) or (
        not plan.has_reports and any(each.outline.has_bounds for each in _documents(plan, answer))
    )


def overridden_fields(plan: Plan, answer: Answer) -> tuple[str, ...]:
    """The marked fields that the reply still has. Without reports on the masks, also those that ended at a bound."""
    found: list[str] = []
    for prefix, text, outline in _documents(plan, answer):
        marks = [each.removeprefix(prefix) for each in answer.marks if each.partition("/")[0] == prefix]
        with suppress(ValueError, RecursionError):  # the answer is truncated, or is not JSON
            document = json.loads(text, parse_int=float)
            marks = [each for each in marks if _has(document, each)]
            marks += () if plan.has_reports else (reduce(child_pointer, at, "") for at in outline.at_bounds(document))
        found += (with_call_id(prefix + each, answer.calls) for each in marks)
    return tuple(dict.fromkeys(found))


def with_call_id(pointer: str, calls: Sequence[Call]) -> str:
    """While an answer is written, a pointer into a call starts with its position. In a reply, it starts with its id."""
    if not pointer[:1].isdigit():
        return pointer
    position, _, rest = pointer.partition("#")
    return f"{calls[int(position)].id}#{rest}"


def _documents(plan: Plan, answer: Answer) -> Iterator[_Document]:
    outlines = plan.guide.outlines if plan.guide else {}
    if plan.output.format and not answer.calls:
        yield _Document("", answer.content, outlines.get("", UNKNOWN))
    for position, call in enumerate(answer.calls):
        yield _Document(f"{position}#", call.arguments, outlines.get(call.name, UNKNOWN))


def _has(value: Any, pointer: str) -> bool:
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            value = value[int(key)] if isinstance(value, list) else value[key]
        except (LookupError, TypeError, ValueError):
            return False
    return True
