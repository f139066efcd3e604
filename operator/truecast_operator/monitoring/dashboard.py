"""The Grafana dashboard. It shows all models, then the selected model in detail, then the operator."""

from collections.abc import Iterator

from truecast_operator.kube.kinds import Key, Object
from truecast_operator.monitoring.panels import Panel, Row, label_variable, page
from truecast_operator.monitoring.series import (
    ANSWERED,
    AT_TOKEN_LIMIT,
    BY_MODEL,
    FAILED,
    FAILURE_RATE,
    FIRST_TOKEN,
    HELD_REQUESTS,
    KV_CACHE_USAGE,
    REQUEST_RATE,
    WAITING_REQUESTS,
    Scope,
    one_of,
)

_SELECTED = Scope(Key("$namespace", "$model"))
_WINDOW = "$__rate_interval"
_EACH_MODEL = "{{namespace}}/{{model}}"


def dashboard() -> Object:
    known = "truecast_model_desired_replicas"
    variables = [label_variable("namespace", known), label_variable("model", f'{known}{{namespace="$namespace"}}')]
    return page("truecast", "Truecast", "now-3h", variables, _rows())


def _rows() -> Iterator[Row]:
    yield Row("All models", _fleet())
    yield Row("$model: requests", _requests())
    yield Row("$model: capacity", _capacity())
    yield Row("$model: constraints", _constraints())
    yield Row("$model: grammars", _grammars())
    yield Row("$model: releases and routing", _releases())
    yield Row("Operator", _operator())


def _fleet() -> Iterator[Panel]:
    ready = 'count by (reason) (truecast_model_condition{condition="Ready"})'
    yield Panel("Models by state", "The reason of each model's Ready condition.", {"{{reason}}": ready})
    yield Panel(
        "Failed requests",
        "Server errors, timeouts and 429s, which spend the error budget.",
        {_EACH_MODEL: f"{FAILURE_RATE} / ({REQUEST_RATE} > 0)"},
        "percentunit",
    )
    firing = 'count by (alertname, namespace, model) (ALERTS{alertname=~"Truecast.+", alertstate="firing"})'
    yield Panel(
        "Firing alerts", "Each alert has a runbook of the same name.", {f"{{{{alertname}}}} {_EACH_MODEL}": firing}
    )


def _requests() -> Iterator[Panel]:
    yield Panel("Requests", "Requests per second, by outcome.", _rates("truecast_requests_total", "outcome"), "reqps")
    by_key = _rates("truecast_key_tokens_total", "key")
    yield Panel("Tokens by API key", "Tokens of prompts and answers per second, by the key's name.", by_key, "short")
    yield Panel(
        "Time to first token",
        "Includes the time in the queue and the wait for the grammar.",
        _quantiles(FIRST_TOKEN),
        "s",
    )
    yield Panel(
        "Time per token",
        "The mean time per token within each answer.",
        _quantiles("truecast_time_per_token_seconds"),
        "s",
    )
    yield Panel(
        "Request duration",
        "The time from a request's arrival to the end of its answer.",
        _quantiles("truecast_request_duration_seconds"),
        "s",
    )
    yield Panel(
        "Queue wait",
        "The time that a request waits for a place in the batch.",
        _quantiles("truecast_queue_wait_seconds"),
        "s",
    )
    tokens = {kind: _SELECTED.rate(f"truecast_{kind}_tokens_total", _WINDOW) for kind in ("prompt", "generated")}
    yield Panel("Tokens per second", "The sum over all pods.", tokens)
    steps, accepted = (
        f"sum by (schema) (rate({_SELECTED(f'truecast_{name}_total')}[{_WINDOW}]))"
        for name in ("answer_steps", "accepted_draft_tokens")
    )
    yield Panel(
        "Tokens per step",
        "How many tokens an answer gains in one step of the engine, by schema. Without drafts it is 1.",
        {"{{schema}}": f"1 + {accepted} / ({steps} > 0)"},
    )


