"""Rewrites a conversation into messages that a particular chat template renders whole."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from truecast.generation.family.probes import REASONING_FIELDS
from truecast.generation.family.syntax import CallSyntax
from truecast.generation.prompt.capabilities import TemplateCapabilities
from truecast.generation.request import Call, Conversation, Message

Escape = Callable[[Any], Any]
"""Marks the control tokens in every string of a client's value as plain text."""


def with_instructions(messages: Conversation, instructions: list[str]) -> Conversation:
    """Add `instructions` to the system message, where the engine's prefix cache can reuse them across requests."""
    if not instructions:
        return messages
    if not messages or messages[0].role != "system":
        return (Message("system", _paragraphs(*instructions)), *messages)
    return (replace(messages[0], content=_paragraphs(messages[0].content, *instructions)), *messages[1:])


def with_names(messages: Conversation, template: TemplateCapabilities) -> Conversation:
    """Put each name that the template would drop before its message's text.

    A model would copy that into its answer, so if the assistant has only one name, the system message gives it.
    """
    unseen = [each for each in messages if each.name and each.role != "tool" and each.role not in template.named_roles]
    if not unseen:
        return messages
    assistants = {each.name for each in unseen if each.role == "assistant"}

    def named(message: Message) -> Message:
        if message.role == "tool" or message.role in template.named_roles:
            return message
        is_said = (message.content or message.calls) and (message.role != "assistant" or len(assistants) > 1)
        before = f"{message.name}:{' ' if message.content else ''}" if message.name and is_said else ""
        return replace(message, name="", content=before + message.content)

    notes = [f"The assistant's earlier messages are by {name}." for name in assistants if len(assistants) == 1]
    return with_instructions(tuple(map(named, messages)), notes)


def escaped(messages: Conversation, escape: Escape) -> Conversation:
    """It leaves the calls as they are, since their arguments can be escaped only once they are parsed."""
    return tuple(
        Message(
            each.role,
            escape(each.content),
            each.calls,
            each.tool_call_id,
            each.reasoning and escape(each.reasoning),
            name=each.name and escape(each.name),
        )
        for each in messages
    )


def template_messages(
    messages: Conversation, template: TemplateCapabilities, syntax: CallSyntax, escape: Escape
) -> list[dict[str, Any]]:
    names: dict[str, str] = {}
    if any(message.calls or message.role == "tool" for message in messages):
        messages = _with_results_in_order(_with_new_ids(messages, syntax))
        names = {call.id: escape(call.name) for message in messages for call in message.calls}
        if template.call_style is None:
            messages = _merged([_as_text(message, syntax, names, escape) for message in messages], {"user"})
        else:
            messages = tuple(_with_separate_calls(messages, template))
    if not template.keeps_later_system_messages:
        messages = _with_one_system_message(messages, template.has_system_role)
    if not template.allows_repeated_roles:
        messages = _alternating(messages, template)
    return [_fields(message, template, names, escape) for message in messages]


def _with_new_ids(messages: Conversation, syntax: CallSyntax) -> Conversation:
    """Give the calls ids in the family's own form. A result that answers no call becomes the user's text."""
    unanswered: dict[str, deque[str]] = {}
    latest: deque[str] = deque()
    renamed, count = [], 0
    for message in messages:
        if message.calls:
            calls, latest = [], deque(call.id for call in message.calls)
            for name in latest:  # some clients number the calls of each turn anew
                unanswered[name] = deque()
            for index, call in enumerate(message.calls, count):
                calls.append(replace(call, id=syntax.id_format.format(name=_plain_name(call.name), index=index)))
                unanswered[call.id].append(calls[-1].id)
            message, count = replace(message, calls=tuple(calls)), count + len(calls)
        elif message.role == "tool":
            while latest and not unanswered[latest[0]]:
                latest.popleft()
            # Some clients send no ids, and then the results are in the order of the calls.
            ids = unanswered.get(message.tool_call_id or "", unanswered[latest[0]] if latest else None)
            name = message.name or "the call"
            message = replace(message, tool_call_id=ids.popleft()) if ids else _result_as_text(message, name)
        renamed.append(message)
    return tuple(renamed)


def _with_results_in_order(messages: Conversation) -> Conversation:
    """Most templates show no ids, so a model can pair a result with its call only by their order."""
    order = {call.id: place for place, call in enumerate(call for each in messages for call in each.calls)}
    runs = (run for _, run in groupby(messages, lambda each: each.role == "tool"))
    return tuple(each for run in runs for each in sorted(run, key=lambda each: order.get(each.tool_call_id or "", 0)))


