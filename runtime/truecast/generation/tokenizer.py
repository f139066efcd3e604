"""The model's tokenizer: from text to token ids, and from each token to the bytes that a grammar sees."""

import re
import secrets
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any

from cachetools import LRUCache

from truecast.generation.events import Chunk
from truecast.generation.limits import ENCODED_CACHE_BYTES
from truecast.grammars.vocabulary import Vocabulary

# Shorter texts are not cached, since encoding them takes about as long as a lookup and an insert.
_MIN_CACHED_CHARACTERS = 64
_TOKEN_BYTES = 40  # a pointer and an int
# A long text is first counted in pieces. Cutting it adds a few tokens at each cut, which are not held against it.
_PIECE_CHARACTERS = 8192
_TOKENS_PER_CUT = 32
# Most strings in a request's tools are the same few words, such as `type`.
_WORD_CHARACTERS = 16
_CACHED_WORDS = 4096
_CACHED_CHUNKS = 1 << 15
_ANCHOR = "\ue000"  # a character that no token joins with another
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooManyTokensError(Exception):
    """Encoding was abandoned, because the text is sure to exceed its limit."""


class Tokenizer:
    def __init__(self, tokenizer: Any, vocabulary: Vocabulary, end_tokens: Iterable[int] = ()) -> None:
        self.vocabulary_size = vocabulary.size
        self.spellings = list(vocabulary.tokens)
        self.all_spellings = self.spellings.copy()
        """The same, but here an end token has its text too."""

        self.end_tokens = frozenset(vocabulary.end_tokens)
        for token in vocabulary.end_tokens:  # an engine passes one on only if the request ignores it
            self.spellings[token] = b""
        self.other_end_tokens = frozenset(end_tokens).difference(vocabulary.end_tokens)
        """The end tokens that the engine and the grammar treat as text, such as those that are no control tokens."""

        self.chunk_of = lru_cache(_CACHED_CHUNKS)(self._chunk_of)
        self._max_token_bytes = max(map(len, vocabulary.tokens))
        self.starts_with_space = vocabulary.add_prefix_space
        self._encoder = Encoder(tokenizer)
        self._anchor = self._encoder.encode(_ANCHOR) if self.starts_with_space else []
        controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(re.escape(text) for text in controls if len(text) > 1) or "(?!)")
        # A template may put brackets around a key or a name, and so complete a control token.
        long = [text for text in controls if len(text) > 2]
        self._heads, self._tails = tuple(text[:-1] for text in long), tuple(text[1:] for text in long)
        self._cores = frozenset(text[1:-1] for text in long)
        self._split_marker = secrets.token_hex(8)
        self._escaped_word = lru_cache(_CACHED_WORDS)(self._escaped)

    def escape_control_tokens(self, text: str) -> str:
        """Mark control tokens in a client's text, such as an end of turn, so that they are encoded as plain text."""
        return self._escaped_word(text) if len(text) < _WORD_CHARACTERS else self._escaped(text)

    def _escaped(self, text: str) -> str:
        if not text.isascii():  # JSON text within a request can still hold half of a surrogate pair
            text = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
        marker = self._split_marker
        text = self._control.sub(lambda match: match[0][0] + marker + match[0][1:], text)
        before = marker if text in self._cores or text.startswith(self._tails) else ""
        return before + text + (marker if text.endswith(self._heads) else "")

    def _chunk_of(self, token: int) -> Chunk | None:
        """None for a token that needs more care: a further end token, or a part of a character."""
        try:
            return None if token in self.other_end_tokens else Chunk(self.spellings[token].decode(), (token,))
        except UnicodeDecodeError:
            return None

    def without_control_tokens(self, text: str) -> str:
        return self._control.sub("", text)

    def decode(self, tokens: Iterable[int]) -> str:
        return b"".join(self.all_spellings[token] for token in tokens).decode(errors="replace")

    def encode_markup(self, text: str) -> list[int]:
        """Tokens that continue an answer with this text, without the space that SentencePiece puts after a tag."""
        return [token for token in self.encode(text) if " " in text or self.spellings[token] != b" "]

    def encode(
        self, text: str, *, limit: int = sys.maxsize, with_start_token: bool = False, cache_salt: str | None = None
    ) -> list[int]:
        """This is slow for long texts, but releases the GIL.

        For a text of far more than `limit` tokens, it raises TooManyTokensError without encoding all of it.
        """
        if len(text) > max(limit * self._max_token_bytes, _PIECE_CHARACTERS):
            raise TooManyTokensError
        if with_start_token:
            return self._encoder.encode_with_start_token(text, limit)
        tokens: list[int] = []
        for part in text.split(self._split_marker):
            # SentencePiece puts a space before each text, so a later part is encoded after a character that takes it.
            anchor = self._anchor if tokens else []
            encoded = self._encoder.encode(_ANCHOR + part if anchor else part, cache_salt, limit - len(tokens))
            tokens += encoded[len(anchor) :]
        return tokens


