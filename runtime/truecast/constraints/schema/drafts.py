"""Which keywords each draft knows, and what kind of value they take."""

import re
from collections.abc import Container
from enum import IntEnum
from typing import Any


class Draft(IntEnum):
    V4 = 4
    V6 = 6
    V7 = 7
    V2019 = 2019
    V2020 = 2020
    UNDECLARED = 9999
    """2020-12, with the older spellings."""


ONE_SCHEMA = frozenset(
    {"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
SCHEMA_MAPS = frozenset({"dependentSchemas", "patternProperties", "properties"})
REFERENCES = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
COUNTS = frozenset(f"{end}{what}" for end in ("min", "max") for what in ("Contains", "Items", "Length", "Properties"))
BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
KEYWORDS = frozenset(
    {"const", "dependencies", "dependentRequired", "enum", "format", "pattern", "required", "type", "uniqueItems"}
).union(ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, REFERENCES, COUNTS, BOUNDS)
ANNOTATIONS = frozenset(
    {"$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary", "id"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "default", "definitions", "deprecated", "description"}
    | {"discriminator", "example", "examples", "nullable", "propertyOrdering", "readOnly", "title", "writeOnly"}
)
"""Keys that are known, but assert nothing themselves."""
TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")

_NEW_IN = {
    Draft.V6: {"const", "contains", "propertyNames"},
    Draft.V7: {"if", "then", "else"},
    Draft.V2019: {"$recursiveRef", "dependentRequired", "dependentSchemas", "maxContains", "minContains"}
    | {"unevaluatedItems", "unevaluatedProperties"},
    Draft.V2020: {"$dynamicRef", "prefixItems"},
}
_KNOWN = {draft: KEYWORDS.difference(*(new for since, new in _NEW_IN.items() if since > draft)) for draft in Draft}
_GEMINI_TYPES = (*(name.upper() for name in TYPES), "TYPE_UNSPECIFIED")
_DECLARATION = re.compile(r"https?://json-schema\.org/draft[-/]0?(4|6|7|2019|2020)\b")


def draft_of(schema: object) -> Draft:
    declared = _DECLARATION.match(str(schema.get("$schema"))) if isinstance(schema, dict) else None
    return Draft(int(declared[1])) if declared else Draft.UNDECLARED


def from_gemini(schema: dict[str, Any]) -> dict[str, Any]:
    """A type in upper case marks Gemini's dialect, in which counts are strings and `nullable` also holds for `enum`."""
    written = schema.get("type")
    names = written if isinstance(written, list) else [written]
    if not any(name in _GEMINI_TYPES for name in names):
        return schema
    types = [name.lower() if name in _GEMINI_TYPES else name for name in names]
    result = {keyword: value for keyword, value in schema.items() if value is not None or keyword == "const"}
    result["type"] = types if isinstance(written, list) else types[0]
    if written == _GEMINI_TYPES[-1]:
        del result["type"]
    for keyword in COUNTS.intersection(result):
        if isinstance(result[keyword], str) and re.fullmatch("[0-9]{1,19}", result[keyword]):
            result[keyword] = int(result[keyword])
    if result.get("nullable") is True and isinstance(result.get("enum"), list) and None not in result["enum"]:
        result["enum"] = [*result["enum"], None]
    return result


def keywords_in_force(schema: dict[str, object], draft: Draft, ours: Container[str]) -> list[str]:
    """Our own keywords hold in every draft, even where it ignores all others beside a reference."""
    known = {"$ref"} if draft <= Draft.V7 and "$ref" in schema else _KNOWN[draft]
    return [keyword for keyword in schema if keyword in known or keyword in ours]
