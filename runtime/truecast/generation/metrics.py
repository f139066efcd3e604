"""The server's request metrics. The `schema` label is a declared schema's name, INLINE_SCHEMA or NO_SCHEMA."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from truecast.constraints.options import Backend
from truecast.generation.events import Answer
from truecast.generation.limits import MAX_FIELD_LABELS, MAX_UNKNOWN_FIELDS
from truecast.protocol.http import TURNED_AWAY

INLINE_SCHEMA = "(request)"
NO_SCHEMA = NO_KEY = "(none)"
ANY_FIELD = "(any)"
OUTCOMES = (
    "success",
    "truncated",
    "force_closed",
    "refused",
    "invalid",
    "overloaded",
    "timeout",
    "cancelled",
    "error",
    "deferred",
    "limited",
    TURNED_AWAY,
)

_WAIT_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600)
_TOKEN_BUCKETS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, help_text: str, *labels: str) -> Counter:
            return Counter(f"truecast_{name}", help_text, labels, registry=registry)

        def gauge(name: str, help_text: str) -> Gauge:
            return Gauge(f"truecast_{name}", help_text, registry=registry)

        def seconds(name: str, help_text: str, buckets: tuple[float, ...] = _WAIT_BUCKETS) -> Histogram:
            return Histogram(f"truecast_{name}_seconds", help_text, buckets=buckets, registry=registry)

        self.requests = counter("requests", "Requests for an answer, by how they ended.", "schema", "outcome")
        self.tokenizer_requests = counter(
            "tokenizer_requests", "Requests to /tokenize, /detokenize and /v1/messages/count_tokens.", "outcome"
        )
        self.validation_failures = counter("validation_failures", "Answers that the validator rejected.", "schema")
        self.resamples = counter("resamples", "Answers sampled again after a validation failure.", "schema")
        self._overrides = counter(
            "overridden_fields",
            "Values at which the constraint overruled the model. The field is a JSON pointer, with * for an index or "
            f"a key that the model chose. It is {ANY_FIELD} for a request's own schema, for tools, and beyond "
            f"{MAX_FIELD_LABELS} fields of one schema.",
            "schema",
            "field",
        )
        self._overridden: dict[str, set[str]] = {}
        self.constraint_refusals = counter("constraint_refusals", "Requests whose constraint cannot be enforced.")
        self.backends = counter(
            "constrained_requests", "Requests with a grammar, by the library that masks.", "backend"
        )
        self.ignored_fields = counter(
            "ignored_fields",
            "Requests with an unknown field or a hosted tool, which the server ignores. "
            f"After {MAX_UNKNOWN_FIELDS} names, the field is (other).",
            "field",
        )
        self.prompt_tokens = counter("prompt_tokens", "Tokens sent to the engine.")
        self.generated_tokens = counter("generated_tokens", "Tokens that the engine wrote.")
        self.steps = counter("answer_steps", "Steps of the engine, counted once for each answer in them.", "schema")
        self.accepted_drafts = counter("accepted_draft_tokens", "Drafted tokens, each of which saved a step.", "schema")
        self.rejected_drafts = counter("rejected_draft_tokens", "Drafted tokens that the model did not take.", "schema")
        self._by_schema = (
            self.validation_failures,
            self.resamples,
            self.steps,
            self.accepted_drafts,
            self.rejected_drafts,
        )
        self.key_requests = counter("key_requests", "Requests, by the name of their API key.", "key", "outcome")
        self.key_tokens = counter("key_tokens", "Tokens by API key name, of the kind prompt or answer.", "key", "kind")
        self.revision = Gauge("truecast_revision_info", "1 for the server's revision.", ["revision"], registry=registry)
        self.in_flight = gauge("requests_in_flight", "Admitted requests that are not waiting for the batch.")
        self.queued = gauge("requests_queued", "Requests waiting for a place in the batch.")
        self.waiting = Gauge(
            "truecast_requests_waiting",
            "Requests that have waited behind others for their first token, for longer than these seconds.",
            ["seconds"],
            registry=registry,
        )
        self.queue_capacity = gauge("queue_capacity", "How many requests may wait before further ones get a 429.")
        self.waiting_loads = gauge("grammar_waiting_loads", "Large grammars that are queued to be loaded.")
        self.duration = seconds("request_duration", "From a request's arrival at the pod to the end of its answer.")
        self.queue_wait = seconds("queue_wait", "Time spent waiting for a place in the batch.")
        self.first_token = seconds("time_to_first_token", "From arrival at the pod to the first token. Omits flex.")
        self.per_token = seconds("time_per_token", "Mean time between the tokens of an answer.", _TOKEN_BUCKETS)
        for backend in get_args(Backend):
            self.backends.labels(backend)
        for outcome in OUTCOMES:
            self.tokenizer_requests.labels(outcome)
        self.start_counting(INLINE_SCHEMA)
        self.start_counting(NO_SCHEMA)

    def start_counting(self, schema: str) -> None:
        """Export the schema's counters at zero, because PromQL's `rate` misses the increment that creates a series."""
        for outcome in OUTCOMES:
            self.requests.labels(schema, outcome)
        for counter in self._by_schema:
            counter.labels(schema)
        self._overrides.labels(schema, ANY_FIELD)
        self._overridden.setdefault(schema, {ANY_FIELD})

    def count_override(self, schema: str, field: str) -> None:
        if (fields := self._overridden.get(schema)) is None:  # it is no longer declared
            return
        field = field if field in fields or len(fields) < MAX_FIELD_LABELS else ANY_FIELD
        fields.add(field)
        self._overrides.labels(schema, field).inc()

    def stop_counting(self, schema: str) -> None:
        for outcome in OUTCOMES:
            self.requests.remove(schema, outcome)
        for field in self._overridden.pop(schema, ()):
            self._overrides.remove(schema, field)
        for counter in self._by_schema:
            counter.remove(schema)

    def count_steps(self, schema: str, answer: Answer) -> None:
        written = answer.tokens + (not answer.truncated)  # with the end token
        self.steps.labels(schema).inc(max(written - answer.accepted_drafts, 1))
        self.accepted_drafts.labels(schema).inc(answer.accepted_drafts)
        self.rejected_drafts.labels(schema).inc(answer.rejected_drafts)
