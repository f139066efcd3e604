"""What every part of the spec has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class SpecPart(BaseModel):
    """Fields are camelCase in manifests, and their docstrings are what `kubectl explain` prints."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )


def cel_rules(*rules: tuple[str, str]) -> ConfigDict:
    """Have the API server enforce these (rule, message) pairs, which a validator of the part repeats for files."""
    validations: list[Any] = [{"rule": rule, "message": message} for rule, message in rules]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": validations})
