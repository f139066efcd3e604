"""Downloads one commit of a Hugging Face repository."""

import json
import re
from pathlib import Path

from huggingface_hub import constants, model_info, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

from truecast.server.failures import Reason, StartError

_COMMIT = re.compile("[0-9a-f]{40}")


def download(name: str, revision: str | None, allowed: list[str], ignored: list[str]) -> Path:
    """Return the local folder, whose name is the commit. It blocks. Raises StartError.

    The library falls back on its cache when a request fails. For a branch that may be an old commit, so the hub is
    asked where the branch is.
    """
    try:
        is_known = constants.HF_HUB_OFFLINE or _COMMIT.fullmatch(revision or "")
        commit = None if is_known else model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).sha
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=allowed, ignore_patterns=ignored))
        if commit not in (None, folder.name) or _lacks_weights(folder):
            model_info(name, revision=folder.name, timeout=constants.HF_HUB_ETAG_TIMEOUT)  # it raises the real cause
        if commit not in (None, folder.name):
            raise OSError("its branch has moved during the download")
    except GatedRepoError:
        raise StartError(Reason.MODEL_GATED, f"{name} is gated, and HF_TOKEN gives no access to it") from None
    except RevisionNotFoundError:
        raise StartError(Reason.MODEL_NOT_FOUND, f"{name} has no revision {revision}") from None
    except (RepositoryNotFoundError, HFValidationError):
        message = f"{name} is neither a folder nor a model on Hugging Face; a private one needs HF_TOKEN"
        raise StartError(Reason.MODEL_NOT_FOUND, message) from None
    except Exception as error:  # the library passes on the errors of whichever HTTP client it uses
        hint = "" if constants.HF_HUB_OFFLINE else "; to use a copy that is already downloaded, set HF_HUB_OFFLINE=1"
        raise StartError(Reason.DOWNLOAD_FAILED, f"cannot download {name}: {error}{hint}") from None
    return folder


def _lacks_weights(folder: Path) -> bool:
    """The cache also returns a download that was interrupted."""
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        return not all((folder / shard).is_file() for shard in json.loads(index.read_bytes())["weight_map"].values())
    return not any(folder.glob("*.safetensors"))
