"""A tool's arguments in a model's own markup, for llguidance. The schema means the same as it does for JSON."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache

from truecast.constraints.automata.charset import ANY, DIGITS, CharSet, chars
from truecast.constraints.automata.expressions import (
    ANY_TEXT,
    Expression,
    alternation,
    character_of,
    concatenation,
    intersection,
    optional,
    rebuilt,
    repetition,
)
from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.spelling import CONTROL, ESCAPABLE, escapes_of, in_one_notation, spellings
from truecast.constraints.emit.terminals.strings import Quoting, string_expression
from truecast.constraints.emit.terminals.values import TerminalValues
from truecast.constraints.limits import MAX_GAP_LENGTH, Budget
from truecast.constraints.markup import GAP, GAP_CHARACTERS, PYTHON_WORDS, Keywords, Markup, Tags, loosened
from truecast.constraints.regex.expression import search_expression
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.regex.syntax import whole
from truecast.constraints.schema.cases import (
    ANY_COUNT,
    ANY_OF_KIND,
    Arrays,
    Case,
    Conjunction,
    Constants,
    Numbers,
    Objects,
    Scalar,
    Strings,
)

ANY_GAP = repetition(chars(GAP_CHARACTERS), 0, MAX_GAP_LENGTH)

_WORD_START = alternation((DIGITS, "-", *PYTHON_WORDS, *PYTHON_WORDS.values()))
_OPENING_BRACKETS = {"array": "[", "object": "{"}


def arguments_writer(context: EmitContext, markup: Markup) -> TerminalValues:
    return _TaggedArguments(context, markup) if isinstance(markup, Tags) else _KeywordArguments(context, markup)


class _Literals(TerminalValues):
    """Values as JSON or Python writes them, or as `keywords` does if that has its own quotes.

    A key has its own opening quote here, since there is more than one kind.
    """

    def __init__(self, context: EmitContext, keywords: Keywords | None = None) -> None:
        super().__init__(context)
        self._keywords = keywords
        self._raw_quote = keywords and keywords.raw_quote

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
        quoted, keywords = self._terminal("key", alternation(self._spellings(name))), self._keywords
        if keywords is None or not keywords.is_bare(name):
            return quoted
        # The lexer cannot go back, so it must stop at each colon of `og:title`, where a shorter key would end.
        parts = [text for part in name.split(keywords.assignment) for text in (keywords.assignment, part)]
        return (self.context.builder.choice("key", tuple(parts[1:]), quoted),)

    def other_key(self, case: Strings) -> int:
        builder, keywords, quoted = self.context.builder, self._keywords, self._quoted(case)
        if keywords is None:
            return builder.terminal("key", quoted)
        first = string_expression(self.context, case, _bare(_matching(keywords.first_part)))
        if case.forms or case.length != ANY_COUNT:
            return builder.terminal("key", alternation((first, quoted)))
        # Otherwise a number that the schema forbids would be taken for more of its key.
        part = intersection([_matching(keywords.later_part)], concatenation(_WORD_START, ANY_TEXT))
        later = self.repeat((keywords.assignment, *self._terminal("key", part)), 0, None)
        return builder.choice("key", self._terminal("key", first) + later, self._terminal("key", quoted))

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

    def __init__(self, context: EmitContext, markup: Keywords) -> None:
        super().__init__(context, markup)
        self._markup = markup
        self._inner = _Literals(context, markup if markup.raw_quote else None)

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
        return () if right == "}" else self._markup(loosened(self._tags.first_key))

    def next_key(self) -> Symbols:
        return self._markup(loosened(self._tags.next_key))

    def key(self, name: str) -> Symbols:
        return (name,) if name else ()

    def other_key(self, case: Strings) -> int:
        inner = ~(CONTROL | chars(self._tags.opening(self._tags.before_string)[0][0]))
        keys = concatenation(inner - chars(" '\""), optional(repetition(inner), inner - chars(" ")))
        return self.context.builder.terminal("key", string_expression(self.context, case, _bare(keys)))

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        cases = self._cases(conjunction)
        return (self.context.builder.rule("argument", tuple(cases), lambda: self._values(cases)), *then)

    def _values(self, cases: list[Case]) -> Iterator[Symbols]:
        tags = self._tags
        end = concatenation(optional(tags.padding), tags.closing_tag)
        containers: list[Case] = [case for case in cases if isinstance(case, Arrays | Objects)]
        before_other = self._markup(*(markup for markup, _ in self._openings(tags.before_other)))
        if containers:
            yield *before_other, self._inner._rule_of(containers), *self._terminal("tag", end)
        for case in cases:
            self.context.checked |= case.checked
            if case.kind == "string":
                for markup, not_first in self._openings(tags.before_string):
                    yield self._markup(markup) + self._terminal("string", self._text(case, containers, not_first))
            elif isinstance(case, Constants):
                texts = (text for value in in_one_notation(case.values) for text in self._spellings(value))
                yield before_other + self._terminal("constant", concatenation(alternation(texts), end))
            elif isinstance(case, Numbers):
                yield before_other + self._terminal("number", concatenation(self._number(case), end))

    def _openings(self, before_value: str) -> list[tuple[str, tuple[str, ...]]]:
        """Each markup before a value, and what a string must not begin with after it."""
        markup, padding = self._tags.opening(before_value)
        return [(markup + padding, ()), (markup, (padding,))] if padding else [(markup, ())]

    def _text(self, case: Case, containers: list[Case], not_first: tuple[str, ...]) -> Expression:
        """A string through its closing tag."""
        tags, tag, padding = self._tags, self._tags.closing_tag, self._tags.padding
        if isinstance(case, Constants):
            values = [str(value) for value in case.values if tag not in str(value)]
            texts = [each + padding for each in values] + [each for each in values if not each.endswith(padding)]
            return concatenation(alternation(each for each in texts if not each.startswith(not_first)), tag)
        assert isinstance(case, Strings)
        if case == ANY_OF_KIND["string"]:
            return string_expression(self.context, case, _raw(tag, not_first))
        # A string with no keywords may take the place of a container. Any other would cut one short.
        if not tags.shows_strings:
            not_first += tuple(_OPENING_BRACKETS[each.kind] for each in containers)
        raw = _raw(tag, not_first)
        unpadded = raw._replace(forbidden=alternation((raw.forbidden, concatenation(ANY_TEXT, padding, tag))))
        quotings = (raw._replace(end=padding + tag), unpadded) if padding else (raw,)
        return alternation(string_expression(self.context, case, each) for each in quotings)

    def _markup(self, *texts: str) -> Symbols:
        pieces = ([each for piece in text.split(GAP) for each in (ANY_GAP, piece)][1:] for text in texts)
        return self._terminal("tag", alternation(concatenation(*each) for each in pieces))


def _unchanged(expression: Expression) -> Expression:
    return expression


def _raw(end: str, not_first: tuple[str, ...] = ()) -> Quoting:
    goes_past_the_end = concatenation(ANY_TEXT, end, ANY, ANY_TEXT)
    starts_wrongly = concatenation(alternation(not_first), ANY_TEXT)
    return Quoting(ANY, _unchanged, end, alternation((goes_past_the_end, starts_wrongly)))


def _bare(keys: Expression) -> Quoting:
    return Quoting(ANY, _unchanged, "", intersection([ANY_TEXT], keys))


@cache
def _matching(pattern: str) -> Expression:
    return search_expression(whole(parse_regex(pattern)), Budget(0)).expression


@lru_cache(maxsize=4096)
def _in_single_quotes(expression: Expression) -> Expression:
    if isinstance(expression, str):
        return concatenation(*(_in_single_quotes(chars(character)) for character in expression))
    if not isinstance(expression, CharSet):
        return rebuilt(expression, _in_single_quotes)
    escapes = alternation((escapes_of(expression & ESCAPABLE), character_of(expression & chars("'"))))
    return alternation((character_of(expression - CONTROL - chars("'\\")), concatenation("\\", escapes)))


_SINGLE = Quoting(_in_single_quotes(ANY), _in_single_quotes, "'")
