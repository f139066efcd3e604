"""The tokenizer, the chat template and the end tokens of a GGUF file.

Transformers can convert some GGUF tokenizers too, but it gets their end token wrong.
"""

import ctypes
import re
import weakref
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import llama_cpp
from transformers import AddedToken, PreTrainedTokenizerBase

from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.llama_cpp import library
from truecast.engines.pretrained import Pretrained
from truecast.gguf.files import GgufError, parts_of
from truecast.gguf.header import Header, read_header
from truecast.grammars.vocabulary import Vocabulary

# The library splits words with a regex engine that recurses for each character, so a very long one would crash it.
MAX_WORD_CHARACTERS = 2048
_LONG_WORDS = [re.compile(f"(?<!{kind}){kind}{{{MAX_WORD_CHARACTERS},}}") for kind in (r"\S", r"\W")]
_MARKUP = re.compile(r"<\|.+>|<.+\|>")
_TEMPLATE = "tokenizer.chat_template"
_SAMPLING = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "penalty_repeat",
}


def read_pretrained(config: EngineConfig) -> Pretrained:
    """The end tokens are those that the file names. The library's own list has guesses, such as `<reponame>`."""
    library.start(config.on_crash)
    header = checked_header(config.model)
    ends = (header.metadata.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot", "eom"))
    sampling = {name: header.metadata.get(f"general.sampling.{key}") for name, key in _SAMPLING.items()}
    return Pretrained(
        GgufTokenizer(config.model, header),
        [token for token in dict.fromkeys(ends) if token is not None],
        {name: round(value, 6) for name, value in sampling.items() if value is not None},  # they have 32 bits
    )


def checked_header(file: Path) -> Header:
    """The header of a model's first part, once those of all parts have been read. Raises EngineError."""
    headers = []
    for name in parts_of(file.name):
        try:
            with file.with_name(name).open("rb") as part:
                headers.append(read_header(part))
        except GgufError as error:
            raise EngineError(f"{name} {error}") from None
    return headers[0]


def read_vocabulary(vocab: Any, end_tokens: Sequence[int]) -> Vocabulary:
    """`end_tokens` are those besides the file's own."""
    tokens = tuple(_piece(vocab, token) for token in range(llama_cpp.llama_vocab_n_tokens(vocab)))
    ends = (token for token in dict.fromkeys((llama_cpp.llama_vocab_eos(vocab), *end_tokens)) if token >= 0)
    return Vocabulary(tokens, tuple(ends), tokens[_tokenize(vocab, "a")[0]].startswith(b" "))


class GgufTokenizer(PreTrainedTokenizerBase):  # type: ignore[misc]
    """As much of a Transformers tokenizer as the server uses. The base class renders the chat template."""

    is_fast = False

    def __init__(self, file: Path, header: Header) -> None:
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = True
        model = library.load_model(file, params)
        weakref.finalize(self, llama_cpp.llama_model_free, model).atexit = False
        self._vocab = vocab = llama_cpp.llama_model_get_vocab(model)
        if not llama_cpp.llama_vocab_n_tokens(vocab):
            raise EngineError(f"{file.name} has no tokenizer, so it is not a language model")
        self._added = dict(_added_tokens(vocab, header))
        self._added_texts = [token.content for token in self._added.values()]
        self._splits_words = llama_cpp.llama_vocab_type(vocab) == llama_cpp.LLAMA_VOCAB_TYPE_BPE
        self._bos, self._eos = llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab)
        named = {"bos_token": self._bos, "eos_token": self._eos}
        super().__init__(**{name: self.convert_ids_to_tokens(token) for name, token in named.items() if token >= 0})
        self.chat_template = _chat_templates(header)

    def __call__(self, text: str, *, add_special_tokens: bool, **_: object) -> dict[str, list[int]]:
        tokens = [self._bos] if add_special_tokens and llama_cpp.llama_vocab_get_add_bos(self._vocab) else []
        for start, end in pairwise([0, *self._cuts(text), len(text)]):
            tokens += _tokenize(self._vocab, text[start:end])
        return {"input_ids": tokens}

    @property
    def added_tokens_decoder(self) -> dict[int, Any]:
        return self._added

    @property
    def eos_token_id(self) -> int | None:
        return self._eos if self._eos >= 0 else None

    def convert_ids_to_tokens(self, token: int) -> str:
        return _piece(self._vocab, token).decode(errors="replace")

    def _cuts(self, text: str) -> list[int]:
        words = (word for pattern in _LONG_WORDS for word in pattern.finditer(text)) if self._splits_words else ()
        places = (at for word in words for at in range(*word.span(), MAX_WORD_CHARACTERS)[1:])
        return sorted({self._before_added_token(text, at) for at in places})

    def _before_added_token(self, text: str, at: int) -> int:
        """A cut within a control token would turn it into text."""
        starts = (text.find(each, max(at - len(each) + 1, 0), at + len(each) - 1) for each in self._added_texts)
        return min((start for start in starts if start >= 0), default=at)


def _added_tokens(vocab: Any, header: Header) -> Iterator[tuple[int, Any]]:
    """The library and its converter demote some control tokens in order to print them. A client must not spell any."""
    controls = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    types = header.metadata.get("tokenizer.ggml.token_type")
    for token in range(llama_cpp.llama_vocab_n_tokens(vocab)):
        attributes = llama_cpp.llama_vocab_get_attr(vocab, token)
        if attributes & (controls | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED):
            text = _piece(vocab, token).decode(errors="replace")
            was_control = types and types[token] == llama_cpp.LLAMA_TOKEN_TYPE_CONTROL
            yield token, AddedToken(text, special=bool(attributes & controls or was_control or _MARKUP.fullmatch(text)))


def _chat_templates(header: Header) -> Any:
    """A few models have further templates by name, such as `tool_use`."""
    named = {
        key.removeprefix(_TEMPLATE).lstrip(".") or "default": text
        for key, text in header.metadata.items()
        if key.startswith(_TEMPLATE)
    }
    return named if len(named) > 1 else named.get("default")


def _piece(vocab: Any, token: int) -> bytes:
    length = -llama_cpp.llama_token_to_piece(vocab, token, None, 0, 0, True)
    buffer = ctypes.create_string_buffer(length)
    llama_cpp.llama_token_to_piece(vocab, token, buffer, length, 0, True)
    return buffer.raw


def _tokenize(vocab: Any, text: str) -> list[int]:
    data = text.encode(errors="replace")
    room = len(data) + 1
    while room > 0:  # with too little room, it returns the negative of what it needs
        tokens = (llama_cpp.llama_token * room)()
        room = -llama_cpp.llama_tokenize(vocab, data, len(data), tokens, room, False, True)
    return list(tokens[:-room])
