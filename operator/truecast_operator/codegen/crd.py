"""The CustomResourceDefinition of StructuredModel."""

import io

from ruamel.yaml import YAML

from truecast.spec.resource import (
    ADAPTER_NAME_RULE,
    MAX_MULTI_NODE_NAME_LENGTH,
    MULTI_NODE_NAME_RULE,
    NAME_PATTERN,
    NAME_RULE,
    ModelSpec,
    StructuredModel,
)
from truecast.spec.status import ModelStatus
from truecast_operator.codegen.openapi import structural_schema
from truecast_operator.kube.kinds import STRUCTURED_MODEL, Object


def crd() -> Object:
    kind = STRUCTURED_MODEL
    group, version = kind.api_version.split("/")
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower(), "shortNames": ["sm"]},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}, "scale": scale},
                    "additionalPrinterColumns": _columns(),
                    "schema": {"openAPIV3Schema": _schema()},
                }
            ],
        },
    }


def crd_text() -> str:
    writer = YAML(pure=True)
    writer.version = (1, 1)  # quote what kubectl would read as a boolean
    writer.width = 120
    writer.representer.ignore_aliases = lambda _: True
    text = io.StringIO()
    writer.dump(crd(), text)
    lines = text.getvalue().partition("---\n")[2].splitlines()
    return "\n".join(["# Generated from runtime/truecast/spec by `make generate`.", *map(str.rstrip, lines), ""])


def _schema() -> Object:
    rules = {
        NAME_RULE: f"self.metadata.name.matches('{NAME_PATTERN}')",
        MULTI_NODE_NAME_RULE: f"self.spec.nodes == 1 || size(self.metadata.name) <= {MAX_MULTI_NODE_NAME_LENGTH}",
        ADAPTER_NAME_RULE: "!has(self.spec.adapters) || self.spec.adapters.all(each, each.name != self.metadata.name)",
    }
    return {
        "description": StructuredModel.__doc__,
        "type": "object",
        "required": ["spec"],
        "x-kubernetes-validations": [{"rule": rule, "message": message} for message, rule in rules.items()],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": structural_schema(ModelSpec),
            "status": structural_schema(ModelStatus),
        },
    }


def _columns() -> list[Object]:
    def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Object:
        return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})

    def condition(condition_type: str, member: str) -> str:
        return f'.status.conditions[?(@.type=="{condition_type}")].{member}'

    return [
        column("Ready", condition("Ready", "status")),
        column("Reason", condition("Ready", "reason")),
        column("Replicas", ".status.readyReplicas", "integer"),
        column("Desired", ".status.desiredReplicas", "integer"),
        column("GPUs", ".status.gpus", "integer"),
        column("Rollout", condition("RolledOut", "reason")),
        column("Schemas", condition("SchemasValid", "reason")),
        column("Model", ".spec.model"),
        column("Engine", ".spec.engine", wide=True),
        column("Revision", ".status.releasedRevision", wide=True),
        column("Canary%", ".status.canary.percent", "integer", wide=True),
        column("Runtime", condition("UpToDate", "reason"), wide=True),
        column("Endpoint", ".status.endpoint", wide=True),
        column("Age", ".metadata.creationTimestamp", "date"),
    ]
