"""Turns a request into plans. It runs before the response starts, so it can still refuse with a 400."""

import asyncio
from array import array
from functools import cache, partial

from truecast import tracing
from truecast.engines.interface import Capabilities, Sampling
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.spec import Calls, GrammarSettings, OutputSpec, StructuralTag
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Chunk
from truecast.generation.grammar_service import GrammarService
from truecast.generation.images import ImageReader
from truecast.generation.limits import (
    LONG_QUOTABLE_CHARACTERS,
    MAX_COUNTED_TOKENS,
    MAX_PROMPT_LOGPROBS,
    MAX_QUOTABLE_CHARACTERS,
)
from truecast.generation.output.reader import ReaderSettings
from truecast.generation.plan import Plan, prompt_logprobs_in
from truecast.generation.prompt.parts import with_at_most
from truecast.generation.prompt.writer import PromptWriter
from truecast.generation.prompt_encoder import PromptEncoder
from truecast.generation.request import Conversation, OutputOptions, RawPrompt, Request, Thinking
from truecast.generation.scheduler.scheduler import Reservation
from truecast.generation.tokenizer import Tokenizer, TooManyTokensError
from truecast.protocol.errors import RequestError
from truecast.spec.serving import KeyOrder, Reasoning, Serving, TokenLimitPolicy, Whitespace, json_style

_CONFIDENCE = "structured_outputs.confidence"
_ONLY_WITHOUT_A_GRAMMAR = ("ignore_eos", "min_tokens", "logit_bias", "stop_token_ids", "allowed_token_ids")


