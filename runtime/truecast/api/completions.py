"""/v1/completions: a prompt as it is, with no chat template."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from truecast.answers.events import Answer, ContentDelta, Delta
from truecast.answers.question import Question, RawPrompt
from truecast.api.choices import ChoicesReply
from truecast.api.fields.common import Request, TokenLimit
from truecast.api.reply import Json, Occasion, Reply


def _as_prompts(given: object) -> object:
    def is_prompt(value: object) -> bool:
        return isinstance(value, str) or (isinstance(value, list) and all(type(token) is int for token in value))

    prompts = [given] if is_prompt(given) else given
    if not isinstance(prompts, list) or not all(map(is_prompt, prompts)):
        raise ValueError("must be a text, a list of token ids, or a list of either")
    return prompts


class CompletionRequest(Request):
    unsupported: ClassVar = Request.unsupported | {"suffix": (("",), "text cannot be inserted")}
    prompt: Annotated[Any, BeforeValidator(_as_prompts)]
    max_tokens: TokenLimit = None

    def question(self) -> Question:
        prompts: list[RawPrompt] = self.prompt
        return self._question(tuple(prompts), self.max_tokens)

    def reply(self, occasion: Occasion) -> Reply:
        return _CompletionReply(occasion, streams_usage=self.stream_options.include_usage)


class _CompletionReply(ChoicesReply):
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"

    def _whole_choice(self, answer: Answer) -> Json:
        return {"text": answer.content}

    def _streamed_choice(self, delta: Delta | None) -> Json:
        return {"text": delta.text if isinstance(delta, ContentDelta) else ""}
