"""What a client asks for, in one record that is built once and is the same for every dialect."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from truecast.engines.interface import LoraAdapter, Sampling
from truecast.generation.constraint.spec import Format, Tool
from truecast.protocol.errors import RequestError
from truecast.spec.serving import KeyOrder, OverridePolicy, Whitespace

IMAGE_MARK = secrets.token_hex(16)
"""It is random, so that no client's text has it."""


# A long history has thousands of these two, and a frozen dataclass takes several times as long to build.
@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str


@dataclass(slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[Call, ...] = ()
    tool_call_id: str | None = None
    reasoning: str | None = None
    images: tuple[str, ...] = ()
    """The URL of each image. `content` has IMAGE_MARK in its place."""

    name: str = ""
    """Who speaks, where several share a role."""

    left_out: tuple[str, ...] = ()
    """The kind of each part that the model cannot read. `content` has a note in its place."""

    def __post_init__(self) -> None:
        if self.images and self.role not in ("user", "tool"):
            raise RequestError("only a user's message or a tool's result may have images", "messages")


def left_out_note(kind: str) -> str:
    return f"[{kind} left out: the model cannot read it]"


class UserText(NamedTuple):
    """A text that an answer may quote, and its place in the request."""

    message: int
    part: int
    text: str
    role: Literal["user", "tool"] = "user"


@dataclass(frozen=True, slots=True)
class ToolSettings:
    tools: tuple[Tool, ...] = ()
    """The tools that the prompt lists. The model may call only those in `callable`."""

    callable: tuple[Tool, ...] = ()
    required: bool = False
    parallel: bool = True
    hosted: tuple[str, ...] = ()
    """The types of the tools that only another provider can run. The model is not told of them."""

    ignored: tuple[str, ...] = ()
    """The pointers of faulty keywords that have been left out of the tools' parameters."""


@dataclass(frozen=True, slots=True)
class Thinking:
    enabled: bool | None = None
    """If None, the resource's spec and the chat template decide."""

    budget: int | None = None
    effort: float = 1.0
    """The fraction of the spec's budget to use when `budget` is None."""

    level: Literal["low", "medium", "high"] = "medium"
    """The effort, for a model that is told of it."""

    is_returned: bool = True


class Stop(NamedTuple):
    strings: tuple[str, ...] = ()
    is_included: bool = False
    """Whether the string that ends an answer is part of it."""


class PromptOptions(NamedTuple):
    continues: bool = False
    """Whether the model goes on with the last message, which is the assistant's."""

    variables: Mapping[str, Any] = MappingProxyType({})
    """The client's variables for the chat template."""

    opens_turn: bool = True
    """Whether the prompt ends with the header of the assistant's turn. One without it can only be counted."""

    adds_start_token: bool = True
    keeps_last_tokens: int | None = None
    """-1 keeps as many as leave room for the answer."""

    echoes: bool = False
    """Whether the answer's text begins with the text that it continues."""

    logprobs: int | None = None
    """If set, the prompt's tokens get their log probabilities, each with this many of the likeliest others."""

    echoes_logprobs: bool = False
    """Whether the answer's log probabilities begin with the prompt's. They then list every token that was sampled."""

    is_answered: bool = True
    """False if the request wants only the prompt's echo or its log probabilities."""


class OutputOptions(NamedTuple):
    """Where one of these is None, the resource's spec decides."""

    key_order: KeyOrder | None = None
    whitespace: Whitespace | None = None
    schema_in_prompt: bool | None = None


Conversation = tuple[Message, ...]
RawPrompt = str | list[int]


class Request(NamedTuple):
    prompts: tuple[Conversation | RawPrompt, ...]
    sampling: Sampling
    """Its `max_tokens` is zero when the request sets none."""

    choices_per_prompt: int = 1
    format: Format | None = None
    tool_settings: ToolSettings = ToolSettings()
    thinking: Thinking = Thinking()
    stop: Stop = Stop()
    close_at_limit: bool | None = None
    on_override: OverridePolicy | None = None
    cache_salt: str | None = None
    """Only requests with the same salt share cached prompts."""

    options: OutputOptions = OutputOptions()
    prompt_options: PromptOptions = PromptOptions()
    is_streamed: bool = False
    streams_token_counts: bool = False
    skips_control_tokens: bool = False
    """Whether they are left out of text that has no constraint."""

    logprobs: int | None = None
    """If set, the content's tokens get their log probabilities, each with this many of the likeliest others."""

    returns_token_ids: bool = False
    confidence: bool = False
    user_texts: tuple[UserText, ...] = ()
    """They are listed only if a schema of the request may have quotes."""

    prediction: str = ""
    """Text that the caller expects the answer to resemble. Drafts are taken from it."""

    priority: int = 0
    """A request gives way to those with a lower number."""

    image_urls: tuple[str, ...] = ()
    """Those of all its messages, in their order."""

    left_out: tuple[str, ...] = ()
    """Those of all its messages."""

    adapter: LoraAdapter | None = None
    schema_label: str = ""
    """The value of the label `schema`, under which the metrics count it."""

    @property
    def is_scored(self) -> bool:
        return self.logprobs is not None or self.confidence
