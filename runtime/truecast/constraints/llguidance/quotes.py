"""Narrows the quotes of a written grammar to the spans of one request's texts."""

import json
import re
from collections.abc import Iterable, Iterator

from truecast.constraints.llguidance.writer import ANY_QUOTE, QUOTE_DEFINITION

# The first mask within a quote is slow, since it meets every word of the text. So a narrowed grammar begins with one of
# two letters. The loader goes into the quotes through one, which fills llguidance's caches, and then feeds the other.
WARM_UP_PREFIX, ANSWER_PREFIX = "w", "a"

# A span begins and ends between these pieces. Single letters would triple the cost, and let a quote cut a word in two.
# Only Latin, Greek and Cyrillic letters are joined, since other scripts do not always put spaces between their words.
_PIECE = re.compile(r"\\u.{4}|\\.|[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f]+|[0-9]+|.", re.DOTALL)
_SPANS = '%regex {"substring_chunks":'
_BLOCK = re.compile(r".{1,30000}(?:\s|\Z)|.{1,30000}", re.DOTALL)  # no other thread runs while one is worked on
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def with_quotes_from(lark: str, texts: Iterable[str]) -> str:
    """No span reaches from one of the texts into another."""
    spans = [f"{_SPANS}[{','.join(_encoded_pieces(text))}]}}" for text in dict.fromkeys(texts) if text]
    start = f'\nstart: "{ANSWER_PREFIX}" answer | "{WARM_UP_PREFIX}" {ANY_QUOTE}\nanswer:'
    return (
        lark.rpartition(QUOTE_DEFINITION)[0].replace("\nstart:", start, 1)
        + QUOTE_DEFINITION
        + " | ".join(spans or ['""'])
        + "\n"
    )


def _encoded_pieces(text: str) -> Iterator[str]:
    """The pieces are cut from the text as it is written in a JSON string."""
    for block in _BLOCK.finditer(text):
        yield _encode(_PIECE.findall(_encode(block[0])[1:-1]))[1:-1]
