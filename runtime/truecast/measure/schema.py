"""The JSON Schema of a measurement. The client validates every answer itself, and does not rely on the server."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jsonschema_rs

from truecast.client.schema_files import declared_name, read_declaration
from truecast.constraints.broken_rules import BrokenRule, broken_rule
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULE_STEPS, Budget, TooComplexError
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.extensions.rules import Rules
from truecast.constraints.schema.library import library_validator
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source
from truecast.constraints.validation import Validator, validator_for
from truecast.spec.declarations import Declaration, SchemaPrompt
from truecast.spec.documents import DocumentError

_OPENING = re.compile(r"[{\[]")


@dataclass(frozen=True, eq=False)
class Schema:
    """A JSON Schema. Its validators are built on first use, so that --unique-schemas does not slow the timed part."""

    document: dict[str, Any]
    declared_as: str | None = None
    """Its name, if it comes from a manifest."""

    reference: str | None = None
    """The value of --schema, which may name a Pydantic class."""

    prompt: SchemaPrompt = field(default_factory=SchemaPrompt)
    _node_validators: dict[Node, jsonschema_rs.Draft202012Validator] = field(default_factory=dict, init=False)

    @cached_property
    def source(self) -> Source:
        return Source.json_schema(self.document)

    @cached_property
    def declaration(self) -> Declaration:
        return Declaration(self.source, self.prompt)

    @cached_property
    def nodes(self) -> list[Node]:
        """All subschemas, with the root first."""
        return resolve(self.source.text)

    @cached_property
    def _validator(self) -> Validator:
        return validator_for(self.source)

    def accepts(self, text: str) -> bool:
        return self._validator.violation(text) is None

    def fits(self, value: Any, nodes: Iterable[Node]) -> bool:
        """Whether any of the subschemas accepts the value."""
        return any(self.explain_violation(value, node) is None for node in nodes)

    def stands_for_absent(self, label: Any, nodes: list[Node]) -> bool:
        """Whether the label is null for a field that cannot be, so that a right answer leaves the field out."""
        return label is None and bool(nodes) and not self.fits(None, nodes)

    def validation_error(self, text: str) -> str | None:
        """Why the text is not a valid answer, or None if it is one."""
        violation = self._validator.violation(text)
        try:
            return violation and (self.explain_violation(json.loads(text), self.nodes[0]) or violation)
        except (ValueError, RecursionError):
            return violation

    def explain_violation(self, value: Any, node: Node) -> str | None:
        """Why `value` does not match `node`, or None if it does.

        Unlike the server's message, this one quotes the value and the rule, which a person or a retrying model needs.
        """
        if node not in self._node_validators:
            self._node_validators[node] = library_validator(self.nodes, self.nodes.index(node))
        error = next(self._node_validators[node].iter_errors(value), None)
        if error is None:
            return None
        message = error.message
        match error.schema_path:
            case ["$defs", number, "pattern"]:  # The library would quote the translated pattern.
                message = f"{json.dumps(error.instance)} does not match {self.nodes[int(number)].keywords['pattern']}"
            case ["$defs", _, Rules.name | "anyOf" | "oneOf"] if broken := _broken_rule(node, value):
                return f"{', '.join(broken.fields) or 'the value'}: {broken.message}"
            case ["$defs", _, keyword] if keyword in EXTENSIONS:
                message = f"{json.dumps(error.instance)} {error.message}"
        place = "".join(f"/{part}" for part in error.instance_path)
        return f"{place}: {message}" if place else message


def _broken_rule(node: Node, value: Any) -> BrokenRule | None:
    try:
        return broken_rule(node, value, Budget(MAX_RULE_STEPS))
    except TooComplexError:
        return None


def read_schema(reference: str) -> Schema:
    declaration = read_declaration(reference)
    source = declaration.source
    document = json.loads(source.text) if source.kind == "json_schema" else None
    if not isinstance(document, dict):
        raise DocumentError(f"{reference} is not a JSON Schema, and only those can be measured")
    try:
        validator_for(source)
    except ConstraintError as error:
        raise DocumentError(f"{reference}: {error}") from None
    return Schema(document, declared_name(reference), reference, declaration.prompt)


def extract_json(answer: str) -> str:
    """The first JSON object or array in an answer, or the whole answer if it has none.

    An application without a constraint would extract it from prose or a code fence in the same way.
    """
    decoder, position = json.JSONDecoder(), 0
    while opening := _OPENING.search(answer, position):
        try:
            return answer[opening.start() : decoder.raw_decode(answer, opening.start())[1]]
        except json.JSONDecodeError as error:
            position = error.pos  # Skip the broken value, since an object nested in it could look like an answer.
        except (ValueError, RecursionError):
            break
    return answer
