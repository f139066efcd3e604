"""Validates finished answers against the constraint as its author wrote it, and not against the compiled grammar.

It shares the compiler's resolver and its parsers for patterns and grammars, so it cannot catch their mistakes.
"""

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple, Protocol

import jsonschema_rs

from truecast.constraints.automata.derivatives import derivative
from truecast.constraints.automata.expressions import Expression, matches_empty
from truecast.constraints.broken_rules import broken_rule, read_beginning
from truecast.constraints.cfg.notations import parse_grammar
from truecast.constraints.cfg.recognizer import Recognizer
from truecast.constraints.cfg.regular import CountingRepeater, regular_rules
from truecast.constraints.cfg.rules import ROOT
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import (
    MAX_ANSWER_NUMBER_DIGITS,
    MAX_EARLY_RULE_STEPS,
    MAX_RULE_STEPS,
    Budget,
    TooComplexError,
)
from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema.extensions.rules import Rules, one_budget
from truecast.constraints.schema.library import library_validator, places_of
from truecast.constraints.schema.nodes import child_pointer, leaves
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import (
    RepeatedKeyError,
    Source,
    read_choices,
    refuse_constant,
    require_size,
    unique_members,
)


class Fault(NamedTuple):
    message: str
    fields: tuple[str, ...] = ()
    """The JSON pointers of the values that make the answer invalid, if they are known, in the order of its text."""


class Validator(Protocol):
    def violation(self, text: str) -> str | None:
        """Return why the answer is invalid, or None. The reason never quotes the answer, so it is safe to log."""


def validator_for(source: Source) -> Validator:
    """Raises ConstraintError for a malformed constraint."""
    require_size(source)
    match source.kind:
        case "json_schema":
            return SchemaValidator(source.text)
        case "regex":
            return _PredicateValidator(matcher(source.text, whole_text=True), "the answer does not match the pattern")
        case "choices":
            return _PredicateValidator(
                frozenset(read_choices(source.text)).__contains__, "the answer is none of the choices"
            )
        case "ebnf":
            return _GrammarValidator(source.text)


class _PredicateValidator:
    def __init__(self, predicate: Callable[[str], bool], message: str) -> None:
        self._predicate = predicate
        self._message = message

    def violation(self, text: str) -> str | None:
        try:
            return None if self._predicate(text) else self._message
        except ValueError:
            return "the answer is not valid Unicode"


class _GrammarValidator:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._recognizer = Recognizer(parse_grammar(text))
        except TooComplexError:
            raise ConstraintError("the grammar is too large to validate against", hint="Split it.") from None

    def violation(self, text: str) -> str | None:
        try:
            matches = self._recognizer.is_complete(self._recognizer.read(self._recognizer.start, text))
        except TooComplexError:
            if (expression := self._expression()) is None:
                return "the grammar is too ambiguous to validate an answer of this length"
            matches = matches_empty(reduce(derivative, text, expression))
        return None if matches else "the answer does not match the grammar"

    def _expression(self) -> Expression | None:
        """If the grammar is regular, its ambiguity costs little."""
        repeater = CountingRepeater()
        try:
            return regular_rules(parse_grammar(self._text, repeater), repeater.repeats).get(ROOT)
        except TooComplexError:
            return None


class SchemaValidator:
    def __init__(self, text: str) -> None:
        self._nodes = resolve(text)
        self._has_rules = any(Rules.name in node.keywords for node in self._nodes)
        try:
            self._library = library_validator(self._nodes)
        except ValueError as error:
            raise ConstraintError(f"the schema cannot be validated against: {str(error).splitlines()[0]}") from None

    def violation(self, text: str) -> str | None:
        return fault.message if (fault := self.fault(text)) else None

    def fault(self, text: str) -> Fault | None:
        try:
            value = _DECODER.decode(text)
            if not text.isascii() or "\\u" in text:
                json.dumps(value, ensure_ascii=False, default=str).encode()  # fails on half of a surrogate pair
            with self._limited():
                if self._library.is_valid(value):
                    return None
            with self._limited():
                self._library.validate(value)
        except jsonschema_rs.ValidationError as error:
            return self._fault(error, value)
        except TooComplexError:
            return Fault(f"the schema's rules take more than {MAX_RULE_STEPS:,} steps on this answer")
        except json.JSONDecodeError as error:
            return Fault(f"the answer is not JSON from character {error.pos + 1} on")
        except RepeatedKeyError:
            return Fault("the answer has the same key twice in one object")
        except RecursionError:
            return Fault("the answer is nested too deep to validate")
        except (ValueError, ArithmeticError):
            return Fault("the answer holds a number, a character or a depth of nesting that JSON readers refuse")
        return Fault("the answer breaks the schema")

    def early_fault(self, beginning: str) -> Fault | None:
        """A rule that every answer with this beginning breaks. What is costly to find is left to `fault`."""
        with suppress(TooComplexError, ValueError, ArithmeticError, RecursionError):
            document, unfinished = read_beginning(beginning, _DECODER)
            if broken := broken_rule(self._nodes[0], document, Budget(MAX_EARLY_RULE_STEPS), unfinished):
                return Fault(str(broken), broken.fields)
        return None

    def leaves_under(self, extension: str, text: str) -> dict[str, Any]:
        """The scalars of a valid answer to which the extension of this name applies, by their JSON pointers."""
        document = _DECODER.decode(text)
        with suppress(TooComplexError), self._limited():
            places = set(places_of(extension, self._library, document))
        return {at: value for at, value in leaves(document) if at in places}

    def _limited(self) -> AbstractContextManager[None]:
        return one_budget() if self._has_rules else nullcontext()

    def _fault(self, error: jsonschema_rs.ValidationError, value: Any) -> Fault:
        pointer, fields = self._pointer(error.schema_path), (reduce(child_pointer, error.instance_path, ""),)
        keyword = error.schema_path[-1] if error.schema_path else None
        if self._has_rules and keyword in (Rules.name, "anyOf", "oneOf"):
            with suppress(TooComplexError, RecursionError):
                if broken := broken_rule(self._nodes[0], value, Budget(MAX_RULE_STEPS)):
                    return Fault(str(broken), broken.fields)
            if keyword == Rules.name:
                return Fault(f"the answer, at {pointer}, {error.message}", fields)
        return Fault(f"the answer breaks the schema at {pointer or 'its root'}", fields)

    def _pointer(self, path: list[Any]) -> str:
        match path:
            case ["$defs", number, keyword, *_]:
                return self._nodes[int(number)].at(keyword)
            case ["$defs", number]:
                return self._nodes[int(number)].pointer
        return ""


def _exact_number(text: str) -> Decimal:
    number = Decimal(text)
    if abs(number.adjusted()) > MAX_ANSWER_NUMBER_DIGITS:  # exact arithmetic on 1e999999999 would not end
        raise ValueError
    if math.isinf(number):  # a client would read it as infinity
        raise ValueError
    return number


_DECODER = json.JSONDecoder(parse_float=_exact_number, parse_constant=refuse_constant, object_pairs_hook=unique_members)
