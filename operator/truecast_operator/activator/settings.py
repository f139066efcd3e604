"""The settings that the operator passes to an activator, and the limits that all activators share."""

from pathlib import Path

from truecast_operator.forwarding.server import ProxySettings

# The total size of all held request bodies. The container's memory limit is based on it.
MAX_BUFFERED_BYTES = 128 << 20


class ActivatorSettings(ProxySettings):
    upstream: str
    """The URL of a Service that selects only the model's pods."""

    models: str = ""
    """The names for /v1/models, separated by spaces."""

    adapters: str = ""
    """The names of the adapters, in the same form."""

    hub_id: str = ""
    """A further name of the model, which is not listed."""

    schemas: Path | None = None
    """The file of declared schemas that the model's pods have too."""

    cannot_start: Path | None = None
    """A file that is empty unless the operator knows why the model's pods cannot start."""

    context_length: Path | None = None
    """A file with the model's context length. It is empty until a pod has reported that."""

    hold_seconds: float
    max_held_requests: int
    api_keys: Path | None = None
    tls_dir: Path | None = None
