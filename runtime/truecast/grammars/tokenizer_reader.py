"""Works out the Vocabulary of a tokenizer of Transformers."""

from collections.abc import Sequence
from typing import Any

from truecast.grammars.vocabulary import Vocabulary

# The kinds of vocabulary differ in how they spell whitespace, and characters that have no token of their own.
_SAMPLES = ("a b", "a\nb", "é", "日本語", "\N{GRINNING FACE}", "\U0002a6d6")
_KINDS = ("RAW", "BYTE_LEVEL", "BYTE_FALLBACK")


def read_vocabulary(tokenizer: Any, size: int | None = None, end_tokens: Sequence[int] = ()) -> Vocabulary:
    """`size` is the number of the model's logits, and `end_tokens` are those besides the tokenizer's own.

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
