"""The NetworkPolicy that limits who reaches a model's API."""

from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.kube.kinds import NETWORK_POLICY, Object
from truecast_operator.names import ACTIVATOR_COMPONENT, ADMIN_PORT, API_PORT, MODEL_LABEL


def network_policy(model: Model, *, has_activator: bool = False) -> Object | None:
    peers = model.spec.access.allow_from
    if peers is None:
        return None
    activator = {"podSelector": {"matchLabels": pod_selector(model.key.name, ACTIVATOR_COMPONENT)}}
    spec = {
        "podSelector": {"matchLabels": {MODEL_LABEL: model.key.name}},  # the activator too, or it would be a way round
        "policyTypes": ["Ingress"],
        "ingress": [
            {
                "from": [*peers, activator] if model.scales_to_zero or has_activator else list(peers),
                "ports": [{"protocol": "TCP", "port": API_PORT}],
            },
            {"ports": [{"protocol": "TCP", "port": ADMIN_PORT}]},
        ],
    }
    return child(NETWORK_POLICY, model, spec=spec)
