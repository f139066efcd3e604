"""Replacing a reference to a ConfigMap with the text that it points to."""

from collections.abc import Iterable, Mapping

from truecast.spec.schemas import DeclaredSchema
from truecast_operator.kube.kinds import Object


def referenced_names(schemas: Iterable[DeclaredSchema]) -> set[str]:
    return {schema.config_map_key_ref.name for schema in schemas if schema.config_map_key_ref}


def resolved(schema: DeclaredSchema, config_maps: Mapping[str, Object | None]) -> DeclaredSchema:
    """The schema with its text in place, or unchanged when the ConfigMap or the key is missing."""
    reference = schema.config_map_key_ref
    if reference is None:
        return schema
    text = (config_maps.get(reference.name) or {}).get("data", {}).get(reference.key)
    return schema if text is None else schema.model_copy(update={"json_schema": text, "config_map_key_ref": None})
