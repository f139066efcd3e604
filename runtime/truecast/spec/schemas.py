"""Constraints declared in the resource."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from truecast.constraints.mistakes import why_no_schema
from truecast.constraints.source import Source
from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.documents import DocumentError, parse_document
from truecast.spec.pod import ObjectName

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

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=63)
    """The name that follows the slash in a request's model."""

    json_schema: str | None = None
    """A JSON Schema as text, in JSON or YAML. It is text because the API server sorts the keys of an object, and the
    order of properties is the order in which the model writes them."""

    regex: str | None = None
    """A regular expression that the whole answer matches."""

    choices: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The answer is exactly one of these."""

    grammar: str | None = None
    """An EBNF (GBNF) grammar that starts at the rule `root`."""

    config_map_key_ref: ConfigMapKeyRef | None = None
    """A JSON Schema kept in a ConfigMap."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        forms = (self.json_schema, self.regex, self.choices, self.grammar, self.config_map_key_ref)
        if sum(form is not None for form in forms) != 1:
            raise ValueError(_ONE_FORM)
        return self

    def source(self) -> Source | None:
        """The constraint, or None when it lives in a ConfigMap. Raises DocumentError on malformed schema text."""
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
    """The file through which the operator gives pods their schemas. Older pods must be able to read it."""

    model_config = ConfigDict(extra="ignore")

    version: Literal[1] = 1
    schemas: tuple[DeclaredSchema, ...] = ()

    def dump(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def sources_by_name(schemas: Iterable[DeclaredSchema]) -> dict[str, Source]:
    """The constraints of schemas whose ConfigMap references are already resolved."""
    sources: dict[str, Source] = {}
    for schema in schemas:
        try:
            source = schema.source()
        except DocumentError as error:
            raise DocumentError(f"schema {schema.name}: {error}") from None
        if source is None:
            raise DocumentError(f"schema {schema.name} refers to a ConfigMap that was not resolved")
        if schema.name in sources:
            raise DocumentError(f"two schemas are named {schema.name}")
        sources[schema.name] = source
    return sources
