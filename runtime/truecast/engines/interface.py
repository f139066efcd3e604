"""The one interface between the server and an engine: an EngineRequest goes in, and Steps of tokens come out."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from truecast.constraints.options import Backend
from truecast.drafting.answers import Hints
from truecast.engines.mask_report import MaskReport
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.matcher import MaskFault
from truecast.grammars.vocabulary import Vocabulary
from truecast.spec.tuning import CPU_BATCH_SIZE, Lora, Tuning

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image


class EngineError(Exception):
    """The engine failed a request. The message is safe to show to the client."""


class UnusableGrammarError(EngineError):
    """This answer cannot go on under its grammar. That says nothing about other answers under the same grammar."""

    def __init__(self, fault: MaskFault) -> None:
        super().__init__(fault.value)
        self.fault = fault


class DraftsError(EngineError):
    """The engine cannot start with drafts, or does not verify them rightly. It may well run without them."""


class Nodes(NamedTuple):
    """This pod's place among those of its replica."""

    total: int = 1
    rank: int = 0
    leader_address: str = "127.0.0.1"
    port: int = 29501
    """The leader's port, at which the others join it."""


class LoraAdapter(NamedTuple):
    number: int
    """Its name in the engine: positive, and never used again, so that no cache confuses two versions."""

    folder: Path


@dataclass(frozen=True, slots=True)
class EngineConfig:
    model: Path
    """A local folder with the weights and the tokenizer. For an engine that reads GGUF, it is the first file."""

    gpus: int
    tuning: Tuning
    trust_remote_code: bool = False

    draft_model: Path | None = None
    """A local folder with the model that tuning.speculation names."""

    end_tokens: tuple[int, ...] = ()
    """The control tokens that end a turn, besides the tokenizer's own end token."""

    max_images: int = 0
    """The most images in one prompt."""

    lora: Lora | None = None
    nodes: Nodes = Nodes()  # noqa: RUF009 (it is immutable)

    on_crash: Callable[[str], None] = lambda _: None
    """It is given the cause when a library is about to end the process."""

    on_vocabulary: Callable[[Vocabulary], None] = lambda _: None
    """An engine that knows its vocabulary before it has loaded may call this, so that grammars compile meanwhile."""


class Sampling(NamedTuple):
    max_tokens: int
    temperature: float = 1.0
    """Zero selects greedy decoding."""

    top_p: float = 1.0
    top_k: int = 0
    """Zero keeps every token."""

    min_p: float = 0.0
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0

    # A request with a grammar has none of these.
    ignore_eos: bool = False
    min_tokens: int = 0
    stop_token_ids: tuple[int, ...] = ()
    allowed_token_ids: tuple[int, ...] = ()
    logit_bias: Mapping[int, float] = MappingProxyType({})

    @property
    def is_seeded(self) -> bool:
        """A seed has no effect on greedy decoding."""
        return self.seed is not None and self.temperature > 0

    def stop_tokens(self, end_tokens: Sequence[int]) -> list[int]:
        """The tokens that end this answer, given those of the engine's vocabulary."""
        return [*(() if self.ignore_eos else end_tokens), *self.stop_token_ids]


class EngineRequest(NamedTuple):
    """One answer to generate."""

    prompt: Sequence[int]
    sampling: Sampling
    grammar: CompiledGrammar | None = None

    cache_salt: str | None = None
    """Only requests with the same salt share entries of the prefix cache."""

    logprobs: int | None = None
    """If set, each token's log probability is returned, with those of this many of the likeliest tokens."""

    priority: int = 0
    """Requests with a lower number go first, on an engine that can order them. It is never negative."""

    images: Any = None
    """What the engine's ImageProcessor returned with the prompt."""

    adapter: LoraAdapter | None = None

    resume: Sequence[int] = ()
    """The answer's tokens so far. The model reads them after the prompt, and the grammar goes on from their end.

    Only new tokens are yielded, and only those count towards the limits of `sampling`.
    """

    hints: Hints = Hints()

    prompt_logprobs: int | None = None
    """Like `logprobs`, for the tokens of the prompt and `resume`. No prefix cache can then spare reading them."""


class ImageProcessor(Protocol):
    def __call__(self, prompt: list[int], images: Sequence["Image"]) -> tuple[list[int], Any]:
        """Expand the prompt's placeholders, and return it with the model's inputs for the images.

        It blocks, and is called from one thread at a time. Raises EngineError.
        """


class Finish(Enum):
    END = auto()
    """The model wrote one of `Sampling.stop_tokens`."""

    LENGTH = auto()


