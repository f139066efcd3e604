"""Finds the subschemas that no value satisfies by mistake. A schema with an optional one still compiles."""

from collections.abc import Iterator

from truecast.constraints.schema.cases import conjunction_of
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.simplify import Simplifier


def unwritable_parts(node: Node, simplifier: Simplifier) -> Iterator[Node]:
    """Those of this node's properties and items. Raises TooComplexError."""

    def is_contradiction(part: Node) -> bool:
        return not _forbids(part) and not simplifier.cases(conjunction_of(part))

    items = [node.keywords["items"]] if "items" in node.keywords else []
    for part in (*node.keywords.get("properties", {}).values(), *items):
        branches = part.keywords.get("anyOf", ())
        is_only_null = any(map(is_contradiction, branches)) and all(
            case.kind == "null" for case in simplifier.cases(conjunction_of(part))
        )
        if is_only_null or is_contradiction(part):
            yield part


def _forbids(node: Node) -> bool:
    """`false` and `not` are how an author forbids a key on purpose."""
    return node.written is False or "not" in node.keywords or any(map(_forbids, node.applied_in_place()))
