"""The ways in which models write a tool's arguments, other than JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

PYTHON_WORDS = {"true": "True", "false": "False", "null": "None"}

GAP = "\ue002"
"""Stands for a little whitespace, or for none."""
GAP_CHARACTERS = " \t\n"

_BARS = "|\N{FULLWIDTH VERTICAL LINE}"
CONTROL_TOKEN_STARTS = tuple(f"<{bar}" for bar in _BARS)

_BESIDE_A_TAG = re.compile(rf"(?:^|(?<=>))(?=<[^{_BARS}])|\n\s*(?=<)|(?<=>)\n\s*(?=\S)")


def loosened(text: str) -> str:
    """The markup with a GAP between its tags, since models do not keep to their templates' line breaks."""
    return _BESIDE_A_TAG.sub(GAP, text)


@dataclass(frozen=True, slots=True)
class Tags:
    """Each argument is between tags. A string is its raw text, and any other value is JSON or a Python literal."""

    first_key: str
    """The text before the first key."""

    next_key: str
    """The text between `after_value` and the next key."""

    before_string: str
    before_other: str
    """If this is the same as `before_string`, only the schema tells whether `1` is a string or a number."""

    after_value: str

    @property
    def shows_strings(self) -> bool:
        return self.before_string != self.before_other

    @property
    def closing_tag(self) -> str:
        return self.after_value.lstrip()

    @property
    def padding(self) -> str:
        """The whitespace before the closing tag. It is no part of the value, and the model may leave it out."""
        return self.after_value.removesuffix(self.closing_tag)

    @staticmethod
    def opening(before_value: str) -> tuple[str, str]:
        """The markup between a key and its value, and the padding after that."""
        return loosened(before_value.rstrip()).lstrip(GAP), before_value.removeprefix(before_value.rstrip())

    def write(self, arguments: Mapping[str, Any]) -> str:
        members = [
            key + (self.before_string + value if isinstance(value, str) else self.before_other + _json(value))
            for key, value in arguments.items()
        ]
        return self.first_key + self.next_key.join(each + self.after_value for each in members) if members else ""


@dataclass(frozen=True, slots=True)
class Keywords:
    """A list of arguments whose keys have no quotes, from just after its opening bracket."""

    assignment: str
    closing: str
    raw_quote: str | None = None
    """The text around a string that has no escapes. The keys of inner objects then have no quotes either.

    If it is None, the values are Python literals.
    """

    @property
    def first_part(self) -> str:
        """A pattern for a key without quotes, up to its first `assignment`."""
        inner = rf"[^\x00-\x1f{self.assignment}]"
        return rf"[^\x00-\x20{self.assignment}{self.closing},<'\"](?:{inner}*[^\x00-\x20{self.assignment}])?"

    @property
    def later_part(self) -> str:
        """A pattern for each further part of such a key. It is no value only if another `assignment` follows."""
        never = rf"\x00-\x20{self.assignment}{self.closing},<"
        return rf"""[^{never}\[{{'"][^{never}]*"""

    def is_bare(self, key: str) -> bool:
        """Whether the key may be written without quotes."""
        return bool(re.fullmatch(f"{self.first_part}(?:{self.assignment}{self.later_part})*", key))

    def write(self, arguments: Mapping[str, Any]) -> str:
        members = (
            f"{key if self.is_bare(key) else self._value(key)}{self.assignment}{self._value(value)}"
            for key, value in arguments.items()
        )
        return ("," if self.raw_quote else ", ").join(members) + self.closing

    def _value(self, value: Any) -> str:
        if self.raw_quote is None:
            return _python(value)
        if isinstance(value, dict):
            return "{" + self.write(value)
        if isinstance(value, list):
            return f"[{','.join(map(self._value, value))}]"
        return f"{self.raw_quote}{value}{self.raw_quote}" if isinstance(value, str) else _json(value)


Markup = Tags | Keywords

PYTHON_CALL = Keywords("=", ")")


def write_arguments(markup: Markup | None, arguments: Mapping[str, Any]) -> str:
    """A markup of None is JSON."""
    return _json(arguments) if markup is None else markup.write(arguments)


def escapes_strings(markup: Markup | None) -> bool:
    return markup is None or (isinstance(markup, Keywords) and markup.raw_quote is None)


def _python(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(key)}: {_python(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    return PYTHON_WORDS.get(text := _json(value), text)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
