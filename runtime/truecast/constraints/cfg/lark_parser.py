"""Reads grammars in Lark's notation, as vLLM and OpenAI's custom tools take them.

A grammar matches every text that it derives, so priorities and the order of terminals have no effect.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from truecast.constraints.automata.charset import ANY, CharSet, chars, require_unicode
from truecast.constraints.automata.derivatives import shortest_match
from truecast.constraints.automata.expressions import (
    NOTHING,
    Concatenation,
    Expression,
    alternation,
    character_of,
    concatenation,
    intersection,
    repetition,
)
from truecast.constraints.cfg.rules import Builder, Grammar, Repeater, Rule, Symbols, doubled
from truecast.constraints.cfg.scanner import Scanner
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_DEPTH, MAX_REPEAT_COUNT, MAX_SCHEMA_AUTOMATON_STEPS, Budget, TooComplexError
from truecast.constraints.regex.classes import in_either_case
from truecast.constraints.regex.expression import search_expression
from truecast.constraints.regex.python_parser import PythonRegexParser
from truecast.constraints.regex.syntax import Concat, Look, whole

_NAME = r"[A-Za-z_](?:\w|-(?!>))*+"
_SPACE = re.compile(r"(?:\s++|\\\r?\n|(?://|#)[^\n]*+|%llguidance\s*\{\s*\})*+")
_STARTS_AS_LARK = re.compile(rf"{_SPACE.pattern}(?:%|[?!]*{_NAME}(?:\.-?\d+|\[[^\]\n]*\]|\{{[^}}\n]*\}})?\s*:(?!:=))")
_TOKEN = re.compile(
    rf"""(?:[?!]*(?P<definition>{_NAME})(?:\.-?\d++)?[ \t]*:
        | ->\s*(?P<alias>{_NAME})
        | %(?P<directive>[a-z]++)
        | (?P<range>"(?:[^"\\\n]|\\.)++"\s*\.\.\s*"(?:[^"\\\n]|\\.)++")
        | (?P<literal>"(?:[^"\\\n]++|\\.)*+"(?:i\b)?)
        | (?P<regex>/(?:[^/\\]++|\\.)++/(?:[imsux]+\b)?)
        | (?P<counts>~\s*\d{{1,20}}(?:\s*\.\.\s*\d{{1,20}})? | \{{\s*\d{{0,20}}\s*(?:,\s*\d{{0,20}}\s*)?\}})
        | (?P<name>{_NAME})
        | (?P<sign>[()\[\]|*+?.,])
        | (?P<end>\Z))""",
    re.VERBOSE | re.ASCII,
)
_LAZY_QUANTIFIER = re.compile(r"\\[NpPux]\{[^}]*\}|\\.|\[\^?\]?(?:[^\]\\]|\\.)*\]|([*+?}]\?)")
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

_DECIMAL = r"\d+\.\d*|\.\d+"
_FLOAT = rf"\d+[eE][+-]?\d+|(?:{_DECIMAL})(?:[eE][+-]?\d+)?"
_COMMON = {
    "DIGIT": r"\d",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": r"\d+",
    "SIGNED_INT": r"[+-]?\d+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?(?:{_FLOAT})",
    "NUMBER": rf"\d+|{_FLOAT}",
    "SIGNED_NUMBER": rf"[+-]?(?:\d+|{_FLOAT})",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\[^\n])*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": r"[A-Za-z_]\w*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
    "SH_COMMENT": r"#[^\n]*",
    "CPP_COMMENT": r"//[^\n]*",
    "C_COMMENT": r"/\*(?:[^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": r"--[^\n]*",
}
"""The terminals of Lark's module `common`."""


class _Use(NamedTuple):
    name: str
    at: int


class _Repeated(NamedTuple):
    item: "_Item"
    least: int
    most: int | None


class _Lazy(NamedTuple):
    """A regex that has a lazy quantifier."""

    expression: Expression


_Alternatives = list[list["_Item"]]
_Item = Expression | _Lazy | _Use | _Repeated | _Alternatives


def is_lark(text: str) -> bool:
    return _STARTS_AS_LARK.match(text) is not None


