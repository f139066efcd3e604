"""Finds which conversations a chat template renders whole."""

import time
from dataclasses import dataclass

from truecast.generation.family.calls import find_call_style
from truecast.generation.family.probes import (
    ANSWER,
    DESCRIPTION,
    KEY,
    NAMES,
    RESULT,
    TOOLS,
    USER,
    VALUE,
    CallStyle,
    Probe,
    Turn,
    thinking_switch,
)
from truecast.generation.family.syntax import Family
from truecast.generation.limits import MAX_MESSAGES, RENDERING_SECONDS

_TIMED_MESSAGES = 128


@dataclass(frozen=True, slots=True)
class TemplateCapabilities:
    has_system_role: bool = False
    keeps_later_system_messages: bool = False
    allows_repeated_roles: bool = False
    named_roles: frozenset[str] = frozenset()
    """The roles for which it shows a message's name."""

    lists_tools: bool = False
    call_style: CallStyle | None = None
    """None if it does not render past calls in the family's syntax, which the grammar enforces."""

    keeps_parallel_calls: bool = False
    keeps_text_beside_calls: bool = False
    keeps_text_beside_latest_calls: bool = False
    needs_reasoning: bool = False
    can_think: bool = False
    thinks_by_default: bool = False


def find_capabilities(probe: Probe, family: Family) -> TemplateCapabilities:
    def keeps(*turns: Turn, also: tuple[str, ...] = (), **variables: object) -> bool:
        prompt = probe.render(list(turns), prompt=True, **variables)
        return all(text in prompt for text in (*also, *(turn["content"] or "" for turn in turns)))

    def says(role: str, number: int) -> Turn:
        return probe.assistant(f"text{number}") if role == "assistant" else {"role": role, "content": f"text{number}"}

    def keeps_roles(roles: str) -> bool:
        return keeps(*(says(role, number) for number, role in enumerate(roles.split())))

    def shows_name(role: str) -> bool:
        turns = [says(each, 0) for each in ("system", "user", "assistant", "user")]
        return keeps(*(each | {"name": NAMES[0]} if each["role"] == role else each for each in turns), also=NAMES[:1])

    keeps_later_system_messages = keeps_roles("system system user assistant system user")
    allows_repeated_roles = keeps_roles("assistant user user assistant assistant user")
    # Messages that have to be joined could keep only one name.
    roles = ("system", "user", "assistant") if keeps_later_system_messages and allows_repeated_roles else ()
    unset, on, off = (probe.render([USER], **each) for each in ({}, thinking_switch(True), thinking_switch(False)))
    turn, style, one = family.turn, find_call_style(probe, family.calls), {KEY: VALUE}
    has_switch = on != off and not family.takes_effort
    return TemplateCapabilities(
        has_system_role=keeps_roles("system user"),
        keeps_later_system_messages=keeps_later_system_messages,
        allows_repeated_roles=allows_repeated_roles,
        named_roles=frozenset(filter(shows_name, roles)),
        lists_tools=style is not None and keeps(USER, also=(DESCRIPTION,), tools=TOOLS),
        call_style=style,
        keeps_parallel_calls=style is not None
        and all(
            text in probe.after_question(probe.calls(style, one, one), *probe.results(2), prompt=True)
            for text in (NAMES[1], f"{RESULT}0", f"{RESULT}1")
        ),
        keeps_text_beside_calls=style is not None
        and keeps(
            USER, probe.calls(style, one, content=ANSWER), *probe.results(1), says("assistant", 0), USER, also=(VALUE,)
        ),
        keeps_text_beside_latest_calls=style is not None
        and keeps(USER, probe.calls(style, one, content=ANSWER), *probe.results(1), also=(VALUE,)),
        needs_reasoning=probe.needs_reasoning,
        can_think=has_switch or turn.is_native,
        # A template may leave the opening to the model, and only tell it to think.
        thinks_by_default=turn.is_open(unset)
        or (
            unset == on if has_switch else family.takes_effort or (turn.is_native and turn.thinking_end in unset[:-64])
        ),
    )


def find_message_limit(probe: Probe, style: CallStyle | None) -> int:
    """The most messages that the template renders in good time. Some look through all of them at each one."""
    turns = [USER, probe.assistant(ANSWER)]
    if style is not None:
        turns[1:1] = [probe.calls(style, {KEY: VALUE}), *probe.results(1)]

    def seconds(count: int) -> float:
        start = time.thread_time()
        probe.render(turns * (count // len(turns)))
        return max(time.thread_time() - start, 1e-6)

    half, estimate = (min(seconds(count) for _ in range(2)) for count in (_TIMED_MESSAGES // 2, _TIMED_MESSAGES))
    limit, growth = _TIMED_MESSAGES, 4 if estimate > 2.8 * half else 2
    while limit < MAX_MESSAGES and estimate * growth <= RENDERING_SECONDS:
        limit, estimate = 2 * limit, estimate * growth
    return limit
