"""Writes a grammar in llguidance's dialect of Lark.

Each literal, set and terminal in a rule becomes one lexeme. The grammar must be one that a greedy lexer can divide in
that way: see `lexer`.
"""

import json
from collections import deque
from collections.abc import Iterator
from functools import lru_cache, reduce

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.expressions import (
    NOTHING,
    Alternation,
    Concatenation,
    ExactQuotation,
    Expression,
    Intersection,
    Quotation,
    Repetition,
    UnpaddedQuotation,
    alternation,
    repetition,
)
from truecast.constraints.cfg.rules import ROOT, Grammar, Star, Symbol, Symbols
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_LARK_CHARACTERS, MAX_LARK_SYMBOLS

HEADER = '%llguidance {"no_forcing": true}\n'
"""Without this option, llguidance allows only one way to divide a fixed text into tokens."""

QUOTE_DEFINITION = "\nQUOTE: "
"""It starts the last lines of a grammar that has quotes. See `quotes`."""

LOOSE_QUOTE, UNPADDED_QUOTE, EXACT_QUOTE = "LOOSE_QUOTE", "UNPADDED_QUOTE", "EXACT_QUOTE"
"""Those lines define each of these terminals that is used."""

ANY_QUOTE = "any_quote"
"""Such a grammar also has this rule, which nothing uses, for each of its terminals that holds a quote."""

_RULES_OF_A_SELECTION = 3
_KINDS_OF_QUOTE = {Quotation: LOOSE_QUOTE, UnpaddedQuotation: UNPADDED_QUOTE, ExactQuotation: EXACT_QUOTE}
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def write_lark(grammar: Grammar) -> str:
    """The text of a pruned grammar. Raises ConstraintError if it is too large."""
    writer = _Writer(grammar)
    text = HEADER + "\n".join(writer.lines()) + "\n"
    if writer.symbols > MAX_LARK_SYMBOLS:
        raise ConstraintError(f"the grammar needs more than {MAX_LARK_SYMBOLS:,} symbols", hint="Split the constraint.")
    if len(text) > MAX_LARK_CHARACTERS:
        raise ConstraintError(
            f"the grammar is longer than {MAX_LARK_CHARACTERS:,} characters", hint="Split the constraint."
        )
    return text


def has_quotes(grammar: Grammar) -> bool:
    """Whether its Lark has QUOTE_DEFINITION. A terminal that no rule uses is not written."""
    if not any(map(_has_quote, grammar.terminals.values())):
        return False
    writer = _Writer(grammar)
    deque(writer.lines(), maxlen=0)
    return writer.any_quote is not None