def parse_lark(text: str, repeat: Repeater = doubled) -> Grammar:
    require_unicode(text)
    parser = _Parser(text)
    try:
        parser.parse()
        return _GrammarBuilder(parser, repeat).build()
    except (RecursionError, TooComplexError):
        raise ConstraintError(
            "the grammar's terminals are too large or nested too deep", hint="Flatten them."
        ) from None


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        hint = "Close each string with a double quote on its line. Special tokens and rule options are not supported."
        super().__init__(text, _SPACE, _TOKEN, hint)
        self.definitions: dict[str, _Alternatives] = {}
        self.ignored: _Alternatives = []
        self.budget = Budget(MAX_SCHEMA_AUTOMATON_STEPS)
        self.depth = 0

    def parse(self) -> None:
        self._advance()
        while self.kind != "end":
            if self.kind == "definition":
                self._require_new(self.value)
                name = self._advance()
                self.definitions[name] = self._alternatives()
            elif (self.kind, self.value) == ("directive", "ignore"):
                self._advance()
                self.ignored += self._alternatives()
            elif (self.kind, self.value) == ("directive", "import"):
                self._advance()
                self.definitions |= dict(self._imports())
            elif self.kind == "directive":
                self.fail(f"`%{self.value}` is not supported", "The directives are `%import common` and `%ignore`.")
            else:
                self.fail("expected a rule", "Write each as `name: ...`, without options or parameters.")

    def _require_new(self, name: str) -> None:
        if name in self.definitions:
            self.fail(f"`{name}` is defined twice", "Join the definitions with `|`.")

    def _imports(self) -> Iterator[tuple[str, _Alternatives]]:
        if self.value != "common":
            self.fail("only the module `common` can be imported", "Define the terminal in the grammar.")
        self._advance()
        is_list = not self._take(".") and self._take("(")
        while True:
            if self.value not in _COMMON:
                self.fail(f"`common` has no terminal `{self.value[:40]}`", f"It has {', '.join(_COMMON)}.")
            name = self.value
            expression = self._regex(f"/(?a){_COMMON[name]}/")
            self._advance()
            yield self._advance() if self.kind == "alias" else name, [[expression]]
            if not (is_list and self._take(",")):
                break
        if is_list and not self._take(")"):
            self.fail("expected `)`")

    def _alternatives(self) -> _Alternatives:
        alternatives = [list(self._sequence())]
        while self._take("|"):
            alternatives.append(list(self._sequence()))
        return alternatives

    def _sequence(self) -> Iterator[_Item]:
        while (item := self._item()) is not None:
            counts = self._counts()
            yield _Repeated(item, *counts) if counts else item
        if self.kind == "alias":  # it names a node of Lark's parse tree
            self._advance()

    def _item(self) -> _Item | None:
        for opening, closing in ("()", "[]"):
            if self._take(opening):
                self.depth += 1
                if self.depth > MAX_DEPTH:
                    self.fail(
                        f"groups are nested more than {MAX_DEPTH} deep", "Give the inner ones rules of their own."
                    )
                group = self._alternatives()
                if not self._take(closing):
                    self.fail(f"expected `{closing}`")
                self.depth -= 1
                return group if opening == "(" else [[], *group]
        item: _Item
        match self.kind:
            case "name":
                item = _Use(self.value, self.start)
            case "literal" if self.value.endswith("i"):
                item = concatenation(
                    *(character_of(in_either_case(chars(each))) for each in self._string(self.value[:-1]))
                )
            case "literal":
                item = self._string(self.value)
            case "range":
                item = self._range()
            case "regex":
                item = self._regex(self.value)
            case _:
                return None
        self._advance()
        return item

    def _counts(self) -> tuple[int, int | None] | None:
        if self.kind == "sign" and self.value in _QUANTIFIERS:
            return _QUANTIFIERS[self._advance()]
        if self.kind != "counts":
            return None
        counts = [each.strip("~{} \t\r\n") for each in re.split(r"\.\.|,", self.value)]
        least, most = int(counts[0] or 0), int(counts[-1]) if counts[-1] else None
        if not any(counts) or not least <= (least if most is None else most) <= MAX_REPEAT_COUNT:
            self.fail(f"counts must be in order, and at most {MAX_REPEAT_COUNT:,}")
        self._advance()
        return least, most

    def _string(self, written: str) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):  # Lark too keeps the backslash of an unknown escape
                text: str = ast.literal_eval(written)
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except (SyntaxError, ValueError):
            self.fail("a string has a malformed escape")

    def _range(self) -> Expression:
        first, last = map(self._string, re.findall(r'"(?:[^"\\]|\\.)+"', self.value))
        if not len(first) == len(last) == 1 or last < first:
            self.fail("a range needs two single characters, in order")
        return character_of(CharSet([(ord(first), ord(last))]))

    def _regex(self, written: str) -> Expression | _Lazy:
        pattern, _, flags = written[1:].rpartition("/")
        try:
            regex = PythonRegexParser(pattern, flags).parse()
        except ConstraintError as error:
            self.fail(error.reason, error.hint)
        match regex.parts if isinstance(regex, Concat) else [regex]:
            case [Look(ahead=False), *_] | [*_, Look(ahead=True, negated=False)]:
                self.fail("a lookaround cannot see beyond its own regex", "Join the regex with its neighbour.")
        expression, exact = search_expression(whole(regex), self.budget)
        if not exact:
            self.fail("a terminal has a backreference, or lookarounds that are too complex", "Write it with rules.")
        if shortest_match(expression) is None:
            return NOTHING
        return _Lazy(expression) if any(_LAZY_QUANTIFIER.findall(pattern)) else expression


