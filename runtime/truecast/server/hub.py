"""Downloads one commit of a Hugging Face repository."""

import contextlib
import glob
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from huggingface_hub import constants, model_info, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

from truecast.server.failures import Reason, StartError

_COMMIT = re.compile("[0-9a-f]{40}")
_Hold = Callable[[str], None]


def download(name: str, revision: str | None, allowed: list[str], ignored: list[str], hold: _Hold) -> Path:
    """Return the local folder of a model in safetensors, whose name is the commit. It blocks. Raises StartError.

    `hold` is given the commit as soon as that is known.
    """
    with _named_errors(name, revision):
        return _snapshot(name, revision, allowed, ignored, _has_its_shards, hold)


def download_chosen(
    name: str, revision: str | None, choose: Callable[[list[str]], list[str]], hold: _Hold
) -> tuple[Path, str]:
    """Like `download`, for the files that `choose` picks by name. It also returns the first of those."""
    with _named_errors(name, revision):
        names = _file_names(name, revision)
    chosen = choose(names)
    with _named_errors(name, revision):
        patterns = [glob.escape(file) for file in chosen]
        folder = _snapshot(
            name, revision, patterns, [], lambda got: all((got / file).is_file() for file in chosen), hold
        )
    return folder, chosen[0]


def _file_names(name: str, revision: str | None) -> list[str]:
    """While the hub cannot be reached, a commit has the files that are in the cache."""
    try:
        info = model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        if _needs_no_lookup(revision):
            with contextlib.suppress(OSError):
                folder = Path(snapshot_download(name, revision=revision, local_files_only=True))
                return [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
        raise error
    return [file.rfilename for file in info.siblings or ()]


def _snapshot(
    name: str,
    revision: str | None,
    allowed: list[str],
    ignored: list[str],
    is_whole: Callable[[Path], bool],
    hold: _Hold,
) -> Path:
    """The library falls back on its cache when a request fails, also on a download that was interrupted.

    For a branch, the cache may have an old commit, so the hub is asked where the branch is.
    """
    timeout = constants.HF_HUB_ETAG_TIMEOUT
    commit = None if _needs_no_lookup(revision) else model_info(name, revision=revision, timeout=timeout).sha
    if known := commit or (revision if _COMMIT.fullmatch(revision or "") else None):
        hold(known)
    folder = Path(snapshot_download(name, revision=revision, allow_patterns=allowed, ignore_patterns=ignored))
    if folder.name != known:
        hold(folder.name)
    if commit not in (None, folder.name) or not is_whole(folder):
        model_info(name, revision=folder.name, timeout=timeout)  # it raises the real cause
    if commit not in (None, folder.name):
        raise OSError("its branch has moved during the download")
    return folder


def _needs_no_lookup(revision: str | None) -> bool:
    return bool(constants.HF_HUB_OFFLINE or _COMMIT.fullmatch(revision or ""))


@contextlib.contextmanager
def _named_errors(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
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


def _has_its_shards(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        return all((folder / shard).is_file() for shard in json.loads(index.read_bytes())["weight_map"].values())
    return any(folder.glob("*.safetensors"))
