"""Which keywords each draft knows, and what kind of value they take."""

import json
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
# Google's SDK for Python writes its keywords in snake case.
_GEMINI_KEYWORDS = {
    re.sub("[A-Z]", r"_\g<0>", name).lower(): name for name in {*COUNTS, "anyOf", "additionalProperties"}
}
_GEMINI_KEYWORDS |= {"ref": "$ref", "property_ordering": "propertyOrdering"}
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,19})?")
_DECLARATION = re.compile(r"https?://json-schema\.org/draft[-/]0?(4|6|7|2019|2020)\b")


def draft_of(schema: object) -> Draft:
    declared = _DECLARATION.match(str(schema.get("$schema"))) if isinstance(schema, dict) else None
    return Draft(int(declared[1])) if declared else Draft.UNDECLARED


def from_gemini(schema: dict[str, Any]) -> dict[str, Any]:
    """Read Gemini's dialect, in which counts and constants are strings, and `nullable` also holds for `enum`."""
    if not _is_from_gemini(schema):
        return schema
    given = {keyword: value for keyword, value in schema.items() if value is not None or keyword == "const"}
    result = {_GEMINI_KEYWORDS.get(keyword, keyword): value for keyword, value in given.items()}
    if (written := result.get("type")) == _GEMINI_TYPES[-1]:
        del result["type"]
    elif written is not None:
        types = [name.lower() if name in _GEMINI_TYPES else name for name in _listed(written)]
        result["type"] = types if isinstance(written, list) else types[0]
    for keyword in COUNTS.intersection(result):
        result[keyword] = _unquoted(result[keyword])
    if isinstance(result.get("enum"), list):
        values = list(map(_unquoted, result["enum"])) if written in ("INTEGER", "NUMBER") else result["enum"]
        result["enum"] = [*values, None] if result.get("nullable") is True and None not in values else values
    return result


def _is_from_gemini(schema: dict[str, Any]) -> bool:
    """A type in upper case marks the dialect. A union and a reference have no type of their own."""
    if schema.get("type") is not None:
        return any(name in _GEMINI_TYPES for name in _listed(schema["type"]))
    branches = _listed(schema.get("anyOf") or schema.get("any_of"))
    is_union = any(isinstance(each, dict) and each.get("type") in _GEMINI_TYPES for each in branches)
    return is_union or (isinstance(schema.get("ref"), str) and schema["ref"].startswith("#/defs/"))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _unquoted(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and _DECIMAL.fullmatch(value) else value


def keywords_in_force(schema: dict[str, object], draft: Draft, ours: Container[str]) -> list[str]:
    """Our own keywords hold in every draft, even where it ignores all others beside a reference."""
    known = {"$ref"} if draft <= Draft.V7 and "$ref" in schema else _KNOWN[draft]
    return [keyword for keyword in schema if keyword in known or keyword in ours]