def _capacity() -> Iterator[Panel]:
    replicas = {kind: _SELECTED.max(f"truecast_model_{kind}_replicas") for kind in ("ready", "desired", "max")}
    yield Panel("Replicas", "Desired pods that are not ready are starting, or have a fault.", replicas)
    load = {
        "in flight": _SELECTED.total("truecast_requests_in_flight"),
        "queued": _SELECTED.total("truecast_requests_queued"),
        "held": _SELECTED.total(HELD_REQUESTS),
        "target": f"{replicas['desired']} * {_SELECTED.max('truecast_model_target_concurrency')}",
    }
    yield Panel("Load", "The autoscaler keeps the sum of the requests under the target.", load)
    yield Panel(
        "Requests that wait",
        "Those that have had no first token after this long, because of other requests. The autoscaler adds pods.",
        {"over {{seconds}} s": f"sum by (seconds) ({_SELECTED(WAITING_REQUESTS)})"},
    )
    usage = {"{{pod}}": _SELECTED(KV_CACHE_USAGE)}
    yield Panel("KV cache", "The share in use. Only engines with a fixed-size cache report it.", usage, "percentunit")
    faults = {
        "{{reason}}": f"max by (reason) ({_SELECTED('truecast_model_pod_faults')})",
        "restarts": _SELECTED.max("truecast_model_pod_restarts"),
    }
    yield Panel("Pod faults", "Pods that are not ready, by reason, and the restart count of the current pods.", faults)
    held = _rates("truecast_activator_requests_total", "outcome")
    yield Panel("Requests to the activator", "Requests that arrived while no pod was ready.", held, "reqps")
    yield Panel(
        "Time held",
        "How long requests wait for a pod during a cold start.",
        _quantiles("truecast_activator_hold_seconds"),
        "s",
    )


def _constraints() -> Iterator[Panel]:
    requests = "truecast_requests_total"
    answered = _rate_by("schema", requests, one_of("outcome", ANSWERED))
    at_limit = {
        f"{{{{schema}}}} {outcome}": f"{_rate_by('schema', requests, one_of('outcome', (outcome,)))} / ({answered} > 0)"
        for outcome in AT_TOKEN_LIMIT
    }
    yield Panel(
        "Answers at the token limit", "The share of answers that reached their token limit.", at_limit, "percentunit"
    )
    validation = {
        "{{schema}} rejected": _rate_by("schema", "truecast_validation_failures_total"),
        "{{schema}} sampled again": _rate_by("schema", "truecast_resamples_total"),
    }
    yield Panel(
        "Validation", "Answers that failed validation. None is returned to a client as a success.", validation, "ops"
    )
    overrides = _rate_by("schema, field", "truecast_overridden_fields_total")
    yield Panel(
        "Overridden fields",
        "The ten fields at which the constraint most often overrules the model, for each answer to their schema.",
        {"{{schema}} {{field}}": f"topk(10, {overrides} / on (schema) group_left () ({answered} > 0))"},
        "percentunit",
    )
    refusals = {"refused": _SELECTED.rate("truecast_constraint_refusals_total", _WINDOW)}
    yield Panel("Refused constraints", "Requests whose constraint cannot be enforced.", refusals, "reqps")


