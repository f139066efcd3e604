"""Fills a prompt's template with a row's fields."""

import re

from truecast.client.requests import Json
from truecast.inputs.records import spelling_in
from truecast.inputs.values import as_text

_PLACEHOLDER = re.compile(r'\{\{ *([^\s{}"][^{}"\n]*?) *\}\}|\{([^\s{}"][^{}"\n]*)\}')
_MAY_BE_LITERAL = re.compile("[:,|']|^[.0-9]+$")


def fill(template: str, fields: Json) -> str:
    """Replace each {name}. Braces in the values, and those around a list or JSON, stay as they are. Raises KeyError."""

    def value(found: re.Match[str]) -> str:
        name = spelling_in(fields, found[1] or found[2])
        return found[0] if name not in fields and _MAY_BE_LITERAL.search(name) else as_text(fields[name])

    return _PLACEHOLDER.sub(value, template)


def placeholders(template: str) -> list[str]:
    return [found[1] or found[2] for found in _PLACEHOLDER.finditer(template)]


def required_names(template: str) -> list[str]:
    return [name for name in placeholders(template) if not _MAY_BE_LITERAL.search(name)]