class _Writer:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._rules = {ROOT: "start"}
        self._pending_rules = [ROOT]
        self._terminals: dict[Expression, str] = {}
        self._pending_terminals: list[Expression] = []
        self.symbols = 0
        self.any_quote: str | None = None
        self._kinds_of_quote: set[str] = set()

    def lines(self) -> Iterator[str]:
        for number in self._pending_rules:
            name = self._rules[number]
            self.symbols += 1
            if selection := self._grammar.selections.get(number):
                yield from self._selection(name, selection)
            else:
                yield f"{name}: {' | '.join(map(self._sequence, self._grammar.rules[number]))}"
        for expression in self._pending_terminals:
            yield f"{self._terminals[expression]}: {self._definition(expression)}"
        if self.any_quote:
            terminals = (
                each for each in self._grammar.terminals.values() if each in self._terminals and _has_quote(each)
            )
            yield f"{ANY_QUOTE}: {' | '.join(dict.fromkeys(map(self._operand, terminals)))}"
            yield QUOTE_DEFINITION.lstrip() + self.any_quote
            yield from (f"{kind}: QUOTE" for kind in sorted(self._kinds_of_quote))

    def _sequence(self, symbols: Symbols) -> str:
        return " ".join(map(self._symbol, symbols)) or '""'

    def _symbol(self, symbol: Symbol) -> str:
        rules = self._grammar.rules
        while type(symbol) is int and len(rules[symbol]) == 1 == len(rules[symbol][0]):
            symbol = rules[symbol][0][0]
        self.symbols += not isinstance(symbol, int) or symbol in self._grammar.terminals
        if not isinstance(symbol, int):
            return self._operand(repetition(symbol.members) if isinstance(symbol, Star) else symbol)
        if (name := self._rules.get(symbol)) is None:
            if symbol in self._grammar.terminals:
                name = self._operand(self._grammar.terminals[symbol], self._grammar.names[symbol])
            else:
                name = f"{_identifier(self._grammar.names[symbol])}_{len(self._rules)}"
                self._pending_rules.append(symbol)
            self._rules[symbol] = name
        return name

    def _item(self, number: int) -> str:
        """An item is written in place if it can be, since the parser would predict its rule after every separator."""
        rule = self._grammar.rules[number]
        return self._sequence(rule[0]) if len(rule) == 1 else self._symbol(number)

    def _selection(self, name: str, selection: Selection) -> Iterator[str]:
        """Write rules with a parameter of 64 bits, which holds the selection's state."""
        bits = _Bits(selection)
        item, after, counted = f"{name}_item", f"{name}_after", f"{name}_counted"
        extra = counted if bits.counter else after
        has_room = [bits.compare_extras("lt", selection.most_extras)] if selection.most_extras is not None else []
        moves = [
            *(
                (each, f"{after}::incr({bits.position})", [f"eq({bits.position}, {index})"])
                for index, each in enumerate(selection.ordered)
            ),
            *((each, f"{after}::{bits.marking(each)}", [bits.unseen(each)]) for each in selection.required),
            *((each, f"{extra}::{bits.marking(each)}", [bits.unseen(each), *has_room]) for each in selection.optional),
        ]
        written = [f"{self._item(each)} {then}{_when(tests)}" for each, then, tests in moves]
        written += [
            f"{text} {extra}::{marking}{_when(has_room)}" for text, marking in self._grouped(selection.repeated, bits)
        ]
        self.symbols += _RULES_OF_A_SELECTION
        yield f"{name}: {item}::0x0"
        yield f"{item}::_: " + "\n  | ".join(written)
        if bits.counter and (selection.optional or selection.repeated):
            # The condition always holds. Without one, llguidance inlines this rule and loses the increment.
            yield f"{counted}::_: {after}::incr({bits.counter}) %if ge({bits.counter}, 0)"
        separator, ending = self._item(selection.separator), self._item(selection.ending)
        yield f"{after}::_: {separator} {item}::_{_when(bits.can_go_on())} | {ending}{_when(bits.is_complete())}"
        if selection.aside is not None:
            tests = [*bits.can_go_on(), f"lt({bits.asides}, {selection.most_asides})"]
            yield f"  | {self._item(selection.aside)} {after}::incr({bits.asides}){_when(tests)}"

    def _grouped(self, items: tuple[int, ...], bits: "_Bits") -> Iterator[tuple[str, str]]:
        """Yield each item's text and marking. Those that differ only in a first literal, such as a key, become one."""
        literals: dict[tuple[Symbols, str], list[str]] = {}
        for item in items:
            match self._grammar.rules[item]:
                case [(str(first), *rest)]:
                    literals.setdefault((tuple(rest), bits.marking(item)), []).append(first)
                case _:
                    yield self._item(item), bits.marking(item)
        self.symbols += len(literals)
        for (symbols, marking), firsts in literals.items():
            yield f"{self._operand(alternation(firsts))} {self._sequence(symbols)}", marking

    def _operand(self, expression: Expression, name: str = "t") -> str:
        if type(expression) is str:
            return _literal(expression)
        if expression not in self._terminals:
            self._terminals[expression] = f"{_identifier(name).upper()}_{len(self._terminals)}"
            self._pending_terminals.append(expression)
        return self._terminals[expression]

    def _definition(self, expression: Expression) -> str:
        match expression:
            case Alternation(options):
                return " | ".join(map(self._part, options))
            case Intersection(parts, excluded):
                return " & ".join(map(self._operand, parts)) + (
                    "" if excluded is NOTHING else f" & ~{self._operand(excluded)}"
                )
            case CharSet():
                return _bracket(expression)
        return self._part(expression)

    def _part(self, expression: Expression) -> str:
        match expression:
            case Concatenation(parts):
                return " ".join(map(self._part, parts))
            case Quotation(body):
                self.any_quote = f"{self._operand(body)}*"
                kind = _KINDS_OF_QUOTE[type(expression)]
                self._kinds_of_quote.add(kind)
                return kind
            case Repetition(body, least, most):
                return f"{self._operand(body)}{{{least},{'' if most is None else most}}}"
        return self._operand(expression)