def _grammars() -> Iterator[Panel]:
    yield Panel(
        "Lookups",
        "Grammar lookups, by where the grammar was found.",
        _rates("truecast_grammar_lookups_total", "source"),
        "ops",
    )
    yield Panel(
        "Compile time",
        "Includes the wait for a free compiler process.",
        _quantiles("truecast_grammar_compile_seconds"),
        "s",
    )
    failures = _rates("truecast_grammar_compile_failures_total", "reason")
    yield Panel(
        "Failed compiles",
        "The reasons invalid and too_costly are refused grammars. The others are server faults.",
        failures,
        "ops",
    )
    yield Panel(
        "Load time",
        "The time to load a compiled grammar. The engine's batch waits meanwhile.",
        _quantiles("truecast_grammar_load_seconds"),
        "s",
    )
    yield Panel(
        "Mask time",
        "The time to compute one token mask, if the engine reports it.",
        _quantiles("truecast_grammar_mask_seconds"),
        "s",
    )
    yield Panel(
        "Redis errors",
        "These errors slow requests down, but do not fail them.",
        _rates("truecast_redis_errors_total", "reason"),
        "ops",
    )
    degraded = {
        "without Redis": f"sum {BY_MODEL} (1 - {_SELECTED('truecast_redis_up')})",
        "hook degraded": _SELECTED.total("truecast_engine_degraded"),
    }
    yield Panel("Pods without shared grammars", "These pods answer correctly, but are slower on new schemas.", degraded)
    yield Panel(
        "Grammars in memory",
        "The size of each pod's grammar cache.",
        {"{{pod}}": _SELECTED("truecast_grammar_cache_bytes")},
        "bytes",
    )
    rejected = _rates("truecast_grammar_rejected_entries_total", "reason")
    yield Panel("Rejected cache entries", "Entries in Redis that were treated as misses.", rejected, "ops")


def _releases() -> Iterator[Panel]:
    requests, duration = "truecast_requests_total", "truecast_request_duration_seconds"
    by_revision = _rate_by("revision", requests)
    state = _SELECTED("truecast_model_condition", 'condition="RolledOut"')
    yield Panel(
        "Release state",
        "The reason of the RolledOut condition, such as RunningCanary, AcceptanceFailed or CanaryFailed.",
        {"{{reason}}": f"max by (reason) ({state})"},
    )
    yield Panel(
        "Canary share",
        "The share of the requests that the router gives to the new revision.",
        {"canary": _SELECTED.max("truecast_model_canary_percent")},
        "percent",
    )
    yield Panel("Requests by revision", "Requests per second.", {"{{revision}}": by_revision}, "reqps")
    unsuccessful = _rate_by("revision", requests, one_of("outcome", (*FAILED, "invalid", *AT_TOKEN_LIMIT)))
    yield Panel(
        "Bad outcomes by revision",
        "The share of errors, invalid answers and truncated answers.",
        {"{{revision}}": f"{unsuccessful} / ({by_revision} > 0)"},
        "percentunit",
    )
    mean = f"{_rate_by('revision', f'{duration}_sum')} / ({_rate_by('revision', f'{duration}_count')} > 0)"
    yield Panel("Mean answer time by revision", "A canary compares these.", {"{{revision}}": mean}, "s")
    down = _SELECTED.condition("Degraded", "True", 'reason="RouterUnavailable"')
    yield Panel("Router unavailable", "It is 1 while the router has no ready pod.", {"unavailable": down})


def _operator() -> Iterator[Panel]:
    reconciles = f"sum by (outcome) (rate(truecast_operator_reconciles_total[{_WINDOW}]))"
    yield Panel("Reconciles", "Reconciles per second, by outcome.", {"{{outcome}}": reconciles}, "ops")
    answers = f"sum by (code) (rate(truecast_operator_api_requests_total[{_WINDOW}]))"
    yield Panel(
        "Kubernetes API requests",
        "Requests by HTTP status. 0 means no response, and 404 is normal.",
        {"{{code}}": answers},
        "reqps",
    )
    yield Panel("Leader", "Exactly one replica should be at 1.", {"{{pod}}": "truecast_operator_leader"})


def _rate_by(label: str, counter: str, *matchers: str) -> str:
    return f"sum by ({label}) (rate({_SELECTED(counter, *matchers)}[{_WINDOW}]))"


def _rates(counter: str, label: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": _rate_by(label, counter)}


def _quantiles(histogram: str) -> dict[str, str]:
    return {f"p{percent}": _SELECTED.quantile(percent / 100, histogram, _WINDOW) for percent in (50, 95, 99)}
