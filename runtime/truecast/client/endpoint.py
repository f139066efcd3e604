"""Where a server is, and how to be let in."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from truecast.client.errors import ClientError


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    timeout_seconds: float | None = None

    def route(self, path: str) -> httpx.URL:
        """A URL with no path stands for its /v1. Any other path is the API's root, as in an SDK's base_url."""
        try:
            url = httpx.URL(self.url.strip())
        except httpx.InvalidURL as error:
            raise ClientError(f"the URL cannot be read: {error}") from None
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ClientError("the URL must have the form http://HOST:PORT or https://HOST/v1")
        root = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return url.copy_with(path=root + path)

    @property
    def public_url(self) -> str:
        """For messages and reports, so without the parts that may hold a secret."""
        return str(self.route("").copy_with(userinfo=b"", query=None, fragment=None))

    def headers(self) -> dict[str, str]:
        key = (self.api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ClientError("the API key must be one line of ASCII")
        return {"authorization": f"Bearer {key}"} if key else {}

    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca_file) if self.ca_file else httpx.create_ssl_context()
        except ssl.SSLError:
            raise ClientError(f"{self.ca_file} holds no certificate in PEM form") from None
        except OSError as error:
            raise ClientError(f"cannot read {self.ca_file or 'SSL_CERT_FILE'}: {error.strerror}") from None
