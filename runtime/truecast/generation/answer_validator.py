"""Checks finished answers against their constraint."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from truecast.constraints.source import Source
from truecast.constraints.validation_cost import has_long_number
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.quotes import Verdict, validate_with_quotes
from truecast.generation.constraint.restoring import restored
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.constraint.validation import find_fault
from truecast.generation.constraint.validator_cache import early_fault
from truecast.generation.request import Call, UserText
from truecast.generation.workers import request_errors
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import InvalidAnswerError


class AnswerValidator:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    async def validate(
        self, output: OutputSpec, guide: Guide, content: str, called: Sequence[Call], texts: Sequence[UserText]
    ) -> Verdict:
        output = output.with_parameters(guide.repaired)
        calls = [(call.name, call.arguments) for call in called]
        text = content + "".join(arguments for _, arguments in calls)
        if len(text) < guide.inline_answer_length and not has_long_number(text):  # never with quotes
            return Verdict.of(find_fault(output, content, calls))
        may_quote, names = output.may_quote, {call.name for call in called}
        if output.calls:  # sending an agent's whole list of tools would cost more than the validation
            tools = tuple(tool for tool in output.calls.tools if tool.name in names)
            output = replace(output, calls=replace(output.calls, tools=tools))
        with request_errors("validating the answer", InvalidAnswerError):
            if not may_quote:
                return Verdict.of(await self._pool.run(find_fault, output, content, calls))
            content, called = await asyncio.to_thread(restored, guide.outlines, texts, content, called)
            return await self._pool.run(validate_with_quotes, output, content, called, texts)

    async def breaking_rules(self, output: OutputSpec, guide: Guide, tool: str | None, text: str) -> tuple[str, ...]:
        """The fields with which the beginning of the content, or of a call to `tool`, already breaks a rule."""
        calls = output.with_parameters(guide.repaired).calls
        schemas = {each.name: each.parameters for each in (calls.tools if calls else ())}
        source = schemas[tool] if tool else output.format and output.format.source
        if not isinstance(source, Source):
            return ()
        with request_errors("validating the answer", InvalidAnswerError):
            fault = await self._pool.run(early_fault, source, text)
        return fault.fields if fault else ()
