"""Builds the grammar of a turn's tool calls, and of the prose that may come before them or in their place."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

from truecast.constraints.automata.charset import chars
from truecast.constraints.automata.expressions import ANY_TEXT, alternation, concatenation, optional, repetition
from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.markup import Keywords
from truecast.constraints.options import Backend, Options
from truecast.generation.constraint.composition import Composition, expression_of, part_for, text_argument_part
from truecast.generation.constraint.frame import frame_of
from truecast.generation.constraint.spec import ANY_OBJECT, Calls, OutputSpec, Tool
from truecast.generation.family.syntax import CALL_ID

Passage = Callable[[tuple[str, ...], str], Symbols]
"""It gives the grammar of a text that has none of some delimiters, and then one of them or nothing."""

_ANY_NAME = repetition(~chars(" \n()[]"), 1)


def argument_options(output: OutputSpec, backend: Backend) -> Options:
    markup = output.calls.syntax.markup if output.calls and backend == "llguidance" else None
    return Options(backend, output.settings.arguments, embedded=True, markup=markup)


class CallWriter:
    def __init__(self, output: OutputSpec, calls: Calls, enforced: frozenset[Tool], composition: Composition) -> None:
        """The arguments of a tool that is not in `enforced` may be any object."""
        self._output = output
        self._calls = calls
        self._syntax = syntax = calls.syntax
        self._enforced = enforced
        self._composition = composition
        self._frame = frame = frame_of(output)
        names = alternation(tool.name for tool in calls.tools) if calls.tools else _ANY_NAME
        self._any_head = concatenation(names, expression_of(syntax.before_arguments))
        not_prose = [concatenation(expression_of(frame.at_start), self._any_head)]
        if frame.at_start and output.thinking and output.thinking_is_optional:
            # Otherwise the lexer takes the whole thought for prose, and what follows is no longer at the start.
            thought = optional(alternation(output.turn.written_starts), ANY_TEXT)
            not_prose.append(concatenation(thought, output.turn.thinking_end))
        self._prose: Passage = partial(composition.text_without, start=alternation(not_prose))

    def prose(self, then: str = "") -> Symbols:
        """Text in which no call begins, followed by `then`."""
        return self._text(self._prose, self._frame.triggers, self._frame.in_prose, then)

    def thought(self, passage: Passage) -> Symbols:
        """A thought and the markup that ends it."""
        end = self._output.turn.thinking_end
        return self._text(passage, (end,), self._frame.in_thinking, end)

    def within_thought(self, passage: Passage) -> list[Symbols]:
        """Thinking that goes straight on to calls, if the family may do that."""
        cues, end = self._frame.in_thinking, self._output.turn.thinking_end
        return [self._through_a_cue(passage, (end,), cues) + self._call_after("") + self._rest] if cues else []

    def all_calls(self) -> Symbols:
        return self._composition.one_of(self._first_calls()) + self._rest

    def _text(self, first: Passage, delimiters: tuple[str, ...], cues: tuple[str, ...], then: str) -> Symbols:
        """Only llguidance can tell a cue that no tool's name follows. For XGrammar, each one begins a call."""
        without_cues = first(delimiters + cues, then)
        if not cues or self._composition.backend != "llguidance":
            return without_cues
        rest = self._composition.text_without(delimiters + cues, then, self._any_head)
        return self._composition.one_of([without_cues, self._through_a_cue(first, delimiters, cues) + rest])

    def _through_a_cue(self, first: Passage, delimiters: tuple[str, ...], cues: tuple[str, ...]) -> Symbols:
        """Text that ends with a cue. No tool's name follows any earlier cue in it."""
        composition = self._composition
        through = composition.one_of(first(delimiters + cues, cue) for cue in cues)
        if composition.backend != "llguidance":
            return through
        later = composition.one_of(composition.text_without(delimiters + cues, cue, self._any_head) for cue in cues)
        return through + composition.any_number_of(later)

    @cached_property
    def _all_arguments(self) -> dict[str, Symbols]:
        return {tool.name: self._arguments(tool) for tool in self._calls.tools}

    @cached_property
    def _call(self) -> Symbols:
        return self._composition.one_of(self._head(name) + each for name, each in self._all_arguments.items())

    @cached_property
    def _rest(self) -> Symbols:
        """What follows the first call's arguments."""
        composition, frame = self._composition, self._frame
        closing = composition.texts(frame.closings)
        if not (self._calls.parallel and frame.separators):
            return closing
        return composition.any_number_of(composition.texts(frame.separators) + self._call) + closing

    def _call_after(self, cue: str) -> Symbols:
        """A call where text could come too. For llguidance's lexer, all before its arguments is one terminal."""
        composition, texts = self._composition, self._syntax.before_arguments
        if not cue and len(texts) == 1 and CALL_ID not in texts[0]:
            return self._call
        heads = {name: composition.texts(cue + name + each for each in texts) for name in self._all_arguments}
        return composition.one_of(heads[name] + each for name, each in self._all_arguments.items())

    def _first_calls(self) -> Iterator[Symbols]:
        """Each way from the start of the answer through the first call's arguments."""
        frame, composition, output = self._frame, self._composition, self._output
        # An opening that the content could also begin with is joined to each name, for llguidance's lexer.
        like_json = [each for each in frame.openings if output.format is not None and each.startswith("{")]
        for name, rest in self._all_arguments.items():
            head = name + self._syntax.before_arguments[0]
            yield from (composition.json_literal(opening + head) + rest for opening in like_json)
        yield from map(self._call_after, frame.at_start)
        openings = [each for each in frame.openings if each not in like_json]
        headers = [output.turn.preamble] if output.turn.preamble else output.turn.answer_openings
        header = composition.texts([""] if output.is_continued else headers or [""])
        beginnings = [composition.texts(openings)] if openings and (headers or not output.allows_prose) else []
        for trigger in frame.triggers if output.allows_prose else ():
            if rests := [each.removeprefix(trigger) for each in openings if each.startswith(trigger)]:
                beginnings.append(header + self.prose(trigger) + composition.texts(rests))
        if beginnings:
            yield composition.one_of(beginnings) + self._call
        if frame.in_prose:
            yield header + self._through_a_cue(self._prose, frame.triggers, frame.in_prose) + self._call_after("")

    def _head(self, name: str) -> Symbols:
        texts = self._syntax.before_arguments
        if len(texts) == 1 and CALL_ID not in texts[0]:
            return self._composition.literal(name + texts[0])
        return self._composition.literal(name) + self._composition.texts(texts)

    def _arguments(self, tool: Tool) -> Symbols:
        composition, markup, label = self._composition, self._syntax.markup, f"{tool.name}#"
        options = argument_options(self._output, composition.backend)
        has_llguidance, is_enforced = composition.backend == "llguidance", tool in self._enforced
        if not is_enforced or ((markup or tool.text_format) and not has_llguidance):
            composition.checked.append(label)
        if markup and not has_llguidance:
            # Our compiler writes markup only for llguidance. Here the grammar holds just the frame of the call.
            end = self._syntax.closings[0].split()[0]
            return composition.text_without((markup.closing + end if isinstance(markup, Keywords) else end,))
        if is_enforced and tool.text_format and has_llguidance:
            return composition.include(text_argument_part(tool.text_format, markup), label)
        return composition.include(part_for(tool.parameters if is_enforced else ANY_OBJECT, options), label)
