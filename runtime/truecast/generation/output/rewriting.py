"""The last stage: gives the content and each call's arguments their plain form, and corrects misspelt keys.

The grammar did not hold the value of a misspelt key to its schema. So the key is corrected only if the validator then
accepts the whole, and a stream waits from such a key to the end of the value that it is in.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TypeVar

from truecast.constraints.shapes import Shapes
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.constraint.guide import Guide
from truecast.generation.events import Answer, ArgumentsDelta, CallStart, ContentDelta, Delta, Events
from truecast.generation.limits import INLINE_REWRITE_CHARACTERS, MAX_TRIED_CORRECTIONS
from truecast.generation.output.plain_json import PlainJson
from truecast.generation.plan import Plan
from truecast.generation.request import Call

T = TypeVar("T")


async def rewriting(events: Events, plan: Plan, answer: Answer, validator: AnswerValidator) -> Events:
    assert plan.guide
    shapes, is_streamed = plan.guide.shapes, plan.request.is_streamed
    documents: dict[int | None, _Document] = {}  # by the position of their call
    current: _Document | None = None

    def begin(call: CallStart | None) -> _Document | None:
        if found := shapes.get(call.name if call else ""):
            documents[call and call.position] = _Document(found, call, plan, validator)
        return documents.get(call and call.position)

    async with aclosing(events):
        async for event in events:
            if is_streamed and isinstance(event, CallStart):
                if current and (rest := await current.finish()):
                    yield rest
                current = begin(event)
            elif is_streamed and isinstance(event, ContentDelta | ArgumentsDelta):
                current = current or (begin(None) if isinstance(event, ContentDelta) else None)
                event = event._replace(text=current.feed(event.text)) if current else event
                if not (event.text or (isinstance(event, ContentDelta) and event.logprobs)):
                    continue
            yield event
    if current and (rest := await current.finish()):
        yield rest
    if not is_streamed:
        if not answer.calls and (current := begin(None)):
            await current.finish(answer.content)
        for position, call in enumerate(answer.calls):
            if current := begin(CallStart(position, call.id, call.name)):
                await current.finish(call.arguments)
    _fill_in(answer, documents)


def plain_form(guide: Guide, content: str, calls: Sequence[Call]) -> tuple[str, tuple[Call, ...]]:
    """What a stage before this one must validate in place of the model's text. It corrects no key."""
    plain_calls = (replace(call, arguments=plain_text(guide, call.name, call.arguments)) for call in calls)
    return plain_text(guide, "", content), tuple(plain_calls)


def plain_text(guide: Guide, tool: str, text: str) -> str:
    """The same for the arguments of one call or, without a tool, for the content. They may be unfinished."""
    return PlainJson(guide.shapes[tool]).feed(text, is_last=True) if tool in guide.shapes else text


class _Document:
    """The content, or the arguments of one call."""

    def __init__(self, shapes: Shapes, call: CallStart | None, plan: Plan, validator: AnswerValidator) -> None:
        self.plain = PlainJson(shapes)
        self.text = ""
        self.prefix = f"{call.id}#" if call else ""
        self.prefix_of_marks = f"{call.position}#" if call else ""
        self._shapes = shapes
        self._call = call
        self._plan = plan
        self._validator = validator
        self._written: list[str] = []
        self._sent = 0

    def feed(self, text: str) -> str:
        """Return as much of the plain form as is certain."""
        self._written.append(text)
        text = self.plain.feed(text)
        self.text += text
        if self.plain.certain_length is not None:
            text = self.text[self._sent : self.plain.certain_length]
        self._sent += len(text)
        return text

    async def finish(self, text: str = "") -> Delta | None:
        """Return the delta that is still to be sent."""
        self._written.append(text)
        self.text += await _fed(self.plain, text)
        if self.plain.misspelt:
            found = await _corrected("".join(self._written), self._shapes, self.plain.misspelt, self._is_valid)
            self.plain, self.text = found or (self.plain, self.text)
        if not (rest := self.text[self._sent :]):
            return None
        return ArgumentsDelta(self._call.position, self._call.name, rest) if self._call else ContentDelta(rest)

    async def _is_valid(self, text: str) -> bool:
        plan, call = self._plan, self._call
        assert plan.guide
        content, calls = ("", [Call(call.id, call.name, text)]) if call else (text, [])
        verdict = await self._validator.validate(plan.output, plan.guide, content, calls, plan.request.user_texts)
        return verdict.violation is None


async def _corrected(
    written: str, shapes: Shapes, misspelt: list[str], is_valid: Callable[[str], Awaitable[bool]]
) -> tuple[PlainJson, str] | None:
    """The plain form with all the misspelt keys corrected, or else with as many as leave it valid."""

    async def without(left: Iterable[str]) -> tuple[PlainJson, str] | None:
        excepted = frozenset(left)
        plain = PlainJson(shapes, lambda pointer: pointer not in excepted)
        text = await _fed(plain, written)
        if plain.superseded:
            return await without(excepted | plain.superseded)
        return (plain, text) if await is_valid(text) else None

    best, left = await without(()), set(misspelt)
    for pointer in misspelt[:MAX_TRIED_CORRECTIONS] if best is None and len(left) > 1 else ():
        if found := await without(left - {pointer}):
            best, left = found, left - {pointer}
    return best


async def _fed(plain: PlainJson, rest: str) -> str:
    if len(rest) <= INLINE_REWRITE_CHARACTERS:
        return plain.feed(rest, is_last=True)
    return await asyncio.to_thread(plain.feed, rest, is_last=True)


def _fill_in(answer: Answer, documents: Mapping[int | None, _Document]) -> None:
    if None in documents:
        answer.content = documents[None].text
    answer.calls = tuple(
        replace(call, arguments=documents[at].text) if at in documents else call for at, call in enumerate(answer.calls)
    )
    answer.dropped_keys = tuple(each.prefix + key for each in documents.values() for key in each.plain.dropped)
    for each in documents.values():
        if each.plain.dropped or each.plain.corrected:
            answer.marks = list(_moved(dict.fromkeys(answer.marks), each.prefix_of_marks, each.plain))
            if answer.field_confidence:
                answer.field_confidence = _moved(answer.field_confidence, each.prefix, each.plain)


def _moved(by_pointer: dict[str, T], prefix: str, plain: PlainJson) -> dict[str, T]:
    """Take what is known about the fields of the model's text to the fields of the plain form."""
    moved: dict[str, T] = {}
    for pointer, value in by_pointer.items():
        steps, now = pointer.split("/"), ""
        if steps[0] != prefix:
            moved[pointer] = value
            continue
        for step in steps[1:]:
            now = plain.corrected.get(f"{now}/{step}", f"{now}/{step}")
            if now in plain.dropped:
                break
        else:
            moved.setdefault(prefix + now, value)  # a null under the right key comes after the misspelt one
    return moved
