"""Downloads a folder from S3 or Google Cloud Storage, into a cache that several pods may share.

A download goes to a folder of its own, which gets its final name only when every part is on disk. So an interrupted one
is never loaded, and the next attempt fetches only the missing parts.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import obstore
from filelock import FileLock
from obstore.exceptions import BaseError
from obstore.store import GCSStore, ObjectStore, S3Store

from truecast.server.failures import Reason, StartError
from truecast.spec.location import Location

PART_BYTES = 32 << 20
PARALLEL_PARTS = 16
PART_SECONDS = 300
RETRIES = 5

_S3_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
_ROOT_CAUSE = re.compile(r'InvalidCertificate\( (\w+)|(?:message|error): "([^"]+)"')
_REFUSALS = ("401 Unauthorized", "403 Forbidden")

logger = logging.getLogger(__name__)


class _File(NamedTuple):
    name: str
    size: int
    etag: str | None


class _Part(NamedTuple):
    number: int
    file: _File
    start: int


def download(
    location: Location, cache: Path, choose: Callable[[list[str]], list[str]], hold: Callable[[str], None]
) -> Path:
    """Return the local folder with the files that `choose` picks by name. Raises StartError.

    It blocks, also while another process downloads the same files. `hold` is first given the folder's name.
    """
    url = f"{location.scheme}://{location.name}"
    try:
        store = _open(location)
        listed = {each["path"]: each for page in obstore.list(store) for each in page}
        files = sorted(_File(name, listed[name]["size"], listed[name]["e_tag"]) for name in choose([*listed]))
        if not files:
            raise StartError(Reason.MODEL_NOT_FOUND, f"{url} has no files of a model")
        # If a file changes in the bucket, so does the folder, and pods that use the old one are not disturbed.
        folder = cache / hashlib.sha256(json.dumps([url, files]).encode()).hexdigest()[:32]
        hold(folder.name)
        if not folder.is_dir():
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.is_dir():
                    logger.info("downloading", extra={"url": url, "bytes": sum(file.size for file in files)})
                    _fetch_all(store, files, folder)
    except (BaseError, OSError, ValueError) as error:
        cause = _cause(error)
        raise StartError(_reason(cause), f"cannot download {url}: {cause}") from None
    return folder


def _open(location: Location) -> ObjectStore:
    """The library reads the endpoint and the credentials from the cloud's usual variables."""
    client: Any = {"allow_http": True, "timeout": timedelta(seconds=PART_SECONDS)}
    settings: dict[str, Any] = {}
    if location.scheme == "s3":
        if not os.environ.get("AWS_ENDPOINT_URL", "https://").startswith(("http://", "https://")):
            raise StartError(Reason.CONFIG_INVALID, "AWS_ENDPOINT_URL must start with https:// or http://")
        if bundle := os.environ.get("AWS_CA_BUNDLE"):
            client["root_certificate"] = Path(bundle).read_bytes()
        is_off = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
        if is_off and not any(map(os.environ.get, _S3_CREDENTIALS)):
            settings["skip_signature"] = True  # the library would ask the metadata service all the same
    kind = S3Store if location.scheme == "s3" else GCSStore
    return kind(
        location.host,
        prefix=location.path or None,
        client_options=client,
        retry_config={"max_retries": RETRIES},
        **settings,
    )


def _fetch_all(store: ObjectStore, files: Sequence[_File], folder: Path) -> None:
    partial = folder.with_suffix(".partial")
    content, done = partial / "content", partial / "done"
    done.mkdir(parents=True, exist_ok=True)
    for file in files:
        (content / file.name).parent.mkdir(parents=True, exist_ok=True)
        (content / file.name).touch()

    def fetch(part: _Part) -> None:
        if not (marker := done / str(part.number)).exists():
            _fetch(store, part, content / part.file.name)
            marker.touch()

    with ThreadPoolExecutor(PARALLEL_PARTS) as threads:
        list(threads.map(fetch, _parts(files)))  # after an error, the parts that have not started are dropped
    shutil.rmtree(done)  # first, or the markers could outlive the content
    content.rename(folder)
    partial.rmdir()


def _parts(files: Sequence[_File]) -> Iterator[_Part]:
    starts = ((file, start) for file in files for start in range(0, file.size, PART_BYTES))
    return (_Part(number, file, start) for number, (file, start) in enumerate(starts))


def _fetch(store: ObjectStore, part: _Part, path: Path) -> None:
    end = min(part.start + PART_BYTES, part.file.size)
    # With the ETag, a file that is replaced meanwhile gives an error instead of a mixture of two versions.
    response = obstore.get(store, part.file.name, options={"range": (part.start, end), "if_match": part.file.etag})
    with path.open("r+b") as target:
        target.seek(part.start)
        target.writelines(response.stream(min_chunk_size=1 << 20))
        target.flush()
        os.fsync(target.fileno())


def _cause(error: Exception) -> str:
    """The library says why a connection failed only in the dump that follows its message."""
    message, _, dump = " ".join(str(error).split()).partition(" Debug source:")
    root = _ROOT_CAUSE.search(dump)
    return message + (f" ({root[1] or root[2]})" if root else "")


def _reason(cause: str) -> Reason:
    if any(refusal in cause for refusal in _REFUSALS):
        return Reason.STORAGE_DENIED
    return Reason.MODEL_NOT_FOUND if "404 Not Found" in cause else Reason.DOWNLOAD_FAILED
