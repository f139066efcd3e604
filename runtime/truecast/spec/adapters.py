"""LoRA adapters."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.location import BUCKETS, CLAIM, HUB, HubRevision, location_rules
from truecast.spec.pod import RequestedName

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
MAX_ADAPTERS = 64

_LOCATION_RULES = location_rules(HUB, CLAIM, *BUCKETS)


class Adapter(SpecPart):
    """A LoRA adapter for the model, in PEFT's format and with safetensors weights."""

    model_config = cel_rules(*((rule.cel, rule.message) for rule in _LOCATION_RULES))

    name: RequestedName
    """A client selects the adapter by sending this as the model name, or ADAPTER/SCHEMA with a declared schema."""

    model: str = Field(min_length=1, max_length=1024)
    """Where the adapter is, in any form that spec.model takes except oci://."""

    revision: HubRevision | None = None
    """The branch, tag or commit of an adapter on Hugging Face. For any adapter, a new value loads it again."""

    @model_validator(mode="after")
    def _has_a_known_location(self) -> Self:
        if broken := next((rule for rule in _LOCATION_RULES if not rule.allows(self.model)), None):
            raise ValueError(broken.message)
        return self


def adapters_file(revision: str) -> str:
    return f"adapters-{revision}.json"


class AdapterSet(SpecPart):
    """The file in which the operator passes adapters to one revision's pods. It lies beside the schemas file."""

    model_config = ConfigDict(extra="ignore")

    adapters: tuple[Adapter, ...] = ()
