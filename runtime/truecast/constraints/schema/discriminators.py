"""Makes the tag that a union's `discriminator` names a required key, as OpenAPI says that it is.

Pydantic leaves a tag that has a default out of `required`, and yet rejects an object without it.
"""

from collections.abc import Iterator

from truecast.constraints.schema.nodes import Node


def require_tags(nodes: list[Node]) -> None:
    """The nodes that this needs are added to `nodes`."""
    for node in nodes.copy():
        match node.written:
            case {"discriminator": {"propertyName": str(tag)}}:
                for branches in (node.keywords.get("oneOf", []), node.keywords.get("anyOf", [])):
                    for index, branch in enumerate(branches):
                        is_declared = _declares(branch, tag) or tag in node.keywords.get("properties", ())
                        if is_declared and not (_requires(branch, tag) or _requires(node, tag)):
                            # The branch comes first, so that the tag keeps its place among the keys.
                            required = Node(node.pointer, {"required": [tag]}, None, {"required": "discriminator"})
                            branches[index] = Node(branch.pointer, {"allOf": [branch, required]})
                            nodes += [required, branches[index]]


def _declares(node: Node, tag: str) -> bool:
    return tag in node.keywords.get("properties", ()) or any(_declares(each, tag) for each in node.applied_in_place())


def _requires(node: Node, tag: str) -> bool:
    return tag in node.keywords.get("required", ()) or any(_requires(each, tag) for each in _conjuncts(node))


def _conjuncts(node: Node) -> Iterator[Node]:
    yield from node.keywords.get("allOf", ())
    if "$ref" in node.keywords:
        yield node.keywords["$ref"]
