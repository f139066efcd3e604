"""Turns a request into plans for the engine. It runs before the response starts, so it can still refuse with a 400."""

import asyncio
import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

from truecast import tracing
from truecast.engines.interface import Engine, LoraAdapter, Sampling
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.spec import Calls, GrammarSettings, OutputSpec, StructuralTag
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.grammar_service import GrammarService
from truecast.generation.images import ImageReader
from truecast.generation.limits import (
    INLINE_PROMPT_CHARACTERS,
    LONG_PROMPT_CHARACTERS,
    LONG_PROMPT_THREADS,
    MAX_COUNTED_TOKENS,
    MAX_QUOTABLE_CHARACTERS,
)
from truecast.generation.output.reader import ReaderSettings
from truecast.generation.prompt.parts import with_images_from_the_user
from truecast.generation.prompt.writer import PromptSettings, PromptWriter
from truecast.generation.request import Conversation, GenerationRequest, OutputOptions, RawPrompt, Thinking, UserText
from truecast.generation.tokenizer import Tokenizer, TooManyTokensError
from truecast.grammars.compiled import CompiledGrammar
from truecast.protocol.errors import ContextLengthError, RequestError
from truecast.spec.serving import KeyOrder, Reasoning, Serving, TokenLimitPolicy, Whitespace, json_style

_TURN_CHARACTERS = 128  # the overhead of a message, in addition to its text
_TRIM_CHARACTERS = 4 * LONG_PROMPT_CHARACTERS  # a shorter prompt leaves little memory to give back
_TOOL_CHARACTERS = 256  # the same for a tool or a call
_CONFIDENCE = "structured_outputs.confidence"
_ONLY_WITHOUT_A_GRAMMAR = ("ignore_eos", "min_tokens", "logit_bias", "stop_token_ids", "allowed_token_ids")


class Plan(NamedTuple):
    """How to generate the answer to one prompt."""

    prompt: list[int]
    sampling: Sampling
    output: OutputSpec
    guide: Guide | None
    grammar: CompiledGrammar | None
    answer_grammar: CompiledGrammar | None
    thinking_budget: int = 0
    reading: ReaderSettings = ReaderSettings()
    shortest_answer: str | None = None
    """The shortest valid answer. It is set only if the answer is to be force-closed at the token limit."""

    is_chat: bool = True
    cache_salt: str | None = None
    returns_reasoning: bool = True
    echo: str = ""
    """The text that is put before the answer's content."""

    streams_token_counts: bool = False
    skips_control_tokens: bool = False
    logprobs: int | None = None
    confidence: bool = False
    user_texts: tuple[UserText, ...] = ()
    is_flex: bool = False
    images: Any = None
    adapter: LoraAdapter | None = None


class PlannedRequest(NamedTuple):
    """A request that has passed every check."""

    choices: list[Plan]
    """One plan for each answer. The choices of one prompt are adjacent."""

    prompt_tokens: int
    checked: tuple[str, ...] | None
    """The keywords that only the validator enforces, or None without a constraint."""

    ignored: tuple[str, ...] = ()
    """The faulty keywords of the tools that are not strict."""


class _Encoded(NamedTuple):
    prompts: list[list[int]]
    token_limits: list[int]
    output: OutputSpec
    images: Any = None


