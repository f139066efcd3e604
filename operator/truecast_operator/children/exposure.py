"""The settings that decide who can reach a model, and the part of an edit that only narrows them."""

from dataclasses import replace
from typing import Self

from truecast.spec.access import Route, ServiceSettings, ServiceType
from truecast.spec.pod import KubernetesValue
from truecast.spec.status import StatusPart
from truecast_operator.children.model import Model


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

    def narrowed_towards(self, wanted: Self) -> Self:
        """Takes each wanted setting that is sure to let nobody in who cannot get in now."""
        order = list(ServiceType)
        service_type = min(self.service.type, wanted.service.type, key=order.index)
        # An annotation can make a load balancer public or private, and so can its absence.
        is_plain = service_type is ServiceType.CLUSTER_IP and not wanted.service.annotations
        service = ServiceSettings(type=service_type, annotations={} if is_plain else self.service.annotations)
        peers = wanted.allow_from
        has_fewer_peers = self.allow_from is None or (peers and all(each in self.allow_from for each in peers))
        return type(self)(
            service=service,
            route=wanted.route if _is_within(wanted.route, self.route) else self.route,
            allowFrom=peers if has_fewer_peers else self.allow_from,
            sharedEndpoint=self.shared_endpoint and wanted.shared_endpoint,
        )

    def differences(self, other: Self) -> list[str]:
        """Returns the names of the spec's fields."""
        names = {"service": "service", "route": "route", "allow_from": "access.allowFrom"}
        names |= {"shared_endpoint": "sharedEndpoint"}
        return [f"spec.{name}" for field, name in names.items() if getattr(self, field) != getattr(other, field)]


def _is_within(route: Route | None, other: Route | None) -> bool:
    if route is None or other is None:
        return route is None
    has_fewer_hosts = not other.hostnames or (route.hostnames and set(route.hostnames) <= set(other.hostnames))
    return bool(has_fewer_hosts) and all(parent in other.parent_refs for parent in route.parent_refs)
