"""Generates docs/resource.md, the reference page of the resource."""

import json
from collections.abc import Iterator

from truecast.spec.resource import MAX_NAME_LENGTH, ModelSpec
from truecast.spec.status import ModelStatus
from truecast_operator.codegen.openapi import Schema, structural_schema

_INTRODUCTION = f"""\
<!-- Generated from runtime/truecast/spec by `make generate`. -->
# The StructuredModel resource

A StructuredModel describes one language model to serve, and the constraints that its answers must match. This page
lists all of its fields. Only `spec.model` is required, so this is a complete manifest:

```yaml
apiVersion: truecast.dev/v1alpha1
kind: StructuredModel
metadata:
  name: orders
spec:
  model: Qwen/Qwen3-8B
```

The resource's name must start with a letter, and have at most {MAX_NAME_LENGTH} lower-case letters, digits and hyphens.
The kind's short name is `sm`, and `kubectl explain sm.spec` prints the same descriptions as this page.

`truecast serve FILE` accepts the same manifest, and ignores the fields that apply only in a cluster.
[Operations](operations.md#status) explains the conditions and their reasons.

A setting that would have no effect is refused by the API server, `truecast check` and `truecast serve`. The rules are
listed under [spec](#spec). A resource that was stored with such a setting is still served and can still be edited,
and its status names the setting. You may also add or edit `autoscaling` in one patch, without first removing
`replicas`, `holdSeconds` or `maxHeldRequests`.
"""


def reference_text() -> str:
    sections = [*_sections("spec", structural_schema(ModelSpec)), *_sections("status", structural_schema(ModelStatus))]
    return "\n".join([_INTRODUCTION, *sections])


def _sections(path: str, schema: Schema) -> Iterator[str]:
    lines = [f"## {path}", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, member in schema["properties"].items():
        default = "required" if name in schema.get("required", ()) else _default(member)
        meaning = member["description"].replace("|", "\\|")
        lines.append(f"| `{name}` | {_type(member)} | {default} | {meaning} |")
    if rules := dict.fromkeys(rule["message"] for rule in schema.get("x-kubernetes-validations", ())):
        lines += ["", "The API server also enforces these rules:", "", *(f"- {rule}" for rule in rules)]
    yield "\n".join([*lines, ""])

    for name, member in schema["properties"].items():
        if "properties" in member:
            yield from _sections(f"{path}.{name}", member)
        elif "properties" in member.get("items", {}):
            yield from _sections(f"{path}.{name}[]", member["items"])


def _default(schema: Schema) -> str:
    default = schema.get("default", {})
    return "" if default == {} else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _type(schema: Schema) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {_type(schema['additionalProperties'])}"
    bounds = [
        f"{exclusive if schema.get(f'exclusive{bound.title()}') else inclusive} {schema[bound]}"
        for bound, inclusive, exclusive in (("minimum", "≥", ">"), ("maximum", "≤", "<"))
        if bound in schema
    ]
    return ", ".join([schema.get("type", "quantity"), *bounds])
