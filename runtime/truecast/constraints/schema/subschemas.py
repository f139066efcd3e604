"""Finds the subschemas that describe a value, its members and its items."""

from collections.abc import Callable, Iterable, Iterator

from truecast.constraints.schema.nodes import Node


def possible_nodes(nodes: list[Node]) -> list[Node]:
    """These subschemas, and those within them that may describe the same value."""
    return _closure(nodes, _describing)


def binding_nodes(nodes: list[Node]) -> list[Node]:
    """These subschemas, and those within them that the value must match too."""
    return _closure(nodes, lambda node: [*filter(None, [node.keywords.get("$ref")]), *node.keywords.get("allOf", ())])


def member_names(nodes: list[Node]) -> list[str]:
    """In the schema's order."""
    return list(dict.fromkeys(name for node in nodes for name in node.keywords.get("properties", {})))


def member_nodes(nodes: list[Node], key: str) -> list[Node]:
    return [node.keywords["properties"][key] for node in nodes if key in node.keywords.get("properties", {})]


def item_nodes(nodes: list[Node]) -> list[Node]:
    return [node.keywords["items"] for node in nodes if "items" in node.keywords]


def _describing(node: Node) -> Iterator[Node]:
    """`not` and `if` only test a value."""
    tests = (node.keywords.get("not"), node.keywords.get("if"))
    return (inner for inner in node.applied_in_place() if inner not in tests)


def _closure(nodes: list[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    found: dict[Node, None] = {}
    waiting = nodes[::-1]
    while waiting:
        if (node := waiting.pop()) not in found:
            found[node] = None
            waiting += reversed(list(step(node)))
    return list(found)
