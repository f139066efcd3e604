"""A StructuredModel as the builders receive it, and the metadata that all of its children share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from truecast.spec.access import Router
from truecast.spec.autoscaling import Autoscaling
from truecast.spec.location import CLAIM, Location
from truecast.spec.resource import ModelSpec
from truecast_operator.children.keys import WORKLOADS, ChildKey
from truecast_operator.children.labels import for_children
from truecast_operator.kube.kinds import STRUCTURED_MODEL, Key, Object, annotation_of, key_of
from truecast_operator.names import (
    ABORT_ANNOTATION,
    COMPONENT_LABEL,
    MANAGED_BY_LABEL,
    MANAGER,
    MODEL_COMPONENT,
    MODEL_LABEL,
    PROMOTE_ANNOTATION,
    SKIP_UPGRADE_ANNOTATION,
    UPGRADE_ANNOTATION,
    WORKER_COMPONENT,
)


@dataclass(frozen=True, slots=True)
class Model:
    key: Key
    uid: str
    spec: ModelSpec
    upgrade_request: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    generation: int = 1
    promoted: str | None = None
    aborted: str | None = None
    skips_upgrades: bool = False

    chat_template: str | None = None
    """The text that serving.chatTemplateRef names."""

    is_gated: bool | None = None
    """If set, it replaces `tests_releases`, to describe pods that were made before the tests were turned on or off."""

    kept_adapter_claims: tuple[str, ...] | None = None
    """If set, it replaces `adapter_claims`, to describe pods that were made for more adapters than the spec has now."""

    @classmethod
    def of(cls, resource: Object, spec: ModelSpec) -> "Model":
        metadata = resource["metadata"]
        return cls(
            key_of(resource),
            metadata["uid"],
            spec,
            upgrade_request=annotation_of(resource, UPGRADE_ANNOTATION),
            labels=metadata.get("labels", {}),
            generation=metadata["generation"],
            promoted=annotation_of(resource, PROMOTE_ANNOTATION),
            aborted=annotation_of(resource, ABORT_ANNOTATION),
            skips_upgrades=annotation_of(resource, SKIP_UPGRADE_ANNOTATION) not in (None, "false"),
        )

    @property
    def adapter_claims(self) -> tuple[str, ...] | None:
        """The further claims that pods mount for adapters. None if the pods take no adapters at all."""
        if self.kept_adapter_claims is not None or not self.spec.lora:
            return self.kept_adapter_claims
        claims = {
            each.host for each in (Location.of(adapter.model) for adapter in self.spec.adapters) if each.scheme == CLAIM
        }
        own = self.spec.location
        return tuple(sorted(claims - {own.host if own.scheme == CLAIM else None, self.spec.hub.cache_claim_name}))

    @property
    def autoscaling(self) -> Autoscaling | None:
        return None if self.spec.suspend else self.spec.autoscaling

    @property
    def router(self) -> Router | None:
        wanted = self.spec.router or (Router() if self.spec.canary else None)
        return None if self.spec.suspend else wanted

    @property
    def tests_releases(self) -> bool:
        return bool(self.spec.acceptance or self.spec.canary) if self.is_gated is None else self.is_gated

    @property
    def scales_to_zero(self) -> bool:
        return self.autoscaling is not None and self.autoscaling.min_replicas == 0

    @property
    def wanted_replicas(self) -> int:
        """The replica count to apply. With autoscaling, this is only the initial count."""
        if self.autoscaling:
            return self.autoscaling.clamp(1)
        return 0 if self.spec.suspend else self.spec.replicas

    @property
    def owner_reference(self) -> Object:
        kind = STRUCTURED_MODEL
        return {"apiVersion": kind.api_version, "kind": kind.name, "name": self.key.name, "uid": self.uid}


def pod_selector(name: str, component: str = MODEL_COMPONENT) -> dict[str, str]:
    return {MODEL_LABEL: name, COMPONENT_LABEL: component}


def replica_selector(name: str) -> Object:
    """Returns a LabelSelector for every pod that holds the model or a part of it."""
    components = {"key": COMPONENT_LABEL, "operator": "In", "values": [MODEL_COMPONENT, WORKER_COMPONENT]}
    return {"matchLabels": {MODEL_LABEL: name}, "matchExpressions": [components]}


def pod_selector_text(name: str, component: str = MODEL_COMPONENT) -> str:
    return ",".join(f"{label}={value}" for label, value in pod_selector(name, component).items())


def labels(name: str, component: str = MODEL_COMPONENT) -> dict[str, str]:
    return {"app.kubernetes.io/name": "truecast", MANAGED_BY_LABEL: MANAGER, **pod_selector(name, component)}


def child(key: ChildKey, model: Model, component: str = MODEL_COMPONENT, /, **content: object) -> Object:
    return {
        "apiVersion": key.kind.api_version,
        "kind": key.kind.name,
        "metadata": {
            "name": key.of(model.key).name,
            "namespace": model.key.namespace,
            "labels": for_children(model.labels, runs_the_model=key in WORKLOADS) | labels(model.key.name, component),
            "ownerReferences": [model.owner_reference | {"controller": True, "blockOwnerDeletion": True}],
        },
        **content,
    }


def omit_empty(**fields: object) -> Object:
    """Returns the fields that are not None, an empty dict or an empty list."""
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}
