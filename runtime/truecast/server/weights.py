"""Getting a model's files into a local folder."""

from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

from truecast.server.failures import Reason, StartError
from truecast.spec.resource import ModelSpec

# Repositories often hold the same weights again in other formats, and pickled ones can run code.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_UNWANTED = ["original/*", "onnx/*", "metal/*", "consolidated*"]


def model_folder(spec: ModelSpec) -> Path:
    """Blocks while it downloads. Raises StartError."""
    if spec.claim_path:
        raise StartError(Reason.CONFIG_INVALID, f"{spec.model} is in a cluster; here, set spec.model to a folder")
    folder = Path(spec.model).expanduser()
    if not folder.is_dir() and not spec.model.startswith(("/", ".", "~")):
        folder = _download(spec)
    if not (folder / "config.json").is_file():
        cause = "has no config.json" if folder.is_dir() else "is not a folder"
        raise StartError(Reason.MODEL_NOT_FOUND, f"{spec.model} {cause}")
    return folder


def _download(spec: ModelSpec) -> Path:
    wanted = [*_WANTED, "*.py"] if spec.trust_remote_code else _WANTED
    try:
        return Path(
            snapshot_download(spec.model, revision=spec.revision, allow_patterns=wanted, ignore_patterns=_UNWANTED)
        )
    except GatedRepoError:
        raise StartError(Reason.MODEL_GATED, f"{spec.model} is gated, and HF_TOKEN gives no access to it") from None
    except RevisionNotFoundError:
        raise StartError(Reason.MODEL_NOT_FOUND, f"{spec.model} has no revision {spec.revision}") from None
    except (RepositoryNotFoundError, HFValidationError):
        message = f"{spec.model} is neither a folder nor a model on Hugging Face; a private one needs HF_TOKEN"
        raise StartError(Reason.MODEL_NOT_FOUND, message) from None
    except OSError as error:
        raise StartError(Reason.MODEL_LOAD_FAILED, f"cannot download {spec.model}: {error}") from None