class Encoder:
    """Encodes text in segments, and caches their tokens. It is thread-safe."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._backend = tokenizer.backend_tokenizer if tokenizer.is_fast else None
        if self._backend is not None:
            self._backend.no_truncation()
            self._backend.no_padding()
        added = list(tokenizer.added_tokens_decoder.values()) if tokenizer.is_fast else []
        texts = sorted((token.content for token in added), key=len, reverse=True)
        self._added = re.compile("|".join(map(re.escape, texts)) or "(?!)")
        # A single-word token depends on the character after it, which splitting the text would hide.
        may_split = not any(token.single_word for token in added)
        self._boundaries = {
            token.content for token in added if may_split and token.special and not (token.lstrip or token.normalized)
        }
        self._encoded: LRUCache[tuple[str | None, str], tuple[list[int], int]] = LRUCache(
            ENCODED_CACHE_BYTES, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()
        framed, plain = self._encode("a", adds_start_token=True), self._encode("a")
        self._start = list(takewhile(lambda token: token not in plain, framed))

    def encode(self, text: str, cache_salt: str | None = None, limit: int = sys.maxsize) -> list[int]:
        """Encode without a start token. The cache is keyed by salt, or timing would reveal other clients' prompts."""
        tokens: list[int] = []
        for segment in self._segments(text):
            if len(tokens) > limit + _PIECE_CHARACTERS:  # a little over the limit, the exact count is worth having
                raise TooManyTokensError
            if len(segment) < _MIN_CACHED_CHARACTERS:
                tokens += self._encode(segment)
            else:
                tokens += self._cached(segment, cache_salt, limit - len(tokens))
        return tokens

    def encode_with_start_token(self, text: str, limit: int = sys.maxsize) -> list[int]:
        """A text that begins with the start token, as one that a chat template has written does, gets no second."""
        self._check_length(text, limit)
        tokens, count = self._encode(text, adds_start_token=True), len(self._start)
        return tokens[count:] if tokens[count : 2 * count] == self._start else tokens

    def _check_length(self, text: str, limit: int) -> None:
        """Encoding takes hundreds of bytes for each token, so a text that may be far too long is counted first."""
        if len(text) > _PIECE_CHARACTERS and len(text.encode(errors="replace")) > 3 * limit:
            for start in range(0, len(text), _PIECE_CHARACTERS):
                limit -= len(self._encode(text[start : start + _PIECE_CHARACTERS])) - _TOKENS_PER_CUT
                if limit < 0:
                    raise TooManyTokensError

    def _segments(self, text: str) -> Iterator[str]:
        """Split the text before control tokens. The tokenizer splits there first anyway, so no token changes."""
        start = 0
        for match in self._added.finditer(text):
            if match.start() - start >= _MIN_CACHED_CHARACTERS and match[0] in self._boundaries:
                yield text[start : match.start()]
                start = match.start()
        yield text[start:]

    def _cached(self, segment: str, salt: str | None, limit: int) -> list[int]:
        with self._lock:
            entry = self._encoded.get((salt, segment))
        if entry is not None:
            return entry[0]
        self._check_length(segment, limit)
        tokens = self._encode(segment)
        size = sys.getsizeof(segment) + _TOKEN_BYTES * len(tokens)
        if size <= ENCODED_CACHE_BYTES // 8:  # otherwise one long prompt would evict all others
            with self._lock:
                self._encoded[salt, segment] = (tokens, size)
        return tokens

    def _encode(self, text: str, *, adds_start_token: bool = False) -> list[int]:
        """This is slow for long texts, but releases the GIL."""
        tokens: list[int] = (
            self._tokenizer(text, add_special_tokens=adds_start_token, verbose=False)["input_ids"]
            if self._backend is None
            else self._backend.encode_batch_fast([text], add_special_tokens=adds_start_token)[0].ids
        )
        return tokens
