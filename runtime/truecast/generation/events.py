"""An answer, and the events that pass through its stages while it is written."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from truecast.engines.interface import Finish
from truecast.engines.mask_report import MaskReport
from truecast.generation.request import Call


class Chunk(NamedTuple):
    """Text made of complete characters, and the tokens that spell it."""

    text: str
    tokens: Sequence[int] = ()
    finish: Finish | None = None
    """Set only on the last chunk, which has no text."""

    logprobs: Sequence[Mapping[int, float]] = ()
    masks: Sequence[MaskReport] = ()


class TokenLogprob(NamedTuple):
    spelling: bytes
    logprob: float
    likeliest: tuple[tuple[bytes, float], ...]


class QuotedSpan(NamedTuple):
    """Where a quote is in the request. The offsets count code points."""

    message: int
    part: int
    start: int
    end: int


@dataclass(slots=True)
class Answer:
    """One sample. Each stage fills in its own fields."""

    first_reasoning: str = ""
    later_reasoning: str = ""
    """The thinking after a preamble, which is read with the content."""

    content: str = ""
    calls: tuple[Call, ...] = ()
    truncated: bool = False
    force_closed: bool = False
    tokens: int = 0
    thought: Sequence[int] = ()
    """The tokens of the thinking, with its markup."""

    token_ids: list[int] = field(default_factory=list)
    """Those that follow the thinking, if the request asked for them."""

    cached_tokens: int = 0
    """The number of prompt tokens that the engine found in its prefix cache."""

    accepted_drafts: int = 0
    rejected_drafts: int = 0

    samples: int = 1
    """How many samples it took, this one included."""

    chunks: list[Chunk] = field(default_factory=list)
    """Those of a constrained answer after its thinking, until it is validated."""

    marks: list[str] = field(default_factory=list)
    """The fields that were overridden while it was written. A pointer into a call starts with its position."""

    markup_length: int = 0
    """How many characters the model wrote to open the content."""

    is_well_formed: bool = True
    """False if the text ended in the middle of a call."""

    stop_string: str | None = None
    """The request's stop string that ended the answer."""

    logprobs: tuple[TokenLogprob, ...] | None = None
    """Those of the content's tokens, if the request asked for them."""

    overridden_fields: tuple[str, ...] | None = None
    field_confidence: dict[str, float] | None = None
    quotes: dict[str, QuotedSpan] | None = None
    """All three have JSON pointers. A pointer into a call's arguments starts with the call's id and #."""

    dropped_keys: tuple[str, ...] = ()
    """Such pointers to the keys that the model wrote and the schema does not declare."""

    @property
    def reasoning(self) -> str:
        return self.first_reasoning + self.later_reasoning

    @property
    def reasoning_tokens(self) -> int:
        return len(self.thought)

    @property
    def finish_reason(self) -> Literal["stop", "tool_calls", "length"]:
        if self.truncated:
            return "length"
        return "tool_calls" if self.calls else "stop"


class ReasoningDelta(NamedTuple):
    text: str


class ContentDelta(NamedTuple):
    text: str
    logprobs: tuple[TokenLogprob, ...] | None = None


class CallStart(NamedTuple):
    position: int
    id: str
    name: str


class ArgumentsDelta(NamedTuple):
    position: int
    name: str
    text: str


class TokenCount(NamedTuple):
    """The answer's tokens so far, with those of the deltas that follow. It comes only if the request asks for it."""

    tokens: int


Delta = ReasoningDelta | ContentDelta | CallStart | ArgumentsDelta | TokenCount

Events = AsyncGenerator[Chunk | Delta, None]

Emit = Callable[[Delta], None]

Listener = Callable[[int, Delta | Answer], None]
"""A callback that gets a choice's index with each of its deltas, and finally with its validated answer."""
