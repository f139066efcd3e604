"""The first stage: turns the text of a schema, in any draft, into nodes. Unreachable subschemas are not read."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from truecast.constraints.automata.charset import require_unicode
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_APPLIED_SUBSCHEMAS, MAX_DEPTH, MAX_PATTERNS, MAX_SUBSCHEMAS
from truecast.constraints.mistakes import meant_extension
from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema import drafts
from truecast.constraints.schema.assertions import expect, read_assertion
from truecast.constraints.schema.discriminators import require_tags
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.nodes import Node, child_pointer
from truecast.constraints.schema.references import RECURSIVE_ANCHOR, Location, References
from truecast.constraints.source import read_json

Scope = tuple[tuple[str, str], ...]
"""For each dynamic anchor on the way from the root, the outermost resource that has it."""


def resolve(text: str) -> list[Node]:
    """Return every node of the schema. The first is the root."""
    nodes = _Resolver(read_json(text), dynamic='"$dynamicRef"' in text or '"$recursiveRef"' in text).run()
    counts: dict[Node, int] = {}
    for node in nodes:
        _count_applied(node, counts, [])
    require_tags(nodes)
    for name, extension in EXTENSIONS.items():
        users = [node for node in nodes if name in node.keywords]
        extension.check_size([node.keywords[name] for node in users])
        for node in users:
            _check_extension(node, name)
    return nodes


def _check_extension(node: Node, name: str) -> None:
    try:
        node.keywords[name] = EXTENSIONS[name].check(node.keywords[name], node)
    except ConstraintError as error:
        raise ConstraintError(error.reason, error.pointer or node.at(name), error.hint) from None
    if node.keywords[name] is None:
        del node.keywords[name]


class _Resolver:
    def __init__(self, document: Any, *, dynamic: bool) -> None:
        self.draft = drafts.draft_of(document)
        self.references = References(document, self.draft)
        self.dynamic = dynamic
        self.nodes: list[Node] = []
        self.known: dict[tuple[str, Scope], Node] = {}
        self.unread: deque[tuple[Node, Location, Scope]] = deque()
        self.patterns: set[str] = set()

    def run(self) -> list[Node]:
        self._node(self.references.root, ())
        while self.unread:
            self._read(*self.unread.popleft())
        return self.nodes

    def _node(self, location: Location, scope: Scope) -> Node:
        """A subschema gets a node for each scope that it is reached in, which makes dynamic references static."""
        if self.dynamic:
            entered = dict.fromkeys(self.references.dynamic_anchors(location.base), location.base)
            scope = tuple(sorted((entered | dict(scope)).items()))
        node = self.known.get((location.pointer, scope))
        if node is None:
            if len(self.nodes) >= MAX_SUBSCHEMAS:
                raise ConstraintError(f"the schema has more than {MAX_SUBSCHEMAS:,} subschemas", hint="Split it.")
            node = self.known[location.pointer, scope] = Node(location.pointer, written=location.schema)
            self.nodes.append(node)
            self.unread.append((node, location, scope))
        return node

    def _read(self, node: Node, location: Location, scope: Scope) -> None:
        schema = location.schema
        if isinstance(schema, bool):
            node.keywords = {} if schema else {"enum": []}
            return
        if not isinstance(schema, dict):
            raise ConstraintError("a schema must be an object or a boolean", node.pointer, 'Try {"type": "string"}.')
        for key, value in schema.items():
            if meant := meant_extension(key, value):
                pointer = child_pointer(node.pointer, key)
                raise ConstraintError(f"`{key}` is not a keyword", pointer, f"Did you mean `{meant}`?")
        schema = drafts.from_gemini(schema)
        for written in drafts.keywords_in_force(schema, self.draft, EXTENSIONS):
            pointer = f"{node.pointer}/{written}"
            try:
                for keyword, value in _as_draft_2020(written, schema):
                    node.keywords[keyword] = self._value(keyword, Location(value, pointer, location.base), scope)
                    if keyword != written:
                        node.older_names[keyword] = written
            except ConstraintError as error:
                raise ConstraintError(error.reason, error.pointer or pointer, error.hint) from None
        if schema.get("nullable") is True:
            self._admit_null(node)

    def _value(self, keyword: str, location: Location, scope: Scope) -> Any:
        value, pointer, base = location

        def subschema(schema: Any, at: str) -> Node:
            return self._node(self.references.location(schema, at, base), scope)

        if keyword in drafts.ONE_SCHEMA:
            return subschema(value, pointer)
        if keyword in drafts.SCHEMA_LISTS:
            expect(isinstance(value, list) and (bool(value) or keyword == "prefixItems"), keyword, "a list of schemas")
            return [subschema(item, f"{pointer}/{index}") for index, item in enumerate(value)]
        if keyword in drafts.SCHEMA_MAPS:
            expect(isinstance(value, dict), keyword, "an object of schemas")
            require_unicode("".join(value))
            for pattern in value if keyword == "patternProperties" else ():
                self._count_pattern(pattern)
                matcher(pattern)
            return {key: subschema(item, child_pointer(pointer, key)) for key, item in value.items()}
        if keyword in drafts.REFERENCES:
            expect(isinstance(value, str), keyword, "a string")
            return self._node(self._target(keyword, location, scope), scope)
        if keyword == "pattern":
            self._count_pattern(str(value))
        return value if keyword in EXTENSIONS else read_assertion(keyword, value)

    def _count_pattern(self, pattern: str) -> None:
        self.patterns.add(pattern)
        if len(self.patterns) > MAX_PATTERNS:
            raise ConstraintError(f"the schema has more than {MAX_PATTERNS:,} different patterns", hint="Split it.")

    def _target(self, keyword: str, location: Location, scope: Scope) -> Location:
        target = self.references.look_up(location.schema, location.base, location.pointer)
        anchor = location.schema.partition("#")[2] or RECURSIVE_ANCHOR
        if keyword == "$dynamicRef" and anchor in self.references.dynamic_anchors(target.base):
            return self.references.dynamic_anchors(dict(scope).get(anchor, target.base))[anchor]
        return target

    def _admit_null(self, node: Node) -> None:
        """Apply `nullable: true`, which generators write beside any `$schema`.

        As in OpenAPI 3.0.3, an `enum` must still list null. Next to a reference or a combinator, null becomes an
        alternative, which is what authors intend.
        """
        is_combined = any(node.applied_in_place())
        if "type" in node.keywords and not (is_combined and node.keywords.keys().isdisjoint(("enum", "const"))):
            node.keywords["type"] = list(dict.fromkeys([*node.keywords["type"], "null"]))
        elif is_combined:
            branches = [
                Node(node.pointer, node.keywords, None, node.older_names),
                Node(node.pointer, {"type": ["null"]}),
            ]
            self.nodes += branches
            node.keywords, node.older_names = {"anyOf": branches}, {"anyOf": "nullable"}


def _as_draft_2020(keyword: str, schema: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the draft 2020-12 keywords and values that are equivalent to this keyword."""
    value = schema[keyword]
    match keyword:
        case "items" if isinstance(value, list):
            expect("prefixItems" not in schema, keyword, "one schema when it is beside `prefixItems`")
            yield "prefixItems", value
        case "additionalItems":
            if isinstance(schema.get("items"), list):
                yield "items", value
        case "minimum" | "maximum" if schema.get(f"exclusive{keyword.title()}") is True:
            yield f"exclusive{keyword.title()}", value
        case "exclusiveMinimum" | "exclusiveMaximum" if isinstance(value, bool):
            pass
        case "dependencies":
            expect(isinstance(value, dict), keyword, "an object")
            expect(
                not schema.keys() & {"dependentRequired", "dependentSchemas"},
                keyword,
                "used without `dependentRequired` and `dependentSchemas`",
            )
            yield "dependentRequired", {key: each for key, each in value.items() if isinstance(each, list)}
            yield "dependentSchemas", {key: each for key, each in value.items() if not isinstance(each, list)}
        case "$recursiveRef":
            yield "$dynamicRef", value
        case _:
            yield keyword, value


def _count_applied(node: Node, counts: dict[Node, int], path: list[Node]) -> int:
    """Count the subschemas that the validator applies to one value for this node. Refuses cycles and large counts."""
    if node not in counts:
        if node in path:
            raise ConstraintError(
                "the schema refers to itself without end", path[-1].pointer, "Recurse inside `properties` or `items`."
            )
        if len(path) > MAX_DEPTH:
            raise ConstraintError(f"references are chained more than {MAX_DEPTH} deep", node.pointer, "Flatten them.")
        counts[node] = 1 + sum([_count_applied(inner, counts, [*path, node]) for inner in node.applied_in_place()])
        if counts[node] > MAX_APPLIED_SUBSCHEMAS:
            raise ConstraintError(
                f"more than {MAX_APPLIED_SUBSCHEMAS:,} subschemas apply to one value", node.pointer, "Use fewer."
            )
    return counts[node]
