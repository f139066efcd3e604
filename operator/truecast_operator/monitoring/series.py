"""The names of the series that autoscalers and alert rules share, and helpers that build PromQL for them."""

import json
from dataclasses import dataclass

from truecast_operator.kube.kinds import Key

HELD_REQUESTS = "truecast_activator_requests_held"
LOAD_GAUGES = ("truecast_requests_in_flight", "truecast_requests_queued", HELD_REQUESTS)
WORK_COUNTERS = ("truecast_prompt_tokens_total", "truecast_activator_hold_seconds_count")
WAITING_REQUESTS = "truecast_requests_waiting"
KV_CACHE_USAGE = "truecast_kv_cache_usage_ratio"

FIRST_TOKEN = "truecast_time_to_first_token_seconds"

# Groups of request outcomes. An answer that the validator rejects ("invalid") does not count as a failure of the
# service, because a client's own schema can cause any number of them.
AT_TOKEN_LIMIT = ("truncated", "force_closed")
ANSWERED = ("success", "invalid", *AT_TOKEN_LIMIT)
FAILED = ("overloaded", "timeout", "error")
# A router's own failures: it found no pod, its pod did not answer, or its last try was turned away.
ROUTER_FAILURES = tuple(
    f"haproxy_backend_{name}_total" for name in ("connection_errors", "response_errors", "responses_denied")
)

# These series are written by recording rules, once every EVALUATION_SECONDS.
EVALUATION_SECONDS = 30
REQUEST_RATE = "model:truecast_requests:rate5m"
FAILURE_RATE = "model:truecast_failed_requests:rate5m"
INACTIVE = "model:truecast_resting:bool"
HAS_OWN_RULES = "model:truecast_has_own_rules:bool"

BY_MODEL = "by (namespace, model)"
ON_MODEL = "on (namespace, model)"


@dataclass(frozen=True, slots=True)
class Scope:
    """Builds PromQL that selects one model, or all models if `key` is None."""

    key: Key | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {"namespace": self.key.namespace, "model": self.key.name} if self.key else {}

    def __call__(self, metric: str, *matchers: str) -> str:
        own = [f"{label}={json.dumps(value)}" for label, value in self.labels.items()]
        return f"{metric}{{{', '.join([*own, *matchers])}}}" if own or matchers else metric

    def rate(self, metric: str, window: str, *matchers: str) -> str:
        return f"sum {BY_MODEL} (rate({self(metric, *matchers)}[{window}]))"

    def increase(self, metric: str, window: str, *matchers: str) -> str:
        return f"sum {BY_MODEL} (increase({self(metric, *matchers)}[{window}]))"

    def max(self, metric: str, *matchers: str) -> str:
        return f"max {BY_MODEL} ({self(metric, *matchers)})"

    def total(self, metric: str) -> str:
        return f"sum {BY_MODEL} ({self(metric)})"

    def quantile(self, share: float, histogram: str, window: str) -> str:
        buckets = f"sum by (namespace, model, le) (rate({self(f'{histogram}_bucket')}[{window}]))"
        return f"histogram_quantile({share}, {buckets})"

    def condition(self, condition_type: str, status: str, *matchers: str) -> str:
        return self.max("truecast_model_condition", f'condition="{condition_type}"', f'status="{status}"', *matchers)

    def load(self) -> str:
        return f"sum {BY_MODEL} ({self('', one_of('__name__', LOAD_GAUGES))})"


def one_of(label: str, values: tuple[str, ...]) -> str:
    return f'{label}=~"{"|".join(values)}"'


def none_of(label: str, values: tuple[str, ...]) -> str:
    return f'{label}!~"{"|".join(values)}"'
