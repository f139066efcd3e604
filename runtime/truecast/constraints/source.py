"""A constraint as its author wrote it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

Kind = Literal["json_schema", "regex", "choices", "ebnf"]


@dataclass(frozen=True, slots=True)
class Source:
    """Hashable and cheap to send to another process. Schemas and choices are JSON text, with keys in their order."""

    kind: Kind
    text: str

    @classmethod
    def json_schema(cls, schema: object) -> Self:
        return cls("json_schema", json.dumps(schema, separators=(",", ":")))

    @classmethod
    def choices(cls, choices: Sequence[str]) -> Self:
        return cls("choices", json.dumps(list(choices)))