class _GrammarBuilder:
    def __init__(self, parser: _Parser, repeat: Repeater) -> None:
        self._parser = parser
        self._repeat = repeat
        self._builder = Builder()
        self._terminals: dict[str, tuple[Expression, bool] | None] = {}
        self._lazy_regexes = 0
        self._ignored = repetition(alternation([self._whole_terminal([each]) for each in parser.ignored]))

    def build(self) -> Grammar:
        if "start" not in self._parser.definitions:
            raise ConstraintError("the grammar has no rule `start`", hint="The answer is what `start` matches.")
        return self._builder.finish(self._terminal("") + self._symbols(_Use("start", 0)))

    def _definition(self, use: _Use) -> _Alternatives:
        if use.name not in self._parser.definitions:
            self._parser.fail(
                f"`{use.name}` is not defined", "Define it, import it, or quote it if it is text.", use.at
            )
        return self._parser.definitions[use.name]

    def _rule(self, alternatives: _Alternatives) -> Rule:
        return [tuple(symbol for item in items for symbol in self._symbols(item)) for items in alternatives]

    def _symbols(self, item: _Item) -> Symbols:
        if isinstance(item, list):
            return (self._builder.choice("group", *self._rule(item)),)
        if isinstance(item, _Repeated):
            return self._repeat(self._builder, self._symbols([[item.item]]), item.least, item.most)
        if isinstance(item, _Use) and not _is_terminal(item.name):
            definition = self._definition(item)
            return (self._builder.rule(item.name[:40], item.name, lambda: self._rule(definition)),)
        return self._terminal(self._whole_terminal(item))

    def _terminal(self, expression: Expression) -> Symbols:
        """Ignored text may follow every terminal, and begin the answer."""
        whole_text = concatenation(expression, self._ignored)
        return (self._builder.terminal("text", whole_text),) if whole_text != "" else ()

    def _expression(self, item: _Item) -> Expression:
        if isinstance(item, list):
            return alternation([concatenation(*map(self._expression, items)) for items in item])
        if isinstance(item, _Repeated):
            return repetition(self._expression(item.item), item.least, item.most)
        if isinstance(item, _Lazy):
            self._lazy_regexes += 1
            return item.expression
        if not isinstance(item, _Use):
            return item
        if item.name not in self._terminals and _is_terminal(item.name):
            self._terminals[item.name], before = None, self._lazy_regexes
            self._terminals[item.name] = self._expression(self._definition(item)), self._lazy_regexes > before
        if (known := self._terminals.get(item.name)) is None:
            self._parser.fail(f"a terminal cannot use `{item.name}`", "It may use neither a rule nor itself.", item.at)
        self._lazy_regexes += known[1]
        return known[0]

    def _whole_terminal(self, item: _Item) -> Expression:
        """A terminal with a lazy quantifier and a closing delimiter, such as /<.*?>/, ends with its first match."""
        before, expression = self._lazy_regexes, self._expression(item)
        if (
            self._lazy_regexes > before
            and isinstance(expression, Concatenation)
            and isinstance(expression.parts[-1], str)
        ):
            return intersection([expression], concatenation(expression, repetition(ANY, 1)))
        return expression


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()
