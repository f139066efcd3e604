"""What JSON Schema takes in silence, though nobody means it."""

import difflib
from itertools import islice

from truecast.constraints.schema.drafts import ANNOTATIONS, KEYWORDS

_SIMILAR = 0.75  # two neighbouring letters swapped in a word of four
_SPELLINGS = {keyword.lower(): keyword for keyword in sorted(KEYWORDS)}
_BORROWED = {"min": "minimum", "max": "maximum", "regex": "pattern", "choices": "enum", "ref": "$ref"}
_WRAPPERS = {
    "schema": "give only what is under `schema`",
    "json_schema": "give only what is under `json_schema.schema`",
    "parameters": "give only what is under `parameters`",
    "openapi": "give one of `components.schemas`",
}
_MAX_COMPARED_KEYS = 32
_MAX_COMPARED_LENGTH = 64


def closest(word: str, words: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word[:_MAX_COMPARED_LENGTH], words, n=1, cutoff=_SIMILAR)), None)


def meant_keyword(key: str) -> str | None:
    """The keyword that an unknown key resembles."""
    if not _is_foreign(key):
        return None
    return _BORROWED.get(key) or _SPELLINGS.get(closest(key.lower(), list(_SPELLINGS)) or "")


def why_no_schema(document: object) -> str | None:
    """Any object is a schema, but one with only foreign keys is something else, and would allow every answer."""
    if isinstance(document, str):
        return "it is only a string; give the schema itself, not its name or its file's"
    if not isinstance(document, dict) or not KEYWORDS.isdisjoint(document):
        return None
    foreign = list(islice(filter(_is_foreign, document), _MAX_COMPARED_KEYS))
    if not foreign or any(map(meant_keyword, foreign)):
        return None
    hint = next((_WRAPPERS[key] for key in foreign if key in _WRAPPERS), "list its fields under `properties`")
    return f"it has no keyword such as `type` at its top; {hint}"


def _is_foreign(key: str) -> bool:
    return not (key in KEYWORDS or key in ANNOTATIONS or key.startswith(("x-", "_")))
