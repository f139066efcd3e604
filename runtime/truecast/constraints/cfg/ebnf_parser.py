"""Reads EBNF as XGrammar and llama.cpp (GBNF) write it."""

import re

from truecast.constraints.automata.charset import ANY, LAST_CODE_POINT, CharSet, Range, require_unicode
from truecast.constraints.cfg.rules import Builder, Grammar, Repeater, Rule, Star, Symbols, doubled
from truecast.constraints.cfg.scanner import Scanner
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_DEPTH, MAX_REPEAT_COUNT
from truecast.constraints.regex.classes import SHORTHANDS

_NAME = r"[\w-][\w.-]*+"
_SPACE = re.compile(r"(?:\s++|#[^\n\r]*+)*+")
_TOKEN = re.compile(
    rf"""(?:(?P<definition>{_NAME})\s*::=
        | (?P<name>{_NAME})
        | "(?P<literal>(?:[^"\\\n\r]++|\\.)*+)"
        | \[(?P<bracket>(?:[^\]\\\n\r]++|\\.)*+)\]
        | \{{(?P<counts>\s*+[0-9]{{0,20}}+\s*+(?:,\s*+[0-9]{{0,20}}+\s*+)?)\}}
        | (?P<sign>\(=|[()|*+?.])
        | (?P<end>\Z))""",
    re.VERBOSE | re.ASCII,
)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?")
_CONTROL_ESCAPES = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def parse_ebnf(text: str, repeat: Repeater = doubled) -> Grammar:
    """Parse a grammar. Lookaheads are dropped: they are only hints, and a wrong one would corrupt the token masks."""
    builder = Builder()
    return builder.finish((_Parser(text, builder, repeat).parse(),))


class _Parser(Scanner):
    def __init__(self, text: str, builder: Builder, repeat: Repeater) -> None:
        hint = "Literals are in double quotes and close on their line, as classes do. Comments begin with `#`."
        super().__init__(text, _SPACE, _TOKEN, hint)
        self.builder = builder
        self.repeat = repeat
        self.numbers: dict[str, int] = {}
        self.undefined: dict[str, int] = {}
        self.depth = 0

    def parse(self) -> int:
        """Add the rules to the builder, and return the number of `root`."""
        require_unicode(self.text)
        self._advance()
        while self.kind != "end":
            if self.kind != "definition":
                self.fail("expected a rule", "Write each as `name ::= ...`, or all as `name: ...` for Lark.")
            if self.value in self.numbers and self.value not in self.undefined:
                self.fail(f"the rule `{self.value}` is defined twice", "Join the definitions with `|`.")
            number = self._number(self.value)
            del self.undefined[self._advance()]
            self.builder.grammar.rules[number] = self._alternatives()
            if self._take("(="):
                self._group()
        for name, self.start in self.undefined.items():  # noqa: B020
            self.fail(f"the rule `{name}` is not defined", "Define it, or quote it if it is text.")
        if "root" not in self.numbers:
            raise ConstraintError("the grammar has no rule `root`", hint="The answer is what `root` matches.")
        return self.numbers["root"]

    def _number(self, name: str) -> int:
        if name not in self.numbers:
            stem = re.sub(r"^[0-9.-]+|(_[0-9]+)+$", "", name[:40])  # a backend's names begin with a letter
            self.numbers[name] = self.builder.grammar.add(stem or "rule")
            self.undefined[name] = self.start
        return self.numbers[name]

    def _alternatives(self) -> Rule:
        rule = [self._sequence()]
        while self._take("|"):
            rule.append(self._sequence())
        return rule

    def _group(self) -> Rule:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(f"groups are nested more than {MAX_DEPTH} deep", "Give the inner ones rules of their own.")
        rule = self._alternatives()
        if not self._take(")"):
            self.fail("expected `)`")
        self.depth -= 1
        return rule

    def _sequence(self) -> Symbols:
        items: list[Symbols] = []
        while (item := self._item()) is not None:
            while counts := self._counts():
                item = self._repeated(item, *counts)
            items.append(item)
        return tuple(symbol for item in items for symbol in item)

    def _repeated(self, item: Symbols, least: int, most: int | None) -> Symbols:
        if len(item) == 1 and isinstance(item[0], CharSet) and most is None:
            return (*self.repeat(self.builder, item, least, least), Star(item[0]))
        if len(item) > 1:
            item = (self.builder.choice("group", item),)
        return self.repeat(self.builder, item, least, most)

    def _item(self) -> Symbols | None:
        if self.kind == "name":
            number = self._number(self.value)
            self._advance()
            return (number,)
        if self.kind in ("literal", "bracket"):
            symbol = self._literal() if self.kind == "literal" else self._bracket()
            self._advance()
            return () if symbol == "" else (symbol,)
        if self._take("("):
            rule = self._group()
            return rule[0] if len(rule) == 1 else (self.builder.choice("group", *rule),)
        return (ANY,) if self._take(".") else None

    def _counts(self) -> tuple[int, int | None] | None:
        if self.kind == "sign" and self.value in _QUANTIFIERS:
            return _QUANTIFIERS[self._advance()]
        if self.kind != "counts":
            return None
        first, comma, second = (part.strip() for part in self.value.partition(","))
        least = int(first or 0)
        most = int(second) if second else None if comma else least
        if not (first or second) or not least <= (least if most is None else most) <= MAX_REPEAT_COUNT:
            self.fail(f"counts must be in order, and at most {MAX_REPEAT_COUNT:,}")
        self._advance()
        return least, most

    def _literal(self) -> str:
        text = re.sub(_ESCAPE, lambda escape: self._character(escape[0]), self.value)
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self.fail("a literal holds half of a surrogate pair")

    def _bracket(self) -> CharSet:
        if re.search(r"\[:[a-z]+:$", self.value):
            self.fail("a grammar has no POSIX classes", "List the characters, as in `[A-Za-z]`.")
        ranges: list[Range] = []
        for first, last in _MEMBER.findall(self.value.removeprefix("^")):
            if first[1:] in SHORTHANDS or last[1:] in SHORTHANDS:
                for member in filter(None, (first, last and "-", last)):
                    named = SHORTHANDS.get(member[1:])
                    ranges += named.ranges if named else [(ord(self._character(member)),) * 2]
                continue
            low, high = ord(self._character(first)), ord(self._character(last or first))
            if high < low:
                self.fail("a range is out of order")
            ranges.append((low, high))
        return ~CharSet(ranges) if self.value.startswith("^") else CharSet(ranges)

    def _character(self, written: str) -> str:
        if len(written) == 1:
            return written
        if len(written) > 2 and int(written[2:], 16) <= LAST_CODE_POINT:
            return chr(int(written[2:], 16))
        if written[1].isalnum() and written[1] not in _CONTROL_ESCAPES:
            self.fail(f"`{written}` is not a known escape", "Write `\\\\` for a backslash.")
        return _CONTROL_ESCAPES.get(written[1], written[1])
