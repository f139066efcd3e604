"""Finds things in JSON text without mistaking what is inside a string for them. The text may end anywhere."""

import re

_CONTENT = r'(?:[^"\\]++|\\.)*+'
_OPEN_STRING = re.compile(rf'(?:[^"]++|"{_CONTENT}")*+(?:(?P<quote>"){_CONTENT}(?P<escape>\\)?)?', re.DOTALL)


def lexer(outside: str) -> re.Pattern[str]:
    """A pattern that matches each string, as the group `string`, and each match of `outside` between the strings."""
    return re.compile(rf'(?P<string>"{_CONTENT}["\\]?)|{outside}', re.DOTALL)


def reopening(text: str) -> str:
    """What to put before the next piece of text, so that a lexer goes on in the string that this piece left open."""
    found = _OPEN_STRING.match(text)
    assert found
    return (found["quote"] or "") + (found["escape"] or "")