class Planner:
    def __init__(
        self,
        serving: Serving,
        engine: Engine,
        tokenizer: Tokenizer,
        writer: PromptWriter | None,
        grammars: GrammarService,
        endings: EndingFinder,
    ) -> None:
        """`writer` is None for a model with no chat template."""
        self._serving = serving
        self.context_length = engine.capabilities.context_length
        self._ignored_sampling = sorted(engine.capabilities.ignored_sampling)
        self._has_logprobs = engine.capabilities.logprobs
        self._settings = cache(partial(grammar_settings, serving, "llguidance" in engine.capabilities.backends))
        self.tokenizer = tokenizer
        self._writer = writer
        self._grammars = grammars
        self._endings = endings
        self._forced_end_tokens = len(tokenizer.encode(writer.family.turn.forced_end)) if writer else 0
        self._long_prompts = ThreadPoolExecutor(LONG_PROMPT_THREADS, "long-prompts")
        self.image_reader = ImageReader(serving.images, engine.capabilities.image_processor)

    def close(self) -> None:
        self._long_prompts.shutdown(wait=False, cancel_futures=True)
        self.image_reader.close()

    async def count(self, request: GenerationRequest) -> list[list[int]]:
        """The tokens of each prompt. They may be more than the context holds."""
        most = max(self.context_length, MAX_COUNTED_TOKENS)
        self.image_reader.check(request)
        return (await self._encode(request, self._output(request), most)).prompts

    async def plan(self, request: GenerationRequest) -> PlannedRequest:
        output = self._output(request)
        if not request.prompt_options.opens_turn:
            message = "add_generation_prompt: it can be false only with continue_final_message"
            raise RequestError(message, "add_generation_prompt")
        self._check_sampling(request.sampling)
        if (request.logprobs is not None or request.confidence) and not self._has_logprobs:
            param = _CONFIDENCE if request.confidence else "logprobs"
            raise RequestError(f"{param}: this model's engine gives no log probabilities", param)
        if request.confidence and request.format is None:
            raise RequestError(f"{_CONFIDENCE}: it needs a constraint on the answer, such as a schema", _CONFIDENCE)
        if sum(len(each.text) for each in request.user_texts) > MAX_QUOTABLE_CHARACTERS:
            raise RequestError(f"x-quote: the user's text has more than {MAX_QUOTABLE_CHARACTERS:,} characters")
        _check_fit_with_constraint(request, output)
        # The prompt is encoded first, so that one that is too long is refused without waiting for a compile.
        prompts, token_limits, output, images = await self._encode(request, output)
        guide = grammar = answer_grammar = None
        if output.constrained:
            with tracing.span("grammar"):
                guide = await self._grammars.guide(output)
                grammar = await self._grammars.compile(guide, request.user_texts)
                if output.thinking:
                    answer_grammar = await self._grammars.without_thinking(output, request.user_texts)
        shortest = None
        if guide is not None and self._force_closes(request):
            ending = await self._endings.shortest(guide.answer_rules, "")
            shortest = None if ending is None else ending.text
        shortest_tokens = await asyncio.to_thread(self._count_shortest, shortest) if shortest else 0
        # With log probabilities, the content must be exactly what its tokens spell.
        is_verbatim = request.logprobs is not None
        one_line = not is_verbatim and (request.options.whitespace or self._serving.whitespace) is Whitespace.ONE_LINE
        is_plain_text = not (is_verbatim or guide or output.turn.answer_openings)
        reading = ReaderSettings(request.stop, one_line, guide.argument_types if guide else {})
        plans = [
            Plan(
                prompt=tokens,
                sampling=request.sampling._replace(max_tokens=limit),
                output=output,
                guide=guide,
                grammar=grammar,
                answer_grammar=answer_grammar,
                thinking_budget=self._thinking_budget(request, output, limit, shortest_tokens),
                reading=reading,
                shortest_answer=shortest,
                is_chat=isinstance(prompt, tuple),
                cache_salt=request.cache_salt,
                adapter=request.adapter,
                returns_reasoning=request.thinking.is_returned,
                echo=self._echo(request, prompt),
                streams_token_counts=request.streams_token_counts,
                skips_control_tokens=request.skips_control_tokens and is_plain_text,
                logprobs=request.logprobs,
                confidence=request.confidence,
                user_texts=request.user_texts,
                is_flex=request.is_flex,
                images=images,
            )
            for prompt, tokens, limit in zip(request.prompts, prompts, token_limits, strict=True)
        ]
        choices = [plan for plan in plans for _ in range(request.choices_per_prompt)]
        keywords = (guide.checked, guide.ignored) if guide else (None, ())
        return PlannedRequest(choices, sum(map(len, prompts)), *keywords)

    def _echo(self, request: GenerationRequest, prompt: Conversation | RawPrompt) -> str:
        if not request.prompt_options.echoes:
            return ""
        if isinstance(prompt, tuple):
            return prompt[-1].content if request.prompt_options.continues else ""
        return prompt if isinstance(prompt, str) else self.tokenizer.decode(prompt)

    def _check_sampling(self, sampling: Sampling) -> None:
        for setting in self._ignored_sampling:
            if getattr(sampling, setting) != Sampling._field_defaults[setting]:
                raise RequestError(f"{setting}: the engine cannot honour it with this model's tuning", setting)
        for setting in ("logit_bias", "stop_token_ids", "allowed_token_ids"):
            if max(getattr(sampling, setting), default=0) >= self.tokenizer.vocabulary_size:
                raise RequestError(f"{setting}: it has a token that is not in the model's vocabulary", setting)

    def _output(self, request: GenerationRequest) -> OutputSpec:
        """It has no thinking yet, since that depends on the prompt."""
        has_tags = request.format is not None and isinstance(request.format.source, StructuralTag)
        settings, tools = self._settings(request.options, has_tags), request.tool_settings
        if not isinstance(request.prompts[0], tuple):
            return OutputSpec(request.format, settings=settings)
        if self._writer is None:
            raise RequestError("the model has no chat template; use /v1/completions")
        family = self._writer.family
        # If tools are listed but none may be called, a grammar keeps the call syntax out of the prose.
        has_calls = tools.callable or (tools.tools and request.format is None)
        return OutputSpec(
            # A turn that must call a tool has no content. The constraint is for the turn that follows.
            format=None if tools.required else request.format,
            calls=Calls(tools.callable, family.calls, tools.required, tools.parallel) if has_calls else None,
            settings=settings,
            turn=family.turn,
        )

    async def _encode(self, request: GenerationRequest, output: OutputSpec, most: int | None = None) -> _Encoded:
        """`most` replaces the length of the context."""
        context = most or self.context_length
        encoded = await self._encode_text(request, output, context)
        if not request.image_urls:
            return encoded
        if request.prompt_options.keeps_last_tokens:
            raise RequestError("truncate_prompt_tokens: it could cut an image in two", "truncate_prompt_tokens")
        prompt, images = await self.image_reader.add_to(encoded.prompts[0], request.image_urls, request.is_flex)
        limit = token_limit(request.sampling.max_tokens, self._serving.default_max_tokens, len(prompt), context)
        return _Encoded([prompt], [limit], encoded.output, images)

    async def _encode_text(self, request: GenerationRequest, output: OutputSpec, context: int) -> _Encoded:
        characters = _characters(request, output)
        encode = partial(self._encode_prompts, request, output, context)
        if characters <= INLINE_PROMPT_CHARACTERS:
            return encode()
        if characters <= LONG_PROMPT_CHARACTERS:
            return await asyncio.to_thread(encode)
        try:
            return await asyncio.wrap_future(self._long_prompts.submit(encode))
        finally:
            if characters > _TRIM_CHARACTERS:
                self._long_prompts.submit(_return_freed_memory)

    def _count_shortest(self, answer: str) -> int:
        try:
            return len(self.tokenizer.encode(answer, limit=self.context_length))
        except TooManyTokensError:
            message = f"the shortest valid answer takes more than the model's context of {self.context_length} tokens"
            raise RequestError(message, "max_tokens") from None

    def _encode_prompts(self, request: GenerationRequest, output: OutputSpec, context: int) -> _Encoded:
        requested, default = request.sampling.max_tokens, self._serving.default_max_tokens
        options, prompts, limits = request.prompt_options, [], []
        try:
            for prompt in request.prompts:
                has_start_token = isinstance(prompt, str) and options.adds_start_token
                if isinstance(prompt, tuple):
                    assert self._writer is not None
                    messages = with_images_from_the_user(prompt) if request.image_urls else prompt
                    prompt, output = self._writer.write(messages, output, self._prompt_settings(request))
                prompts.append(tokens := self._tokens(prompt, request, context, has_start_token))
                limits.append(token_limit(requested, default, len(tokens), context))
        except ContextLengthError as error:
            if isinstance(request.prompts[0], tuple) and output.format and self._shows_format(request):
                raise ContextLengthError(f"{error}; it includes the constraint (see serving.schemaInPrompt)") from None
            raise
        return _Encoded(prompts, limits, output)

    def _prompt_settings(self, request: GenerationRequest) -> PromptSettings:
        tools, options = request.tool_settings.tools, request.prompt_options
        return PromptSettings(tools, request.thinking, self._shows_format(request), options)

    def _tokens(self, prompt: RawPrompt, request: GenerationRequest, context: int, has_start_token: bool) -> list[int]:
        kept = request.prompt_options.keeps_last_tokens
        kept = max(context - (request.sampling.max_tokens or 1), 1) if kept == -1 else kept
        tokens = prompt if isinstance(prompt, list) else []
        if isinstance(prompt, str):
            limit = max(context, MAX_COUNTED_TOKENS) if kept else context
            try:
                tokens = self.tokenizer.encode(
                    prompt, limit=limit, with_start_token=has_start_token, cache_salt=request.cache_salt
                )
            except TooManyTokensError:
                raise ContextLengthError(
                    f"the prompt has more than the {limit} tokens that the model's context holds "
                    f"({len(prompt)} characters)"
                ) from None
        if not tokens:
            raise RequestError("the prompt is empty", "prompt")
        # Text prompts are checked too, since some tokenizers have more tokens than their model. On a GPU, such a token
        # would crash the engine.
        if min(tokens) < 0 or max(tokens) >= self.tokenizer.vocabulary_size:
            raise RequestError("the prompt has a token that is not in the model's vocabulary", "prompt")
        return tokens[-kept:] if kept else tokens

    def _shows_format(self, request: GenerationRequest) -> bool:
        wanted = request.options.schema_in_prompt
        return self._serving.schema_in_prompt if wanted is None else wanted

    def _force_closes(self, request: GenerationRequest) -> bool:
        if request.close_at_limit is None:
            return self._serving.on_token_limit is TokenLimitPolicy.CLOSE
        return request.close_at_limit

    def _thinking_budget(self, request: GenerationRequest, output: OutputSpec, limit: int, shortest_tokens: int) -> int:
        overhead = self._forced_end_tokens if output.thinking else 0
        if shortest_tokens and shortest_tokens + overhead > limit:
            raise RequestError(
                f"the shortest valid answer takes {shortest_tokens + overhead} tokens, and the limit is {limit}",
                "max_tokens",
            )
        if limit <= overhead:  # there is no room for an answer, and the model may as well use what there is
            return limit
        if self._writer and self._writer.wants_thinking(output, request.thinking) is False:
            return 0
        return thinking_budget(request.thinking, self._serving.reasoning, limit - overhead, shortest_tokens)


