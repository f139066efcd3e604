"""The service level objectives and alert labels of a model."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from truecast.spec.base import Pattern, SpecPart, cel_rules

# Braces are not allowed, because Prometheus expands templates in label values and a template can run any query.
LabelValue = Annotated[
    str,
    Field(max_length=128),
    Pattern(r"^[-A-Za-z0-9 _.:/@#]+$", "use letters, digits, spaces and any of - _ . : / @ #"),
]

_LABEL_NAME = "^[A-Za-z][A-Za-z0-9_]*$"
_RESERVED_LABELS = ["alertname", "model", "namespace", "schema", "severity"]
_LABEL_RULE = f"alertLabels names may use letters, digits and _, and cannot be {', '.join(_RESERVED_LABELS)}"


class LatencyObjective(SpecPart):
    """An objective for the time to first token."""

    first_token_milliseconds: Literal[25, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 20_000, 30_000, 60_000]
    """The target time from a request's arrival at a pod to its first token. The allowed values are the bucket bounds of
    the latency histogram."""

    percent: float = Field(default=99, ge=50, lt=100)
    """The percentage of requests that must meet the target, over 30 days."""


class Objectives(SpecPart):
    """The model's service level objectives. Each objective gets its own burn-rate alerts."""

    availability_percent: float = Field(default=99, ge=50, lt=100)
    """The percentage of requests that must not end in a server error, a timeout or a 429, over 30 days. A 429 for a
    key's limit does not count, nor does a flex request that gives way."""

    latency: LatencyObjective | None = None
    """An objective for the time to first token. When it is set, the alert TruecastLatencyBudgetBurn replaces
    TruecastSlowFirstToken, which has a fixed threshold."""


class Monitoring(SpecPart):
    """Settings for the model's own alert rules, which replace the chart's shared rules for this model."""

    model_config = cel_rules(
        (
            f"!has(self.alertLabels) || self.alertLabels.all(name, name.matches('{_LABEL_NAME}') "
            f"&& !(name in {_RESERVED_LABELS}))",
            _LABEL_RULE,
        )
    )

    objectives: Objectives = Objectives()
    """The model's service level objectives. Each objective gets its own burn-rate alerts."""

    alert_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=16)
    """Labels added to every alert about this model, such as a team label that Alertmanager routes by."""

    @field_validator("alert_labels")
    @classmethod
    def _has_usable_names(cls, labels: dict[str, str]) -> dict[str, str]:
        if any(name in _RESERVED_LABELS or not re.fullmatch(_LABEL_NAME, name) for name in labels):
            raise ValueError(_LABEL_RULE)
        return labels