class _Bits:
    """The layout of a selection's state in a rule's parameter, and llguidance's conditions on it."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        first = len(selection.ordered).bit_length()
        self._bit = {item: first + index for index, item in enumerate(selection.required + selection.optional)}
        middle, end = first + len(selection.required), first + len(self._bit)
        self.position, self._required, self._optional = f"[0:{first}]", f"[{first}:{middle}]", f"[{middle}:{end}]"
        self._flags = {need: end + index for index, need in enumerate(selection.needs)}
        end += len(self._flags)
        width = selection.counted_extras.bit_length() if selection.repeated else 0
        self.counter = f"[{end}:{end + width}]" if width else ""
        """Without repeated items, the number of extras is that of the set bits, and needs no counter."""
        self.asides = f"[{end + width}:{end + width + selection.most_asides.bit_length()}]"

    def marking(self, item: int) -> str:
        places = [self._bit[item]] if item in self._bit else []
        places += [flag for need, flag in self._flags.items() if item in need]
        return f"bit_or({sum(1 << place for place in places):#x})" if places else "_"

    def unseen(self, item: int) -> str:
        return f"bit_clear({self._bit[item]})"

    def compare_extras(self, comparison: str, count: int) -> str:
        if not self.counter and (comparison, count) == ("ge", len(self._selection.optional)):
            return f"is_ones({self._optional})"  # llguidance cannot compare a number of bits with 64
        return (
            f"{comparison}({self.counter}, {count})"
            if self.counter
            else f"bit_count_{comparison}({self._optional}, {count})"
        )

    def is_complete(self) -> list[str]:
        least = self._selection.least_extras
        flags = [f"bit_set({flag})" for flag in self._flags.values()]
        return [*self._has_mandatory(), *flags, *([self.compare_extras("ge", least)] if least else [])]

    def can_go_on(self) -> list[str]:
        """A separator that no item can follow would be a dead end."""
        selection = self._selection
        is_full = [] if selection.repeated or not selection.optional else [f"is_ones({self._optional})"]
        if selection.most_extras is not None:
            is_full.append(self.compare_extras("ge", selection.most_extras))
        if selection.repeated and not is_full:
            return []
        return [f"not({_joined('and', self._has_mandatory() + ([_joined('or', is_full)] if is_full else []))})"]

    def _has_mandatory(self) -> list[str]:
        ordered = [f"eq({self.position}, {len(self._selection.ordered)})"] if self._selection.ordered else []
        return ordered + ([f"is_ones({self._required})"] if self._selection.required else [])


@lru_cache(maxsize=4096)
def _has_quote(expression: Expression) -> bool:
    if isinstance(expression, Concatenation | Intersection):
        return any(map(_has_quote, expression.parts))
    return isinstance(expression, Quotation)


def _joined(operator: str, conditions: list[str]) -> str:
    return reduce(lambda left, right: f"{operator}({left}, {right})", conditions)


def _when(conditions: list[str]) -> str:
    return f" %if {_joined('and', conditions)}" if conditions else ""


@lru_cache(maxsize=256)
def _identifier(name: str) -> str:
    return "".join(letter for letter in name.lower() if "a" <= letter <= "z") or "rule"


def _literal(text: str) -> str:
    return _quoted(text).replace("\x7f", r"\u007f")


@lru_cache(maxsize=2048)
def _bracket(members: CharSet) -> str:
    def member(point: int) -> str:
        return chr(point) if point < 0x80 and chr(point).isalnum() else f"\\x{{{point:x}}}"

    pieces = (member(low) if low == high else f"{member(low)}-{member(high)}" for low, high in members.ranges)
    return f"/[{''.join(pieces)}]/"
