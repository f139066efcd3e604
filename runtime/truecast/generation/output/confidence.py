"""The probability of each value of an answer, given all that the model wrote before it.

The product of the tokens' own probabilities would also count the model's doubts about spaces and about where to divide
the text into tokens. So at each token, the alternatives that spell the same value count in its favour.
"""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

from truecast.constraints.schema.nodes import child_pointer
from truecast.generation.events import Chunk
from truecast.protocol.json_lexer import lexer

ALTERNATIVES = 10
"""How many of the likeliest tokens are compared at each place. All others count against the value."""

_LEXEMES = lexer(r"(?a:\[\s*\]|\{\s*\}|[\[\]{},:]|[^\s\[\]{},:]+)")
_WITHIN_A_NUMBER = b"0123456789.eE"
_DIGITS = 6


class _Token(NamedTuple):
    spelling: bytes
    logprobs: Mapping[int, float] | None
    """None if the model did not write it."""


class _Value(NamedTuple):
    pointer: str
    start: int
    end: int


def field_confidence(
    chunks: Sequence[Chunk],
    markup_length: int,
    spellings: Sequence[bytes],
    *,
    is_json: bool,
    choices: Sequence[str] = (),
) -> dict[str, float]:
    """`chunks` are those of a finished answer, whose first `markup_length` characters are not content.

    Content that is not JSON is one value. A value that the model did not write to its end is left out.
    """
    tokens = list(_tokens(chunks, spellings))
    starts = list(accumulate((len(each.spelling) for each in tokens[:-1]), initial=0))
    text = b"".join(each.spelling for each in tokens)
    first = max(len(text) - len("".join(chunk.text for chunk in chunks)[markup_length:].encode()), 0)
    found = {}
    for value in _values(text, first) if is_json else [_Value("", first, len(text))]:
        # The tokens from the punctuation before the value, through the one that shows that the value has ended.
        since = max(first, _end_of_punctuation(text, value.start) - 1) if is_json else first
        is_open_ended = not is_json or text[value.end - 1 : value.end].isdigit()
        last = value.end if is_open_ended else value.end - 1
        places = range(bisect_right(starts, since) - 1, bisect_right(starts, last))
        own = range(bisect_right(starts, value.start) - 1, places.stop)
        if all(tokens[at].logprobs is not None for at in own):
            judge = _Judge(text, value, spellings, is_json, [each.encode() for each in choices])
            shares = (judge.share(starts[at], tokens[at]) for at in places)
            found[value.pointer] = float(f"{math.prod(shares):.{_DIGITS}g}")
    return found


def _tokens(chunks: Sequence[Chunk], spellings: Sequence[bytes]) -> Iterator[_Token]:
    """The last one is the end token, which spells nothing."""
    for chunk in chunks:
        if chunk.finish:
            yield _Token(b"", next(iter(chunk.logprobs), None))
        elif chunk.logprobs:
            yield from (
                _Token(spellings[token], each) for token, each in zip(chunk.tokens, chunk.logprobs, strict=True)
            )
        elif chunk.text:
            yield _Token(chunk.text.encode(), None)


def _values(text: bytes, start: int) -> Iterator[_Value]:
    """Yield the scalars, and the empty arrays and objects."""
    containers: list[tuple[str, int | None]] = []
    pointer, expects_key = "", False
    for found in _LEXEMES.finditer(text.decode("latin-1"), start):  # one character for each byte
        lexeme = text[found.start() : found.end()]
        if lexeme in (b"]", b"}"):
            del containers[-1:]
        elif lexeme in (b"[", b"{", b","):
            parent, index = containers.pop() if lexeme == b"," else (pointer, -1 if lexeme == b"[" else None)
            containers.append((parent, None if index is None else index + 1))
            expects_key = index is None
            pointer = parent if index is None else child_pointer(parent, index + 1)
        elif expects_key:
            pointer, expects_key = child_pointer(pointer, json.loads(lexeme)), False
        elif lexeme != b":":
            yield _Value(pointer, *found.span())


def _end_of_punctuation(text: bytes, position: int) -> int:
    while text[position - 1 : position].isspace():
        position -= 1
    return position


class _Bearing(Enum):
    FOR = auto()
    AGAINST = auto()
    NONE = auto()


@dataclass(frozen=True)
class _Judge:
    """Decides which of the tokens that the model weighed would have written one value."""

    text: bytes
    value: _Value
    spellings: Sequence[bytes]
    is_json: bool
    choices: Sequence[bytes]

    def share(self, position: int, token: _Token) -> float:
        """Of the probability that bears on the value at this token, the part that is in its favour."""
        if token.logprobs is None:
            return 1
        weights = dict.fromkeys(_Bearing, 0.0)
        for other, logprob in token.logprobs.items():
            weights[self._bearing(position, self.spellings[other], token.spelling)] += math.exp(logprob)
        at_stake = max(1 - weights[_Bearing.NONE], weights[_Bearing.FOR] + weights[_Bearing.AGAINST])
        return weights[_Bearing.FOR] / at_stake if at_stake else 0

    def _bearing(self, position: int, spelling: bytes, sampled: bytes) -> _Bearing:
        written = self._after_lead(position, spelling)
        if written is None:  # it leads to another field
            return _Bearing.NONE
        rest = self.text[max(position, self.value.start) : self.value.end]
        if not spelling:  # an end token
            return _Bearing.AGAINST if rest else _Bearing.FOR
        if rest.startswith(written):
            begun = self.text[self.value.start : position] + written
            if self.choices and spelling != sampled:  # only the sampled token's later tokens are known
                return _Bearing.FOR if sum(each.startswith(begun) for each in self.choices) == 1 else _Bearing.AGAINST
            is_short = len(written) < min(len(self._after_lead(position, sampled) or b""), len(rest))
            return self._of_shorter(spelling, begun) if is_short else _Bearing.FOR
        if not written.startswith(rest) or not self.is_json:
            return _Bearing.AGAINST
        is_number = self.text[self.value.end - 1 : self.value.end].isdigit()
        return _Bearing.AGAINST if is_number and written[len(rest)] in _WITHIN_A_NUMBER else _Bearing.FOR

    def _of_shorter(self, spelling: bytes, begun: bytes) -> _Bearing:
        """A model that writes `12` where it could have written `120` most likely means another value."""
        starts_a_number = spelling == b" "  # many vocabularies join a space to every word, but not to a digit
        return _Bearing.NONE if self.is_json and begun in (b"", b'"') and not starts_a_number else _Bearing.AGAINST

    def _after_lead(self, position: int, spelling: bytes) -> bytes | None:
        """What a token writes from the start of the value on. None if it differs before, other than in whitespace."""
        if position > self.value.start or (position == self.value.start and not self.is_json):
            return spelling
        for byte in b"".join(self.text[position : self.value.start].split()):
            spelling = spelling.lstrip()
            if spelling and spelling[0] != byte:
                return None
            spelling = spelling[1:]
        return spelling.lstrip() if self.is_json else spelling
