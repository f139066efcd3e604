"""The operator's settings, which the chart passes as environment variables."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, create_model, field_validator
from pydantic.alias_generators import to_camel, to_snake
from pydantic_settings import NoDecode

from truecast.environment import Variables
from truecast.profiles.table import IMAGE_KEYS
from truecast.spec.sizes import Size


class _Values(BaseModel):
    """A group of the chart's values, which reaches the operator as JSON."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class MonitoringValues(_Values):
    enabled: bool = True
    labels: dict[str, str] = Field(default_factory=dict)
    """The labels by which Prometheus selects PodMonitors and PrometheusRules."""

    scrape_interval: str = "15s"
    runbook_base_url: str = "http://truecast-operator.truecast.svc:8080/runbooks"
    alert_labels: dict[str, str] = Field(default_factory=dict)
    disabled_alerts: tuple[str, ...] = ()


class KedaValues(_Values):
    prometheus_url: str = ""
    trigger_metadata: dict[str, str] = Field(default_factory=dict)
    cluster_trigger_authentication: str = ""


class RouterValues(_Values):
    image: str = "docker.io/library/haproxy:3.0-alpine"
    run_as_user: int | None = 99


class NodeCacheValues(_Values):
    enabled: bool = False
    path: str = "/var/lib/truecast/cache"
    size: Size = "200Gi"


def _runtime_images() -> dict[str, str]:
    """Reads one variable for each key of the chart's runtime.images, such as TRUECAST_VLLM_CPU_IMAGE for vllmCpu."""
    names = {key: f"{to_snake(key)}_image" for key in IMAGE_KEYS}
    fields: dict[str, Any] = dict.fromkeys(names.values(), (str, ...))
    images = create_model("RuntimeImages", __base__=Variables, **fields).from_environment()
    return {key: getattr(images, name) for key, name in names.items()}


class Settings(Variables):
    namespace: str
    """The namespace in which the operator runs and keeps its Lease."""

    pod_name: str
    lease_name: str
    port: int = 8080

    watch_namespaces: Annotated[tuple[str, ...], NoDecode] = ()
    """The variable is a comma-separated list. If it is unset, the operator watches the whole cluster."""

    operator_image: str = "truecast-operator"
    """The image that activator pods run."""

    runtime_images: dict[str, str] = Field(default_factory=_runtime_images)
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    max_concurrent_upgrades: int = Field(default=0, ge=0)
    """How many models are moved to the chart's runtime at a time. With 0, each waits for its annotation."""

    allow_remote_code: bool = False
    allow_pod_extensions: bool = True
    allow_service_settings: bool = True
    allow_routes: bool = True
    watch_secrets: bool = True
    """Whether the operator may list and watch Secrets, of which it asks only for the metadata."""

    platform_assigns_ids: bool = False
    """Whether the cluster gives each pod its user and group, and refuses others, as OpenShift does."""

    master_key: SecretStr = Field(min_length=32)
    """Every namespace's credentials are derived from it."""

    redis_url: str | None = None
    redis_username: str | None = None
    redis_password: SecretStr | None = None
    redis_sentinel_username: str | None = None
    redis_sentinel_password: SecretStr | None = None
    redis_ca: str | None = None
    """The CA certificate of Redis, as PEM text."""

    redis_bundled: bool = False
    """Whether the operator administers this Redis.

    If so, each namespace gets its own user instead of `redis_password`.
    """

    monitoring: Annotated[MonitoringValues, NoDecode] = MonitoringValues()
    keda: Annotated[KedaValues, NoDecode] = KedaValues()
    router: Annotated[RouterValues, NoDecode] = RouterValues()
    node_cache: Annotated[NodeCacheValues, NoDecode] = NodeCacheValues()

    @field_validator("monitoring", "keda", "router", "node_cache", mode="before")
    @classmethod
    def _parse(cls, value: object) -> object:
        """pydantic-settings would parse the JSON too, but its error does not name the variable."""
        return json.loads(value) if isinstance(value, str) else value

    @field_validator("watch_namespaces", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @property
    def scopes(self) -> tuple[str | None, ...]:
        """The namespaces to list and watch. None stands for all namespaces."""
        return self.watch_namespaces or (None,)
