"""Describes a request and its result on its span, by OpenTelemetry's conventions for generative AI."""

import os

import orjson
from opentelemetry.trace import Span, StatusCode

from truecast.api.reply import Json, ResponseContext
from truecast.constraints.source import Source
from truecast.generation.events import Answer
from truecast.generation.request import Request
from truecast.logs import request_id
from truecast.protocol.errors import RequestError

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def describe_request(span: Span, request: Request, context: ResponseContext) -> None:
    sampling = request.sampling
    source = request.format and request.format.source
    is_json = isinstance(source, Source) and source.kind == "json_schema"
    span.set_attributes(
        {
            "gen_ai.request.model": context.model,
            "gen_ai.request.temperature": sampling.temperature,
            "gen_ai.request.top_p": sampling.top_p,
            "gen_ai.request.choice.count": context.choices,
            "gen_ai.output.type": "json" if is_json else "text",
            "gen_ai.usage.input_tokens": context.prompt_tokens,
        }
    )
    if sampling.max_tokens:
        span.set_attribute("gen_ai.request.max_tokens", sampling.max_tokens)
    if _captures_content():
        prompt = request.prompts[0]
        turns = [(each.role, each.content) for each in prompt] if isinstance(prompt, tuple) else [("user", str(prompt))]
        span.set_attribute("gen_ai.input.messages", orjson.dumps([_message(*turn) for turn in turns]).decode())


def describe_result(span: Span, operation: str, model: str, result: list[Answer] | RequestError) -> None:
    span.set_attributes(
        {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": "truecast",
            "gen_ai.response.model": model,
            "truecast.request_id": request_id.get() or "",
        }
    )
    if isinstance(result, RequestError):
        span.set_attribute("error.type", result.code)
        if result.status >= 500:
            span.set_status(StatusCode.ERROR)
        return
    span.set_attribute("gen_ai.usage.output_tokens", sum(answer.tokens for answer in result))
    span.set_attribute("gen_ai.response.finish_reasons", [answer.finish_reason for answer in result])
    if _captures_content():
        messages = [_message("assistant", each.content) | {"finish_reason": each.finish_reason} for each in result]
        span.set_attribute("gen_ai.output.messages", orjson.dumps(messages).decode())


def _captures_content() -> bool:
    return os.environ.get(_CONTENT_VARIABLE, "").lower() == "true"


def _message(role: str, text: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "content": text}]}
