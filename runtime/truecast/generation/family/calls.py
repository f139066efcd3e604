"""Derives a call syntax from the way in which a template renders past calls."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from truecast.constraints.cfg.rules import shared_length
from truecast.constraints.markup import PYTHON_CALL, Keywords, Markup, Tags, write_arguments
from truecast.generation.family.probes import (
    ANSWER,
    CALL_STYLES,
    KEY,
    NAMES,
    RESULT,
    TAG,
    TOOLS,
    VALUE,
    CallStyle,
    Probe,
    call_id,
)
from truecast.generation.family.syntax import CALL_ID, CallSyntax, TurnSyntax, pattern_of

_ONE = {KEY: VALUE}
_SECOND_KEY, _NUMBER = "second_key", 7654321
_TRIGGER = re.compile(r"<\uff5c[A-Z]+\uff5c(?!>)|<[^<>\s=]+[> =]|\[[A-Z_]+\]")
_ID_OR_INDEX = re.compile(rf"{call_id(0)}|{call_id(1)}|\b[0-2]\b")
_JSON = re.compile(rf'\{{\s*"{KEY}"\s*:\s*"{VALUE}"\s*\}}')
_PYTHON = re.compile(rf"(?<=\(){KEY}=[\"']{VALUE}[\"']\)")
_RAW_QUOTES = re.compile(rf"(?<=\{{){KEY}:(<[^<>]+>){VALUE}\1\}}")


def find_call_style(probe: Probe, syntax: CallSyntax) -> CallStyle | None:
    """The form in which the template takes a past call and renders it in this syntax, or None if there is none."""
    before_name, before_arguments = ([_plain(each) for each in texts] for texts in _around_name(syntax))
    arguments = re.escape(_plain(write_arguments(syntax.markup, _ONE)))
    call = re.compile(pattern_of(before_name) + NAMES[0] + pattern_of(before_arguments) + arguments)
    for style in CALL_STYLES:
        text = probe.after_question(probe.calls(style, _ONE), *probe.results(1), prompt=True, tools=TOOLS)
        if RESULT in text and call.search(_plain(text, keeps_apostrophes=syntax.markup != PYTHON_CALL)):
            return style
    return None


def _around_name(syntax: CallSyntax) -> tuple[Iterable[str], Iterable[str]]:
    return [syntax.before_name if syntax.bare_opening is None else ""], syntax.before_arguments


def _plain(text: str, *, keeps_apostrophes: bool = True) -> str:
    return "".join((text if keeps_apostrophes else text.replace("'", '"')).split())


def derive_calls(probe: Probe, turn: TurnSyntax, end_tokens: Iterable[str]) -> CallSyntax | None:
    """None if the template renders no calls, or renders them in a way that a CallSyntax cannot describe."""
    for style in CALL_STYLES:
        try:
            return _Derivation(probe, style, turn, tuple(end_tokens)).syntax()
        except ValueError:  # a text that every CallSyntax has was not found
            continue
    return None


class _Derivation:
    def __init__(self, probe: Probe, style: CallStyle, turn: TurnSyntax, end_tokens: tuple[str, ...]) -> None:
        self._probe = probe
        self._style = style
        self._turn = turn
        self._before_answer, _, after = probe.after_question(probe.assistant(ANSWER), tools=TOOLS).partition(ANSWER)
        self._end_tokens = (*end_tokens, *TAG.findall(after))

    def syntax(self) -> CallSyntax:
        opening, call = self._rendered(_ONE).split(NAMES[0])
        markup, before_arguments, closing = self._markup(call)
        if not (trigger := _TRIGGER.match(opening.lstrip())) or trigger[0] in self._end_tokens:
            raise ValueError
        closings, separators = [closing, closing.rstrip()], []
        if NAMES[1] in (two := self._rendered(_ONE, _ONE)):
            first, second = two.partition(NAMES[0])[2].split(NAMES[1])
            if second != call:
                raise ValueError
            separators.append(self._markup(first)[2])
        if isinstance(markup, Tags):
            # Without arguments, what comes before the closing tag may differ.
            empty = self._rendered({}).partition(NAMES[0])[2].removeprefix(before_arguments)
            gap = empty.partition(closing.strip())[0]
            closings += [gap + each.lstrip() for each in closings]
            separators += [gap + each.lstrip() for each in separators]
        openings, *rest = (tuple(dict.fromkeys(each)) for each in ([opening.lstrip(), opening], separators, closings))
        return CallSyntax((trigger[0],), openings, (before_arguments,), rest[0], rest[1], markup)

    def _rendered(self, *arguments: Mapping[str, Any]) -> str:
        """What the model itself would write of a turn with these calls, after its thinking and before its end token."""
        text = self._probe.after_question(self._probe.calls(self._style, *arguments), tools=TOOLS)
        before, name, after = text.partition(NAMES[0])
        if self._turn.thinking_end in before:
            before = before.rpartition(self._turn.thinking_end)[2]
        else:
            shared = re.sub(r"<[^<>]*$", "", before[: shared_length(before, self._before_answer)])
            before = before.removeprefix(shared)
        for token in self._end_tokens:
            after = after.partition(token)[0]
        return _ID_OR_INDEX.sub(CALL_ID, before + name + after)

    def _markup(self, call: str) -> tuple[Markup | None, str, str]:
        """Read what follows a call's name. Return its markup, and the texts before and after its arguments."""
        if found := _JSON.search(call):
            return None, call[: found.start()], call[found.end() :]
        if found := _PYTHON.search(call):
            return PYTHON_CALL, call[: found.start()], call[found.end() :]
        if found := _RAW_QUOTES.search(call):
            return Keywords(":", "}", found[1]), call[: found.start()], call[found.end() :]
        return self._tags(call)

    def _tags(self, call: str) -> tuple[Tags, str, str]:
        two = self._rendered(_ONE | {_SECOND_KEY: _NUMBER}).partition(NAMES[0])[2]
        # Unpacking fails if a key comes twice, as it does where it is the name of its own tags.
        to_key, before_string, between, before_other, _ = re.split(f"{KEY}|{VALUE}|{_SECOND_KEY}|{_NUMBER}", two)
        end_tag, first_tag = TAG.search(between), re.search(r"\s*<", to_key)
        if not end_tag or not first_tag or "<" not in between[end_tag.end() :]:
            raise ValueError
        after_value, next_key = between[: end_tag.end()], between[end_tag.end() :]
        tags = Tags(to_key[first_tag.start() :], next_key, before_string, before_other, after_value)
        _, after = call.split(VALUE + after_value)
        return tags, to_key[: first_tag.start()], after
