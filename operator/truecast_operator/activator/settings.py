"""What the operator tells an activator, and the limits that are the same for all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from truecast_operator.names import ADMIN_PORT, API_PORT

# The model's own limits, so that a request that it would refuse starts no pod.
MAX_BODY_BYTES = 8 << 20
BODY_SECONDS = 30
# Of all requests together. The container's memory limit rests on it.
MAX_BUFFERED_BYTES = 128 << 20


class Settings(BaseModel):
    """Each field is read from TRUECAST_ and its name in capitals."""

    model_config = ConfigDict(frozen=True)

    upstream: str
    """The URL of a Service that selects only the model's pods."""

    models: str = ""
    """The names for /v1/models, separated by spaces."""

    hold_seconds: float
    max_held_requests: int
    answer_seconds: float
    """How long a pod may take over a request."""

    shutdown_delay_seconds: float = 0
    api_keys: Path | None = None
    tls_dir: Path | None = None
    host: str | None = None
    port: int = API_PORT
    admin_port: int = ADMIN_PORT

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        names = {name: f"TRUECAST_{name.upper()}" for name in cls.model_fields}
        return cls.model_validate(
            {name: environment[variable] for name, variable in names.items() if variable in environment}
        )
