"""The record of a model family. Where a field has several texts, the model may write any, and the server the first."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from truecast.constraints.cfg.rules import shared_length
from truecast.constraints.limits import MAX_GAP_LENGTH
from truecast.constraints.markup import GAP, Markup, write_arguments

CALL_ID = "\ue001"
"""Stands for the id or the number that a model gives its call. The server reads past it, and gives the call its own."""
CALL_ID_CHARACTERS = "A-Za-z0-9_-"
MAX_CALL_ID_LENGTH = 40
NAME_CHARACTERS = "A-Za-z0-9_.:-"

BLANK_LINE = "\n\n"

# A reader matches again with each token that it waits for, so the wait needs a bound. It is above any grammar's.
_READ_GAP = rf"\s{{0,{4 * MAX_GAP_LENGTH}}}"


@dataclass(frozen=True, slots=True)
class CallSyntax:
    """The calls of a turn are: an opening, NAME, `before_arguments`, ARGUMENTS, a separator, NAME, ..., a closing."""

    triggers: tuple[str, ...]
    """The texts that end prose. Each opening starts with one of them, perhaps after whitespace."""

    openings: tuple[str, ...]
    before_arguments: tuple[str, ...]
    separators: tuple[str, ...]
    """It is empty if a turn can have only one call."""

    closings: tuple[str, ...]
    markup: Markup | None = None
    """How the arguments are written, or None for JSON."""

    bare_opening: str | None = None
    """An opening that is too common in prose to be a trigger. It counts only at the start of a turn, before NAME."""

    id_format: str = "call{index:05}"
    """The ids of past calls in a prompt. Mistral's templates insist on nine letters and digits."""

    def write(self, calls: Iterable[tuple[str, Mapping[str, Any] | str]]) -> str:
        """The text of these (name, arguments) calls. Arguments that are already text are written as they are."""
        opening = self.bare_opening or self.openings[0]
        separator = self.separators[0] if self.separators else f"{self.closings[0]} {opening}"
        texts = [
            f"{separator if index else opening}{name}{self.before_arguments[0]}".replace(CALL_ID, str(index))
            + (arguments if isinstance(arguments, str) else write_arguments(self.markup, arguments))
            for index, (name, arguments) in enumerate(calls)
        ]
        return "".join(texts) + self.closings[0].replace(CALL_ID, str(len(texts) - 1))

    @property
    def before_name(self) -> str:
        """The markup that comes before every call's name, and not only before the first."""
        opening = self.openings[0]
        length = shared_length(opening[::-1], (*self.separators, opening)[0][::-1])
        return re.sub(r"^[^<]*>", "", opening[len(opening) - length :])


@dataclass(frozen=True, slots=True)
class TurnSyntax:
    """The markup around a turn's thinking and its answer. The default is for a model that has none of its own."""

    thinking_start: str = "<think>\n"
    thinking_end: str = "</think>"
    before_end: str = "\n"
    after_end: str = BLANK_LINE
    is_native: bool = False
    """Whether the model was trained to think in this markup, and so may begin to without being asked."""

    answer_openings: tuple[str, ...] = ()
    answer_closing: str | None = None
    """Markup that ends an answer, but cannot be an end token because it has other uses too."""

    preamble: str | None = None
    """The opening of a message after which the turn may go on.

    Such a turn may have any number of these and of thoughts, and each ends with `thinking_end`.
    """

    @property
    def forced_end(self) -> str:
        """The text that the server appends to end the thinking when the model has not ended it."""
        return self.before_end + self.thinking_end + self.after_end

    @property
    def written_starts(self) -> tuple[str, ...]:
        """The ways in which a model opens its thinking by itself."""
        start = self.thinking_start
        return tuple(dict.fromkeys((start.rstrip(), start.strip(), f"\n{start.strip()}")))

    def is_open(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.thinking_start.strip()) and not self.is_closed(prompt)

    def is_closed(self, prompt: str) -> bool:
        """An end of several tags is the header of a new message, with which every prompt ends."""
        is_header = self.thinking_end.count("<") > 1
        return prompt.rstrip().endswith(self.thinking_start * is_header + self.thinking_end)


@dataclass(frozen=True, slots=True)
class Family:
    name: str
    calls: CallSyntax
    turn: TurnSyntax = TurnSyntax()
    end_tokens: tuple[str, ...] = ()
    """The control tokens that end a turn. The model's configuration may name more."""

    takes_effort: bool = False
    """Whether its template has the variable `reasoning_effort`, with the values low, medium and high."""

    def uses_in_a_turn(self, token: str) -> bool:
        """Whether the token is part of the markup within a turn, and so must not end one."""
        calls, turn = self.calls, self.turn
        texts = (*calls.openings, *calls.before_arguments, *calls.separators, *calls.closings, *turn.answer_openings)
        return any(token in text for text in (*texts, turn.thinking_start, turn.thinking_end))


def pattern_of(texts: Iterable[str]) -> str:
    """A regular expression that matches any of these texts of a CallSyntax."""
    call_id = f"[{CALL_ID_CHARACTERS}]{{1,{MAX_CALL_ID_LENGTH}}}"
    patterns = [call_id.join(map(re.escape, text.split(CALL_ID))) for text in sorted(texts, key=len, reverse=True)]
    return f"(?:{'|'.join(patterns)})".replace(GAP, _READ_GAP) if patterns else "(?!)"
