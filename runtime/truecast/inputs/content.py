"""What a document holds, and the content of the message that carries it."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from truecast.inputs.documents import Document
from truecast.protocol.errors import BodyTooLargeError, ContextLengthError
from truecast.spec.documents import DocumentError

MAX_IMAGES = 64
"""No server takes more in one request, so no more are rendered."""

_PAGING_HINT = "; send it page by page with --by-page"


class Picture(NamedTuple):
    data_url: str


Part = str | Picture
Content = str | list[dict[str, Any]]


def within_one_request(pages: Iterable[Part]) -> list[Part]:
    """The pages as a list. Raises DocumentError as soon as they have more pictures than a request can carry."""
    parts, pictures = [], 0
    for page in pages:
        pictures += isinstance(page, Picture)
        if pictures > MAX_IMAGES:
            raise DocumentError(f"more than {MAX_IMAGES} of its pages are images{_PAGING_HINT}")
        parts.append(page)
    return parts


def with_paging_hint(message: str, error_code: str | None, document: Document) -> str:
    """A server's error, with the remedy if the document was too long for it."""
    is_too_long = error_code in (ContextLengthError.code, BodyTooLargeError.code)
    return message.removesuffix(".") + _PAGING_HINT if is_too_long and document.page is None else message


def message_content(parts: Iterable[Part]) -> Content:
    """A string where there is no picture, since every server takes that. Neighbouring texts run together."""
    content: list[dict[str, Any]] = []
    for _, group in itertools.groupby(parts, type):
        run = list(group)
        content += [{"type": "image_url", "image_url": {"url": each.data_url}} for each in run if type(each) is Picture]
        if (text := "".join(each for each in run if type(each) is str)).strip():
            content.append({"type": "text", "text": text})
    return str(content[0]["text"]) if len(content) == 1 and "text" in content[0] else content
