"""What a model promises, and who is told when it falls short."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from truecast.spec.base import SpecPart, cel_rules

# Prometheus expands templates in a label's value, and a template can run any query. So no braces.
LabelValue = Annotated[str, Field(pattern=r"^[-A-Za-z0-9 _.:/@#]+$", max_length=128)]

_LABEL_NAME = "^[A-Za-z][A-Za-z0-9_]*$"
_RESERVED_LABELS = ["alertname", "model", "namespace", "schema", "severity"]
_LABEL_RULE = f"the names in alertLabels hold letters, digits and _, and cannot be {', '.join(_RESERVED_LABELS)}"


class LatencyObjective(SpecPart):
    """How soon answers must begin."""

    first_token_milliseconds: Literal[25, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 20_000, 30_000, 60_000]
    """From a request's arrival at a pod to its first token. The choices are the bounds of the histogram's buckets."""

    percent: float = Field(default=99, ge=50, lt=100)
    """The share of requests that must be that fast, over 30 days."""


class Objectives(SpecPart):
    """Service level objectives. Each gets burn-rate alerts."""

    availability_percent: float = Field(default=99, ge=50, lt=100)
    """The share of requests that must not end in a server error, a timeout or a 429, over 30 days."""

    latency: LatencyObjective | None = None
    """How soon answers must begin. It replaces the fixed threshold of TruecastSlowFirstToken."""


class Monitoring(SpecPart):
    """The model's own alert rules, which replace the chart's for it."""

    model_config = cel_rules(
        (
            f"!has(self.alertLabels) || self.alertLabels.all(name, name.matches('{_LABEL_NAME}') "
            f"&& !(name in {_RESERVED_LABELS}))",
            _LABEL_RULE,
        )
    )

    objectives: Objectives = Objectives()
    """Service level objectives. Each gets burn-rate alerts."""

    alert_labels: dict[str, LabelValue] = Field(default_factory=dict, max_length=16)
    """Labels for every alert about this model, such as the team that Alertmanager routes by."""

    @field_validator("alert_labels")
    @classmethod
    def _has_usable_names(cls, labels: dict[str, str]) -> dict[str, str]:
        if any(name in _RESERVED_LABELS or not re.fullmatch(_LABEL_NAME, name) for name in labels):
            raise ValueError(_LABEL_RULE)
        return labels
