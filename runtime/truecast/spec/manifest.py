"""Loads a StructuredModel from a manifest file, the same file that `kubectl apply` accepts."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from truecast.gguf.files import is_gguf
from truecast.spec.declarations import Declaration
from truecast.spec.documents import DocumentError, look_alike_hint, parse_documents, read_text
from truecast.spec.ignored import ignored_settings
from truecast.spec.resource import (
    MAX_MULTI_NODE_NAME_LENGTH,
    MULTI_NODE_NAME_RULE,
    NAME_PATTERN,
    NAME_RULE,
    StructuredModel,
)
from truecast.spec.schemas import ConfigMapKeyRef, DeclaredSchema, declarations_by_name
from truecast.spec.serving import ChatTemplateRef, Serving
from truecast.spec.sizes import QUANTITY_PATTERN

_CONTAINER_SECURITY = {"allowPrivilegeEscalation", "capabilities", "privileged", "procMount", "readOnlyRootFilesystem"}


def load_manifest(path: Path) -> StructuredModel:
    """Return the file's only StructuredModel. Documents of other Kubernetes kinds are ignored."""
    if is_gguf(path.name):
        raise DocumentError(f"{path} is a model and not a manifest: name it in spec.model, with `engine: LlamaCpp`")
    return _only_model(path, _read_documents(path))


def chat_template_in(path: Path, reference: ChatTemplateRef) -> str:
    return _referenced_text(f"{path}: spec.serving.chatTemplateRef", reference, _read_documents(path))


def load_all_models(path: Path) -> list[StructuredModel]:
    return _models(path, _read_documents(path))


def declarations_in(path: Path) -> dict[str, Declaration]:
    """Return the manifest's schemas by name. Any ConfigMap that they refer to must be in the same file."""
    documents = _read_documents(path)
    return _declarations(path, _only_model(path, documents), documents)


def declarations_of_all_models(path: Path, *, is_stored: bool = False) -> dict[str, tuple[Declaration, Serving]]:
    """Like `declarations_in`, with each model's settings. The file may hold several. The names are then MODEL/SCHEMA.

    Each model must also be one that a cluster accepts, unless it `is_stored` there already.
    """
    documents = _read_documents(path)
    models = _models(path, documents)
    for model, manifest in zip(models, _manifests(documents), strict=True):
        if not is_stored and (refusals := "; ".join(_refusals_by_a_cluster(model, manifest))):
            raise DocumentError(f"{path}: {refusals}")
    return {
        f"{model.metadata.name}/{name}" if len(models) > 1 else name: (declaration, model.spec.serving)
        for model in models
        for name, declaration in _declarations(path, model, documents).items()
    }


def _refusals_by_a_cluster(model: StructuredModel, manifest: dict[str, Any]) -> Iterator[str]:
    """The faults that the parser overlooks, and the API server does not."""
    yield from (f"spec: {message}" for message in ignored_settings(model.spec))
    for key in sorted(_CONTAINER_SECURITY.intersection(model.spec.pod.security_context or ())):
        yield f"spec.pod.securityContext.{key}: only a container has this field; for IPC_LOCK, set pod.lockMemory"
    name, resources = model.metadata.name, model.spec.pod.resources
    if model.spec.nodes > 1 and len(name) > MAX_MULTI_NODE_NAME_LENGTH:
        yield f"metadata.name: {MULTI_NODE_NAME_RULE}"
    if not re.fullmatch(NAME_PATTERN, name):
        yield f"metadata.name: {NAME_RULE}{look_alike_hint(name)}"
    for side, amounts in resources:
        for resource, amount in amounts.items():
            if not re.fullmatch(QUANTITY_PATTERN, str(amount)):
                yield f"spec.pod.resources.{side}.{resource}: {amount!r} is not a quantity such as 2, 500m or 16Gi"
    try:
        StructuredModel.model_validate_json(to_json(manifest), strict=True)
    except ValidationError as error:
        for detail in error.errors():
            if not isinstance(detail["input"], float):  # kubectl sends 2.0 as 2
                yield f"{_field_path(detail['loc'])}: {detail['msg']}, not {detail['input']!r}"


def _declarations(path: Path, model: StructuredModel, documents: list[Any]) -> dict[str, Declaration]:
    try:
        return declarations_by_name(_resolve_config_map(schema, documents) for schema in model.spec.schemas)
    except DocumentError as error:
        raise DocumentError(f"{path}: {error}") from None


def _read_documents(path: Path) -> list[Any]:
    text = read_text(path)
    try:
        # kubectl reads YAML 1.1, where an unquoted `no` is false. Use the same version, so that both accept the same
        # files.
        documents = parse_documents(text, yaml_version=(1, 1))
    except DocumentError as error:
        raise DocumentError(f"{path}, {error}") from None
    return [item for document in documents for item in _list_items(document)]


