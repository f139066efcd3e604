"""The bytes of each of a model's tokens. Grammars are matched against them, and answers are decoded with them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self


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
