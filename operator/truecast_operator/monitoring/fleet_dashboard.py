"""The Grafana dashboard of the whole fleet: who holds the GPUs, which are idle, and what a million tokens cost."""

from collections.abc import Iterator

from truecast_operator.kube.kinds import Object
from truecast_operator.monitoring.panels import Panel, Row, View, label_variable, page
from truecast_operator.monitoring.series import BY_MODEL, ON_MODEL

_NAMESPACES = 'namespace=~"$namespace"'
_EACH_MODEL = "{{namespace}}/{{model}}"
_EACH_KEY = "{{namespace}}/{{key}}"
_BY_KEY = "by (namespace, key)"
_MONEY = "none"  # it is in the price's currency


def fleet_dashboard() -> Object:
    several = {"multi": True, "includeAll": True, "allValue": ".+", "current": {"text": "All", "value": "$__all"}}
    variables: list[Object] = [
        label_variable("namespace", "truecast_model_held_gpus") | several,
        {"name": "price", "label": "Price of a GPU-hour", "type": "textbox", "query": "1"},
    ]
    rows = [Row("GPUs", _holders()), Row("Cost in the time range", _costs()), Row("Upgrade", _upgrade())]
    return page("truecast-fleet", "Truecast fleet", "now-24h", variables, rows) | {"refresh": "5m"}


def _gpus(kind: str) -> str:
    """Two operator pods export a model for a moment when the leader changes."""
    return f"max {BY_MODEL} (truecast_model_{kind}_gpus{{{_NAMESPACES}}})"


def _holders() -> Iterator[Panel]:
    held, idle = _gpus("held"), _gpus("idle")
    lacking = f"clamp_min({_gpus('desired')} - {held}, 0)"
    totals = {"held": f"sum({held})", "idle": f"sum({idle})", "lacking": f"sum({lacking})"}
    yield Panel(
        "Now", "Idle GPUs are held too. Lacking ones are asked for, and no pod has them.", totals, view=View.NUMBER
    )
    yield Panel("Over time", "The same totals.", totals)
    yield Panel(
        "Held by namespace",
        "With pods that start, stop or are tested.",
        {"{{namespace}}": f"sum by (namespace) ({held})"},
    )
    yield _ranking("Held by model", "A MIG slice or a shared GPU counts as one.", _EACH_MODEL, held)
    yield _ranking("Idle by model", "Their pods have had no request for ten minutes.", _EACH_MODEL, idle)
    yield _ranking("Lacking by model", "The model's RolledOut condition says why.", _EACH_MODEL, lacking)


def _costs() -> Iterator[Panel]:
    def cost(kind: str) -> str:
        return f"(sum_over_time({_gpus(kind)}[$__range:1m]) / 60 * $price)"

    def millions(by: str) -> str:
        return f"(sum {by} (increase(truecast_key_tokens_total{{{_NAMESPACES}}}[$__range])) / 1e6 > 0)"

    per_million = f"{cost('held')} / {millions(BY_MODEL)}"
    of_keys = f"sum {_BY_KEY} ({millions('by (namespace, model, key)')} * {ON_MODEL} group_left () ({per_million}))"
    share = "Each model's cost is divided among its keys by their tokens."
    yield _ranking("Cost by model", "Its GPU-hours times the price.", _EACH_MODEL, cost("held"), _MONEY)
    yield _ranking("Cost of idle GPUs by model", "Scaling to zero would save it.", _EACH_MODEL, cost("idle"), _MONEY)
    yield _ranking(
        "Cost of a million tokens by model",
        "Prompts and answers count alike, and idle time is included. A model without requests is not listed.",
        _EACH_MODEL,
        per_million,
        _MONEY,
    )
    yield _ranking("Cost by API key", share, _EACH_KEY, of_keys, _MONEY)
    yield _ranking("Millions of tokens by API key", "Prompts and answers.", _EACH_KEY, millions(_BY_KEY))
    yield _ranking("Cost of a million tokens by API key", share, _EACH_KEY, f"{of_keys} / {millions(_BY_KEY)}", _MONEY)


def _upgrade() -> Iterator[Panel]:
    reasons = f'max by (namespace, model, reason) (truecast_model_condition{{{_NAMESPACES}, condition="UpToDate"}})'
    yield Panel(
        "Models by runtime",
        "The reason of each model's UpToDate condition.",
        {"{{reason}}": f"count by (reason) ({reasons})"},
    )


def _ranking(title: str, description: str, legend: str, query: str, unit: str = "short") -> Panel:
    return Panel(title, description, {legend: f"sort_desc(({query}) > 0)"}, unit, View.BARS)