def _check_fit_with_constraint(request: GenerationRequest, output: OutputSpec) -> None:
    """Refuse the settings that could make an answer invalid."""
    if not output.constrained:
        return
    for setting in _ONLY_WITHOUT_A_GRAMMAR:
        if getattr(request.sampling, setting):
            raise RequestError(f"{setting}: it could work against the grammar of a constraint or of tools", setting)
    options = request.prompt_options
    if output.format and request.stop.strings:
        raise RequestError("stop could truncate a constrained answer; remove it", "stop")
    if output.format and options.echoes:
        raise RequestError("echo: the answer would no longer match its constraint", "echo")
    if options.continues and not output.allows_prose:
        message = "only free text can be continued; end the messages with the user's, or remove the constraint"
        raise RequestError(message, "continue_final_message")


def grammar_settings(
    serving: Serving, has_llguidance: bool, requested: OutputOptions, has_tags: bool = False
) -> GrammarSettings:
    # A free order would multiply the time that an engine without llguidance stalls to compile a grammar.
    key_order = (requested.key_order or serving.key_order) if has_llguidance else KeyOrder.SCHEMA
    is_default = key_order is KeyOrder.REQUIRED and requested.key_order is None
    whitespace = requested.whitespace or serving.whitespace
    # The server cannot tell which parts of a structural tag's text are JSON, so it could not remove their line breaks.
    in_content = Whitespace.COMPACT if has_tags and whitespace is Whitespace.ONE_LINE else whitespace
    arguments = json_style(KeyOrder.ANY if is_default else key_order, whitespace)
    return GrammarSettings(json_style(key_order, in_content), arguments, has_llguidance)


