"""The settings that decide who can reach a model, and the part of an edit that only narrows them."""

from dataclasses import replace
from typing import Self, TypeVar

from truecast.spec.access import Route, ServiceSettings, ServiceType
from truecast.spec.pod import KubernetesValue
from truecast.spec.status import StatusPart
from truecast_operator.children.model import Model

Item = TypeVar("Item")


class Exposure(StatusPart):
    service: ServiceSettings = ServiceSettings()
    route: Route | None = None
    allow_from: tuple[KubernetesValue, ...] | None = None
    shared_endpoint: bool = False

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = model.spec
        return cls(
            service=spec.service,
            route=spec.route,
            allowFrom=spec.access.allow_from,
            sharedEndpoint=spec.shared_endpoint,
        )

    @property
    def is_external(self) -> bool:
        return self.service.type is not ServiceType.CLUSTER_IP

    def applied_to(self, model: Model) -> Model:
        access = model.spec.access.model_copy(update={"allow_from": self.allow_from})
        fields = {"service": self.service, "route": self.route, "shared_endpoint": self.shared_endpoint}
        return replace(model, spec=model.spec.model_copy(update=fields | {"access": access}))

    def narrowed_towards(self, wanted: Self, *, drops_keys: bool) -> Self:
        """Returns what both let in. Its `allow_from` is empty if they have no peer in common."""
        # An annotation can make a load balancer public or private, so the old ones stay, unless they meant keys.
        service_type = min(self.service.type, wanted.service.type, key=list(ServiceType).index)
        service = ServiceSettings(type=service_type, annotations=self.service.annotations)
        is_plain = service_type is ServiceType.CLUSTER_IP and not wanted.service.annotations
        if is_plain or (drops_keys and service.annotations != wanted.service.annotations):
            service = ServiceSettings()
        return type(self)(
            service=service,
            route=_common_route(self.route, wanted.route),
            allowFrom=_common(self.allow_from, wanted.allow_from),
            sharedEndpoint=self.shared_endpoint and wanted.shared_endpoint,
        )

    def differences(self, other: Self) -> list[str]:
        """Returns the names of the spec's fields."""
        names = {"service": "service", "route": "route", "allow_from": "access.allowFrom"}
        names |= {"shared_endpoint": "sharedEndpoint"}
        return [f"spec.{name}" for field, name in names.items() if getattr(self, field) != getattr(other, field)]


def _common(old: tuple[Item, ...] | None, new: tuple[Item, ...] | None) -> tuple[Item, ...] | None:
    """None stands for everything."""
    if old is None or new is None:
        return new if old is None else old
    return tuple(each for each in new if each in old)


def _common_route(old: Route | None, new: Route | None) -> Route | None:
    if old is None or new is None:
        return None
    parents, hostnames = (
        _common(old.parent_refs, new.parent_refs),
        _common(old.hostnames or None, new.hostnames or None),
    )
    if not parents or hostnames == ():
        return None
    return new.model_copy(update={"parent_refs": parents, "hostnames": hostnames or ()})
