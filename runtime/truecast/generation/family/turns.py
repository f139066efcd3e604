"""Finds the markup that a template puts around an assistant's thinking and answer."""

import re
from dataclasses import replace

from truecast.constraints.cfg.rules import shared_length
from truecast.generation.family.known import COHERE_THINKING, MISTRAL_THINKING, THINK_TAGS
from truecast.generation.family.probes import (
    ANSWER,
    QUESTION,
    REASONING,
    REASONING_FIELDS,
    TAG,
    USER,
    Probe,
    thinking_switch,
)
from truecast.generation.family.syntax import TurnSyntax

_LAST_TAG = re.compile(rf"(?:{TAG.pattern})\s*$")
_LAST_LINE = re.compile(r"[^\n]+\s*$")
_SPACED = re.compile(r"(\s*)(.*?)(\s*)", re.DOTALL)


def derive_turn(probe: Probe, source: str) -> TurnSyntax:
    """`source` is the template's text, which may name tags that it does not render from any field."""
    on = thinking_switch(True)
    prompt = probe.after_question(prompt=True, **on)
    before_answer = probe.after_question(probe.assistant(ANSWER), **on).partition(ANSWER)[0]
    reasoned = probe.after_question(probe.assistant(ANSWER, **dict.fromkeys(REASONING_FIELDS, REASONING)), **on)
    named = (
        each
        for each in (THINK_TAGS, MISTRAL_THINKING, COHERE_THINKING)
        if each.thinking_end in source or each.is_open(prompt)
    )
    turn = _from_rendering(prompt, probe.after_question(prompt=True, **thinking_switch(False)), reasoned) or next(
        named, TurnSyntax()
    )
    opening = _answer_opening(turn, prompt, before_answer)
    if opening is None:
        return turn
    return replace(turn, thinking_end=turn.thinking_end.removesuffix(opening), answer_openings=(opening,))


def _from_rendering(prompt: str, without_thinking: str, reasoned: str) -> TurnSyntax | None:
    before, _, after = reasoned.partition(REASONING)
    middle = _SPACED.fullmatch(after.partition(ANSWER)[0])
    if ANSWER not in after or not middle or not middle[2]:
        return None
    start = before.removeprefix(prompt) if before.startswith(prompt) else ""
    if prompt.startswith(before) and middle[2] not in prompt:  # the template leaves the start out of past turns
        start = prompt.removeprefix(before)
    if not start.strip():  # the prompt opens the thinking
        last = _LAST_TAG.search(before) or _LAST_LINE.search(before)
        start = last[0] if last else TurnSyntax().thinking_start
        if prompt != without_thinking and without_thinking.endswith(start):  # the last tag is not particular to it
            start = prompt[shared_length(prompt, without_thinking) :]
    return TurnSyntax(start, middle[2], middle[1], middle[3], is_native=True)


def _answer_opening(turn: TurnSyntax, prompt: str, before_answer: str) -> str | None:
    """The markup that the model itself writes before an answer, whether it has thought or not."""
    written = before_answer.removeprefix(prompt) if before_answer.startswith(prompt) else ""
    if not written.strip() or turn.thinking_start.strip() in written or turn.is_open(prompt):
        last = _LAST_TAG.search(before_answer)
        written = last[0] if last and last[0].strip() not in prompt else ""
    is_markup = TAG.search(written) and written.strip() != turn.thinking_end
    return written if is_markup else None


def end_of_answer(probe: Probe) -> str | None:
    """The markup that follows an answer when the conversation goes on."""
    after = probe.after_question(probe.assistant(ANSWER), USER).partition(ANSWER)[2].partition(QUESTION)[0]
    return first_tag(after)


def first_tag(text: str) -> str | None:
    found = TAG.match(text.lstrip()) or re.match(r"\S+", text.lstrip())
    return found[0] if found else None
