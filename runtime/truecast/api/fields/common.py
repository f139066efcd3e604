"""The fields that every endpoint takes."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from truecast.api.fields.base import Tolerant, one_or_many
from truecast.api.fields.formats import FormatFields, single_format
from truecast.api.reply import Reply, ResponseContext, StreamedUsage
from truecast.drafting.salt import cache_salt
from truecast.engines.interface import LoraAdapter, Sampling
from truecast.generation import limits
from truecast.generation.constraint.spec import Format, may_quote
from truecast.generation.metrics import INLINE_SCHEMA, NO_SCHEMA
from truecast.generation.request import (
    Conversation,
    OutputOptions,
    PromptOptions,
    RawPrompt,
    Request,
    Stop,
    Thinking,
    ToolSettings,
    UserText,
)
from truecast.generation.scheduler.slots import FLEX
from truecast.protocol.errors import RequestError

# Dividing logits by a lower temperature overflows, and the result would equal greedy sampling anyway.
MIN_TEMPERATURE = 1e-5
MIN_TOP_P = 1e-6
_MAX_TOP_K = 2**31 - 1
_DEFAULT_OPTIONS = OutputOptions()

_QUOTE_FROM = "structured_outputs.quote_from"
_NO_LOGPROBS = "ask for log probabilities with logprobs or prompt_logprobs"
_NO_SUCH_SAMPLER = "this server has no such sampler"
_OTHER_DIALECT = "it belongs to another endpoint or another server; see this endpoint's fields"

# llama.cpp's clients send -1 for no limit.
TokenLimit = Annotated[int | None, Field(ge=1), BeforeValidator(lambda limit: None if limit == -1 else limit)]
_StopString = Annotated[str, Field(min_length=1, max_length=limits.MAX_STOP_LENGTH)]
StopStrings = Annotated[
    list[_StopString], Field(max_length=limits.MAX_STOP_STRINGS, fail_fast=True), BeforeValidator(one_or_many)
]
TopLogprobs = Annotated[int, Field(ge=0, le=limits.MAX_TOP_LOGPROBS)]
OptionalLogprobs = Annotated[TopLogprobs | None, BeforeValidator(lambda given: None if given is False else given)]
_Token = Annotated[int, Field(ge=0)]
_Tokens = Annotated[list[_Token], Field(max_length=limits.MAX_LISTED_TOKENS, fail_fast=True)]
_Bias = Annotated[float, Field(ge=-100, le=100)]
_Penalty = Annotated[float, Field(ge=0.01, le=10)]


def _few_tokens(biases: object) -> object:
    if isinstance(biases, dict) and len(biases) > limits.MAX_LISTED_TOKENS:
        raise ValueError(f"it may have {limits.MAX_LISTED_TOKENS} tokens at most")
    return {} if biases == [] else biases


class _StreamOptions(Tolerant):
    ignored = frozenset({"include_obfuscation"})
    include_usage: bool = False
    continuous_usage_stats: bool = False

    @property
    def usage(self) -> StreamedUsage:
        if not self.include_usage:
            return StreamedUsage.NEVER
        return StreamedUsage.ALWAYS if self.continuous_usage_stats else StreamedUsage.AT_THE_END


class RequestBody(FormatFields):
    operation: ClassVar[str] = "chat"
    """OpenTelemetry's name for what the dialect does."""

    ignored = frozenset(
        {"user", "metadata", "store", "safety_identifier", "verbosity", "priority"}
        | {"prompt_cache_key", "prompt_cache_retention", "request_id", "separate_reasoning"}
        | {"reasoning_format", "models"}
    )
    # Ignoring any of these would change what the client gets.
    unsupported: ClassVar = FormatFields.unsupported | {
        "logprobs": ((False,), _OTHER_DIALECT),
        "top_logprobs": ((0,), _OTHER_DIALECT),
        "prompt_logprobs": ((False,), _OTHER_DIALECT),
        "n_probs": ((0,), _NO_LOGPROBS),
        "return_logprob": ((False,), _NO_LOGPROBS),
        "return_token_ids": ((False,), _OTHER_DIALECT),
        "return_hidden_states": ((False,), "hidden states are not returned"),
        "prompt_embeds": ((), "only text and token ids are supported"),
        "bad_words": (([],), "use logit_bias"),
        "best_of": ((1,), "use n, and choose among the answers"),
        "use_beam_search": ((False,), "beam search does not work with a grammar"),
        "echo": ((False,), _OTHER_DIALECT),
        "truncate_prompt_tokens": ((), _OTHER_DIALECT),
        "lora_path": ((), "select an adapter by its name in model; /v1/models lists them"),
        **dict.fromkeys(("typical_p", "tfs_z"), ((1,), _NO_SUCH_SAMPLER)),
        **dict.fromkeys(("top_a", "mirostat", "dry_multiplier", "xtc_probability"), ((0,), _NO_SUCH_SAMPLER)),
        **dict.fromkeys(("dynatemp_range", "no_repeat_ngram_size"), ((0,), _NO_SUCH_SAMPLER)),
        "logits_processors": (([],), _NO_SUCH_SAMPLER),
        **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), ((-1,), _OTHER_DIALECT)),
        **dict.fromkeys(("max_new_tokens", "n_predict", "num_predict"), ((-1,), _OTHER_DIALECT)),
        **dict.fromkeys(("messages", "input", "prompt", "system", "instructions"), (("", []), _OTHER_DIALECT)),
        **dict.fromkeys(("text", "output_config", "output_format", "sampling_params"), (({},), _OTHER_DIALECT)),
        **dict.fromkeys(("tools", "functions", "stop_sequences", "include", "images"), (([],), _OTHER_DIALECT)),
        **dict.fromkeys(("continue_final_message", "think"), ((False,), _OTHER_DIALECT)),
        "previous_response_id": ((), _OTHER_DIALECT),
    }

    model: str = ""
    stream: bool = False
    service_tier: Any = None
    prediction: Any = None
    stream_options: _StreamOptions = _StreamOptions()
    n: int = Field(default=1, ge=1, le=limits.MAX_CHOICES)
    temperature: float = Field(default=1, ge=0, le=2)
    top_p: float = Field(default=1, ge=0, le=1)
    top_k: int = Field(default=0, ge=-1, le=_MAX_TOP_K)
    min_p: float = Field(default=0, ge=0, le=1)
    seed: int | None = None
    presence_penalty: float = Field(default=0, ge=-2, le=2)
    frequency_penalty: float = Field(default=0, ge=-2, le=2)
    repetition_penalty: _Penalty = 1
    repeat_penalty: _Penalty | None = None
    stop: StopStrings = Field(default_factory=list)  # pydantic would make a deep copy of a plain default
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = False
    ignore_eos: bool = False
    min_tokens: int = Field(default=0, ge=0)
    stop_token_ids: _Tokens = Field(default_factory=list)
    allowed_token_ids: _Tokens = Field(default_factory=list)
    logit_bias: Annotated[dict[_Token, _Bias], BeforeValidator(_few_tokens)] = Field(default_factory=dict)
    cache_salt: str | None = Field(default=None, min_length=1, max_length=limits.MAX_CACHE_SALT_LENGTH)
    on_token_limit: Annotated[Literal["truncate", "close"] | None, BeforeValidator(lambda v: str(v).lower())] = None

    @abstractmethod
    def prompts(self) -> tuple[Conversation | RawPrompt, ...]: ...

    @abstractmethod
    def user_texts(self) -> Iterator[UserText]:
        """What the user wrote and what tools returned, which is all that an answer can quote."""

    @abstractmethod
    def message_count(self) -> int: ...

    def _quotable(self, has_quotes: bool) -> tuple[UserText, ...]:
        sources = self.structured_outputs.quote_from if self.structured_outputs else None
        if sources is None:
            return tuple(self.user_texts()) if has_quotes else ()
        if not has_quotes:
            raise RequestError(f"{_QUOTE_FROM}: no schema of the request has x-quote", _QUOTE_FROM)
        texts, count = tuple(self.user_texts()), self.message_count()
        quotable = {place for each in texts for place in (each.message, each.message - count)}
        for index in sources:
            if isinstance(index, int) and index not in quotable:
                raise RequestError(f"{_QUOTE_FROM}: message {index} is neither the user's nor a tool's", _QUOTE_FROM)
        named = set(sources)
        return tuple(each for each in texts if not named.isdisjoint((each.role, each.message, each.message - count)))

    @abstractmethod
    def token_limit(self) -> int | None: ...

    @abstractmethod
    def reply(self, context: ResponseContext) -> Reply: ...

    def tool_settings(self) -> ToolSettings:
        return ToolSettings()

    def thinking(self) -> Thinking:
        return Thinking()

    def prompt_options(self) -> PromptOptions:
        return PromptOptions()

    def stop_strings(self) -> tuple[str, ...]:
        return tuple(self.stop)

    def streams_token_counts(self) -> bool:
        return False

    def wanted_logprobs(self) -> int | None:
        return None

    def with_defaults(self, defaults: Mapping[str, float]) -> Self:
        """The same body, with these values for the fields that the client left out."""
        missing = {name: value for name, value in defaults.items() if name not in self.model_fields_set}
        return self.model_copy(update=missing) if missing else self

    def returns_token_ids(self) -> bool:
        return False

    def request(
        self, schema: str | None, declared: Format | None, adapter: LoraAdapter | None, api_key: str | None
    ) -> Request:
        """The model's name selects the first three: a declared schema's name and constraint, and an adapter."""
        prompts = self.prompts()
        if len(prompts) * self.n > limits.MAX_CHOICES:
            raise RequestError(f"n: a request may ask for {limits.MAX_CHOICES} answers at most", "n")
        if self.min_tokens > (self.token_limit() or self.min_tokens):
            raise RequestError("min_tokens: it is above the token limit", "min_tokens")
        if self.allowed_token_ids and self.min_tokens:
            raise RequestError("min_tokens: with allowed_token_ids, it could leave no token to write", "min_tokens")
        sampling = Sampling(
            max_tokens=self.token_limit() or 0,
            temperature=self.temperature if self.temperature >= MIN_TEMPERATURE else 0,
            top_p=max(self.top_p, MIN_TOP_P),
            top_k=max(self.top_k, 0),
            min_p=self.min_p,
            seed=self.seed,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            repetition_penalty=self.repeat_penalty or self.repetition_penalty,
            ignore_eos=self.ignore_eos,
            min_tokens=self.min_tokens,
            stop_token_ids=tuple(self.stop_token_ids),
            allowed_token_ids=tuple(self.allowed_token_ids),
            logit_bias=self.logit_bias,
        )
        content, tool_settings = single_format([*filter(None, [declared]), *self.formats()]), self.tool_settings()
        messages = [message for each in prompts if isinstance(each, tuple) for message in each]
        return Request(
            prompts=prompts,
            sampling=sampling,
            choices_per_prompt=self.n,
            tool_settings=tool_settings,
            thinking=self.thinking(),
            format=content,
            stop=Stop(self.stop_strings(), self.include_stop_str_in_output),
            close_at_limit=None if self.on_token_limit is None else self.on_token_limit == "close",
            on_override=self.structured_outputs.on_override if self.structured_outputs else None,
            cache_salt=cache_salt(api_key, self.cache_salt),
            options=self.structured_outputs.options() if self.structured_outputs else _DEFAULT_OPTIONS,
            prompt_options=self.prompt_options(),
            is_streamed=self.stream,
            streams_token_counts=self.streams_token_counts(),
            skips_control_tokens=self.skip_special_tokens,
            logprobs=self.wanted_logprobs(),
            returns_token_ids=self.returns_token_ids(),
            confidence=bool(self.structured_outputs and self.structured_outputs.confidence),
            user_texts=self._quotable(may_quote(content, tool_settings.callable)),
            image_urls=tuple(url for message in messages for url in message.images),
            left_out=tuple(kind for message in messages for kind in message.left_out),
            prediction=_predicted_text(self.prediction),
            priority=FLEX if self.service_tier == "flex" else 0,
            adapter=adapter,
            schema_label=schema or (INLINE_SCHEMA if content or tool_settings.callable else NO_SCHEMA),
        )


class ChoicesBody(RequestBody):
    """The fields that only chat completions and completions take."""

    echo: bool = False
    prompt_logprobs: OptionalLogprobs = None
    return_token_ids: bool = False
    truncate_prompt_tokens: int | None = Field(default=None, ge=-1)

    def prompt_options(self) -> PromptOptions:
        kept = self.truncate_prompt_tokens
        return PromptOptions(keeps_last_tokens=kept, echoes=self.echo, logprobs=self.prompt_logprobs)

    def returns_token_ids(self) -> bool:
        return self.return_token_ids

    def streams_token_counts(self) -> bool:
        return self.stream_options.usage is StreamedUsage.ALWAYS


def _predicted_text(prediction: Any) -> str:
    """OpenAI's form is {"type": "content", "content": text or parts}. Any other is only a hint that is of no use."""
    content = prediction.get("content") if isinstance(prediction, dict) else None
    parts = content if isinstance(content, list) else [{"text": content}]
    texts = [part.get("text") for part in parts if isinstance(part, dict)]
    return "".join(text for text in texts if isinstance(text, str))[: limits.MAX_PREDICTION_CHARACTERS]
