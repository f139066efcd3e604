"""JSON values for llguidance.

Its lexer is greedy, so a terminal must not be a prefix of another that is allowed in the same place and goes on with a
character that could begin the next terminal. That is why every string is one terminal with both its quotes, while every
key has its opening quote in the terminal before it.
"""

from functools import cache
from itertools import pairwise

from truecast.constraints.automata.expressions import (
    Expression,
    alternation,
    concatenation,
    optional,
    repetition,
)
from truecast.constraints.cfg.rules import Rule, Symbols, left_recursive
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.emit.exponents import other_notations
from truecast.constraints.emit.multiples import multiples_expression, steps_to_enforce
from truecast.constraints.emit.ranges import number_expression
from truecast.constraints.emit.spelling import key_spellings
from truecast.constraints.emit.terminals.strings import string_expression
from truecast.constraints.emit.values import Values
from truecast.constraints.limits import (
    MAX_INDENT_SPACES,
    MAX_INDENT_TABS,
    MAX_LINE_BREAKS,
    MAX_TRACKED_ITEMS,
    MAX_UNDECLARED_LENGTH,
)
from truecast.constraints.schema.cases import Numbers, Scalar, Strings

_INDENT = alternation((repetition(" ", 0, MAX_INDENT_SPACES), repetition("\t", 1, MAX_INDENT_TABS)))
_WHITESPACE = concatenation(
    optional(" "), optional(repetition(alternation(("\n", "\r\n")), 1, MAX_LINE_BREAKS), _INDENT)
)


@cache
def _punctuation(marks: tuple[str, ...], indentation: bool) -> Expression:
    """The marks with optional whitespace between each two."""
    parts: list[Expression] = [marks[0]]
    for before, mark in pairwise(marks):
        parts += (_WHITESPACE if indentation else optional(" ") if before in (",", ":") else "", mark)
    return concatenation(*parts)


class TerminalValues(Values):
    @property
    def tracked_items(self) -> int:
        return MAX_TRACKED_ITEMS

    @property
    def longest_undeclared(self) -> int:
        return MAX_UNDECLARED_LENGTH

    def constants(self, values: tuple[Scalar, ...]) -> Rule:
        return [self._terminal("constant", alternation(text for value in values for text in self.spellings(value)))]

    def number(self, case: Numbers) -> Rule:
        return [self._terminal("number", self._number(case))]

    def string(self, case: Strings) -> Rule:
        return [self._terminal("string", concatenation('"', string_expression(self.context, case)))]

    def mark(self, mark: str) -> Symbols:
        return self._marks(mark, "") if mark == "[" else self._marks("", mark, "")

    def spaced(self, left: str, right: str) -> Symbols:
        return self._marks(left, right)

    def next_key(self) -> Symbols:
        return self._marks("", ",", '"')

    def key(self, name: str) -> Symbols:
        texts = key_spellings(name)
        return texts if len(texts) == 1 else self._terminal("key", alternation(texts))

    def other_key(self, case: Strings) -> int:
        return self.context.builder.terminal("key", string_expression(self.context, case))

    def repeat(self, item: Symbols, least: int, most: int | None) -> Symbols:
        return left_recursive(self.context.builder, item, least, most)

    def selection(self, selection: Selection) -> int:
        return self.context.builder.selection("members", selection)

    def _number(self, case: Numbers) -> Expression:
        suffix, others = other_notations(self.context, case)
        return alternation((concatenation(self._plain_number(case), suffix), others))

    def _plain_number(self, case: Numbers) -> Expression:
        if steps := steps_to_enforce(case):
            self.context.needs_llguidance |= not case.integer  # only here may a multiple have an exponent
            if (multiples := multiples_expression(case, self.context.languages.budget)) is not None:
                return multiples
            self.context.checked.update(step.pointer for step in steps)
        return number_expression(case.low, case.high, case.integer)

    def _marks(self, *marks: str) -> Symbols:
        return self._terminal("mark", _punctuation(marks, self.context.style.indentation))

    def _terminal(self, name: str, expression: Expression) -> Symbols:
        return (self.context.builder.terminal(name, expression),)
