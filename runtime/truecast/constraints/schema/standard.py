"""Writes nodes as a plain draft 2020-12 document, for the validator's library.

Every keyword keeps its value. Only what the library would read otherwise is settled: the draft, the references, and
the dialect of patterns.
"""

from typing import Any

from truecast.constraints.regex.engine import to_engine_syntax
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.schema import drafts
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.nodes import Node


def standard_schema(nodes: list[Node]) -> dict[str, Any]:
    """Each node is in `$defs`, under its index."""
    references = {node: {"$ref": f"#/$defs/{number}"} for number, node in enumerate(nodes)}
    definitions = {str(number): _definition(node, references) for number, node in enumerate(nodes)}
    return references[nodes[0]] | {"$defs": definitions}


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
        elif keyword != "format" or value in FORMATS:
            schema[keyword] = value
    return schema


def _translated(pattern: str) -> str:
    return to_engine_syntax(parse_regex(pattern))
