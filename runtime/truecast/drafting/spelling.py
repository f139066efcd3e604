"""Turns text into the tokens that a model would write for it, with nothing but the vocabulary."""

import re

from truecast.grammars.vocabulary import Vocabulary

# Tokenizers split a text into words, numbers, punctuation and spaces before they merge its bytes.
_WORD = rb"[^\r\nA-Za-z0-9\x80-\xff]?[A-Za-z\x80-\xff]{1,24}|[0-9]{1,3}| ?[^\sA-Za-z0-9\x80-\xff]{1,8}"
_SPACES = rb"|\s+(?!\S)|\s"
_LINE_ENDS = rb"[\r\n]*|\s*[\r\n]+"
_WINDOW = 48


class Speller:
    """A token's id stands for its rank among the merges, as it does in nearly every vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.texts = vocabulary.tokens
        self.ids = {text: token for token, text in enumerate(self.texts) if text}
        self._unknown = vocabulary.size
        for token in vocabulary.end_tokens:
            self.ids.pop(self.texts[token], None)
        # Some join a line break to the punctuation before it, and others to the indent after it.
        joins_indents = b"\n " in self.ids and b",\n" not in self.ids
        self._word = re.compile(_WORD + (b"" if joins_indents else _LINE_ENDS) + _SPACES)

    def all_words(self, text: bytes) -> list[int]:
        return [token for word in self._word.findall(text) for token in self._merge(word)]

    def first_word(self, text: bytes, start: int = 0) -> list[int]:
        """The tokens of the word at `start`."""
        if not (match := self._word.match(text, start, start + _WINDOW)):
            return []
        token = self.ids.get(match[0])
        return self._merge(match[0]) if token is None else [token]

    def _merge(self, word: bytes) -> list[int]:
        rank, unknown = self.ids.get, self._unknown
        parts = [word[at : at + 1] for at in range(len(word))]
        ranks = [rank(word[at : at + 2], unknown) for at in range(len(word) - 1)]
        while ranks and (best := min(ranks)) < unknown:
            at = ranks.index(best)
            parts[at] += parts.pop(at + 1)
            del ranks[at]
            if at:
                ranks[at - 1] = rank(parts[at - 1] + parts[at], unknown)
            if at < len(ranks):
                ranks[at] = rank(parts[at] + parts[at + 1], unknown)
        return [self.ids[part] for part in parts if part in self.ids]
