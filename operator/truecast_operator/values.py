"""The chart's values for monitoring and for KEDA, which reach the operator as JSON."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class _Values(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class MonitoringValues(_Values):
    enabled: bool = True
    labels: dict[str, str] = Field(default_factory=dict)
    """By which Prometheus finds monitors and rules."""

    scrape_interval: str = "15s"
    runbook_base_url: str = "runbooks"
    alert_labels: dict[str, str] = Field(default_factory=dict)
    disabled_alerts: tuple[str, ...] = ()


class KedaValues(_Values):
    prometheus_url: str = ""
    trigger_metadata: dict[str, str] = Field(default_factory=dict)
    cluster_trigger_authentication: str = ""
