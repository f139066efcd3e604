"""How callers reach a model in a cluster."""

from pydantic import Field

from truecast.spec.base import SpecPart
from truecast.spec.pod import Native, ObjectName


class Access(SpecPart):
    """Who may call the model, and how."""

    api_keys_secret_name: ObjectName | None = None
    """A Secret whose values hold API keys, one a line. Requests then need one as a bearer token. A change to the
    Secret needs no restart."""

    tls_secret_name: ObjectName | None = None
    """A kubernetes.io/tls Secret. The Service then speaks HTTPS on port 443 instead of HTTP on port 80."""

    allow_from: tuple[Native, ...] | None = Field(default=None, min_length=1)
    """NetworkPolicyPeers. When set, a NetworkPolicy admits only them to the API. Health and metrics stay open."""


class ParentRef(SpecPart):
    """A Gateway."""

    name: ObjectName
    """The Gateway's name."""

    namespace: ObjectName | None = None
    """Its namespace. The default is the resource's."""

    section_name: ObjectName | None = None
    """One of its listeners. The default is all."""


class Route(SpecPart):
    """Exposes /v1 through a Gateway API HTTPRoute."""

    parent_refs: tuple[ParentRef, ...] = Field(min_length=1, max_length=32)
    """The Gateways that carry the route."""

    hostnames: tuple[str, ...] = Field(default=(), max_length=16)
    """The host names that it answers for. The default is the Gateway's."""