class Planner:
    def __init__(
        self,
        serving: Serving,
        capabilities: Capabilities,
        tokenizer: Tokenizer,
        writer: PromptWriter | None,
        grammars: GrammarService,
        endings: EndingFinder,
    ) -> None:
        """`writer` is None for a model with no chat template."""
        self.context_length = capabilities.context_length
        self.tokenizer = tokenizer
        self._serving = serving
        self._capabilities = capabilities
        self._settings = cache(partial(grammar_settings, serving, "llguidance" in capabilities.backends))
        self._writer = writer
        self._grammars = grammars
        self._endings = endings
        self._end_of_thinking = tokenizer.encode_markup(writer.family.turn.forced_end) if writer else []
        images = ImageReader(serving.images, capabilities.image_processor)
        self._max_images = images.max_count
        self._encoder = PromptEncoder(serving, tokenizer, writer, images)
        self.close = self._encoder.close

    async def count(self, request: Request, reservation: Reservation) -> list[int]:
        """The tokens of the request's only prompt. They may be more than the context holds."""
        request, most = with_at_most(self._max_images, request), max(self.context_length, MAX_COUNTED_TOKENS)
        return (await self._encoder.encode(request, self._output(request), most, reservation)).prompts[0]

    async def plan(self, request: Request, reservation: Reservation) -> list[Plan]:
        """One plan for each prompt. Raises RequestError."""
        request = with_at_most(self._max_images, request)
        output = self._output(request)
        self._check(request)
        _check_fit_with_constraint(request, output)
        # The prompt is encoded first, so that one that is too long is refused without waiting for a compile.
        prompts, output, images = await self._encoder.encode(request, output, self.context_length, reservation)
        self._check_prompt_logprobs(request, prompts)
        guide = grammar = narrowed = after_thinking = shortest = None
        if output.constrained:
            with tracing.span("grammar"):
                guide = await self._grammars.guide(output)
                if self._narrows_later(request, output, guide):
                    grammar = await self._grammars.unnarrowed(guide)
                    narrowed = self._grammars.compile_later(guide, request.user_texts)
                else:
                    grammar = await self._grammars.compile(guide, request.user_texts)
                if output.thinking and not self._capabilities.resumes:
                    after_thinking = await self._grammars.without_thinking(output, request.user_texts)
            shortest = await self._shortest_answer(guide) if self._force_closes(request) else None
        # With log probabilities, the content keeps the whitespace that its tokens spell.
        is_verbatim = request.logprobs is not None
        one_line = not is_verbatim and (request.options.whitespace or self._serving.whitespace) is Whitespace.ONE_LINE
        is_plain_text = not (is_verbatim or guide or output.turn.answer_openings)
        opens_prose = isinstance(request.prompts[0], tuple) and not output.is_continued
        without_variables = request.prompt_options._replace(variables={})
        without_prompts, plans = request._replace(prompts=(), image_urls=(), prompt_options=without_variables), []
        for prompt, tokens in zip(request.prompts, prompts, strict=True):
            # The limit is reduced to fit the context, since many clients send one large limit with every prompt.
            wanted = request.sampling.max_tokens or self._serving.default_max_tokens
            limit = min(wanted, self.context_length - len(tokens)) if request.prompt_options.is_answered else 0
            plan = Plan(
                request=without_prompts,
                prompt=array("I", tokens),
                images=images,
                sampling=request.sampling._replace(max_tokens=limit),
                output=output,
                reading=ReaderSettings(request.stop, one_line, guide.argument_types if guide else {}),
                guide=guide,
                grammar=grammar,
                grammar_after_thinking=after_thinking,
                thinking_budget=self._thinking_budget(request, output, limit, len(shortest.tokens) if shortest else 0),
                end_of_thinking=self._end_of_thinking,
                shortest_answer=shortest,
                echo=self._echo(request, prompt),
                drops_leading_space=guide.has_leading_space
                if guide
                else opens_prose and self.tokenizer.starts_with_space,
                skips_control_tokens=request.skips_control_tokens and is_plain_text,
                on_override=request.on_override or self._serving.on_override,
                has_reports=self._capabilities.reports_masks and bool(guide and guide.outlines),
                resumes=self._capabilities.resumes,
                narrowed_grammar=narrowed,
            )
            plans.append(plan)
        return plans

    def _output(self, request: Request) -> OutputSpec:
        """What the answer may hold. The prompt's writer adds the thinking, which depends on the template."""
        has_tags = request.format is not None and isinstance(request.format.source, StructuralTag)
        is_raw = not isinstance(request.prompts[0], tuple)
        # After a prompt such as `Answer:`, a model of any vocabulary joins a space to its first word.
        continues_text = is_raw and request.format is not None and not request.format.is_json
        leading_space = self.tokenizer.starts_with_space or continues_text
        settings, tools = self._settings(request.options, leading_space, has_tags), request.tool_settings
        if is_raw:
            return OutputSpec(request.format, settings=settings)
        if self._writer is None:
            raise RequestError("the model has no chat template; set serving.chatTemplateRef, or use /v1/completions")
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

    def _check(self, request: Request) -> None:
        """Refuse what this engine or this model cannot do."""
        if not request.prompt_options.opens_turn:
            message = "add_generation_prompt: it can be false only with continue_final_message"
            raise RequestError(message, "add_generation_prompt")
        for setting in sorted(self._capabilities.ignored_sampling):
            if getattr(request.sampling, setting) != Sampling._field_defaults[setting]:
                raise RequestError(f"{setting}: the engine cannot honour it with this model's tuning", setting)
        for setting in ("logit_bias", "stop_token_ids", "allowed_token_ids"):
            if (tokens := getattr(request.sampling, setting)) and max(tokens) >= self.tokenizer.vocabulary_size:
                raise RequestError(f"{setting}: it has a token that is not in the model's vocabulary", setting)
        if (most := self._capabilities.max_stop_tokens) and len(set(request.sampling.stop_token_ids)) > most:
            raise RequestError(f"stop_token_ids: this model's engine takes {most} at most", "stop_token_ids")
        needs_logprobs = request.confidence and not self._capabilities.reports_masks
        if (needs_logprobs or request.logprobs is not None) and not self._capabilities.logprobs:
            param = _CONFIDENCE if needs_logprobs else "logprobs"
            raise RequestError(f"{param}: this model's engine gives no log probabilities", param)
        if request.confidence and request.format is None and not request.tool_settings.callable:
            raise RequestError(f"{_CONFIDENCE}: it needs a constraint, such as a schema or a tool", _CONFIDENCE)
        if sum(len(each.text) for each in request.user_texts) > MAX_QUOTABLE_CHARACTERS:
            raise RequestError(f"x-quote: the user's text has more than {MAX_QUOTABLE_CHARACTERS:,} characters")

    def _check_prompt_logprobs(self, request: Request, prompts: list[list[int]]) -> None:
        if not (count := prompt_logprobs_in(request, prompts)):
            return
        param = "echo" if request.prompt_options.echoes_logprobs else "prompt_logprobs"
        if not self._capabilities.prompt_logprobs:
            raise RequestError(f"{param}: this model's engine gives no log probabilities for a prompt", param)
        if request.image_urls:
            raise RequestError(f"{param}: a prompt with images has no log probabilities", param)
        if count > MAX_PROMPT_LOGPROBS:
            cause = f"the reply would have {count:,} log probabilities of prompts, and may have {MAX_PROMPT_LOGPROBS:,}"
            raise RequestError(f"{param}: {cause}; send fewer prompts at once, or ask for fewer alternatives", param)

    def _narrows_later(self, request: Request, output: OutputSpec, guide: Guide) -> bool:
        """See output/narrowing.py. Log probabilities are after the mask, so they need the same one for every token."""
        if not (guide.has_quotes and self._capabilities.resumes) or output.thinking or request.logprobs is not None:
            return False
        return sum(len(each.text) for each in request.user_texts) > LONG_QUOTABLE_CHARACTERS

    def _echo(self, request: Request, prompt: Conversation | RawPrompt) -> str:
        if not request.prompt_options.echoes:
            return ""
        if isinstance(prompt, tuple):
            return prompt[-1].content if request.prompt_options.continues else ""
        return prompt if isinstance(prompt, str) else self.tokenizer.decode(prompt)

    def _force_closes(self, request: Request) -> bool:
        if request.close_at_limit is None:
            return self._serving.on_token_limit is TokenLimitPolicy.CLOSE
        return request.close_at_limit

    async def _shortest_answer(self, guide: Guide) -> Chunk | None:
        if (ending := await self._endings.shortest(guide.answer_rules, "")) is None:
            return None
        try:
            tokens = await asyncio.to_thread(self.tokenizer.encode, ending.text, limit=self.context_length)
        except TooManyTokensError:
            message = f"the shortest valid answer takes more than the model's context of {self.context_length} tokens"
            raise RequestError(message, "max_tokens") from None
        return Chunk(ending.text, tokens)

    def _thinking_budget(self, request: Request, output: OutputSpec, limit: int, shortest_tokens: int) -> int:
        overhead = len(self._end_of_thinking) if output.thinking else 0
        if shortest_tokens and shortest_tokens + overhead > limit:
            raise RequestError(
                f"the shortest valid answer takes {shortest_tokens + overhead} tokens, and the limit is {limit}",
                "max_tokens",
            )
        if limit <= overhead:  # there is no room for an answer, and the model may as well use what there is
            return limit
        if not output.thinking or (self._writer and self._writer.wants_thinking(output, request.thinking) is False):
            return 0
        return thinking_budget(request.thinking, self._serving.reasoning, limit - overhead, shortest_tokens)