class DraftCounts(NamedTuple):
    """Drafted tokens, by what the model made of them. Each accepted one has saved a step."""

    accepted: int = 0
    rejected: int = 0


class PromptLogprobs(NamedTuple):
    """A row for each of a prompt's tokens after the first. It has that token, and then the likeliest ones in order."""

    tokens: "NDArray[Any]"
    logprobs: "NDArray[Any]"
    ranks: "NDArray[Any]"
    """How many tokens are at least as likely as the prompt's."""


class Step(NamedTuple):
    token_ids: Sequence[int]
    """The tokens since the last step, without the one that ended the answer."""

    finish: Finish | None = None

    cached_tokens: int | None = None
    """How many of the prompt's tokens came from the prefix cache. Only the first step has it, if the engine knows."""

    logprobs: Sequence[Mapping[int, float]] = ()
    """For each token, a map from token id to log probability, if the request asked for them. They are computed after
    the grammar's mask and before the sampling settings, and always include the sampled token. The token that ended the
    answer has one too. On an engine that has `prompt_logprobs`, that token comes first in its map.
    """

    drafts: DraftCounts = DraftCounts()

    masks: Sequence[MaskReport] = ()
    """One for each token, also the one that ended the answer, if it has a grammar and the engine `reports_masks`."""

    prompt_logprobs: PromptLogprobs | None = None
    """If the request asked for them, they come with the first token that is sampled."""


@dataclass(frozen=True, slots=True)
class EngineStats:
    kv_cache_usage: float | None = None
    """The used fraction of the KV cache, from 0 to 1. It is None if the cache has no fixed size."""

    fault: str | None = None
    """Why the engine is dead. It never recovers."""

    degraded: str | None = None
    """Why the engine is slower than it should be, though still correct."""


class Capabilities(NamedTuple):
    """What a running engine can do with its model. The server refuses by name whatever a request asks beyond that."""

    context_length: int
    backends: frozenset[Backend] = frozenset({"xgrammar", "llguidance"})
    background_loads: frozenset[Backend] = frozenset({"llguidance"})
    """The backends whose grammars load while the batch runs. XGrammar holds the GIL, so the batch waits for it."""

    batch_size: int = CPU_BATCH_SIZE
    """How many requests it runs at once, unless tuning.maxBatchSize is set."""

    logprobs: bool = True

    prompt_logprobs: bool = False
    """Whether it gives them, in memory that does not grow with the prompt times the vocabulary."""

    reports_masks: bool = False
    """Whether steps say what the model wanted before the mask. It is final once the engine has started."""

    resumes: bool = True
    """Whether a request with a grammar may have `resume`."""

    ignored_sampling: frozenset[str] = frozenset()
    """The fields of Sampling that the engine would silently ignore."""

    max_stop_tokens: int | None = None
    """How many `stop_token_ids` a request may have."""

    image_processor: ImageProcessor | None = None
    """None if the engine or its model takes no images."""

    drafts: bool = False
    """Whether it drafts by the grammar. Its `start` then proves that it can, or raises DraftsError."""


class Engine(ABC):
    """An engine's constructor takes an EngineConfig and blocks while the model loads, so it runs off the event loop."""

    vocabulary: Vocabulary
    capabilities: Capabilities

    masks_problem: str | None = None
    """Why it does not report on its masks, although an engine of its kind should."""

    @staticmethod  # noqa: B027
    def import_libraries(gpus: int, tuning: Tuning, nodes: Nodes) -> None:
        """Import what the constructor needs, while the weights download. It blocks."""

    async def start(self) -> None:  # noqa: B027
        """Start the tasks that need the event loop. It is called once, before any request. Raises EngineError."""

    @abstractmethod
    def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        """Stream steps until one has a finish. Closing or cancelling the generator aborts the request.

        Raises EngineError, also for a request that asks for something that the engine cannot do.
        """

    async def preload(self, grammar: CompiledGrammar) -> None:
        """Load a grammar ahead of its first request. On most engines only a request can, so this generates a token."""
        async for _ in self.generate(
            EngineRequest(self.vocabulary.end_tokens[:1], Sampling(1, temperature=0), grammar)
        ):
            pass

    async def load_adapter(self, adapter: LoraAdapter) -> None:
        """Make an adapter ready for requests. Raises EngineError, and the engine goes on without the adapter."""
        raise EngineError("this engine takes no adapters")

    async def unload_adapter(self, adapter: LoraAdapter) -> None:  # noqa: B027
        """Free an adapter that no request can use any more, unless the engine drops unused ones itself."""

    @abstractmethod
    def stats(self) -> EngineStats: ...

    @abstractmethod
    async def close(self) -> None: ...
