"""Hands a resolved schema to jsonschema-rs, which validates the standard keywords and calls back for ours."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jsonschema_rs

from truecast.constraints.regex.engine import ENGINE_OPTIONS, to_engine_syntax
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.schema import drafts
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.keywords import kind_of
from truecast.constraints.schema.nodes import Node

_APPLIED = "x-extensions"
"""An annotation that lists a node's extensions. The library reports where annotations apply, but not keywords."""


def library_validator(nodes: list[Node], root: int = 0) -> jsonschema_rs.Draft202012Validator:
    """Return the validator of the node at the index `root`. In its errors, each node is in `$defs` under its index.

    Every keyword keeps its value. Only what the library would read differently is changed: the draft, the references,
    and the dialect of patterns.
    """
    references = {node: {"$ref": f"#/$defs/{number}"} for number, node in enumerate(nodes)}
    definitions = {str(number): _definition(node, references) for number, node in enumerate(nodes)}
    keywords: dict[str, Any] = dict.fromkeys(EXTENSIONS, partial(_Callback, nodes))
    return jsonschema_rs.Draft202012Validator(
        references[nodes[root]] | {"$defs": definitions},
        validate_formats=True,
        pattern_options=ENGINE_OPTIONS,
        keywords=keywords,
    )


def places_of(name: str, validator: jsonschema_rs.Draft202012Validator, document: Any) -> Iterator[str]:
    """Yield the JSON pointers of the values in a valid document to which the extension of this name applies."""
    found: list[Any] = validator.evaluate(document).annotations()
    for each in found:
        if isinstance(each["annotations"], dict) and name in each["annotations"].get(_APPLIED, ()):
            yield each["instanceLocation"]


class _Callback:
    """One use of an extension. Its value is read from its node, since the library would pass only a copy as JSON."""

    def __init__(self, nodes: list[Node], _schema: object, _value: object, path: list[Any]) -> None:
        _, number, name = path
        self._extension, self._value = EXTENSIONS[name], nodes[int(number)].keywords[name]

    def validate(self, instance: Any) -> None:
        if kind_of(instance) in self._extension.kinds and (reason := self._extension.validate(self._value, instance)):
            raise ValueError(reason)


def _definition(node: Node, references: dict[Node, dict[str, str]]) -> dict[str, Any] | bool:
    if node.keywords.get("enum") == []:
        return False
    schema: dict[str, Any] = {}
    for keyword, value in node.keywords.items():
        if keyword in drafts.REFERENCES:
            schema.setdefault("allOf", []).append(references[value])
        elif keyword in drafts.ONE_SCHEMA:
            schema[keyword] = references[value]
        elif keyword in drafts.SCHEMA_LISTS:
            for inner in value:
                schema.setdefault(keyword, []).append(references[inner])
        elif keyword == "patternProperties":
            schema[keyword] = {}
            for pattern, inner in value.items():
                schema[keyword].setdefault(_translated(pattern), {"allOf": []})["allOf"].append(references[inner])
        elif keyword in drafts.SCHEMA_MAPS:
            schema[keyword] = {key: references[inner] for key, inner in value.items()}
        elif keyword == "pattern":
            schema[keyword] = _translated(value)
        elif keyword in EXTENSIONS:
            schema[keyword] = True
            schema.setdefault(_APPLIED, []).append(keyword)
        elif keyword != "format" or value in FORMATS:
            schema[keyword] = value
    return schema


def _translated(pattern: str) -> str:
    return to_engine_syntax(parse_regex(pattern))
