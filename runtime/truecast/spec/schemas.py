"""Constraints declared in the resource."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from truecast.constraints.mistakes import why_no_schema
from truecast.constraints.source import Source
from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.declarations import Declaration, Example, SchemaPrompt
from truecast.spec.documents import DocumentError, parse_document
from truecast.spec.pod import ObjectName, RequestedName

MAX_EXAMPLES = 256

_FORMS = ("jsonSchema", "regex", "choices", "grammar", "configMapKeyRef")
_ONE_FORM = f"set exactly one of {', '.join(_FORMS)}"


class ConfigMapKeyRef(SpecPart):
    """A key of a ConfigMap in the resource's namespace."""

    name: ObjectName
    """The ConfigMap's name."""

    key: str = Field(min_length=1, max_length=253)
    """The key that holds the JSON Schema, as JSON or YAML."""


class DeclaredSchema(SpecPart):
    """A constraint that is compiled before a pod is Ready. Clients select it with the model name RESOURCE/SCHEMA."""

    model_config = cel_rules((f"[{', '.join(f'has(self.{form})' for form in _FORMS)}].exists_one(x, x)", _ONE_FORM))

    name: RequestedName
    """The schema's name. A client selects the schema by sending the model name RESOURCE/SCHEMA."""

    json_schema: str | None = None
    """A JSON Schema, written as a string of JSON or YAML. It must be a string because the API server sorts the keys of
    objects, and the model writes required properties in the order in which the schema lists them."""

    regex: str | None = None
    """A regular expression that the whole answer must match."""

    choices: tuple[str, ...] | None = Field(default=None, min_length=1)
    """A list of strings. The answer is exactly one of them."""

    grammar: str | None = None
    """A grammar in EBNF (GBNF), which starts at the rule `root`, or in Lark, which starts at the rule `start`."""

    config_map_key_ref: ConfigMapKeyRef | None = None
    """A reference to a ConfigMap key that holds a JSON Schema."""

    instructions: str | None = None
    """What the model is to do. It begins the system message, so a client need send only the document."""

    examples: tuple[Example, ...] | None = Field(default=None, max_length=MAX_EXAMPLES)
    """Documents with their right answers. The model reads them as earlier turns, and cannot quote from them."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        forms = (self.json_schema, self.regex, self.choices, self.grammar, self.config_map_key_ref)
        if sum(form is not None for form in forms) != 1:
            raise ValueError(_ONE_FORM)
        return self

    def prompt(self) -> SchemaPrompt:
        examples = self.examples or ()
        if self.json_schema is not None:  # YAML's `|` adds a line break, which the model would learn to write
            examples = tuple(each.model_copy(update={"output": each.output.strip()}) for each in examples)
        return SchemaPrompt(instructions=(self.instructions or "").strip(), examples=examples)

    def source(self) -> Source | None:
        """Return the constraint, or None if it is in a ConfigMap. Raises DocumentError if the schema is malformed."""
        if self.json_schema is not None:
            document = parse_document(self.json_schema)
            if cause := why_no_schema(document):
                raise DocumentError(f"this is not a JSON Schema: {cause}")
            return Source.json_schema(document)
        if self.regex is not None:
            return Source("regex", self.regex)
        if self.choices is not None:
            return Source.choices(self.choices)
        return None if self.grammar is None else Source("ebnf", self.grammar)


class SchemaSet(SpecPart):
    """The file in which the operator passes schemas to pods. Pods of older releases must be able to read it."""

    model_config = ConfigDict(extra="ignore")

    version: Literal[1] = 1
    schemas: tuple[DeclaredSchema, ...] = ()
    prompts: dict[str, SchemaPrompt] | None = None
    """They lie apart from their schemas, because older pods refuse a schema with a field that they do not know."""

    @classmethod
    def of(cls, schemas: Sequence[DeclaredSchema]) -> Self:
        bare = tuple(each.model_copy(update=dict.fromkeys(SchemaPrompt.model_fields)) for each in schemas)
        prompts = {each.name: each.prompt() for each in schemas}
        return cls(schemas=bare, prompts={name: each for name, each in prompts.items() if each} or None)

    def declared(self) -> tuple[DeclaredSchema, ...]:
        prompts = self.prompts or {}
        return tuple(each.model_copy(update=dict(prompts.get(each.name, ()))) for each in self.schemas)

    def dump(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def declarations_by_name(schemas: Iterable[DeclaredSchema]) -> dict[str, Declaration]:
    """ConfigMap references must already be resolved."""
    declarations: dict[str, Declaration] = {}
    for schema in schemas:
        try:
            source = schema.source()
        except DocumentError as error:
            raise DocumentError(f"schema {schema.name}: {error}") from None
        if source is None:
            raise DocumentError(f"schema {schema.name} refers to a ConfigMap that was not resolved")
        if schema.name in declarations:
            raise DocumentError(f"two schemas are named {schema.name}")
        declarations[schema.name] = Declaration(source, schema.prompt())
    return declarations


def parse_schema_set(text: str) -> dict[str, Declaration]:
    """Parse the file that the operator writes. Raises ValueError."""
    return declarations_by_name(SchemaSet.model_validate_json(text).declared())
