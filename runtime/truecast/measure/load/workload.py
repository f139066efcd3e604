"""The prompts and schemas that a benchmark sends."""

import itertools
import secrets
from collections.abc import Sequence
from typing import Any

from truecast.measure.cases import Case
from truecast.measure.schema import Schema
from truecast.spec.documents import DocumentError

DEFAULT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "summary": {"type": "string", "maxLength": 120},
        "area": {"enum": ["billing", "delivery", "account", "other"]},
        "priority": {"type": "integer", "minimum": 1, "maximum": 5},
        "refund": {"type": "boolean"},
    },
    "required": ["summary", "area", "priority", "refund"],
    "additionalProperties": False,
}
DEFAULT_CASES = tuple(
    Case(prompt=f"File a support ticket for this message: {message}")
    for message in (
        "I was charged twice for my March invoice, and I would like the second payment back.",
        "The parcel was due on Monday. The tracking page has not changed for four days.",
        "I cannot sign in since I changed my phone, because the code goes to my old number.",
        "One of the six glasses arrived cracked. The rest are fine, so a replacement would do.",
    )
)


class Workload:
    def __init__(self, cases: Sequence[Case], schema: Schema, *, unique_schemas: bool) -> None:
        if unique_schemas and not isinstance(schema.document.get("properties"), dict):
            raise DocumentError(
                "--unique-schemas needs a schema with `properties` at its root, because it adds a property"
            )
        self.schema = schema
        self._cases = cases
        self._numbers = itertools.count()
        self._run = secrets.token_hex(4)
        self._unique_schemas = unique_schemas

    def next_request(self) -> tuple[Case, Schema, str]:
        """The next case, its schema and a cache salt.

        The prompt starts with a random tag, so a repeat misses the prefix cache. Each pass over the cases has its own
        salt, or a repeat would be drafted from the answer that it got before.
        """
        passes, index = divmod(next(self._numbers), len(self._cases))
        case, tag = self._cases[index], secrets.token_hex(4)
        tagged = case.model_copy(update={"prompt": f"[{tag}] {case.prompt}"})
        return tagged, self._variant(tag) if self._unique_schemas else self.schema, f"{self._run}-{passes}"

    def _variant(self, tag: str) -> Schema:
        """The schema with one more optional property, which changes the grammar but hardly changes an answer."""
        document = self.schema.document
        properties = document["properties"] | {f"tag_{tag}": {"type": "null"}}
        return Schema(document | {"properties": properties}, prompt=self.schema.prompt)
