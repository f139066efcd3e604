"""The base class of the spec's models, and helpers for their rules."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema


def keyed_by(field: str) -> dict[str, Any]:
    """Return the keywords of a list whose items the API server tells apart, and merges, by this field."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [field]}


BY_NAME = keyed_by("name")


@dataclass(frozen=True)
class Pattern:
    """The form of a string. The CRD gets the regular expression, and an error message gets the advice."""

    regex: str
    advice: str

    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"pattern": self.regex}

    def _check(self, text: str) -> str:
        if not re.search(self.regex.replace("$", r"\Z"), text):  # Python's $ also matches before a last line break
            raise ValueError(f"{text!r} is not valid: {self.advice}")
        return text


class SpecPart(BaseModel):
    """Base class of the spec's models. Fields are camelCase in manifests. `kubectl explain` prints their docstrings."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )


def cel_rules(*rules: tuple[str, str], is_open: bool = False) -> ConfigDict:
    """Return a model config that adds these (rule, message) pairs to the CRD as CEL rules.

    Only the API server evaluates CEL, so the model must repeat each rule in a validator for manifests read from files.
    The API server keeps the unknown fields of an object that `is_open`.
    """
    validations: list[Any] = [
        {"rule": rule, "message": message} | ({"optionalOldSelf": True} if "oldSelf" in rule else {})
        for rule, message in rules
    ]
    keywords: dict[str, Any] = {
        "x-kubernetes-validations": validations,
        "x-kubernetes-preserve-unknown-fields": is_open,
    }
    return ConfigDict(json_schema_extra={keyword: value for keyword, value in keywords.items() if value})
