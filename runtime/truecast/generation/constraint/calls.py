"""Builds the grammar of a turn's tool calls, and of the prose that may come before them or in their place."""

from collections.abc import Iterator

from truecast.constraints.automata.charset import chars
from truecast.constraints.automata.expressions import NOTHING, alternation, concatenation, repetition
from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.markup import Keywords
from truecast.constraints.options import Backend, Options
from truecast.generation.constraint.composition import Composition, part_for, text_argument_part
from truecast.generation.constraint.spec import ANY_OBJECT, Calls, OutputSpec, Tool
from truecast.generation.family.syntax import CALL_ID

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
        self._bare_opening = None if output.is_continued else syntax.bare_opening
        names = alternation(tool.name for tool in calls.tools) if calls.tools else _ANY_NAME
        self._bare_head = concatenation(self._bare_opening or NOTHING, names, syntax.before_arguments[0])

    def prose(self, then: str = "") -> Symbols:
        return self._composition.text_without(self._syntax.triggers, then, self._bare_head)

    def all_calls(self) -> Symbols:
        syntax, composition = self._syntax, self._composition
        arguments = {tool.name: self._arguments(tool) for tool in self._calls.tools}
        call = composition.one_of(self._head(name) + each for name, each in arguments.items())
        first = composition.one_of(self._first_calls(call, arguments))
        if self._calls.parallel and syntax.separators:
            first += composition.any_number_of(composition.texts(syntax.separators) + call)
        return first + composition.texts(syntax.closings)

    def _first_calls(self, call: Symbols, arguments: dict[str, Symbols]) -> Iterator[Symbols]:
        syntax, composition, output = self._syntax, self._composition, self._output
        # An opening that the content or the prose could also begin with is joined to each name, for llguidance's lexer.
        like_json = [each for each in syntax.openings if output.format is not None and each.startswith("{")]
        for name, rest in arguments.items():
            head = name + syntax.before_arguments[0]
            yield from (composition.json_literal(opening + head) + rest for opening in like_json)
            if self._bare_opening:
                yield composition.literal(self._bare_opening + head) + rest
        openings = [each for each in syntax.openings if each not in like_json]
        headers = [syntax.preamble] if syntax.preamble else output.turn.answer_openings
        beginnings = [composition.texts(openings)] if openings and (headers or not output.allows_prose) else []
        for trigger in syntax.triggers if output.allows_prose else ():
            if rests := [each.removeprefix(trigger) for each in openings if each.startswith(trigger)]:
                header = composition.texts([""] if output.is_continued else headers or [""])
                beginnings.append(header + self.prose(trigger) + composition.texts(rests))
        if beginnings:
            yield composition.one_of(beginnings) + call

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
