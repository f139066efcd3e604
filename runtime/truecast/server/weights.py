"""Getting a model's files into a local folder, in the version that its revision is pinned to."""

import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.utils._paths import filter_repo_objects

from truecast.server import buckets, hub
from truecast.server.failures import Reason, StartError
from truecast.server.versions import folder_version
from truecast.spec.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapter
from truecast.spec.location import BUCKETS, Location
from truecast.spec.release import weights_source
from truecast.spec.resource import ModelSpec

# Repositories often hold the same weights again in other formats, and pickled ones can run code.
_ALLOW_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_IGNORE_PATTERNS = ["original/*", "onnx/*", "metal/*", "consolidated*"]

_CONFIG = "config.json"
# An image that is built for KServe has its model in this folder.
_FOLDER_IN_AN_IMAGE = "models"


class Weights:
    """Each method returns a local folder, blocks while it downloads, and raises StartError."""

    def __init__(self, pinned: Mapping[str, str] | None = None) -> None:
        self._pinned = pinned or {}
        self.versions: dict[str, str] = {}
        """The version of all that was fetched, by its source."""

    def model(self, spec: ModelSpec) -> Path:
        return self._fetch(spec.model, spec.revision, [_CONFIG], with_code=spec.trust_remote_code)

    def draft_model(self, spec: ModelSpec, model: Path) -> Path | None:
        """A relative path starts at the model's folder."""
        if not (name := spec.tuning.speculation and spec.tuning.speculation.draft_model):
            return None
        return self._fetch(name, None, [_CONFIG], start=model, with_code=spec.trust_remote_code).resolve()

    def adapter(self, adapter: Adapter) -> Path:
        # Without the second file, an engine would fall back to pickled weights.
        return self._fetch(adapter.model, adapter.revision, [ADAPTER_CONFIG, ADAPTER_WEIGHTS]).resolve()

    def _fetch(
        self, name: str, revision: str | None, needed: list[str], *, start: Path = Path(), with_code: bool = False
    ) -> Path:
        source, location = weights_source(name, revision), Location.of(name)
        pinned, folder = self._pinned.get(source), start / Path(name).expanduser()
        allowed = [*_ALLOW_PATTERNS, "*.py"] if with_code else _ALLOW_PATTERNS
        if location.is_mounted:
            raise StartError(Reason.CONFIG_INVALID, f"{name} exists only in a cluster; name a local folder instead")
        if location.scheme in BUCKETS:
            folder, version = _from_bucket(location, allowed, pinned, with_code)
        elif not location.scheme and (folder.is_dir() or name.startswith(("/", ".", "~"))):
            folder, version = _from_folder(name, folder, with_code)
        else:
            folder = hub.download(location.name, pinned or revision, allowed, _IGNORE_PATTERNS)
            version = folder.name
        if missing := next((file for file in needed if not (folder / file).is_file()), None):
            raise StartError(Reason.MODEL_NOT_FOUND, f"{name} has no {missing}")
        if pinned not in (None, version):
            cause = f"{name} has changed: this revision is pinned to its version {pinned}, and it now has {version}"
            raise StartError(Reason.WEIGHTS_CHANGED, cause)
        self.versions[source] = version
        return folder


def _from_folder(name: str, folder: Path, with_code: bool) -> tuple[Path, str]:
    if not folder.is_dir():
        raise StartError(Reason.MODEL_NOT_FOUND, f"{name} is not a folder")
    if not (folder / _CONFIG).is_file() and (folder / _FOLDER_IN_AN_IMAGE / _CONFIG).is_file():
        folder /= _FOLDER_IN_AN_IMAGE
    try:
        return folder, folder_version(folder, with_code=with_code)
    except OSError as error:
        raise StartError(Reason.MODEL_LOAD_FAILED, f"cannot read {name}: {error}") from None


def _from_bucket(location: Location, allowed: list[str], pinned: str | None, with_code: bool) -> tuple[Path, str]:
    """A link in the cache leads to each version, which outlives its files in the bucket."""
    cache = Path(constants.HF_HOME, "buckets")

    def link(version: str | None) -> Path:
        return cache / hashlib.sha256(f"{location.scheme}://{location.name} {version}".encode()).hexdigest()[:32]

    if pinned and link(pinned).is_dir():
        return link(pinned).resolve(), pinned
    folder = buckets.download(location, cache, lambda file: _is_wanted(file, allowed))
    version = folder_version(folder, with_code=with_code)
    with contextlib.suppress(OSError):  # another pod has made it, or the claim has no links
        link(version).symlink_to(folder.name)
    return folder, version


def _is_wanted(file: str, allowed: list[str]) -> bool:
    """A trainer leaves its checkpoints in subfolders, and no engine reads those."""
    return "/" not in file and any(
        filter_repo_objects([file], allow_patterns=allowed, ignore_patterns=_IGNORE_PATTERNS)
    )