def _list_items(document: Any) -> list[Any]:
    is_list = isinstance(document, dict) and document.get("kind") == "List" and isinstance(document.get("items"), list)
    return list(document["items"]) if is_list else [document]


def _only_model(path: Path, documents: list[Any]) -> StructuredModel:
    model, *others = _models(path, documents)
    if others:
        raise DocumentError(f"{path}: expected one document of kind StructuredModel, found {len(others) + 1}")
    return model


def _manifests(documents: list[Any]) -> list[dict[str, Any]]:
    return [{key: each[key] for key in each if key != "status"} for each in documents if _is_structured_model(each)]


def _models(path: Path, documents: list[Any]) -> list[StructuredModel]:
    manifests = _manifests(documents)
    if not manifests:
        raise DocumentError(f"{path}: expected a document of kind StructuredModel, found 0")
    try:
        return [StructuredModel.model_validate(manifest) for manifest in manifests]
    except ValidationError as error:
        raise DocumentError(f"{path}: {format_validation_error(error, StructuredModel)}") from None


def _is_structured_model(document: object) -> bool:
    """Match on either the kind or the API group, so that a typo in the other is reported instead of ignored."""
    fields = document.items() if isinstance(document, dict) else ()
    plain = {_plain(key): _plain(value) for key, value in fields if isinstance(value, str)}
    return plain.get("kind") == "StructuredModel" or plain.get("apiVersion", "").startswith("truecast.dev/")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _resolve_config_map(schema: DeclaredSchema, documents: list[Any]) -> DeclaredSchema:
    reference = schema.config_map_key_ref
    if reference is None:
        return schema
    text = _referenced_text(f"schema {schema.name}", reference, documents)
    return schema.model_copy(update={"json_schema": text, "config_map_key_ref": None})


def _referenced_text(owner: str, reference: ConfigMapKeyRef | ChatTemplateRef, documents: list[Any]) -> str:
    for document in documents:
        match document:
            case {"kind": "ConfigMap", "metadata": {"name": reference.name}, "data": {reference.key: str(text)}}:
                return text
    raise DocumentError(
        f"{owner} refers to key {reference.key} of ConfigMap {reference.name}, which is not in the file; "
        "add the ConfigMap as another document"
    )


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Format a validation error as one line. Each problem has its field path, its cause and, if known, a fix."""
    details = error.errors()
    # Pydantic also reports a list as too short when all of its items are invalid. Drop that misleading error.
    causes = [detail for detail in details if detail["type"] != "too_short" or not detail["input"]] or details
    problems = ((_field_path(detail["loc"]), _cause(detail, model) + _hint(detail)) for detail in causes)
    return "; ".join(f"{field}: {cause}" if field else cause for field, cause in problems)


def _field_path(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def _hint(detail: Mapping[str, Any]) -> str:
    if detail["type"] == "extra_forbidden":
        return look_alike_hint(str(detail["loc"][-1]))
    return look_alike_hint(detail["input"]) if isinstance(detail["input"], str) else ""


def _cause(detail: Mapping[str, Any], model: type[BaseModel]) -> str:
    value, location = detail["input"], detail["loc"]
    is_absent = detail["type"] == "missing" or value is None
    if is_absent and location in (("metadata",), ("metadata", "name")):
        return "the model needs a name, such as `metadata: {name: orders}`"
    if detail["type"] == "model_type":  # Pydantic's own message names one of our classes
        return "must hold fields, each on an indented line below it, as `name: value`"
    if location[-2:] == ("pod", "containers"):
        return "unknown field (did you mean sidecars?)"
    if detail["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(location[-1]), _fields_at(model, location[:-1]), n=1)
        return f"unknown field (did you mean {close[0]}?)" if close else "unknown field"
    if detail["type"] == "string_type" and location[-1] in ("jsonSchema", "output") and isinstance(value, dict | list):
        return f"must be text, because the API server sorts the keys of a mapping; write `{location[-1]}: |`"
    if detail["type"] == "string_type" and isinstance(value, bool):
        return f"YAML reads this as the boolean {str(value).lower()}, as it does yes, no, on and off; put it in quotes"
    if detail["type"] == "string_type" and isinstance(value, int | float):
        return f"YAML reads this as the number {value}; put it in quotes"
    return str(detail["msg"]).removeprefix("Value error, ")


def _fields_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    names = [part for part in location if isinstance(part, str)]
    if not names:
        return list(fields)
    inner = _model_within(fields.get(names[0]))
    return _fields_at(inner, tuple(names[1:])) if inner else []


def _model_within(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)
