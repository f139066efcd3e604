"""The fleet dashboard's arithmetic, in Prometheus's engine, on an hour that can be worked out by hand."""

import pytest

from tests.monitoring.support import inputs, rule_test, shipped_dashboard

pytestmark = pytest.mark.tools


def gpus(held, desired, idle, pod="operator"):
    kinds = {"held": held, "desired": desired, "idle": idle}
    return {f'truecast_model_{kind}_gpus{{pod="{pod}"}}': values for kind, values in kinds.items()}


def tokens(key, millions_an_hour, pod="a"):
    return {f'truecast_key_tokens_total{{key="{key}", pod="{pod}"}}': f"0+{millions_an_hour * 1e6 / 60}x60"}


SERIES = [
    # Two operator pods export the first model, and two of its pods count one key.
    *inputs(gpus("4x60", "6x60", "0x60") | gpus("4x60", "6x60", "0x60", "other"), namespace="shop", model="large"),
    *inputs(tokens("web", 3) | tokens("web", 3, "b") | tokens("batch", 18), namespace="shop", model="large"),
    *inputs(
        gpus("0x30 1x29", "0x30 1x29", "0x60") | tokens("web", 6) | tokens("new", 0), namespace="shop", model="small"
    ),
    *inputs(gpus("2x60", "2x60", "2x60") | tokens("web", 0), namespace="lab", model="unused"),
]
EXPECTED = {
    "Held by model": {"shop/large": 4, "shop/small": 1, "lab/unused": 2},
    "Idle by model": {"lab/unused": 2},
    "Lacking by model": {"shop/large": 2},
    "Cost by model": {"shop/large": 12, "shop/small": 1.5, "lab/unused": 6},
    "Cost of idle GPUs by model": {"lab/unused": 6},
    "Cost of a million tokens by model": {"shop/large": 0.5, "shop/small": 0.25},
    "Cost by API key": {"shop/web": 4.5, "shop/batch": 9},
    "Millions of tokens by API key": {"shop/web": 12, "shop/batch": 18},
    "Cost of a million tokens by API key": {"shop/web": 0.375, "shop/batch": 0.5},
}


def test_the_gpus_and_their_cost_at_3_an_hour(tmp_path):
    panels, checks = {panel["title"]: panel for panel in shipped_dashboard("fleet-dashboard")["panels"]}, []
    for title, values in EXPECTED.items():
        query = panels[title]["targets"][0]["expr"]
        query = query.replace("$namespace", ".+").replace("$__range", "1h").replace("$price", "3")
        label = title.split()[-1]
        samples = [
            {
                "labels": '{{namespace="{}", {}="{}"}}'.format(name.split("/")[0], label, name.split("/")[1]),
                "value": value * 1000,
            }
            for name, value in values.items()
        ]
        checks.append({"expr": f"round(1000 * {query})", "eval_time": "60m30s", "exp_samples": samples})
    assert not rule_test(tmp_path, [], input_series=SERIES, promql_expr_test=checks)
