"""The bytes of each of a model's tokens. Grammars are matched against them, and answers are decoded with them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

# The kinds of vocabulary differ in how they spell whitespace, and characters that have no token of their own.
_SAMPLES = ("a b", "a\nb", "é", "日本語", "\N{GRINNING FACE}", "\U0002a6d6")
_KINDS = ("RAW", "BYTE_LEVEL", "BYTE_FALLBACK")


@dataclass(frozen=True)
class Vocabulary:
    """What a grammar is compiled for. With another vocabulary, the same compiled grammar would give wrong masks."""

    tokens: tuple[bytes, ...]
    """One for each of the model's logits. A control token has its text, and a token that only pads is empty."""

    end_tokens: tuple[int, ...]
    """The tokens that end an answer, which a mask allows only where the grammar is complete."""

    add_prefix_space: bool = False
    """Whether the tokenizer puts a space before a text, as SentencePiece does."""

    @property
    def size(self) -> int:
        return len(self.tokens)

    def resized(self, size: int) -> Self:
        return replace(self, tokens=self.tokens[:size] + (b"",) * (size - self.size))

    def spell(self, text: bytes) -> Iterator[int]:
        """Yield the longest token that starts the text, and so on, as far as there is one."""
        (ids, longest), start = self._index, 0
        while ends := [end for end in range(start + 1, min(start + longest, len(text)) + 1) if text[start:end] in ids]:
            yield ids[text[start : ends[-1]]]
            start = ends[-1]

    def serialize(self) -> bytes:
        tokens = [token.decode("latin-1") for token in self.tokens]
        return json.dumps([tokens, self.end_tokens, self.add_prefix_space]).encode()

    @classmethod
    def deserialize(cls, serialized: bytes) -> Self:
        tokens, end_tokens, add_prefix_space = json.loads(serialized)
        return cls(tuple(token.encode("latin-1") for token in tokens), tuple(end_tokens), add_prefix_space)

    @cached_property
    def _index(self) -> tuple[dict[bytes, int], int]:
        ids = {text: token for token, text in enumerate(self.tokens) if token not in self.end_tokens}
        return ids, max(map(len, ids))


def read_vocabulary(tokenizer: Any, size: int | None = None, end_tokens: Sequence[int] = ()) -> Vocabulary:
    """The vocabulary of a tokenizer of Transformers, for a model with `size` logits and these further end tokens.

    A tokenizer's class does not tell how it spells bytes, since a model may bring its own. So each way is tried.
    """
    ids: dict[Any, int] = tokenizer.get_vocab()
    texts: list[Any] = [""] * (max(ids.values()) + 1)
    for text, token in ids.items():
        texts[token] = text
    samples = [[texts[token] for token in tokenizer.encode(each, add_special_tokens=False)] for each in _SAMPLES]

    def read_rightly(kind: str) -> int:
        pairs = zip(samples, _SAMPLES, strict=True)
        return sum(b"".join(_decoded(pieces, kind)).removeprefix(b" ") == text.encode() for pieces, text in pairs)

    kind = max(_KINDS, key=read_rightly)
    spellings = _decoded(texts, kind)
    for token, added in tokenizer.added_tokens_decoder.items():
        # Added tokens are plain text, except for SentencePiece's runs of spaces and its bytes.
        if kind != "BYTE_FALLBACK" or (added.content.strip("▁") and len(spellings[token]) > 1):
            spellings[token] = added.content.encode()
    ends = dict.fromkeys(token for token in (tokenizer.eos_token_id, *end_tokens) if token is not None)
    add_prefix_space = b"".join(_decoded(samples[0], kind)).startswith(b" ")
    return Vocabulary(tuple(spellings), tuple(ends), add_prefix_space).resized(size or len(spellings))


def _decoded(texts: list[Any], kind: str) -> list[bytes]:
    from xgrammar import TokenizerInfo, VocabType  # here, because it imports torch

    spellings: list[bytes] = TokenizerInfo(texts, VocabType[kind], stop_token_ids=[0]).decoded_vocab if texts else []
    return spellings