def _check_fit_with_constraint(request: Request, output: OutputSpec) -> None:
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
    serving: Serving, has_llguidance: bool, requested: OutputOptions, leading_space: bool, has_tags: bool = False
) -> GrammarSettings:
    # A free order and undeclared keys would multiply the time that an engine without llguidance stalls to compile.
    key_order = (requested.key_order or serving.key_order) if has_llguidance else KeyOrder.SCHEMA
    is_default = key_order is KeyOrder.REQUIRED and requested.key_order is None
    whitespace = requested.whitespace or serving.whitespace
    # The server cannot tell which parts of a structural tag's text are JSON, so it could not rewrite them.
    in_content = Whitespace.COMPACT if has_tags and whitespace is Whitespace.ONE_LINE else whitespace
    content = json_style(key_order, in_content)._replace(rewritten=has_llguidance and not has_tags)
    arguments = json_style(KeyOrder.ANY if is_default else key_order, whitespace)._replace(rewritten=has_llguidance)
    return GrammarSettings(content, arguments, has_llguidance, leading_space)


def thinking_budget(requested: Thinking, settings: Reasoning, limit: int, shortest_answer: int) -> int:
    """The number of tokens, out of `limit`, that the thinking may use."""
    wanted = int(settings.max_tokens * requested.effort) if requested.budget is None else requested.budget
    reserve = max(min(settings.answer_tokens, -(-limit // 2)), shortest_answer)
    return max(0, min(wanted, limit - reserve))
