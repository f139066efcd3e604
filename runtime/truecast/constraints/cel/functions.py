"""The functions that a rule may call. Values are those of Python's JSON reader, and every number is a Decimal."""

import decimal
import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

import re2
from celpy.celtypes import BoolType, DurationType, TimestampType
from celpy.evaluation import base_functions

from truecast.constraints.limits import MAX_RULE_DIGITS, MAX_RULE_PATTERN_BYTES, Budget

ARITHMETIC = decimal.Context(MAX_RULE_DIGITS, decimal.ROUND_HALF_UP, -MAX_RULE_DIGITS, MAX_RULE_DIGITS)
CHARACTERS_PER_STEP = 200

_KINDS: dict[type | tuple[type, ...], str] = {
    str: "string",
    (bool, BoolType): "boolean",
    (Decimal, int, float): "number",
    list: "array",
    dict: "object",
    datetime: "timestamp",
    timedelta: "duration",
}
_DURATION = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]++)?(?:ns|us|ms|s|m|h))++")
_TIME_PARTS = ("FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "DayOfYear", "Hours", "Minutes", "Seconds")


class Function(NamedTuple):
    signatures: dict[str, str]
    """The types of its arguments, such as "string string", with the type of the result. A method's object is first."""

    run: Callable[..., Any]
    takes_budget: bool = False
    """Whether it gets the Budget first, because its work is not in proportion to its arguments' own lengths."""


def kind_of(value: object) -> str:
    return _kind_of_class(cast(type, type(value)))


@cache
def _kind_of_class(cls: type) -> str:
    return next((kind for types, kind in _KINDS.items() if issubclass(cls, types)), "null")


def number(value: Any) -> Decimal:
    result = ARITHMETIC.create_decimal(repr(value) if type(value) is float else value)
    if not result.is_finite():
        raise ValueError
    return result


@lru_cache(maxsize=32)
def pattern(text: str) -> Any:
    """Raises ValueError."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, MAX_RULE_PATTERN_BYTES
    try:
        return re2.compile(text, options)
    except re2.error:
        raise ValueError from None


def _equal(budget: Budget, left: Any, right: Any) -> bool:
    """Unlike in Python, true is not 1."""
    budget.spend()
    if (kind := kind_of(left)) != kind_of(right):
        return False
    if kind in ("string", "array", "object") and len(left) != len(right):
        return False
    if kind == "array":
        return all(_equal(budget, *pair) for pair in zip(left, right, strict=True))
    if kind == "object":
        return all(key in right and _equal(budget, value, dict.get(right, key)) for key, value in left.items())
    budget.spend(len(left) // CHARACTERS_PER_STEP if kind == "string" else 0)
    return bool(number(left) == number(right) if kind == "number" else left == right)


def _is_in(budget: Budget, item: Any, container: Any) -> bool:
    return any(_equal(budget, item, each) for each in container)


def _add(budget: Budget, left: Any, right: Any) -> Any:
    budget.spend(len(left) + len(right) if isinstance(left, list) else 0)
    return left + right


def _numbers(budget: Budget, values: list[Any]) -> list[Decimal]:
    budget.spend(len(values))
    if any(kind_of(each) != "number" for each in values):
        raise TypeError
    return list(map(number, values))


def _matches(budget: Budget, text: str, regex: str) -> bool:
    compiled = pattern(str.__str__(regex))
    budget.spend((len(text) + CHARACTERS_PER_STEP) * compiled.programsize // CHARACTERS_PER_STEP)
    return compiled.search(text) is not None


def _round(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-places))


def _duration(text: str) -> timedelta:
    if not _DURATION.fullmatch(text):  # the library's own pattern takes exponential time to refuse a word
        raise ValueError
    return DurationType(text)


_ORDERED = {f"{kind} {kind}": "boolean" for kind in ("number", "string", "timestamp", "duration")}
_ANY_KIND = (*_KINDS.values(), "null")
_ANY_TWO = {f"{left} {right}": "boolean" for left in _ANY_KIND for right in _ANY_KIND}
_OF_NUMBERS = {"number number": "number"}
_SHIFTS = {"timestamp duration": "timestamp", "duration duration": "duration"}
_OF_STRINGS = {"string string": "boolean"}
_OF_A_LIST = {"array": "number"}
_TO_NUMBER = {"number": "number", "string": "number"}

FUNCTIONS = {
    "_==_": Function(_ANY_TWO, _equal, takes_budget=True),
    "_!=_": Function(_ANY_TWO, lambda *arguments: not _equal(*arguments), takes_budget=True),
    "_in_": Function({f"{a} {b}": "boolean" for a in _ANY_KIND for b in ("array", "object")}, _is_in, True),
    "_<_": Function(_ORDERED, operator.lt),
    "_<=_": Function(_ORDERED, operator.le),
    "_>_": Function(_ORDERED, operator.gt),
    "_>=_": Function(_ORDERED, operator.ge),
    "_+_": Function(
        _OF_NUMBERS | _SHIFTS | {"duration timestamp": "timestamp", "string string": "string", "array array": "array"},
        _add,
        takes_budget=True,
    ),
    "_-_": Function(_OF_NUMBERS | _SHIFTS | {"timestamp timestamp": "duration"}, operator.sub),
    "_*_": Function(_OF_NUMBERS, operator.mul),
    "_/_": Function(_OF_NUMBERS, operator.truediv),
    "_%_": Function(_OF_NUMBERS, operator.mod),
    "-_": Function({"number": "number"}, operator.neg),
    "!_": Function({"boolean": "boolean"}, operator.not_),
    "size": Function(dict.fromkeys(("string", "array", "object"), "number"), len),
    "sum": Function(_OF_A_LIST, lambda *arguments: sum(_numbers(*arguments)), takes_budget=True),
    "min": Function(_OF_A_LIST, lambda *arguments: min(_numbers(*arguments)), takes_budget=True),
    "max": Function(_OF_A_LIST, lambda *arguments: max(_numbers(*arguments)), takes_budget=True),
    "abs": Function({"number": "number"}, abs),
    "round": Function({"number": "number"} | _OF_NUMBERS, _round),
    "double": Function(_TO_NUMBER, number),
    "int": Function(_TO_NUMBER, lambda value: number(value).to_integral_value(decimal.ROUND_DOWN)),
    "string": Function(
        {"number": "string", "string": "string"}, lambda value: value if isinstance(value, str) else f"{value:f}"
    ),
    "contains": Function(_OF_STRINGS, operator.contains),
    "startsWith": Function(_OF_STRINGS, str.startswith),
    "endsWith": Function(_OF_STRINGS, str.endswith),
    "matches": Function(_OF_STRINGS, _matches, takes_budget=True),
    "lowerAscii": Function({"string": "string"}, lambda text: text.encode().lower().decode()),
    "upperAscii": Function({"string": "string"}, lambda text: text.encode().upper().decode()),
    "trim": Function({"string": "string"}, str.strip),
    # Given a string, the library would also read "now", and a rule's result would depend on the clock.
    "timestamp": Function({"string": "timestamp"}, lambda text: TimestampType(datetime.fromisoformat(text.upper()))),
    "duration": Function({"string": "duration"}, _duration),
    **{f"get{part}": Function({"timestamp": "number"}, base_functions[f"get{part}"]) for part in _TIME_PARTS},
}
