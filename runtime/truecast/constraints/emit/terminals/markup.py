"""A tool's arguments in a model's own markup, for llguidance. The schema means the same as it does for JSON."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from truecast.constraints.automata.charset import ANY, CharSet, chars
from truecast.constraints.automata.expressions import (
    ANY_TEXT,
    NOTHING,
    Expression,
    alternation,
    character_of,
    concatenation,
    rebuilt,
)
from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.spelling import CONTROL, ESCAPABLE, escapes_of, in_one_notation, spellings
from truecast.constraints.emit.terminals.strings import Quoting, string_expression
from truecast.constraints.emit.terminals.values import TerminalValues
from truecast.constraints.markup import PYTHON_WORDS, Keywords, Markup, Tags
from truecast.constraints.schema.cases import (
    ANY_OF_KIND,
    Arrays,
    Case,
    Conjunction,
    Constants,
    Objects,
    Scalar,
    Strings,
)

_PUNCTUATION = "\"',:=<>(){}[]"
_BARE_KEY = re.compile(rf"(?! )[^\x00-\x1f{re.escape(_PUNCTUATION)}]+(?<! )")
_OPENING_BRACKETS = {"array": "[", "object": "{"}


def arguments_writer(context: EmitContext, markup: Markup) -> TerminalValues:
    return _TaggedArguments(context, markup) if isinstance(markup, Tags) else _KeywordArguments(context, markup)


class _Literals(TerminalValues):
    """Values as JSON or Python writes them, or with `raw_quote` around strings and no quotes around keys.

    A key has its own opening quote here, since there is more than one kind.
    """

    def __init__(self, context: EmitContext, raw_quote: str | None = None) -> None:
        super().__init__(context)
        self._raw_quote = raw_quote

    @property
    def quotation_marks(self) -> tuple[str, ...]:
        return (self._raw_quote,) if self._raw_quote else ('"', "'")

    def constants(self, values: tuple[Scalar, ...]) -> Rule:
        return [self._terminal("constant", alternation(text for value in values for text in self._spellings(value)))]

    def string(self, case: Strings) -> Rule:
        return [self._terminal("string", self._quoted(case))]

    def spaced(self, left: str, right: str) -> Symbols:
        return super().spaced(left, right.removesuffix('"'))

    def next_key(self) -> Symbols:
        return self._marks("", ",", "")

    def key(self, name: str) -> Symbols:
        bare = [name] if self._has_bare_keys and _BARE_KEY.fullmatch(name) else []
        return self._terminal("key", alternation([*bare, *self._spellings(name)]))

    def other_key(self, case: Strings) -> int:
        bare = string_expression(self.context, case, _BARE) if self._has_bare_keys else NOTHING
        return self.context.builder.terminal("key", alternation((bare, self._quoted(case))))

    @property
    def _has_bare_keys(self) -> bool:
        return self._raw_quote is not None

    def _quoted(self, case: Strings) -> Expression:
        if quote := self._raw_quote:
            return concatenation(quote, string_expression(self.context, case, _raw(quote)))
        in_double_quotes = concatenation('"', string_expression(self.context, case))
        return alternation((in_double_quotes, concatenation("'", string_expression(self.context, case, _SINGLE))))

    def _spellings(self, value: Scalar) -> list[str]:
        if not isinstance(value, str):
            texts = self.spellings(value)
            return texts + [PYTHON_WORDS[text] for text in texts if text in PYTHON_WORDS]
        if quote := self._raw_quote:
            return [] if quote in value else [f"{quote}{value}{quote}"]
        escaped = json.dumps(value, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'")
        return [*spellings(value), f"'{escaped}'"]


class _KeywordArguments(_Literals):
    """Writes only the outermost object."""

    _has_bare_keys = True

    def __init__(self, context: EmitContext, markup: Keywords) -> None:
        super().__init__(context, markup.raw_quote)
        self._markup = markup
        self._inner = _Literals(context, markup.raw_quote)

    def spaced(self, left: str, right: str) -> Symbols:
        return self._marks("", self._markup.closing) if right == "}" else ()

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        return (*self._marks("", self._markup.assignment, ""), self._inner.rule(conjunction), *then)


class _TaggedArguments(_Literals):
    """Writes only the outermost object.

    A scalar is one terminal with its closing tag. Otherwise the lexer would take `1` and part of the tag for a string.
    """

    def __init__(self, context: EmitContext, tags: Tags) -> None:
        super().__init__(context)
        self._tags = tags
        self._inner = _Literals(context)

    def spaced(self, left: str, right: str) -> Symbols:
        return () if right == "}" else (self._tags.first_key,)

    def next_key(self) -> Symbols:
        return (self._tags.next_key,)

    def key(self, name: str) -> Symbols:
        return (name,) if name else ()

    def other_key(self, case: Strings) -> int:
        return self.context.builder.terminal("key", string_expression(self.context, case, _BARE))

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        cases = self._cases(conjunction)
        return (self.context.builder.rule("argument", tuple(cases), lambda: self._values(cases)), *then)

    def _values(self, cases: list[Case]) -> Iterator[Symbols]:
        tags, end = self._tags, self._tags.after_value
        containers: list[Case] = [case for case in cases if isinstance(case, Arrays | Objects)]
        if containers:
            yield tags.before_other, self._inner._rule_of(containers), end
        for case in cases:
            self.context.checked |= case.checked
            if isinstance(case, Strings):
                # A string with no keywords may take the place of a container. Any other would cut one short.
                is_ambiguous = tags.before_string == tags.before_other and case != ANY_OF_KIND["string"]
                brackets = "".join(_OPENING_BRACKETS[each.kind] for each in containers if is_ambiguous)
                quoting = _raw(end, not_first=brackets)
                yield tags.before_string, *self._terminal("string", string_expression(self.context, case, quoting))
            elif isinstance(case, Constants):
                before = tags.before_string if case.kind == "string" else tags.before_other
                texts = (text for value in in_one_notation(case.values) for text in self._spellings(value))
                yield before, *self._terminal("constant", concatenation(alternation(texts), end))
            elif not isinstance(case, Arrays | Objects):
                yield tags.before_other, *self._terminal("number", concatenation(self._number(case), end))

    def _spellings(self, value: Scalar) -> list[str]:
        if isinstance(value, str):
            return [] if self._tags.after_value in value else [value]
        return super()._spellings(value)


def _unchanged(expression: Expression) -> Expression:
    return expression


def _raw(end: str, not_first: str = "") -> Quoting:
    goes_past_the_end = concatenation(ANY_TEXT, end, ANY, ANY_TEXT)
    starts_wrongly = concatenation(character_of(chars(not_first)), ANY_TEXT)
    return Quoting(ANY, _unchanged, end, alternation((goes_past_the_end, starts_wrongly)))


@lru_cache(maxsize=4096)
def _in_single_quotes(expression: Expression) -> Expression:
    if isinstance(expression, str):
        return concatenation(*(_in_single_quotes(chars(character)) for character in expression))
    if not isinstance(expression, CharSet):
        return rebuilt(expression, _in_single_quotes)
    escapes = alternation((escapes_of(expression & ESCAPABLE), character_of(expression & chars("'"))))
    return alternation((character_of(expression - CONTROL - chars("'\\")), concatenation("\\", escapes)))


_SINGLE = Quoting(_in_single_quotes(ANY), _in_single_quotes, "'")
_BARE = Quoting(
    ANY,
    _unchanged,
    "",
    alternation(
        (
            "",
            concatenation(" ", ANY_TEXT),
            concatenation(ANY_TEXT, " "),
            concatenation(ANY_TEXT, CONTROL | chars(_PUNCTUATION), ANY_TEXT),
        )
    ),
)
