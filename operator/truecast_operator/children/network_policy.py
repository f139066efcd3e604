"""The NetworkPolicy that limits who reaches a model's API."""

from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.kube.kinds import NETWORK_POLICY, Object
from truecast_operator.names import ADMIN_PORT, API_PORT


def network_policy(model: Model) -> Object | None:
    peers = model.spec.access.allow_from
    if peers is None:
        return None
    spec = {
        "podSelector": {"matchLabels": pod_selector(model.key.name)},
        "policyTypes": ["Ingress"],
        "ingress": [
            {"from": list(peers), "ports": [{"protocol": "TCP", "port": API_PORT}]},
            {"ports": [{"protocol": "TCP", "port": ADMIN_PORT}]},
        ],
    }
    return child(NETWORK_POLICY, model, spec=spec)