def _characters(request: GenerationRequest, output: OutputSpec) -> int:
    """About how much text has to be rendered and encoded."""
    variables = request.prompt_options.variables
    size = output.size + (LONG_PROMPT_CHARACTERS // 2 if variables else 0)  # their size is limited, but not known
    for tool in request.tool_settings.tools:
        size += _TOOL_CHARACTERS + tool.size
    for prompt in request.prompts:
        if not isinstance(prompt, tuple):
            size += _TURN_CHARACTERS + len(prompt)
            continue
        for message in prompt:
            size += _TURN_CHARACTERS + len(message.content) + len(message.reasoning or "")
            size += len(message.tool_call_id or "")
            size += sum(
                _TOOL_CHARACTERS + len(call.id) + len(call.name) + len(call.arguments) for call in message.calls
            )
    return size


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed, unless it is told to give it back to the system."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def token_limit(requested: int, default: int, prompt_tokens: int, context_length: int) -> int:
    """The answer's token limit, reduced to fit the context. Many clients send one large limit with every prompt."""
    if prompt_tokens >= context_length:
        raise ContextLengthError(
            f"the prompt has {prompt_tokens} tokens, and the model's context holds {context_length}, answer included"
        )
    return min(requested or default, context_length - prompt_tokens)


def thinking_budget(requested: Thinking, settings: Reasoning, limit: int, shortest_answer: int) -> int:
    """The number of tokens, out of `limit`, that the thinking may use."""
    wanted = int(settings.max_tokens * requested.effort) if requested.budget is None else requested.budget
    reserve = max(min(settings.answer_tokens, -(-limit // 2)), shortest_answer)
    return max(0, min(wanted, limit - reserve))
