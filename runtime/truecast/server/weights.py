"""Getting a model's files into a local folder, in the version that its revision is pinned to."""

import contextlib
import functools
import glob
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.utils._paths import filter_repo_objects

from truecast.gguf.files import GgufError, choose_files, local_files, source_and_file
from truecast.profiles.table import GGUF_ENGINE
from truecast.server import buckets, hub
from truecast.server.disk_cache import DiskCache, Kind
from truecast.server.failures import Reason, StartError
from truecast.server.versions import folder_version, gguf_version
from truecast.spec.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapter
from truecast.spec.location import BUCKETS, FOLDER_STARTS, Location
from truecast.spec.release import weights_source
from truecast.spec.resource import ModelSpec

# Repositories often hold the same weights again in other formats, and pickled ones can run code.
_ALLOW_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_IGNORE_PATTERNS = ["original/*", "onnx/*", "metal/*", "consolidated*"]

_CONFIG = "config.json"
# An image that is built for KServe has its model in this folder.
_FOLDER_IN_AN_IMAGE = "models"

_VersionOf = Callable[[Path], str]


class Weights:
    """Each method returns a local folder, blocks while it downloads, and raises StartError.

    The cache keeps those folders until `close` is called.
    """

    def __init__(self, pinned: Mapping[str, str] | None = None, cache: DiskCache | None = None) -> None:
        self._pinned = pinned or {}
        self._cache = cache or DiskCache()
        self._locks = contextlib.ExitStack()
        self.close = self._locks.close
        self.versions: dict[str, str] = {}
        """The version of all that was fetched, by its source."""

    def model(self, spec: ModelSpec) -> Path:
        """For an engine that reads GGUF, it returns the model's first file."""
        if spec.profile.reads_gguf:
            name, wanted = source_and_file(spec.model, spec.model_file)
            try:
                return self._fetch_gguf(spec, name, wanted)
            except GgufError as error:
                raise StartError(Reason.MODEL_NOT_FOUND, f"{name} {error}") from None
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
        version_of = functools.partial(folder_version, with_code=with_code)
        if location.scheme in BUCKETS:
            folder, version = self._from_bucket(location, functools.partial(_wanted, allowed), version_of, pinned)
        elif _is_local(name, folder):
            folder, version = _from_folder(name, folder, _CONFIG, version_of)
        else:
            with self._adding(Kind.HUB) as hold:
                folder = hub.download(location.name, pinned or revision, allowed, _IGNORE_PATTERNS, hold)
            version = folder.name
        if missing := next((file for file in needed if not (folder / file).is_file()), None):
            hint = f"; for GGUF, set spec.engine to {GGUF_ENGINE}" if "gguf" in name.lower() else ""
            raise StartError(Reason.MODEL_NOT_FOUND, f"{name} has no {missing}{hint}")
        self._record(name, source, version)
        return folder

    def _fetch_gguf(self, spec: ModelSpec, name: str, wanted: str | None) -> Path:
        source = weights_source(spec.model, spec.revision)
        pinned, location, folder = self._pinned.get(source), Location.of(name), Path(name).expanduser()
        choose = functools.partial(choose_files, wanted=wanted)

        def version_of(folder: Path) -> str:
            return gguf_version(local_files(folder, wanted))

        if location.scheme in BUCKETS:
            folder, version = self._from_bucket(location, choose, version_of, pinned)
        elif _is_local(name, folder):
            folder, version = _from_folder(name, folder, glob.escape(wanted) if wanted else "*.gguf", version_of)
        else:
            with self._adding(Kind.HUB) as hold:
                folder, wanted = hub.download_chosen(location.name, pinned or spec.revision, choose, hold)
            version = folder.name
        self._record(spec.model, source, version)
        return local_files(folder, wanted)[0]

    def _from_bucket(
        self, location: Location, choose: Callable[[list[str]], list[str]], version_of: _VersionOf, pinned: str | None
    ) -> tuple[Path, str]:
        """A link in the cache leads to each version, which outlives its files in the bucket."""
        cache = Path(constants.HF_HOME, Kind.BUCKETS)

        def link(version: str | None) -> Path:
            return cache / hashlib.sha256(f"{location.scheme}://{location.name} {version}".encode()).hexdigest()[:32]

        with self._adding(Kind.BUCKETS) as hold:
            if pinned and link(pinned).is_dir():
                hold((folder := link(pinned).resolve()).name)
                return folder, pinned
            folder = buckets.download(location, cache, choose, hold)
            version = version_of(folder)
            with contextlib.suppress(OSError):  # another pod has made it, or the claim has no links
                link(version).symlink_to(folder.name)
        return folder, version

    @contextlib.contextmanager
    def _adding(self, kind: Kind) -> Iterator[Callable[[str], None]]:
        with self._cache.adding():
            yield functools.partial(self._cache.hold, self._locks, kind)

    def _record(self, name: str, source: str, version: str) -> None:
        if (pinned := self._pinned.get(source)) not in (None, version):
            cause = f"{name} has changed: this revision is pinned to its version {pinned}, and it now has {version}"
            raise StartError(Reason.WEIGHTS_CHANGED, cause)
        self.versions[source] = version


def _is_local(name: str, folder: Path) -> bool:
    location = Location.of(name)
    if location.is_mounted:
        raise StartError(Reason.CONFIG_INVALID, f"{name} exists only in a cluster; name a local folder instead")
    return not location.scheme and (folder.is_dir() or name.startswith(FOLDER_STARTS))


def _from_folder(name: str, folder: Path, pattern: str, version_of: _VersionOf) -> tuple[Path, str]:
    """`pattern` finds a file of the model."""
    if not folder.is_dir():
        raise StartError(Reason.MODEL_NOT_FOUND, f"{name} is not a folder")
    if not any(folder.glob(pattern)) and any((folder / _FOLDER_IN_AN_IMAGE).glob(pattern)):
        folder /= _FOLDER_IN_AN_IMAGE
    try:
        return folder, version_of(folder)
    except OSError as error:
        raise StartError(Reason.MODEL_LOAD_FAILED, f"cannot read {name}: {error}") from None


def _wanted(allowed: list[str], files: list[str]) -> list[str]:
    """A trainer leaves its checkpoints in subfolders, and no engine reads those."""
    at_the_top = [file for file in files if "/" not in file]
    return list(filter_repo_objects(at_the_top, allow_patterns=allowed, ignore_patterns=_IGNORE_PATTERNS))
