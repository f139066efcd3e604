"""The settings that control how clients reach a model in a cluster."""

from enum import StrEnum

from pydantic import Field

from truecast.spec.base import SpecPart
from truecast.spec.pod import KubernetesValue, ObjectName


class Access(SpecPart):
    """Authentication, TLS and network restrictions for the model's API."""

    api_keys_secret_name: ObjectName | None = None
    """The name of a Secret whose values hold API keys, one per line. When it is set, each request must send one of the
    keys, as a bearer token or in the header x-api-key. Changes to the Secret take effect without a restart."""

    tls_secret_name: ObjectName | None = None
    """The name of a kubernetes.io/tls Secret. When it is set, the Service serves HTTPS on port 443 instead of HTTP on
    port 80."""

    allow_from: tuple[KubernetesValue, ...] | None = Field(default=None, min_length=1)
    """A list of Kubernetes NetworkPolicyPeers. When it is set, a NetworkPolicy allows only these peers to reach the
    API. The health and metrics endpoints on port 9090 stay open."""


class ServiceType(StrEnum):
    CLUSTER_IP = "ClusterIP"
    NODE_PORT = "NodePort"
    LOAD_BALANCER = "LoadBalancer"


class ServiceSettings(SpecPart):
    """The settings of the model's Service."""

    type: ServiceType = ServiceType.CLUSTER_IP
    """The Service's type. NodePort and LoadBalancer can be reached from outside the cluster, so set API keys too."""

    annotations: dict[str, str] = Field(default_factory=dict)
    """The Service's annotations, such as those that configure a cloud's load balancer."""


class ParentRef(SpecPart):
    """A reference to a Gateway."""

    name: ObjectName
    """The Gateway's name."""

    namespace: ObjectName | None = None
    """The Gateway's namespace. The default is the namespace of this resource."""

    section_name: ObjectName | None = None
    """The name of the Gateway listener to attach to. By default the route attaches to all listeners."""


class InferencePool(SpecPart):
    """An InferencePool of the Gateway API Inference Extension. You run its endpoint picker."""

    endpoint_picker_name: ObjectName
    """The name of the endpoint picker's Service, in this namespace."""

    endpoint_picker_port: int = Field(default=9002, ge=1, le=65_535)
    """The port of that Service."""


class BackendTls(SpecPart):
    """The settings of the BackendTLSPolicy."""

    hostname: ObjectName | None = None
    """A name that the certificate is valid for. The default is NAME.NAMESPACE.svc."""

    ca_config_map_name: ObjectName | None = None
    """A ConfigMap whose key ca.crt holds the certificate's authority. By default the gateway trusts its system's
    authorities."""


class Route(SpecPart):
    """Exposes the model's /v1 API through a Gateway API HTTPRoute."""

    parent_refs: tuple[ParentRef, ...] = Field(min_length=1, max_length=32)
    """The Gateways that the route attaches to."""

    hostnames: tuple[str, ...] = Field(default=(), max_length=16)
    """The host names that the route matches. The default is the Gateway's host names."""

    inference_pool: InferencePool | None = None
    """Sends the route's requests to an InferencePool of the model's pods, for a gateway that supports those."""

    backend_tls: BackendTls | None = None
    """How the gateway checks the pods' certificate. It needs access.tlsSecretName."""


class Router(SpecPart):
    """A proxy in front of the model's pods, which balances each request and keeps a conversation on one pod."""

    replicas: int = Field(default=2, ge=1, le=100)
    """The number of the proxy's pods."""

    prefix_bytes: int = Field(default=1024, ge=64, le=32_768)
    """Requests that belong to no conversation go to the same pod if this many bytes at the start of their prompts
    agree, unless that pod is overloaded."""
