"""The page in which people try a model. A pod and the proxies before it all serve these files without a key."""

from importlib import resources
from pathlib import PurePath
from typing import NamedTuple

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# The browser then refuses another host, an inline script, and any text that is assigned as HTML.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {"content-security-policy": _POLICY, "x-content-type-options": "nosniff", "cache-control": "no-cache"}


class File(NamedTuple):
    body: bytes
    headers: dict[str, str]


FILES = {
    "/" if each.name == "index.html" else f"/page/{each.name}": File(
        each.read_bytes(), _HEADERS | {"content-type": f"{media_type}; charset=utf-8"}
    )
    for each in (resources.files(__name__) / "static").iterdir()
    if (media_type := _TYPES.get(PurePath(each.name).suffix))
}
"""By their paths."""
