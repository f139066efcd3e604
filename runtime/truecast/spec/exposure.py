"""Warnings about a model that can be reached from outside the cluster without a key."""

from truecast.spec.access import ServiceType
from truecast.spec.resource import ModelSpec


def exposure_warnings(spec: ModelSpec) -> list[str]:
    """They are not errors, because a firewall or a gateway may check who calls."""
    if spec.access.api_keys_secret_name:
        return []
    ways = [f"a {spec.service.type} Service"] if spec.service.type is not ServiceType.CLUSTER_IP else []
    ways += ["a route"] if spec.route else []
    return [
        f"the model has {way} and no API keys, so whoever reaches it can use it: set access.apiKeysSecretName"
        for way in ways
    ]
