"""/v1/completions: a raw prompt, to which no chat template is applied."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from truecast.api import prompt_logprobs
from truecast.api.choices import ChoicesReply
from truecast.api.fields.common import ChoicesBody, OptionalLogprobs, TokenLimit
from truecast.api.reply import Json, Reply, ResponseContext, StreamedUsage, characters_in, token_text
from truecast.engines.interface import PromptLogprobs
from truecast.generation.events import Answer, ContentDelta, Delta, TokenLogprob
from truecast.generation.request import PromptOptions, RawPrompt, UserText
from truecast.protocol.errors import RequestError


def _as_prompts(given: object) -> object:
    def is_prompt(value: object) -> bool:
        return isinstance(value, str) or (isinstance(value, list) and all(type(token) is int for token in value))

    prompts = [given] if is_prompt(given) else given
    if not isinstance(prompts, list) or not all(map(is_prompt, prompts)):
        raise ValueError("must be a text, a list of token ids, or a list of either")
    return prompts


class CompletionBody(ChoicesBody):
    operation: ClassVar = "text_completion"
    unsupported: ClassVar = ChoicesBody.unsupported | {"suffix": (("",), "text cannot be inserted")}
    prompt: Annotated[Any, BeforeValidator(_as_prompts)]
    max_tokens: Annotated[int | None, Field(ge=-1)] = None
    max_completion_tokens: TokenLimit = None
    add_special_tokens: bool = True
    logprobs: OptionalLogprobs = None

    def prompts(self) -> tuple[RawPrompt, ...]:
        return tuple(self.prompt)

    def user_texts(self) -> Iterator[UserText]:
        if len(self.prompt) != 1 or not isinstance(self.prompt[0], str):
            raise RequestError("prompt: a schema with x-quote needs one prompt, given as text", "prompt")
        yield UserText(0, 0, self.prompt[0])

    def message_count(self) -> int:
        return 1

    def token_limit(self) -> int | None:
        return self.max_completion_tokens or (None if self.max_tokens == -1 else self.max_tokens)

    def prompt_options(self) -> PromptOptions:
        is_answered = self.token_limit() != 0
        if not is_answered and (self.min_tokens or not (self.echo or self.prompt_logprobs is not None)):
            raise RequestError(
                "max_tokens: it can be 0 only with echo or prompt_logprobs, and no min_tokens", "max_tokens"
            )
        options = super().prompt_options()._replace(adds_start_token=self.add_special_tokens, is_answered=is_answered)
        if self.echo and self.logprobs is not None:
            return options._replace(logprobs=max(self.logprobs, self.prompt_logprobs or 0), echoes_logprobs=True)
        return options

    def wanted_logprobs(self) -> int | None:
        return self.logprobs

    def reply(self, context: ResponseContext) -> Reply:
        return _CompletionReply(context, self.stream_options.usage, self.prompt_logprobs)


class _CompletionReply(ChoicesReply):
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def __init__(self, context: ResponseContext, usage: StreamedUsage, prompt_alternatives: int | None) -> None:
        super().__init__(context, usage, prompt_alternatives)
        self._offsets = [len(context.plan(choice).echo) for choice in range(context.choices)]
        self._echoed: dict[int, Json] = {}
        """The part of each choice's `logprobs` that is about its prompt, until it is sent."""

    async def add_prompt_logprobs(self, choice: int, scores: PromptLogprobs) -> None:
        await super().add_prompt_logprobs(choice, scores)
        plan = self._context.plan(choice)
        if plan.request.prompt_options.echoes_logprobs:
            async with self._writing:
                self._echoed[choice] = await prompt_logprobs.echoed(plan, scores, self._context.spellings)

    def _logprobs(self, choice: int, tokens: tuple[TokenLogprob, ...]) -> Json:
        lengths = (characters_in(each.spelling) for each in tokens)
        *offsets, self._offsets[choice] = accumulate(lengths, initial=self._offsets[choice])
        fields: Json = {
            "tokens": [token_text(each.spelling) for each in tokens],
            "token_logprobs": [each.logprob for each in tokens],
            "top_logprobs": [
                {token_text(spelling): logprob for spelling, logprob in (*each.likeliest, each[:2])} for each in tokens
            ],
            "text_offset": offsets,
        }
        echoed = self._echoed.pop(choice, None)
        return {name: echoed[name] + values for name, values in fields.items()} if echoed else fields

    def _whole_choice(self, answer: Answer) -> Json:
        return {"text": answer.content}

    def _streamed_choice(self, delta: Delta | None) -> Json:
        return {"text": delta.text if isinstance(delta, ContentDelta) else ""}
