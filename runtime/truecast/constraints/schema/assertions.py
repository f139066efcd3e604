"""Reads keyword values. A malformed value is refused, because guessing its meaning could accept a wrong answer."""

import difflib
import json
from decimal import Decimal
from typing import Any

from truecast.constraints.automata.charset import require_unicode
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_CONSTANTS, MAX_NUMBER_DIGITS
from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema.drafts import BOUNDS, COUNTS, TYPES

_PYTHON_TYPES = {"dict": "object", "list": "array", "tuple": "array", "str": "string", "float": "number"}
_LARGEST_COUNT = 2**53  # no answer is this long, and the validator counts in 64 bits


def read_assertion(keyword: str, value: Any) -> Any:
    """Check and return the value of a keyword that holds no subschema. The caller adds the pointer to any error."""
    if keyword in COUNTS:
        expect(_is_number(value) and value >= 0 and value == int(value), keyword, "a whole number, 0 or more")
        return min(int(value), _LARGEST_COUNT)
    if keyword in BOUNDS:
        expect(_is_number(value), keyword, "a number")
        expect(keyword != "multipleOf" or value > 0, keyword, "above 0")
        return value
    match keyword:
        case "type":
            return _types(value)
        case "required":
            return _names(value, keyword, "List the required keys beside `properties`.")
        case "dependentRequired":
            expect(isinstance(value, dict), keyword, "an object")
            return {_constant(key): _names(names, keyword) for key, names in value.items()}
        case "enum":
            expect(isinstance(value, list), keyword, "a list")
            expect(len(value) <= MAX_CONSTANTS, keyword, f"at most {MAX_CONSTANTS:,} values", "Use a `pattern`.")
        case "uniqueItems":
            expect(isinstance(value, bool), keyword, "true or false")
        case "format":
            expect(isinstance(value, str), keyword, "a string")
        case "pattern":
            expect(isinstance(value, str), keyword, "a string")
            matcher(value)
    return _constant(value)


def expect(holds: bool, keyword: str, what: str, hint: str = "") -> None:
    if not holds:
        raise ConstraintError(f"`{keyword}` must be {what}", hint=hint or "Correct it, or remove it.")


def _is_number(value: Any) -> bool:
    if type(value) not in (int, Decimal):
        return False
    _, digits, exponent = Decimal(value).as_tuple()
    if len(digits) + abs(int(exponent)) > MAX_NUMBER_DIGITS:
        raise ConstraintError(f"a number has more than {MAX_NUMBER_DIGITS} digits", hint="Round it, or remove it.")
    return True


def _constant(value: Any) -> Any:
    if isinstance(value, str):
        require_unicode(value)
    elif isinstance(value, list | dict):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _constant(part)
    else:
        _is_number(value)
    return value


def _names(value: Any, keyword: str, hint: str = "") -> list[str]:
    expect(isinstance(value, list) and all(isinstance(name, str) for name in value), keyword, "a list of keys", hint)
    return list(dict.fromkeys(_constant(value)))


def _types(value: Any) -> list[str]:
    names = value if isinstance(value, list) else [value]
    expect(bool(names), "type", "a name or a list of names")
    for name in names:
        if name not in TYPES:
            text = "null" if name is None else str(name).lower()[:40]
            close = difflib.get_close_matches(_PYTHON_TYPES.get(text, text), TYPES, n=1, cutoff=0.55)
            hint = f'Did you mean "{close[0]}"?' if close else f"The types are {', '.join(TYPES)}."
            raise ConstraintError(f"{json.dumps(name, default=str)[:60]} is not a type", hint=hint)
    return list(dict.fromkeys(names))
