"""Detects likely mistakes that JSON Schema silently accepts: misspelt keywords, and documents that are no schema."""

import difflib
from itertools import islice

from truecast.constraints.schema.drafts import ANNOTATIONS, KEYWORDS
from truecast.constraints.schema.extensions import EXTENSIONS

_MIN_SIMILARITY = 0.75  # low enough to match a four-letter word with two adjacent letters swapped
_SPELLINGS = {keyword.lower(): keyword for keyword in sorted(KEYWORDS)}
_ALIASES = {"min": "minimum", "max": "maximum", "regex": "pattern", "choices": "enum", "ref": "$ref"}
_ALIASES |= {name.replace("-", "_"): name for name in EXTENSIONS}
_WRAPPERS = {
    "schema": "give only what is under `schema`",
    "json_schema": "give only what is under `json_schema.schema`",
    "parameters": "give only what is under `parameters`",
    "openapi": "give one of `components.schemas`",
}
_MAX_COMPARED_KEYS = 32
_MAX_COMPARED_LENGTH = 64


def closest(word: str, words: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word[:_MAX_COMPARED_LENGTH], words, n=1, cutoff=_MIN_SIMILARITY)), None)


def meant_keyword(key: str) -> str | None:
    """Return the keyword that an unknown key resembles, or None."""
    if not _is_unknown(key):
        return None
    return _ALIASES.get(key) or _SPELLINGS.get(closest(key.lower(), list(_SPELLINGS)) or "")


def meant_extension(key: str, value: object) -> str | None:
    """Return the keyword of ours that this one misspells, or None.

    The value counts as well as the name, because other people's keywords are similar too: `x-roles` lists roles.
    """
    if not key.startswith(("x-", "x_", "X-", "X_")) or key in EXTENSIONS:
        return None
    names = [name.removeprefix("x-") for name, extension in EXTENSIONS.items() if extension.resembles(value)]
    return f"x-{meant}" if names and (meant := closest(key[2:].lower(), names)) else None


def why_no_schema(document: object) -> str | None:
    """Return why `document` was probably not meant as a schema, or None.

    Any object is a legal schema, but one that has only unknown keys would allow every answer.
    """
    if isinstance(document, str):
        return "it is only a string; give the schema itself, not its name or its path"
    if not isinstance(document, dict) or not KEYWORDS.union(EXTENSIONS).isdisjoint(document):
        return None
    unknown = list(islice(filter(_is_unknown, document), _MAX_COMPARED_KEYS))
    if not unknown or any(map(meant_keyword, unknown)):
        return None
    hint = next((_WRAPPERS[key] for key in unknown if key in _WRAPPERS), "list its fields under `properties`")
    return f"it has no keyword such as `type` at its top; {hint}"


def _is_unknown(key: str) -> bool:
    return not (key in KEYWORDS or key in ANNOTATIONS or key.startswith(("x-", "_")))
