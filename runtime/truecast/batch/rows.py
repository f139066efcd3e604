"""A row of a batch, which is one request and one line of the output."""

import hashlib
import json
from typing import NamedTuple

from truecast.client.requests import Json
from truecast.inputs.documents import Document
from truecast.protocol import http

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Row(NamedTuple):
    line: int
    """Where it starts in its file. For a document, its place among the others."""

    custom_id: str
    fields: Json
    fault: str | None = None
    """Why the row cannot be sent."""

    document: Document | None = None
    path: str = http.CHAT_PATH
    body: Json | None = None
    fingerprint: str = ""
    """The digest of its document's file."""

    @property
    def place(self) -> str:
        return self.custom_id if self.document else f"line {self.line} ({self.custom_id})"

    @property
    def digest(self) -> str:
        """A hash of the request, which shows whether an answer in the output still belongs to this row."""
        body = {name: value for name, value in (self.body or {}).items() if name not in _TOKEN_LIMITS}
        return _digest([self.custom_id, self.path, body])

    @property
    def limit_digest(self) -> str:
        """A hash of the token limit. That is apart from `digest`, since raising it redoes only the cut answers."""
        return _digest([(self.body or {}).get(name) for name in _TOKEN_LIMITS])[:8]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
