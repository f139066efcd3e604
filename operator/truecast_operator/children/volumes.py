"""The volumes of a model's pod, the variables that give the runtime their paths, and the ConfigMap of live files."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pydantic import ValidationError

from truecast.spec.adapters import Adapter, AdapterSet
from truecast.spec.location import CLAIM, Location
from truecast.spec.pod import ADAPTER_VOLUME_PREFIX
from truecast.spec.release import weights_source
from truecast.spec.schemas import DeclaredSchema, SchemaSet
from truecast_operator.children import disk_cache
from truecast_operator.children.disk_cache import DiskCache
from truecast_operator.children.keys import CONFIG_MAP, RELEASE_CONFIG
from truecast_operator.children.model import Model, child, omit_empty
from truecast_operator.children.secret import CA_FOLDER, CA_KEY
from truecast_operator.kube.kinds import Object
from truecast_operator.names import TENANT_SECRET

SCHEMAS_FILE = "schemas.json"
# The API server's limit on a ConfigMap.
MAX_BYTES = 1 << 20

MANIFEST_ANNOTATION = "truecast.dev/manifest"
MANIFEST_FOLDER = "/etc/truecast/manifest"
MANIFEST_FILE = "model.json"
CHAT_TEMPLATE_ANNOTATION = "truecast.dev/chat-template"
CHAT_TEMPLATE_FILE = "chat_template.jinja"
SCHEMAS_FOLDER = "/etc/truecast/schemas"
KEYS_VOLUME, TLS_VOLUME = "api-keys", "tls"
RELEASE_VOLUME = "release"
RELEASE_FOLDER = "/etc/truecast/release"
WEIGHTS_FOLDER = "/models"
ADAPTERS_FOLDER = "/adapters"


def schemas_text(schemas: Iterable[DeclaredSchema]) -> str:
    return SchemaSet.of(tuple(schemas)).dump()


def adapters_text(model: Model) -> str:
    adapters = (each.model_copy(update={"model": in_the_pod(model, each.model)}) for each in model.spec.adapters)
    return AdapterSet(adapters=tuple(adapters)).model_dump_json(by_alias=True, exclude_none=True)


def listed_adapters(text: str) -> tuple[Adapter, ...]:
    try:
        return AdapterSet.model_validate_json(text).adapters
    except ValidationError:
        return ()


def adapter_sources(text: str) -> list[str]:
    """Returns the names under which the adapters of this file are pinned."""
    return [weights_source(each.model, each.revision) for each in listed_adapters(text)]


def config_map(model: Model, text: str, other_files: Mapping[str, str] | None = None) -> Object:
    return child(CONFIG_MAP, model, data={SCHEMAS_FILE: text, **(other_files or {})})


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    path: str
    source: Object
    writable: bool = False
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def mount(self) -> Object:
        return omit_empty(name=self.name, mountPath=self.path, readOnly=not self.writable or None)


def from_annotations(files: Mapping[str, str]) -> Object:
    """Returns the source of a volume in which each of these files holds one of the pod's annotations."""
    items = [
        {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{name}']"}} for path, name in files.items()
    ]
    return {"downwardAPI": {"items": items}}


def volumes(model: Model, cache: DiskCache | None) -> Iterator[Volume]:
    # The manifest is an annotation of the pod, so that an old pod never reads settings meant for a new image.
    files, variables = {MANIFEST_FILE: MANIFEST_ANNOTATION}, {}
    if model.chat_template is not None:
        files[CHAT_TEMPLATE_FILE] = CHAT_TEMPLATE_ANNOTATION
        variables["TRUECAST_CHAT_TEMPLATE"] = f"{MANIFEST_FOLDER}/{CHAT_TEMPLATE_FILE}"
    yield Volume("manifest", MANIFEST_FOLDER, from_annotations(files), variables=variables)
    yield Volume("schemas", SCHEMAS_FOLDER, {"configMap": {"name": model.key.name}})
    authority = {"secretName": TENANT_SECRET, "optional": True, "items": [{"key": CA_KEY, "path": CA_KEY}]}
    yield Volume("cache", CA_FOLDER, {"secret": authority})
    yield Volume("tmp", "/tmp", {"emptyDir": {}}, writable=True, variables={"HOME": "/tmp"})
    yield Volume("shm", "/dev/shm", {"emptyDir": {"medium": "Memory"}}, writable=True)
    yield from _weights(model, cache)
    yield from access_volumes(model)
    if model.tests_releases:
        yield Volume(RELEASE_VOLUME, RELEASE_FOLDER, {"configMap": {"name": RELEASE_CONFIG.of(model.key).name}})


def waits_for_release(pod: Object) -> bool:
    """Whether a pod, or a pod of this template, stays unready until the release file names its revision."""
    return any(volume["name"] == RELEASE_VOLUME for volume in pod["spec"].get("volumes", ()))


class Protection(NamedTuple):
    """The names of the Secrets with the API keys and with the certificate."""

    keys: str | None
    tls: str | None

    @classmethod
    def of(cls, model: Model) -> "Protection":
        return cls(model.spec.access.api_keys_secret_name, model.spec.access.tls_secret_name)

    @classmethod
    def of_pod(cls, pod: Object) -> "Protection":
        """It takes a template too."""
        own = (each for each in pod["spec"].get("volumes", ()) if each["name"] in (KEYS_VOLUME, TLS_VOLUME))
        secrets = {each["name"]: each["secret"]["secretName"] for each in own}
        return cls(secrets.get(KEYS_VOLUME), secrets.get(TLS_VOLUME))

    def is_met_by(self, pod: Object) -> bool:
        return all(wanted in (None, given) for wanted, given in zip(self, self.of_pod(pod), strict=True))

    def applied_to(self, model: Model) -> Model:
        access = model.spec.access.model_copy(update={"api_keys_secret_name": self.keys, "tls_secret_name": self.tls})
        return replace(model, spec=model.spec.model_copy(update={"access": access}))


def needed_secrets(template: Object) -> set[str]:
    """Returns the names of the user's Secrets without which a pod of this template does not start."""
    return set(_secret_names(template["spec"])) - {TENANT_SECRET}


def _secret_names(value: object) -> Iterator[str]:
    """The user's containers and volumes are not checked by the CRD, so any field may have any type."""
    match value:
        case (
            {"secret": {"secretName": str(name)} as reference}
            | {"secretRef": {"name": str(name)} as reference}
            | {"secretKeyRef": {"name": str(name)} as reference}
        ) if not reference.get("optional"):
            yield name
        case dict():
            parts = ("initContainers", "containers", "volumes", "envFrom", "env", "valueFrom")
            yield from _secret_names([value[part] for part in parts if part in value])
        case list():
            for each in value:
                yield from _secret_names(each)


def access_volumes(model: Model) -> Iterator[Volume]:
    access = model.spec.access
    for name, secret, variable in (
        (KEYS_VOLUME, access.api_keys_secret_name, "TRUECAST_API_KEYS"),
        (TLS_VOLUME, access.tls_secret_name, "TRUECAST_TLS_DIR"),
    ):
        if secret:
            path = f"/etc/truecast/{name}"
            yield Volume(name, path, {"secret": {"secretName": secret}}, variables={variable: path})


def _weights(model: Model, cache: DiskCache | None) -> Iterator[Volume]:
    location, claims = model.spec.location, model.adapter_claims
    if location.is_mounted:
        source = _claim(location.host) if location.scheme == CLAIM else {"image": {"reference": location.name}}
        yield Volume("weights", WEIGHTS_FOLDER, source, variables={"HF_HUB_OFFLINE": "1"} if claims is None else {})
    if cache or not location.is_mounted or claims is not None:
        source = cache.source if cache else {"emptyDir": {}}
        variables = {"HF_HOME": disk_cache.FOLDER} | (cache.variables if cache else {})
        yield Volume(disk_cache.VOLUME, disk_cache.FOLDER, source, writable=True, variables=variables)
    for number, claim in enumerate(claims or ()):
        yield Volume(f"{ADAPTER_VOLUME_PREFIX}{number}", f"{ADAPTERS_FOLDER}/{claim}", _claim(claim))


def _claim(name: str) -> Object:
    return {"persistentVolumeClaim": {"claimName": name, "readOnly": True}}


def in_the_pod(model: Model, text: str) -> str:
    """Returns the location of the model or of an adapter as its pods see it.

    No claim is mounted twice, because some storage drivers hang on that.
    """
    location, own = Location.of(text), model.spec.location
    if location.scheme != CLAIM:
        return WEIGHTS_FOLDER if location.is_mounted else text
    if (own.scheme, own.host) == (CLAIM, location.host):
        return posixpath.join(WEIGHTS_FOLDER, location.path)
    is_cache = location.host == model.spec.hub.cache_claim_name
    return posixpath.join(disk_cache.FOLDER if is_cache else f"{ADAPTERS_FOLDER}/{location.host}", location.path)
