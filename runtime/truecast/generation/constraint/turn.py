"""Builds the grammar of what comes before a turn's answer: its thinking, and any earlier messages."""

from functools import partial

from truecast.constraints.automata.expressions import alternation
from truecast.constraints.cfg.rules import Symbols
from truecast.generation.constraint.calls import CallWriter, Passage
from truecast.generation.constraint.composition import Composition
from truecast.generation.constraint.spec import JSON_STARTS, OutputSpec
from truecast.generation.family.syntax import BLANK_LINE


def with_thinking(answer: Symbols, output: OutputSpec, composition: Composition, calls: CallWriter | None) -> Symbols:
    # The reader drops the blank line after the thinking. If the answer may itself start with a newline, the reader can
    # tell the two apart only when that gap is fixed.
    turn, end = output.turn, output.turn.thinking_end
    gaps = composition.texts(["", "\n", BLANK_LINE] if output.tells_thinking_apart else [turn.after_end])
    passage: Passage = composition.text_without
    if output.thinking_is_optional:
        passage = partial(composition.enclosed, turn.written_starts)
    thoughts = [(calls.thought(passage) if calls else passage((end,), end)) + gaps]
    if output.thinking_is_optional:  # some models say that they will not think by writing only the end
        thoughts += [(), (end, *gaps)]
    before = composition.one_of(thoughts)
    if turn.preamble:
        before += composition.any_number_of(_later_thought(output, composition))
    return composition.one_of([before + answer, *(calls.within_thought(passage) if calls else ())])


def preambles(output: OutputSpec, composition: Composition, calls: CallWriter) -> Symbols:
    """Any number of messages of prose after which the turn goes on, perhaps with more thinking."""
    turn = output.turn
    if not (turn.preamble and turn.answer_closing and output.allows_prose) or output.is_continued:
        return ()
    message = (turn.preamble, *calls.prose(turn.answer_closing), turn.thinking_end.removeprefix(turn.answer_closing))
    return composition.any_number_of(message + composition.any_number_of(_later_thought(output, composition)))


def _later_thought(output: OutputSpec, composition: Composition) -> Symbols:
    turn, end = output.turn, output.turn.thinking_end
    messages = [(turn.thinking_start, *composition.text_without((end,), end))]
    if turn.preamble and output.preamble_is_thinking:
        messages.append((turn.preamble, *composition.text_without((end,), end, alternation(JSON_STARTS))))
    return composition.one_of(messages)
