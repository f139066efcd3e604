"""What can still be done for a spec that the API server accepts and the spec model refuses."""

from pydantic import ValidationError

from truecast.spec.resource import ModelSpec
from truecast_operator.kube.kinds import Object

# All that it takes to scale, suspend and guard the pods of a template that is already applied.
_OPERATING_FIELDS = ("replicas", "autoscaling", "suspend", "paused", "rolloutStrategy", "access")


def salvaged(spec: Object) -> ModelSpec | None:
    """Every other field is at its default, so no pod may be built from it. None if these are invalid too."""
    try:
        return ModelSpec.model_validate(
            {"model": "unknown"} | {name: spec[name] for name in _OPERATING_FIELDS if name in spec}
        )
    except ValidationError:
        return None
