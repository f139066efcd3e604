"""A declared schema as a server uses it: the constraint, and the prompt that goes with it."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from truecast.constraints.errors import ConstraintError
from truecast.constraints.options import JsonStyle
from truecast.constraints.report import Report, report_on
from truecast.constraints.schema.extensions.quote import quoting_from
from truecast.constraints.source import Source
from truecast.constraints.validation import validator_for
from truecast.spec.base import SpecPart

Role = Literal["system", "user", "assistant"]


class Example(SpecPart):
    """A document and the right answer to it."""

    input: str = Field(min_length=1)
    """The text of the user's message."""

    output: str
    """The answer. It must match the schema, and its quotes must be in `input`. For a JSON Schema it is JSON in a
    string, because the API server sorts the keys of objects."""


class SchemaPrompt(SpecPart):
    instructions: str = ""
    examples: tuple[Example, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.instructions or self.examples)

    def opening(self, *system: str) -> list[tuple[Role, str]]:
        """The first messages of a conversation, given the client's own system messages.

        They are the same for every document, so that the engine's prefix cache reads them only once.
        """
        text = "\n\n".join(filter(None, (self.instructions, *system)))
        turns: list[tuple[Role, str]] = [("system", text)] if text else []
        for example in self.examples:
            turns += [("user", example.input), ("assistant", example.output)]
        return turns


@dataclass(frozen=True)
class Declaration:
    source: Source
    prompt: SchemaPrompt = field(default_factory=SchemaPrompt)

    @cached_property
    def digest(self) -> str:
        """Without a prompt, it is that of the constraint alone."""
        if not self.prompt:
            return self.source.digest
        return Source(self.source.kind, json.dumps([self.source.text, self.prompt.model_dump()])).digest

    def described(self) -> dict[str, Any]:
        """The fields that /v1/models/NAME/SCHEMA has besides those of every model."""
        kind, text = self.source.kind, self.source.text
        name = {"json_schema": "schema", "ebnf": "grammar"}.get(kind, kind)
        value = text if kind in ("regex", "ebnf") else json.loads(text)
        return {name: value, **self.prompt.model_dump(exclude_defaults=True), "schema_digest": self.digest}


def check_examples(declaration: Declaration) -> None:
    """Raises ConstraintError for an example whose output the server would not return as an answer."""
    if not (examples := declaration.prompt.examples):
        return
    validator = validator_for(declaration.source)
    for index, example in enumerate(examples):
        with quoting_from([example.input]):
            violation = validator.violation(example.output)
        if violation:
            hint = ""
            if example.output.endswith("\n"):
                hint = "It ends in a line break, which `output: |-` leaves off."
            elif violation.endswith("/x-quote"):
                hint = "A quote must have the very characters of the example's input."
            raise ConstraintError(f"examples[{index}].output is not valid: {violation}", hint=hint)


def report_on_declaration(declaration: Declaration, style: JsonStyle, thorough: bool) -> Report:
    try:
        check_examples(declaration)
    except ConstraintError as error:
        return Report(error=error)
    return report_on(declaration.source, style, thorough=thorough)
