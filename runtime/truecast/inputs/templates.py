"""Fills a prompt's template with a row's fields, or with a document."""

import re
from collections.abc import Sequence
from typing import Any

from truecast.inputs.content import Content, Part, message_content
from truecast.inputs.records import spelling_in
from truecast.inputs.values import as_text
from truecast.spec.documents import DocumentError

TEXT = "text"
"""The placeholder for a document's content."""

_CONTENT_MARK = "\0"  # no argument and no file's name can hold it
_PLACEHOLDER = re.compile(r'\{\{ *([^\s{}"][^{}"\n]*?) *\}\}|\{([^\s{}"][^{}"\n]*)\}')
_MAY_BE_LITERAL = re.compile("[:,|']|^[.0-9]+$")


def fill(template: str, fields: dict[str, Any]) -> str:
    """Replace each {name}. Braces in the values, and those around a list or JSON, stay as they are. Raises KeyError."""

    def value(found: re.Match[str]) -> str:
        name = spelling_in(fields, found[1] or found[2])
        return found[0] if name not in fields and _MAY_BE_LITERAL.search(name) else as_text(fields[name])

    return _PLACEHOLDER.sub(value, template)


def fill_document(template: str | None, fields: dict[str, Any], parts: Sequence[Part]) -> Content:
    """The document takes the place of {text}, or else follows the template. Raises DocumentError."""
    template = template or ""
    if TEXT not in map(str.casefold, placeholders(template)):
        template = f"{template}\n\n{{{TEXT}}}".lstrip()
    try:
        first, *later = fill(template, fields | {TEXT: _CONTENT_MARK}).split(_CONTENT_MARK)
    except KeyError as missing:
        raise DocumentError(f"a document has no field {missing}, but {', '.join([TEXT, *fields])}") from None
    return message_content([first, *(part for text in later for part in (*parts, text))])


def placeholders(template: str) -> list[str]:
    return [found[1] or found[2] for found in _PLACEHOLDER.finditer(template)]


def used_fields(template: str, fields: dict[str, Any]) -> list[str]:
    """The names of those fields that the template has a place for."""
    names = dict.fromkeys(spelling_in(fields, name) for name in placeholders(template))
    return [name for name in names if name in fields]


def required_names(template: str) -> list[str]:
    return [name for name in placeholders(template) if not _MAY_BE_LITERAL.search(name)]
