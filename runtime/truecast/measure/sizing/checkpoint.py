"""Reading a model's shape and size without fetching its weights."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from truecast.gguf.files import GgufError, choose_files, local_files, source_and_file
from truecast.gguf.header import read_header
from truecast.measure.sizing.shape import ModelShape, gguf_shape, shape_of
from truecast.spec.documents import DocumentError, parse_document, read_text
from truecast.spec.location import HUB, Location
from truecast.spec.resource import ModelSpec

_CONFIG, _QUANTISATION = "config.json", "hf_quant_config.json"
_INDEX, _WEIGHTS = "model.safetensors.index.json", "model.safetensors"
_REMEDY = f"with --checkpoint, name a folder that has its {_CONFIG}, and its weights or their {_INDEX}"
_GGUF_REMEDY = "with --checkpoint, name a folder that has the GGUF file"

_Open = Callable[[], IO[bytes]]


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path.expanduser()

    def file(self, name: str) -> Path | None:
        return self._path / name if (self._path / name).is_file() else None

    def size(self, name: str) -> int | None:
        path = self.file(name)
        return path.stat().st_size if path else None

    def gguf_files(self, wanted: str | None) -> dict[str, _Open]:
        return {path.name: functools.partial(_open, path) for path in local_files(self._path, wanted)}


class _Repository:
    def __init__(self, model: str, revision: str | None) -> None:
        self._model = model
        self._revision = revision

    def file(self, name: str) -> Path | None:
        try:
            return Path(hub.hf_hub_download(self._model, name, revision=self._revision))
        except errors.EntryNotFoundError:
            return None

    def size(self, name: str) -> int | None:
        if isinstance(cached := hub.try_to_load_from_cache(self._model, name, revision=self._revision), str):
            return Path(cached).stat().st_size
        try:
            return hub.get_hf_file_metadata(hub.hf_hub_url(self._model, name, revision=self._revision)).size
        except errors.EntryNotFoundError:
            return None

    def gguf_files(self, wanted: str | None) -> dict[str, _Open]:
        """Only what is read of them is fetched."""
        listed = hub.model_info(self._model, revision=self._revision).siblings or ()
        return {
            name: functools.partial(hub.HfFileSystem().open, f"{self._model}/{name}", revision=self._revision)
            for name in choose_files((file.rfilename for file in listed), wanted)
        }


def read_shape(spec: ModelSpec, folder: Path | None) -> ModelShape:
    """Read the model's shape from `folder`, or without one from the location in spec.model."""
    model, wanted = source_and_file(spec.model, spec.model_file)
    remedy = _GGUF_REMEDY if spec.profile.reads_gguf else _REMEDY
    if folder is None and spec.location.scheme not in ("", HUB):
        raise DocumentError(f"{spec.model} is in {'a cluster' if spec.location.is_mounted else 'a bucket'}; {remedy}")
    name = str(folder or Location.of(model).name)
    local = folder or name.startswith(("/", ".", "~")) or Path(name).is_dir()
    disable_progress_bars()
    try:
        source = _Folder(Path(name)) if local else _Repository(name, spec.revision)
        return _read_gguf(source.gguf_files(wanted), spec) if spec.profile.reads_gguf else _read(source)
    except GgufError as error:
        cause = f"it {error}"
    except errors.GatedRepoError:
        cause = "it is gated, and HF_TOKEN gives no access to it"
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        cause = "it is neither a folder nor a model and revision on Hugging Face"
    except (DocumentError, OSError, errors.HfHubHTTPError) as error:
        cause = str(error).partition("\n")[0]
    raise DocumentError(f"cannot size {name}: {cause}; {remedy}")


def _read(source: _Folder | _Repository) -> ModelShape:
    config = _document(source.file(_CONFIG))
    if not config:
        raise DocumentError(f"found no {_CONFIG}")
    match _document(source.file(_INDEX)):
        case {"metadata": {"total_size": int(total) | float(total)}}:
            weight_bytes: int | None = int(total)
        case _:
            weight_bytes = source.size(_WEIGHTS)
    if not weight_bytes:
        raise DocumentError(f"found neither {_WEIGHTS} nor an index with its total_size")
    return shape_of(config, _document(source.file(_QUANTISATION)), weight_bytes)


def _read_gguf(files: dict[str, _Open], spec: ModelSpec) -> ModelShape:
    parts = []
    for name, open_file in files.items():
        try:
            with open_file() as file:
                parts.append(read_header(file))
        except GgufError as error:
            raise DocumentError(f"{name} {error}") from None
    return gguf_shape(parts, experts_on_cpu=bool(spec.tuning.experts_on_cpu and spec.gpu_count))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _document(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        document = parse_document(read_text(path))
    except DocumentError as error:
        raise DocumentError(f"{path.name}, {error}") from None
    return document if isinstance(document, dict) else {}
