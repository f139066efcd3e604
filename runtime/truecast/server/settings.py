"""The server's settings, from its manifest, its command line and the environment."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from truecast.engines.interface import Nodes
from truecast.environment import SettingsError, Variables
from truecast.grammars.settings import CacheSettings
from truecast.protocol.api_keys import ApiKeys
from truecast.protocol.tls import RotatingCertificate
from truecast.server.failures import Reason, StartError
from truecast.spec.declarations import Declaration
from truecast.spec.documents import DocumentError, read_text
from truecast.spec.manifest import chat_template_in, declarations_in, load_manifest
from truecast.spec.release import revision_file
from truecast.spec.resource import StructuredModel
from truecast.spec.serving import ChatTemplateRef
from truecast.spec.sizes import Size, bytes_of


@dataclass(frozen=True)
class ServerSettings:
    resource: StructuredModel
    schemas: dict[str, Declaration] | Path = field(default_factory=dict)
    """The declared schemas, or the path of the operator's schemas file, which is polled for changes."""

    manifest: Path | None = None
    """The file that `resource` came from. Unless there is a schemas file, it is polled for changes to its schemas."""

    chat_template: str | None = None
    """The text that replaces the model's own template."""

    cache: CacheSettings = field(default_factory=CacheSettings)
    disk_cache: Path | None = None
    """The folder that keeps downloads and compiled kernels for later pods."""

    disk_cache_bytes: int | None = None
    kernels_key: str | None = field(default=None, repr=False)
    """Compiled kernels are kept only if there is this key to sign them with."""

    keys: ApiKeys | None = None
    certificate: RotatingCertificate | None = None
    revision: str = ""
    """The operator's name for the pod's settings. Outside a cluster, one is derived from the spec."""

    release: Path | None = None
    """The folder of the operator's release file. If it is set, the server is ready only once that file allows it."""

    nodes: Nodes = field(default_factory=Nodes)
    shutdown_delay_seconds: float = 0
    """How long a stopping server keeps accepting requests, so that every node can remove it from the Service."""

    @property
    def revision_file(self) -> Path | None:
        """Only a pod of the operator has one."""
        if self.revision and isinstance(self.schemas, Path):
            return self.schemas.with_name(revision_file(self.revision))
        return None


class _ServerVariables(Variables):
    api_keys: Path | None = None
    tls_dir: Path | None = None
    chat_template: Path | None = None
    disk_cache: Path | None = None
    disk_cache_size: Size | None = None
    kernels_key: str | None = None
    revision: str = ""
    node_rank: NonNegativeInt | None = None
    leader_address: str | None = None
    leader_port: PositiveInt = Nodes().port
    shutdown_delay_seconds: NonNegativeInt = 0


def read_settings(
    source: Path | StructuredModel, schemas: Path | None, redis_url: str | None, release: Path | None = None
) -> ServerSettings:
    """Raises StartError."""
    manifest = source if isinstance(source, Path) else None
    try:
        resource = load_manifest(source) if isinstance(source, Path) else source
        given = _ServerVariables.from_environment()
        settings = ServerSettings(
            resource=resource,
            schemas=schemas or (declarations_in(manifest) if manifest else {}),
            manifest=manifest,
            chat_template=_chat_template(resource.spec.serving.chat_template_ref, manifest, given.chat_template),
            cache=CacheSettings.from_environment(redis_url),
            disk_cache=given.disk_cache,
            disk_cache_bytes=bytes_of(given.disk_cache_size) if given.disk_cache_size else None,
            kernels_key=given.kernels_key,
            keys=_keys(given.api_keys) if given.api_keys else None,
            certificate=_certificate(given.tls_dir) if given.tls_dir else None,
            revision=given.revision,
            release=release,
            nodes=_nodes(resource.spec.nodes, given),
            shutdown_delay_seconds=given.shutdown_delay_seconds,
        )
        _check_protected(settings)
    except (DocumentError, SettingsError) as error:
        raise StartError(Reason.CONFIG_INVALID, str(error)) from None
    return settings


def _chat_template(reference: ChatTemplateRef | None, manifest: Path | None, file: Path | None) -> str | None:
    """The operator gives a pod the referenced text as a file. Elsewhere the ConfigMap is in the manifest."""
    if file:
        return read_text(file)
    return chat_template_in(manifest, reference) if manifest and reference else None


def _nodes(count: int, given: _ServerVariables) -> Nodes:
    if count == 1:
        return Nodes()
    if given.node_rank is None or given.node_rank >= count or not given.leader_address:
        raise SettingsError(
            f"the manifest has {count} nodes: set TRUECAST_NODE_RANK to this one's number, from 0 to {count - 1}, "
            "and TRUECAST_LEADER_ADDRESS to the address of node 0"
        )
    return Nodes(count, given.node_rank, given.leader_address, given.leader_port)


def _check_protected(settings: ServerSettings) -> None:
    """Refuse to start without the API keys or TLS that the manifest asks for.

    Outside a cluster no Secret is mounted.
    """
    access = settings.resource.spec.access
    if access.api_keys_secret_name and settings.keys is None:
        raise SettingsError("the manifest asks for API keys: set TRUECAST_API_KEYS to a file with one key a line")
    if access.tls_secret_name and settings.certificate is None:
        raise SettingsError("the manifest asks for TLS: set TRUECAST_TLS_DIR to a folder with tls.crt and tls.key")


def _keys(path: Path) -> ApiKeys:
    keys = ApiKeys(path)
    try:
        keys.reload()
    except (OSError, UnicodeError) as error:
        # The variable's value is not quoted, since it may have been set to the key itself.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise SettingsError(f"TRUECAST_API_KEYS must name a file with one key a line: {cause}") from None
    if not len(keys):
        raise SettingsError("the API keys' file or Secret holds no key")
    return keys


def _certificate(folder: Path) -> RotatingCertificate:
    try:
        return RotatingCertificate(folder)
    except OSError as error:
        raise SettingsError(f"TRUECAST_TLS_DIR must hold a matching tls.crt and tls.key: {error}") from None