def _plain_name(name: str) -> str:
    return "".join(character for character in name if character.isalnum() or character in "_.:-")


def _as_text(message: Message, syntax: CallSyntax, names: dict[str, str], escape: Escape) -> Message:
    if message.role == "tool":
        return _result_as_text(message, names[message.tool_call_id or ""])
    if not message.calls:
        return message
    written = syntax.write((names[call.id], escape(_arguments(call))) for call in message.calls)
    return replace(message, content=message.content + written, calls=())


def _result_as_text(message: Message, name: str) -> Message:
    return Message("user", f"Result of {name}: {message.content}")


def _with_separate_calls(messages: Conversation, template: TemplateCapabilities) -> Iterator[Message]:
    """Split the turns that the template would render only in part. Each call is then followed by its own result."""
    results = {message.tool_call_id: message for message in messages if message.role == "tool"}
    settled = max((at for at, each in enumerate(messages) if each.role != "tool" and not each.calls), default=-1)
    for at, message in enumerate(messages):
        if message.role == "tool" and message.tool_call_id not in results:
            continue
        is_at_risk = message.calls and message.content and not template.keeps_text_beside_calls
        if is_at_risk and at > settled and template.keeps_text_beside_latest_calls:
            # As a message of its own, the text would end the turn, and the template would drop the turn's thinking.
            message = replace(message, content=_paragraphs(message.reasoning or "", message.content), reasoning=None)
        elif is_at_risk:
            yield replace(message, calls=())
            message = Message("assistant", "", message.calls)
        if not message.calls or template.keeps_parallel_calls:
            yield message
            continue
        for index, call in enumerate(message.calls):
            yield Message("assistant", "", (call,)) if index else replace(message, calls=(call,))
            if call.id in results:
                yield results.pop(call.id)


def _with_one_system_message(messages: Conversation, has_system_role: bool) -> Conversation:
    """Join the system messages at the start. A later one becomes the user's, so that it keeps its place."""
    count = next((index for index, each in enumerate(messages) if each.role != "system"), len(messages))
    if count <= has_system_role and all(each.role != "system" for each in messages[count:]):
        return messages
    kept = count if has_system_role else 0
    rest = (replace(each, role="user") if each.role == "system" else each for each in messages[kept:])
    return _merged([*messages[:kept], *rest], {"system", "user"})


def _alternating(messages: Conversation, template: TemplateCapabilities) -> Conversation:
    messages = _merged(list(messages), {"user", "assistant"}, into_calls=template.keeps_text_beside_calls)
    first = next((index for index, each in enumerate(messages) if each.role != "system"), None)
    if first is not None and messages[first].role == "assistant":
        return (*messages[:first], Message("user", ""), *messages[first:])
    return messages


def _merged(messages: list[Message], roles: set[str], *, into_calls: bool = False) -> Conversation:
    """Join the neighbouring messages of the same one of these roles."""
    groups: list[list[Message]] = []
    for message in messages:
        last = groups[-1][-1] if groups else None
        if (
            last
            and (last.role, last.name) == (message.role, message.name)
            and last.role in roles
            and not last.calls
            and (into_calls or not message.calls)
        ):
            groups[-1].append(message)
        else:
            groups.append([message])
    return tuple(
        replace(
            group[-1],
            content=_paragraphs(*(each.content for each in group)),
            reasoning=_paragraphs(*(each.reasoning or "" for each in group)) or None,
        )
        if len(group) > 1
        else group[0]
        for group in groups
    )


def _fields(message: Message, template: TemplateCapabilities, names: dict[str, str], escape: Escape) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        fields |= dict.fromkeys(REASONING_FIELDS, message.reasoning)
    elif template.needs_reasoning and message.role == "assistant":
        fields[REASONING_FIELDS[0]] = ""
    if message.role == "tool":
        fields |= {"tool_call_id": message.tool_call_id, "name": names[message.tool_call_id or ""]}
    elif message.name:
        fields["name"] = message.name
    if message.calls and (style := template.call_style):
        fields["content"] = message.content or style.no_content
        fields["tool_calls"] = []
        for call in message.calls:
            arguments = escape(call.arguments if style.arguments_as_text else _arguments(call))
            function = {"name": names[call.id], "arguments": arguments}
            fields["tool_calls"].append({"id": call.id, "type": "function", "function": function})
    return fields


def _arguments(call: Call) -> dict[str, Any]:
    """A call that was cut off is still part of the history, so arguments that are no object are wrapped in one."""
    try:
        arguments = json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call.arguments}


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
